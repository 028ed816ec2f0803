#include "datapath/stages/charge.hpp"

#include "wire/control_protocol.hpp"

namespace rocegate::datapath {

namespace {

policy::EndpointId endpoint_of(const Ruleset& rules, const Packet& packet,
                               const wire::IpAddress& address) {
    // An IPv4-mapped address in an IPv6 header is not the IPv4 endpoint's.
    if (packet.frame.ipv6 && address.is_v4()) return policy::kNoEndpoint;
    return rules.policy().endpoint_at(address, packet.network());
}

[[gnu::noinline]] AccountId account_of(const Ruleset& rules, const Packet& packet, bool is_source) {
    const wire::IpAddress address = is_source ? packet.frame.source() : packet.frame.destination();
    return rules.accounts->find(endpoint_of(rules, packet, address), packet.result.key.partition());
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
    // Anyone on the link may send ND to anyone, so it would run up another tenant's bill. IPv4's
    // link control goes only to groups.
    const bool is_for_link = frame.ipv6 && is_link_control(frame, packet.size);
    return {is_genuine ? rules.accounts->find(sender, 0) : kNoAccount,
            is_for_link ? kNoAccount
                        : rules.accounts->find(endpoint_of(rules, packet, frame.destination()), 0)};
}

}  // namespace

// The keys need no network, since a partition has only one.
inline Charge ChargeStage::charge_in_partition(const Ruleset& rules, const Packet& packet) {
    const std::uint64_t partition = packet.result.key.partition();
    if (packet.frame.ipv6) {
        const auto look_up = [&](const wire::IpAddress& address, bool is_source) {
            const Ipv6Cache::Key key{address.high(), address.low(), partition};
            return by_ipv6_.get(epoch_of(rules), key, by_ipv6_.place_of(key),
                                [&] { return account_of(rules, packet, is_source); });
        };
        return {look_up(packet.frame.source(), true), look_up(packet.frame.destination(), false)};
    }
    // Neighbouring addresses get neighbouring lines, so a large fabric stays in L2.
    const auto look_up = [&](const auto& field, bool is_source) {
        const std::uint32_t address = wire::view<wire::Be32>(field.data()).get();
        const Ipv4Cache::Key key{partition << 32U | address};
        auto place = static_cast<Ipv4Cache::Place>(address + (address >> 16U) * 0x9e37U);
        if (const AccountId* known = by_ipv4_.find(epoch_of(rules), key, place)) [[likely]] {
            return *known;
        }
        // A server is in many partitions, and networks repeat their addresses.
        if (by_ipv4_.is_taken(epoch_of(rules), place)) place = by_ipv4_.place_of(key);
        return by_ipv4_.get(epoch_of(rules), key, place,
                            [&] { return account_of(rules, packet, is_source); });
    };
    const auto& header = wire::view<wire::Ipv4>(packet.frame.ip());
    return {look_up(header.source, true), look_up(header.destination, false)};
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
