#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "datapath/packet.hpp"
#include "wire/cm_message.hpp"
#include "wire/vxlan.hpp"

namespace rocegate::datapath {

/// A frame that the gateway has made, on its way to the worker that sends it.
struct OwnFrame {
    std::uint16_t size;
    std::array<std::uint8_t, wire::kMaxTunnelBytes + wire::kMaxCmFrameBytes> bytes;
    Source source;
    Time expires;
    FormerBindings receiver;

    static OwnFrame of(std::span<const std::uint8_t> frame, Time expires = Time::max(),
                       Source source = Source::reply) {
        OwnFrame own{static_cast<std::uint16_t>(frame.size()), {}, source, expires};
        std::ranges::copy(frame, own.bytes.begin());
        return own;
    }
};

}  // namespace rocegate::datapath
