#include "gen/signalling/neighbours.hpp"

#include <fmt/core.h>

#include <set>

#include "base/text.hpp"

namespace rocegate::gen {

namespace {

constexpr std::size_t kMostAsked = 64;
constexpr std::size_t kMostReplies = 4096;
constexpr unsigned kMostSolicitations = 8;
constexpr Duration kSolicitationInterval = std::chrono::milliseconds(500);

}  // namespace

Neighbours::Neighbours(const Plan& plan) : plan_(plan) {
    std::set<Solicitation> solicitations;
    for (const Pair& pair : plan.pairs) {
        for (const Side side : {kClient, kServer}) {
            if (!plan.answers_for(pair, side)) continue;
            const PortAddress place(pair.ports[side], pair.paths[side].source);
            own_[place] = pair.paths[side].link;
            if (const auto& next_hop = pair.next_hops[side])
                solicitations.emplace(place, *next_hop);
        }
    }
    waiting_.assign(solicitations.begin(), solicitations.end());
}

std::optional<ControlFrame> Neighbours::next(Time now) {
    if (!answers_.empty()) {
        ControlFrame control = std::move(answers_.front());
        answers_.pop_front();
        return control;
    }
    for (; !waiting_.empty() && asked_.size() < kMostAsked; waiting_.pop_back())
        asked_[waiting_.back()] = {};
    for (auto& [solicitation, timer] : asked_) {
        if (timer.due > now) continue;
        const auto& [asker, target] = solicitation;
        if (timer.tries++ < kMostSolicitations) {
            timer.due = now + kSolicitationInterval;
            return ControlFrame{build(wire::Discovery{true, own_.at(asker), asker.second, target}),
                                asker.first, FrameDescriptor::Kind::discovery};
        }
        failure_ =
            fmt::format("{} did not answer {} {} requests from {} on port {}", target.to_string(),
                        kMostSolicitations, target.is_v4() ? "ARP" : "ND", asker.second.to_string(),
                        quote(plan_.ports.at(asker.first)));
        waiting_.clear();
        asked_.clear();
        break;
    }
    return std::nullopt;
}

void Neighbours::on_arrival(std::uint8_t port, const wire::Discovery& message) {
    const auto own = own_.find({port, message.target});
    if (own == own_.end() || own->second.vlan() != message.link.vlan()) return;
    if (!message.is_request) {
        if (asked_.erase({own->first, message.sender}) > 0)
            known_[{port, message.sender}] = message.link.source;
    } else if (!message.sender.is_unspecified() && answers_.size() < kMostReplies) {
        wire::Link link = own->second;
        link.destination = message.link.source;
        answers_.push_back({build(wire::Discovery{false, link, message.target, message.sender}),
                            port, FrameDescriptor::Kind::discovery});
    }
}

Pair Neighbours::complete(Pair pair) const {
    for (const Side side : {kClient, kServer}) {
        const auto next_hop = std::exchange(pair.next_hops[side], std::nullopt);
        if (!next_hop) continue;
        const wire::Mac& mac = known_.at({pair.ports[side], *next_hop});
        pair.paths[side].link.destination = mac;
        if (side == kClient && pair.spoofed) pair.spoofed->link.destination = mac;
    }
    return pair;
}

}  // namespace rocegate::gen
