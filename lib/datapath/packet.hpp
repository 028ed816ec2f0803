#pragma once

// What the stages pass to each other.

#include <array>
#include <bit>
#include <span>

#include "base/time.hpp"
#include "datapath/frame_set.hpp"
#include "datapath/result.hpp"
#include "datapath/ruleset.hpp"

struct rte_mbuf;

namespace rocegate::datapath {

// An egress is a port, or one of these.
inline constexpr PortIndex kNowhere = kMaxPorts;         // the frame only counts as forwarded
inline constexpr PortIndex kFirstFlood = kMaxPorts + 1;  // and up, for the burst's `floods`

/// A forward stage's own number for a way out, which the flow cache keeps with a flow.
using Way = std::uint16_t;
inline constexpr Way kNoWay = UINT16_MAX;

class FlowCacheStage;

enum class Origin : std::uint8_t {
    wire,
    reply,  // the gateway made it for a host behind the burst's port
    relay,  // the gateway made it in the name of a host behind that port
};

/// The context of one frame. Each stage reads what the earlier ones have filled in. A frame that
/// the flow cache knows is not parsed, and lacks `qp`, `hash`, `ingress` and `wire_key`.
struct alignas(kCacheLine) Packet {
    // From the receive stage, which sets `frame.data`, and the parse stage.
    wire::Frame frame;
    flow::ScopedQpn qp;      // of other frames than RoCE, only the network
    std::uint64_t hash = 0;  // of its flow key
    std::uint32_t size = 0;
    Ingress ingress;
    union {
        std::uint16_t wire_key = 0;
        std::uint16_t cache_line;  // if it is cached
    };
    wire::Operation operation = wire::kVendor;

    // From the later stages.
    bool wants_ecn_mark = false;
    union {
        std::uint16_t endpoint_line = 0;  // until it is classified, if it has no entry
        Way way;                          // if it is cached
        PortIndex egress;                 // from the forward stage, unless the burst has one
    };
    /// A guess until the flow lookup, and from then on the entry that has permitted it, if any.
    flow::Slot entry = flow::kNoSlot;
    Result result;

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
    std::size_t size = 0;

    PortIndex port = 0;
    PortIndex account = 0;  // the row of counters for its frames, which is usually the port's
    Origin origin = Origin::wire;
    PortIndex receivers_port = kNoPort;  // for a frame that the gateway has made: see OwnFrame
    std::uint16_t rx_queue = 0;          // an index into the worker's queues
    std::uint32_t max_frame = UINT32_MAX;
    /// A recording cannot wait for an answer as a host does, so the punt stage waits for it.
    bool is_replay = false;
    bool is_congested = false;  // frames are piling up in the receive queue
    /// False while the flow lookup has permitted every frame. The stages for other frames then
    /// return at once.
    bool has_exceptions = false;
    /// A bit for each frame that has its result from the flow cache. It holds until the forward
    /// stage has run.
    std::uint32_t cached = 0;
    FlowCacheStage* flow_cache = nullptr;
    /// Set by ForwardStage::admit(). The cached ways last for as long as it stays the same.
    std::uint32_t forwarding_version = 0;
    /// Whether a packet's frame may be the one inside a tunnel.
    bool has_tunnels = false;
    /// Set by the forward stage if all the frames leave by the same port.
    std::optional<PortIndex> egress;
    /// The rules that it is judged by. They last until the worker's next quiescent state.
    const Ruleset* rules = nullptr;
    /// The ports of the frames that leave by several.
    std::uint16_t flood_count = 0;
    std::array<PortMask, kBurst> floods;

    /// Makes it an empty burst of frames that come by a port.
    void reset(PortIndex from, PortIndex counted_as, Origin made_by = Origin::wire) {
        size = cached = flood_count = 0;
        port = from;
        account = counted_as;
        origin = made_by;
        is_congested = has_exceptions = has_tunnels = false;
    }

    std::span<Packet> packets() { return {slots.data(), size}; }
    std::span<const Packet> packets() const { return {slots.data(), size}; }

    FrameSet all() const { return FrameSet::first(size); }
    std::uint32_t all_bits() const {
        return static_cast<std::uint32_t>((std::uint64_t{1} << size) - 1);
    }
    bool is_cached(std::size_t index) const { return (cached >> index & 1U) != 0; }
    template <typename Visit>
    [[gnu::always_inline]] void for_each_uncached(Visit visit) {
        for (std::uint32_t left = all_bits() & ~cached; left != 0; left &= left - 1)
            visit(slots[std::countr_zero(left)]);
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
            if (kept != i) std::tie(slots[kept], mbufs[kept]) = std::tie(slots[i], mbufs[i]);
            ++kept;
        }
        size = kept;
    }
};

/// Reads the time at most once in a worker's round, and only if a stage asks for it.
class RoundClock {
public:
    Time now() { return now_ ? *now_ : now_.emplace(steady_now()); }
    void begin_round() { now_.reset(); }

private:
    std::optional<Time> now_;
};

}  // namespace rocegate::datapath
