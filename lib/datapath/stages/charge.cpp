#include "datapath/stages/charge.hpp"

namespace rocegate::datapath {

namespace {

policy::EndpointId endpoint_of(const Ruleset& rules, const Packet& packet,
                               const wire::IpAddress& address) {
    // An IPv4-mapped address in an IPv6 header is not the IPv4 endpoint's.
    if (packet.frame.ipv6 && address.is_v4()) return policy::kNoEndpoint;
    return rules.policy().endpoint_at(address, packet.network());
}

[[gnu::noinline]] Charge charge_by_addresses(const Ruleset& rules, const Packet& packet) {
    const std::uint16_t partition = packet.result.key.partition();
    return {
        rules.accounts->find(endpoint_of(rules, packet, packet.frame.source()), partition),
        rules.accounts->find(endpoint_of(rules, packet, packet.frame.destination()), partition)};
}

/// Such a frame has passed by `other`, an exception or monitor mode. Nothing may have checked its
/// source yet, and nobody pays for a forged one.
[[gnu::noinline]] Charge charge_outside_partitions(const Burst& burst, const Packet& packet) {
    const Ruleset& rules = *burst.rules;
    const wire::Frame& frame = packet.frame;
    if (!burst.passes(packet) || frame.kind == wire::Frame::Kind::not_ip) return {};
    const policy::EndpointId sender = endpoint_of(rules, packet, frame.source());
    const bool is_genuine = sender != policy::kNoEndpoint &&
                            rules.may_send_from(sender, Ingress::of(frame, burst.port));
    return {is_genuine ? rules.accounts->find(sender, 0) : kNoAccount,
            rules.accounts->find(endpoint_of(rules, packet, frame.destination()), 0)};
}

}  // namespace

inline Charge ChargeStage::charge_in_partition(const Ruleset& rules, const Packet& packet) {
    const wire::Frame& frame = packet.frame;
    const std::uint64_t scope = number(packet.network()) << 16U | packet.result.key.partition();
    const auto through = [&]<typename Cache>(Cache& cache, const typename Cache::Key& key) {
        return cache.get(epoch_of(rules), key, cache.place_of(key),
                         [&] { return charge_by_addresses(rules, packet); });
    };
    if (!frame.ipv6) return through(by_ipv4_, {frame.ipv4_addresses(), scope});
    const wire::IpAddress from = frame.source();
    const wire::IpAddress to = frame.destination();
    return through(by_ipv6_, {from.high(), from.low(), to.high(), to.low(), scope});
}

void ChargeStage::run(Burst& burst, FrameSet frames) {
    const Ruleset& rules = *burst.rules;
    if (!rules.accounts) return;
    for (const std::size_t i : frames) {
        const Packet& packet = burst.slots[i];
        const bool is_in_partition =
            packet.result.is_permitted() && packet.result.key.partition() != 0;
        burst.charges[i] = is_in_partition ? charge_in_partition(rules, packet)
                                           : charge_outside_partitions(burst, packet);
    }
}

}  // namespace rocegate::datapath
