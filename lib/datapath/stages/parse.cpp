#include "datapath/stages/parse.hpp"

namespace rocegate::datapath {

using wire::NetworkId;

namespace {

/// Parses frames into their packets, with all that is the same for a burst kept in registers.
struct Parser {
    const flow::Table& table;
    flow::Index::View index;
    PortIndex port;
    std::uint32_t max_frame;

    Parser(const flow::Table& flows, const Burst& burst)
        : table(flows), index(flows.by_key()), port(burst.port), max_frame(burst.max_frame) {}

    [[gnu::always_inline]] bool admits_size(Packet& packet) const {
        packet.wants_ecn_mark = false;
        packet.cache_line = kNoCacheLine;
        if (packet.size <= max_frame) [[likely]] {
            return true;
        }
        packet.frame = {packet.frame.data};
        packet.result = {Verdict::oversize};
        return false;
    }

    [[gnu::always_inline]] void describe_flow(Packet& packet, const wire::Frame& frame,
                                              NetworkId network) const {
        const std::uint64_t hash = table.hash(frame, network);
        index.prefetch(hash);
        packet.hash = hash;
        packet.qp = {frame.qpn(), network};
        packet.ingress = Ingress::of(frame, port);
        packet.operation = frame.operation();
    }

    [[gnu::always_inline]] void parse(Packet& packet, std::span<const std::uint8_t> bytes,
                                      NetworkId network) const {
        // The hash is made here, while the headers are in registers.
        const auto on_roce = [&](const wire::Frame& frame) __attribute__((always_inline)) {
            describe_flow(packet, frame, network);
        };
        packet.result = {wire::parse(bytes, packet.frame, on_roce)};
        if (!packet.frame.is_roce()) [[unlikely]] {
            packet.qp = {wire::Qpn{}, network};
        }
    }
};

inline NetworkId network_by_vlan(const Ruleset& rules, std::span<const std::uint8_t> bytes) {
    return rules.network_of_vlan(wire::outer_tag(bytes).value_or(wire::OuterTag{}).vlan());
}

}  // namespace

void ParseStage::run(Burst& burst) {
    if (burst.rules->has_networks) return run_with_networks(burst);
    const Parser parser(table_, burst);
    for (const std::size_t i : burst.uncached()) {
        Packet& packet = burst.slots[i];
        if (parser.admits_size(packet)) parser.parse(packet, packet.bytes(), NetworkId::standard);
    }
}

void ParseStage::describe_cached_flows(Burst& burst) {
    const Ruleset& rules = *burst.rules;
    const Parser parser(table_, burst);
    for (const std::size_t i : burst.cached) {
        const wire::Frame& frame = burst.slots[i].frame;
        parser.describe_flow(burst.slots[i], frame,
                             frame.is_tunnelled() ? tunnel_ends_.network_of(
                                                        rules, wire::outer_packet(frame),
                                                        wire::vni_before(frame.link()), burst.port)
                             : rules.has_networks ? rules.network_of_vlan(frame.vlan())
                                                  : NetworkId::standard);
    }
}

[[gnu::noinline]] void ParseStage::run_with_networks(Burst& burst) {
    const Ruleset& rules = *burst.rules;
    const Parser parser(table_, burst);
    const bool has_vnis = burst.has_tunnels = rules.policy().networks().has_vnis();
    for (const std::size_t i : burst.uncached()) {
        Packet& packet = burst.slots[i];
        if (!parser.admits_size(packet)) continue;
        const auto bytes = packet.bytes();
        if (const auto inner = has_vnis ? wire::find_inner_frame(bytes) : wire::InnerSpan{}) {
            const std::uint32_t vni = wire::vni_before(&bytes[inner.begin]);
            const NetworkId network = tunnel_ends_.network_of(
                rules, wire::outer_packet(bytes.data(), inner.begin), vni, burst.port);
            parser.parse(packet, bytes.first(inner.end).subspan(inner.begin), network);
            wire::place_inside(packet.frame, inner.begin);
            // Other traffic in a VNI that no tenant can have goes by its outer headers.
            if (packet.frame.is_roce() || !is_unlisted(network) || !packet.result.is_permitted() ||
                rules.policy().networks().is_granted(vni))
                continue;
        }
        parser.parse(packet, bytes, network_by_vlan(rules, bytes));
    }
}

}  // namespace rocegate::datapath
