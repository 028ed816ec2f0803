#include "ha/sync/dreq_router.hpp"

#include "wire/parser.hpp"

namespace rocegate::ha {

void LinkRouters::note(std::span<const MacEntry> hosts) {
    for (const MacEntry& host : hosts) {
        auto& macs = macs_[{host.port, host.tag.get() & 0xfffU}];
        std::erase(macs, host.mac);
        if (macs.size() == kMostMacs) macs.erase(macs.begin());
        macs.push_back(host.mac);
    }
}

std::span<const wire::Mac> LinkRouters::at(PortIndex port, std::uint16_t vlan) const {
    const auto found = macs_.find(std::pair(port, vlan));
    if (found == macs_.end()) return {};
    return found->second;
}

std::size_t route_dreq(conntrack::OutgoingFrame& frame, std::span<const LinkRouters* const> links,
                       const datapath::Forwarder& forwarder) {
    const auto peer = forwarder.peer_of(frame.port);
    if (!peer) return frame.attempt % links.size();
    auto& header = wire::edit<wire::Ethernet>(frame.bytes.data());
    const std::uint16_t vlan = wire::outer_tag(frame.bytes).value_or(wire::OuterTag{}).vlan();
    // A link that has either MAC is the one that the REQ took. Any other will do that has just one
    // router on each side.
    std::vector<std::size_t> choices;
    std::size_t with_same_routers = 0;
    for (std::size_t i = 0; i < links.size(); ++i) {
        const auto near = links[i]->at(frame.port, vlan);
        const auto far = links[i]->at(*peer, vlan);
        if (std::ranges::count(near, header.destination) + std::ranges::count(far, header.source) >
            0) {
            choices.insert(choices.begin() + static_cast<std::ptrdiff_t>(with_same_routers++), i);
        } else if (near.size() == 1 && far.size() == 1) {
            choices.push_back(i);
        }
    }
    if (choices.empty()) return frame.attempt % links.size();
    const std::size_t turn = frame.attempt % choices.size();
    if (turn >= with_same_routers) {
        header.destination = links[choices[turn]]->at(frame.port, vlan).front();
        header.source = links[choices[turn]]->at(*peer, vlan).front();
    }
    return choices[turn];
}

}  // namespace rocegate::ha
