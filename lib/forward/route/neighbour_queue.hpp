#pragma once

#include "base/pages.hpp"
#include "datapath/packet.hpp"
#include "forward/route/sender.hpp"

namespace rocegate::forward {

/// One worker's frames that wait for ARP or neighbour discovery, in order for each neighbour.
class NeighbourQueue {
public:
    static constexpr std::size_t kMostFrames = 2048;
    static constexpr std::size_t kMostPerNeighbour = 512;
    static constexpr std::size_t kMostNeighbours = 512;
    static constexpr FairShare kFrameShare{kMostFrames, 1536, 4};
    static constexpr FairShare kNeighbourShare{kMostNeighbours, 256, 2};
    /// Linux asks three times, a second apart.
    static constexpr Duration kLongestWait = std::chrono::seconds(3);

    struct Held {
        datapath::Packet packet;
        rte_mbuf* mbuf;
        PortIndex port;
        PortIndex account;
        datapath::Source source;
        std::size_t stamp;  // by the rules that permitted it
        SenderId sender;
        datapath::Charge charge;
        Held* next;
    };
    struct Waiting {
        NeighbourKey key;
        Time deadline;
        SenderId opened_by;
        Verdict refusal = Verdict::forward;
        std::size_t size = 0;
        Held* first = nullptr;
        Held* last = nullptr;
    };

    NeighbourQueue();

    Waiting* find(const NeighbourKey& key);
    enum class Outcome : std::uint8_t {
        no_room,
        held,
        /// Linux is to be asked. Each sender asks for itself, since another may be over its share.
        held_and_unrequested,
    };
    Outcome push(const NeighbourKey& key, const Held& frame, Time now);
    /// Removes the oldest frame, and with the last one the neighbour, whose place another takes.
    void pop(Waiting& waiting);
    std::span<Waiting> waiting() { return {waiting_.data(), neighbours_}; }

private:
    struct Share {
        std::uint16_t frames = 0;
        std::uint16_t neighbours = 0;
    };

    PagedArray<Held> frames_{kMostFrames};
    Held* free_ = nullptr;
    std::size_t size_ = 0;
    std::array<Waiting, kMostNeighbours> waiting_;
    std::size_t neighbours_ = 0;
    PagedArray<Share> shares_{kSenderIds};
};

}  // namespace rocegate::forward
