#include "runtime/account_plan.hpp"

#include <numeric>

namespace rocegate::runtime {

namespace {

/// Calls `visit(endpoint, partition number)` for each account, in rising order of partitions.
template <typename Visit>
void visit_accounts(const policy::Policy& policy, Visit visit) {
    const auto count = static_cast<policy::EndpointId>(policy.model().endpoints.size());
    for (policy::EndpointId id = 0; id < count; ++id) visit(id, 0);
    // OpenSM's ALL could ask for endpoints × partitions.
    std::size_t left_for_everyone = policy::kMaxEndpoints;
    for (std::uint16_t number = 1; number < wire::PKey::kPartitionNumbers; ++number) {
        const policy::Partition* partition = policy.partition(number);
        if (partition == nullptr) continue;
        if (partition->everyone == policy::kNone || left_for_everyone < count) {
            for (const policy::Member& member : partition->members) visit(member.endpoint, number);
            continue;
        }
        left_for_everyone -= count;
        for (policy::EndpointId id = 0; id < count; ++id) {
            if (policy.membership(id, *partition) != policy::kNone) visit(id, number);
        }
    }
}

}  // namespace

datapath::Accounts plan_accounts(const policy::Policy& policy) {
    datapath::Accounts plan;
    plan.starts.resize(policy.model().endpoints.size() + 1);
    visit_accounts(policy, [&](policy::EndpointId id, std::uint16_t) { ++plan.starts[id + 1]; });
    std::partial_sum(plan.starts.begin(), plan.starts.end(), plan.starts.begin());
    plan.entries.resize(plan.starts.back());
    std::vector<std::uint32_t> next = plan.starts;
    visit_accounts(policy, [&](policy::EndpointId id, std::uint16_t partition) {
        plan.entries[next[id]++] = {partition, datapath::kNoAccount};
    });
    return plan;
}

}  // namespace rocegate::runtime
