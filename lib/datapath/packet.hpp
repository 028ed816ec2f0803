#pragma once

// What the stages pass to each other.

#include <array>
#include <span>

#include "base/time.hpp"
#include "datapath/cache/adjacency.hpp"
#include "datapath/former_bindings.hpp"
#include "datapath/frame_set.hpp"
#include "datapath/result.hpp"
#include "datapath/ruleset.hpp"

struct rte_mbuf;

namespace rocegate::datapath {

// An egress is a port, or one of these.
inline constexpr PortIndex kNowhere = kMaxPorts;         // the frame only counts as forwarded
inline constexpr PortIndex kFirstFlood = kMaxPorts + 1;  // and up, for the burst's `floods`

/// The number of a line of the flow cache.
using CacheLine = std::uint16_t;
inline constexpr CacheLine kNoCacheLine = 0;

enum class Source : std::uint8_t {
    wire,
    reply,  // the gateway made it for a host behind the burst's port
    relay,  // the gateway made it in the name of a host behind that port
};

/// The context of one frame. Each stage reads what the earlier ones have filled in.
struct alignas(kCacheLine) Packet {
    // From the receive stage, which sets `frame.data`, and the flow cache or the parse stage.
    wire::Frame frame;
    std::uint32_t size = 0;
    wire::Operation operation = wire::kVendor;
    bool wants_ecn_mark = false;
    CacheLine cache_line = kNoCacheLine;
    Result result;
    /// The entry that has permitted it, if any. Until the flow lookup, that is a guess.
    flow::Slot entry = flow::kNoSlot;

    /// From the forward stage, unless the burst has one.
    PortIndex egress = 0;

    // From the parse stage only, so a frame that the flow cache knows lacks these.
    Ingress ingress;
    flow::ScopedQpn qp;      // of other frames than RoCE, only the network
    std::uint64_t hash = 0;  // of its flow key

    std::span<const std::uint8_t> bytes() const { return {frame.data, size}; }
    wire::Qpn qpn() const { return qp.qpn(); }
    wire::NetworkId network() const { return qp.network(); }
    flow::Key key() const { return flow::Key::of(frame, network()); }
};

static_assert(sizeof(Packet) == kCacheLine);

/// Up to kBurst frames from one receive queue, in their order of arrival.
struct Burst {
    std::array<Packet, kBurst> slots;
    std::array<rte_mbuf*, kBurst> mbufs{};  // null for frames that are not from a port
    std::array<Charge, kBurst> charges{};   // from the flow cache or the charge stage
    std::size_t size = 0;

    PortIndex port = 0;
    PortIndex account = 0;  // the row of counters for its frames, which is usually the port's
    Source source = Source::wire;
    FormerBindings receiver;     // of a frame that the gateway has made
    std::uint16_t rx_queue = 0;  // an index into the worker's queues
    std::uint32_t max_frame = UINT32_MAX;
    /// A recording cannot wait for an answer as a host does, so the punt stage waits for it.
    bool is_replay = false;
    bool is_congested = false;  // frames are piling up in the receive queue
    /// False while the flow lookup has permitted every frame. The stages for other frames then
    /// return at once.
    bool has_exceptions = false;
    /// The frames that have their results from the flow cache. It holds until the punt stage.
    FrameSet cached;
    /// From the flow lookup to the classify stage: where a frame without an entry is in the
    /// endpoint cache.
    std::array<std::uint16_t, kBurst> endpoint_places{};
    /// Whether a packet's frame may be the one inside a tunnel.
    bool has_tunnels = false;
    /// Set by the forward stage if all the frames leave by the same port.
    std::optional<PortIndex> egress;
    /// The rules that it is judged by. They last until the worker's next quiescent state.
    const Ruleset* rules = nullptr;
    /// The ports of the frames that leave by several.
    std::uint16_t flood_count = 0;
    std::array<PortMask, kBurst> floods;
    /// What the flow cache has for the forward stage, by line, and what that stage has found since.
    const Adjacency* adjacencies = &kNoAdjacency;
    std::size_t found_count = 0;
    std::array<std::pair<CacheLine, Adjacency>, kBurst> found;

    /// Makes it an empty burst of frames that come by a port.
    void reset(PortIndex from, PortIndex counted_as, Source made_by = Source::wire) {
        size = found_count = flood_count = 0;
        cached = {};
        port = from;
        account = counted_as;
        source = made_by;
        is_congested = has_exceptions = has_tunnels = false;
    }

    std::span<Packet> packets() { return {slots.data(), size}; }
    std::span<const Packet> packets() const { return {slots.data(), size}; }

    FrameSet all() const { return FrameSet::first(size); }
    FrameSet uncached() const { return all() - cached; }

    /// Its version is 0 if the flow cache has none.
    const Adjacency& cached_adjacency(const Packet& packet) const {
        return adjacencies[packet.cache_line];
    }
    /// Says that all frames with this one's headers may leave so. At most once for a frame.
    void note_adjacency(const Packet& packet, const Adjacency& adjacency) {
        if (packet.cache_line != kNoCacheLine)
            found[found_count++] = {packet.cache_line, adjacency};
    }

    PortIndex egress_of(const Packet& packet) const { return egress.value_or(packet.egress); }
    /// Returns the egress for a frame that leaves by all of these ports.
    PortIndex add_flood(const PortMask& ports) {
        floods[flood_count] = ports;
        return static_cast<PortIndex>(kFirstFlood + flood_count++);
    }

    /// Whether a frame is to be forwarded, if only because of monitor mode.
    bool passes(const Packet& packet) const {
        return packet.result.is_permitted() ||
               (is_by_policy(packet.result.verdict) && rules->monitors);
    }
    void refuse(Packet& packet, Verdict verdict) {
        packet.result.verdict = verdict;
        has_exceptions = true;
    }

    /// Takes out the frames for which `leaves(packet, mbuf)` is true, and keeps the rest in order.
    template <typename Leaves>
    void remove_if(Leaves leaves) {
        std::size_t kept = 0;
        for (std::size_t i = 0; i < size; ++i) {
            if (leaves(slots[i], mbufs[i])) continue;
            if (kept != i) {
                slots[kept] = slots[i];
                mbufs[kept] = mbufs[i];
                charges[kept] = charges[i];
            }
            ++kept;
        }
        size = kept;
    }
};

/// Reads the time at most once in a worker's round, and only if a stage asks for it.
class RoundClock {
public:
    Time now() { return now_ ? *now_ : now_.emplace(steady_now()); }
    void begin_round(std::optional<Time> now = std::nullopt) { now_ = now; }

private:
    std::optional<Time> now_;
};

}  // namespace rocegate::datapath
