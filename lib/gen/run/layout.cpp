#include "gen/run/layout.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/error.hpp"

namespace rocegate::gen {

namespace {

/// For each port, the number of its group: the ports that must have the same workers.
std::vector<std::size_t> group_ports(const Plan& plan, std::size_t ports) {
    std::vector<std::size_t> leaders(ports);
    std::iota(leaders.begin(), leaders.end(), 0);
    for (const Pair& pair : plan.pairs) {
        if (plan.profile.is_reliable) break;
        const std::size_t server = leaders[pair.ports[kServer]];
        const std::size_t client = leaders[pair.ports[kClient]];
        std::ranges::replace(leaders, server, client);
    }
    std::map<std::size_t, std::size_t> numbers;
    for (const Pair& pair : plan.pairs) {
        for (const std::uint8_t port : pair.ports) numbers.emplace(leaders[port], numbers.size());
    }
    // A port that no pair uses goes with the first group.
    for (std::size_t& each : leaders) each = numbers.contains(each) ? numbers[each] : 0;
    return leaders;
}

}  // namespace

std::vector<Assignment> lay_out(const Flows& flows, const std::vector<QueueCounts>& ports,
                                std::size_t workers) {
    const Profile& profile = flows.profile();
    if (workers > 1 && (profile.churn != 0 || profile.flooder))
        throw InputError("--churn and --flood need a single worker");
    const std::vector<std::size_t> group_of = group_ports(flows.plan(), ports.size());
    const std::size_t groups = std::ranges::max(group_of) + 1;
    if (profile.is_reliable && workers > groups)
        throw InputError("in reliable mode a port has one worker, so --workers can be at most {}",
                         groups);
    std::vector<std::vector<std::size_t>> workers_by_group(groups);
    for (std::size_t i = 0; i < std::max(groups, workers); ++i)
        workers_by_group[i % groups].push_back(i % workers);

    std::vector<Assignment> assignments(workers,
                                        {std::vector<std::optional<std::uint16_t>>(ports.size())});
    for (std::size_t port = 0; port < ports.size(); ++port) {
        const std::vector<std::size_t>& group_workers = workers_by_group[group_of[port]];
        if (group_workers.size() > ports[port].tx)
            throw InputError(
                "{0} workers assignment port {1}, which has {2} transmit queues; give "
                "--queues {0}, or more pairs of ports",
                group_workers.size(), flows.plan().ports[port], ports[port].tx);
        for (std::size_t queue = 0; queue < group_workers.size(); ++queue)
            assignments[group_workers[queue]].tx_queues[port] = queue;
        for (std::size_t queue = 0; queue < ports[port].rx; ++queue)
            assignments[group_workers[queue % group_workers.size()]].rx_queues.emplace_back(port,
                                                                                            queue);
    }
    std::vector<std::size_t> dealt(groups);
    for (std::uint32_t flow = 0; flow < flows.size(); ++flow) {
        const std::size_t group = group_of[flows.hosts_of(flows[flow]).pair.ports[kClient]];
        assignments[workers_by_group[group][dealt[group]++ % workers_by_group[group].size()]]
            .flows.push_back(flow);
    }
    const auto is_idle = [](const Assignment& each) { return each.flows.empty(); };
    if (!profile.is_reliable && std::ranges::any_of(assignments, is_idle))
        throw InputError("{} connections are too few for {} workers", flows.size(), workers);
    return assignments;
}

}  // namespace rocegate::gen
