#include "gen/plan/plan.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "gen/frames/descriptor.hpp"
#include "gen/plan/mode.hpp"

namespace rocegate::gen {

namespace {

constexpr std::uint32_t kUsualServerConnections = 4096;

void check_mix(const Profile& profile, bool has_policy) {
    refuse_if(has_policy && profile.has_addresses(),
              "--policy gives the addresses, so leave out --address");
    refuse_if(!has_policy && profile.flooder, "--flood needs --policy");
    refuse_if(profile.churn != 0 && !profile.handshakes, "--churn needs handshakes");
    refuse_if(profile.pairs && (profile.hosts || profile.pattern != Pattern::pairs),
              "--pairs does not go with --hosts or with another --pattern");
    refuse_if(has_policy && profile.hosts && profile.pattern == Pattern::pairs,
              "--hosts is for a --pattern or a run without a policy; give --pairs");
    const auto [first, last] = profile.udp_ports;
    refuse_if(first >= kFaultPort && last <= kLearningPort,
              "--udp-ports: 47824 to 47826 mark the generator's own special frames");
}

/// Applies a port's own MAC, VLAN and next hop.
void attach(Pair& pair, const Profile& profile) {
    for (const Side side : {kClient, kServer}) {
        const Interface& own = profile.interfaces[pair.ports[side]];
        wire::Link& link = pair.paths[side].link;
        if (own.mac) link.source = pair.paths[other(side)].link.destination = *own.mac;
        if (!own.vlan) continue;
        link.tag_count = 0;
        link.add_tag(*own.vlan);
    }
    for (const Side side : {kClient, kServer}) {
        if (profile.role == Role::server || (profile.role == Role::client && side == kServer))
            continue;
        const Interface& own = profile.interfaces[pair.ports[side]];
        wire::Path& path = pair.paths[side];
        const auto holds = [&](const wire::Prefix& each) {
            return each.contains(path.destination);
        };
        if (!own.has_router() || std::ranges::any_of(own.addresses, holds)) {
            if (!profile.is_local()) pair.next_hops[side] = path.destination;
        } else if (own.next_hop_mac) {
            path.link.destination = *own.next_hop_mac;
        } else if (own.next_hop->is_v4() == path.source.is_v4()) {
            pair.next_hops[side] = own.next_hop;
        } else {
            throw InputError("the next hop {} is of another family than {}",
                             own.next_hop->to_string(), path.source.to_string());
        }
    }
}

std::uint32_t count_connections(const Profile& profile, std::size_t pairs) {
    if (profile.role == Role::server) return profile.connections.value_or(kUsualServerConnections);
    const auto least = static_cast<std::uint32_t>(pairs);
    if (profile.pattern == Pattern::pairs) {
        return profile.connections.value_or(profile.is_local() ? std::max(kUsualConnections, least)
                                                               : least);
    }
    if (profile.connections.value_or(0) % least != 0)
        throw InputError("this pattern has {} pairs, so --qps must be a multiple of that", least);
    return profile.connections.value_or(least);
}

/// QP number N belongs to pair N modulo the number of pairs.
std::vector<QpClasses> choose_classes(const Plan& plan) {
    ClassChooser chooser(plan.profile, plan.ports);
    const std::size_t pairs = plan.pairs.size();
    const std::size_t count = std::max(
        pairs, std::min<std::size_t>(pairs * chooser.period(plan.connections), plan.connections));
    std::vector<QpClasses> classes;
    for (std::size_t qp = 0; qp < count; ++qp) {
        if (qp % pairs == 0) chooser.restart_at(qp / pairs);
        const Pair& pair = plan.pairs[qp % pairs];
        classes.push_back(chooser.next(pair.paths[kClient].source, pair.ports[kClient]));
    }
    // A server learns its senders only from their REQs.
    if (plan.profile.role != Role::server) chooser.require_all_used();
    return classes;
}

}  // namespace

bool Plan::answers_for(const Pair& pair, Side side) const {
    if (side == kServer && !profile.is_local()) return false;
    // A policy's addresses may belong to real hosts, so they count only on a port with a next hop.
    const Interface& interface = profile.interfaces[pair.ports[side]];
    return !interface.addresses.empty() || interface.has_router();
}

Plan make_plan(const policy::Policy* policy, Profile profile, std::vector<std::string> ports,
               const Load& load) {
    profile.interfaces.resize(std::max<std::size_t>(ports.size(), 1));
    check_mix(profile, policy != nullptr);
    decide_mode(profile, load);

    Plan plan{std::move(profile), std::move(ports)};
    plan.pairs = policy != nullptr ? choose_pairs(*policy, plan.profile, plan.ports)
                                   : choose_pairs(plan.profile, plan.profile.interfaces.size());
    plan.connections = count_connections(plan.profile, plan.pairs.size());
    if (plan.profile.role != Role::server && plan.pairs.size() > plan.connections)
        plan.pairs.resize(plan.connections);
    for (Pair& pair : plan.pairs) attach(pair, plan.profile);
    plan.classes = choose_classes(plan);
    plan.foreign_key = policy != nullptr ? foreign_key(*policy)
                                         : wire::PKey::full(wire::PKey::kDefaultPartition - 1);
    if (policy != nullptr && plan.profile.flooder)
        plan.flooding_pair = choose_flooding_pair(*policy, plan.profile, plan.ports);
    return plan;
}

}  // namespace rocegate::gen
