#include "ha/sync/messages.hpp"

namespace rocegate::ha {

static_assert(kVerdicts.size() == 34 && kProtocolVersion == 1,
              "members exchange verdicts by number, so a new one needs a new protocol version");

RelayedFrame RelayedFrame::of(const conntrack::OutgoingFrame& frame) {
    const auto pack = [](std::span<const std::uint16_t> values) {
        Numbers numbers{};
        for (std::size_t i = 0; i < values.size(); ++i)
            numbers.at(i).set(static_cast<std::uint16_t>(values[i] + 1));
        return numbers;
    };
    RelayedFrame relayed{static_cast<std::uint8_t>(frame.port),
                         static_cast<std::uint8_t>(frame.source == datapath::Source::relay),
                         pack(frame.receiver.ports()), pack(frame.receiver.vlans()),
                         wire::big_endian(static_cast<std::uint16_t>(frame.bytes.size()))};
    std::ranges::copy(frame.bytes, relayed.bytes.begin());
    return relayed;
}

conntrack::OutgoingFrame RelayedFrame::get() const {
    const auto used = std::span(bytes).first(std::min<std::size_t>(size.get(), bytes.size()));
    conntrack::OutgoingFrame frame{
        port,
        {used.begin(), used.end()},
        is_relay != 0 ? datapath::Source::relay : datapath::Source::reply};
    for (const wire::Be16 each : receivers_ports) {
        if (each.get() != 0) frame.receiver.add_port(static_cast<PortIndex>(each.get() - 1));
    }
    for (const wire::Be16 each : receivers_vlans) {
        if (each.get() != 0) frame.receiver.add_vlan(static_cast<std::uint16_t>(each.get() - 1));
    }
    return frame;
}

}  // namespace rocegate::ha
