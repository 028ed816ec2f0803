#include "ha/worker_agent.hpp"

#include "wire/group_frame.hpp"
#include "wire/parser.hpp"

namespace rocegate::ha {

using datapath::Packet;

bool WorkerAgent::begin_round() {
    rounds_.add();
    const std::uint32_t term = lease_.term.load(std::memory_order_acquire);
    return std::exchange(term_, term) != term && term % 2 == 1;
}

void WorkerAgent::refuse_as_standby(datapath::Burst& burst) {
    burst.has_exceptions = true;
    for (Packet& packet : burst.packets()) {
        const bool is_announcement = !wire::group_payload(packet.bytes()).empty();
        packet.result = {is_announcement ? Verdict::announcement : Verdict::standby};
    }
}

void WorkerAgent::observe(const datapath::Burst& burst, Time now) {
    const auto port = static_cast<std::uint8_t>(burst.port);
    if (burst.size == 0) return;
    // A QP begins on the slow path, so a sample of the fast path's frames is enough.
    if (!burst.has_exceptions) {
        roce_bursts_.add();
        return learn_mac(burst.slots[roce_bursts() * 0x9e3779b9U % 0x10000 * burst.size >> 16U],
                         port, now);
    }
    for (const Packet& packet : burst.packets()) {
        const Verdict verdict = packet.result.verdict;
        if (verdict == Verdict::announcement) {
            hear(packet, port, now);
        } else if (verdict == Verdict::forward ||
                   (is_by_policy(verdict) && burst.rules->monitors)) {
            learn_mac(packet, port, now);
        }
    }
}

void WorkerAgent::hear(const Packet& packet, std::uint8_t port, Time now) {
    constexpr std::size_t kLongestAnnouncement = 512;
    const auto bytes =
        packet.bytes().first(std::min<std::size_t>(packet.size, kLongestAnnouncement));
    const auto received = parse_announcement(bytes, lease_.key, port);
    if (received && filter_.admits(*received, now) && heard_.push(*received))
        lease_.election_bell.ring();
}

/// Each MAC is passed on about once a minute.
void WorkerAgent::learn_mac(const Packet& packet, std::uint8_t port, Time now) {
    constexpr std::uint32_t kTypeAndVlan = 0xffff0fff;
    if (packet.size < sizeof(wire::Ethernet) + sizeof(wire::VlanTag)) return;
    const wire::Ethernet& header = wire::view<wire::Ethernet>(packet.frame.data);
    MacEntry host{.mac = header.source, .port = port};
    if (wire::detail::is_vlan_tag(header.type.get()))
        host.tag.set(wire::view<wire::Be32>(header.type.bytes.data()).get() & kTypeAndVlan);
    const std::uint64_t word =
        datapath::Ingress(host.mac, host.tag.get() & 0xfffU, 0).link() + port;
    RecentMac& last = recent_macs_[word * 0x9e3779b97f4a7c15U >> (64 - kRecentMacBits)];
    const std::uint32_t period = whole_seconds(now) / 64 + term_;
    if ((last.period != period || last.host != host) && hosts_.push(host)) last = {host, period};
}

}  // namespace rocegate::ha
