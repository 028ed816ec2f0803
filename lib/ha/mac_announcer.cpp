#include "ha/mac_announcer.hpp"

#include "ha/heartbeat.hpp"

namespace rocegate::ha {

using namespace std::chrono_literals;

void MacAnnouncer::begin(Time now) {
    // Each is sent three times, since any frame may be lost.
    due_ = {now + 1s, now + 100ms, now};
    position_ = 0;
    own_macs_.reset();
}

bool MacAnnouncer::send_due(Time now) {
    constexpr std::size_t kAtOnce = 256;
    if (due_.empty() || now < due_.back()) return false;
    // A worker that takes over first drops what was waiting for its forward stage.
    if (!has_pairs_ && !std::ranges::all_of(gateway_.workers, &WorkerAgent::has_confirmed_term))
        return true;
    for (const datapath::Port* port : gateway_.ports) {
        // A dead port keeps its announcements until they expire, and must not hold up the others.
        if (!port->unrouted_frames.empty() || (has_pairs_ && !port->group_frames.empty()))
            return true;
    }
    if (!own_macs_) own_macs_ = gateway_.forwarder.own_macs();
    for (std::size_t turn = 0; turn < kAtOnce && !own_macs_->empty(); ++turn) {
        const datapath::PortMac& own = own_macs_->back();
        MacEntry entry{.mac = own.mac.value_or(wire::Mac{})};
        if (own.vlan != 0) entry.tag.set(std::uint32_t{wire::kEtherVlan} << 16U | own.vlan);
        gateway_.ports[own.port]->group_frames.push(
            datapath::OwnFrame::of(build_mac_announcement(entry), now + kDeadTime));
        own_macs_->pop_back();
    }
    const auto hosts = hosts_.since(position_, kAtOnce);
    for (const MacEntry& host : hosts) send_for(host, now + kDeadTime);
    if (hosts.size() == kAtOnce || !own_macs_->empty()) return true;
    due_.pop_back();
    position_ = 0;
    own_macs_.reset();
    return false;
}

/// A bridge floods the frame in the host's VLAN, and a router does not forward it.
void MacAnnouncer::send_for(const MacEntry& host, Time expires) {
    if (host.port >= gateway_.ports.size()) return;
    const auto frame =
        datapath::OwnFrame::of(build_mac_announcement(host), expires, datapath::Source::relay);
    const auto peer = gateway_.forwarder.peer_of(host.port);
    if (!peer) {
        gateway_.ports[host.port]->unrouted_frames.push(frame);
    } else if (*peer != host.port) {
        gateway_.ports[*peer]->group_frames.push(frame);
    }
}

}  // namespace rocegate::ha
