#include "runtime/ledger.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "runtime/account_plan.hpp"

namespace rocegate::runtime {

using datapath::Accounts;
using datapath::Identity;
using datapath::kNoAccount;
using policy::EndpointId;

TenantName Ledger::AccountNames::name_of(Identity tenant) const {
    if (const policy::PartQuota* part = identities->part_with(tenant)) return {true, part->name};
    return {false, policy->endpoint(identities->endpoint_with(tenant)).name};
}

/// An endpoint of the base stays a tenant while it is lent, and so keeps its totals.
bool Ledger::AccountNames::has_tenant(Identity identity) const {
    const EndpointId id = identities->endpoint_with(identity);
    return id == policy::kNoEndpoint ? identities->part_with(identity) != nullptr
                                     : policy->endpoint(id).part == policy::kInBase;
}

UsageRow Ledger::AccountNames::row_of(EndpointId endpoint, std::uint16_t partition) const {
    return {name_of(identities->tenant_of(endpoint)), policy->endpoint(endpoint).name,
            partition == 0 ? "" : policy->partition(partition)->name};
}

void Ledger::open_accounts(datapath::Ruleset& rules, Time now) {
    const auto plan = std::make_shared<Accounts>(plan_accounts(rules.policy()));
    AccountNames next{rules.shared_policy(), rules.shared_identities(), plan};
    const std::lock_guard lock(mutex_);
    settle(now);
    if (spare_accounts() < accounts_needed(next))
        throw InputError("too many endpoints have been replaced at once; try again in a minute");
    if (names_.policy) {
        carry_over(next, *plan, now);
        note_tenants(next, now);
    }
    number_the_rest(next, *plan);
    rules.accounts = plan;
    names_ = std::move(next);
}

/// An endpoint needs a first account if it is new to its tenant. One more is kept for each that is
/// lent, since it returns to the base when its part is removed, and no removal may fail.
std::size_t Ledger::accounts_needed(const AccountNames& next) const {
    const datapath::Identities* before = names_.identities.get();
    std::size_t needed = 0;
    for (EndpointId id = 0; id < next.policy->model().endpoints.size(); ++id) {
        const bool stays = before != nullptr &&
                           before->tenant_of(before->endpoint_with(next.identities->of(id))) ==
                               next.identities->tenant_of(id);
        if (!stays) ++needed;
        if (next.policy->endpoint(id).borrower != policy::kInBase) ++needed;
    }
    return needed;
}

/// Returns, by number, which partitions stay. Another that gets a number counts from zero.
std::vector<bool> Ledger::note_partitions(const policy::Policy& next) {
    std::vector<bool> stays(wire::PKey::kPartitionNumbers);
    stays[0] = true;
    for (const policy::Partition& partition : next.model().partitions) {
        const policy::Partition* old = names_.policy->partition(partition.number);
        stays[partition.number] = old != nullptr && old->name == partition.name;
        if (!stays[partition.number])
            partitions_before_[partition.number] = read_partition(partition.number);
    }
    return stays;
}

/// Gives the plan the numbers of the accounts that stay, and closes the others.
void Ledger::carry_over(const AccountNames& next, Accounts& plan, Time now) {
    const std::vector<bool> partition_stays = note_partitions(*next.policy);
    const datapath::Identities& before = *names_.identities;
    for (EndpointId old = 0; old < names_.policy->model().endpoints.size(); ++old) {
        const EndpointId id = next.identities->endpoint_with(before.of(old));
        const bool stays = next.identities->tenant_of(id) == before.tenant_of(old);
        std::uint32_t place = stays ? plan.starts[id] : 0;
        const std::uint32_t end = stays ? plan.starts[id + 1] : 0;
        for (const auto [partition, account] : names_.accounts->of(old)) {
            while (place < end && plan.entries[place].partition < partition) ++place;
            if (place < end && plan.entries[place].partition == partition &&
                partition_stays[partition]) {
                plan.entries[place].account = account;
            } else {
                closing_.push_back({account, now, names_.row_of(old, partition)});
            }
        }
    }
}

void Ledger::note_tenants(const AccountNames& next, Time now) {
    const std::size_t end = std::max(names_.identities->end(), next.identities->end());
    for (Identity identity = 0; identity < end; ++identity) {
        const bool was_there = names_.has_tenant(identity);
        const bool is_there = next.has_tenant(identity);
        if (is_there && !was_there) past_.note_start(next.name_of(identity));
        if (was_there && !is_there) past_.note_end(names_.name_of(identity), now);
    }
}

/// Every endpoint gets its first account. It does without the others if numbers run short.
void Ledger::number_the_rest(const AccountNames& next, Accounts& plan) {
    const std::size_t endpoints = plan.starts.size() - 1;
    for (EndpointId id = 0; id < endpoints; ++id) {
        AccountId& first = plan.entries[plan.starts[id]].account;
        if (first != kNoAccount) continue;
        first = open_account();
        holders_[first] = {next.identities->of(id), next.identities->tenant_of(id), first};
    }
    // Enough for the policy to grow to the most endpoints, and then for each to change its tenant.
    const std::size_t reserve = 2 * capacity_.endpoints - endpoints;
    std::uint32_t kept = 0;
    for (EndpointId id = 0; id < endpoints; ++id) {
        const std::uint32_t start = kept;
        const AccountId first = plan.of(id).front().account;
        for (auto [partition, account] : plan.of(id)) {
            if (account == kNoAccount) {
                if (spare_accounts() <= reserve) continue;
                account = open_account();
                holders_[account] = holders_[first];
            }
            plan.entries[kept++] = {partition, account};
        }
        plan.starts[id] = start;
    }
    plan.starts.back() = kept;
}

datapath::AccountId Ledger::open_account() {
    if (free_.empty()) {
        counted_before_.emplace_back();
        return static_cast<AccountId>(counted_before_.size() - 1);
    }
    const AccountId account = free_.back();
    free_.pop_back();
    return account;
}

std::size_t Ledger::spare_accounts() const {
    return capacity_.accounts - counted_before_.size() + free_.size();
}

void Ledger::settle(Time now) {
    for (; !closing_.empty() && closing_.front().since <= now - kSettling; closing_.pop_front()) {
        auto& [account, since, row] = closing_.front();
        row.traffic = read(account);
        past_.add(row, since);
        counted_before_[account] += row.traffic;
        free_.push_back(account);
    }
    past_.trim(now, now - kSettling);
}

Traffic Ledger::read(AccountId account) const {
    Traffic sum;
    for (const datapath::Counters* worker : workers_) {
        const datapath::AccountCounters& counters = worker->accounts[account];
        sum += {counters.sent_bytes.get(), counters.received_bytes.get()};
    }
    const Traffic& before = counted_before_[account];
    return {sum.sent - before.sent, sum.received - before.received};
}

datapath::PartitionTotals Ledger::read_partition(std::uint16_t number) const {
    datapath::PartitionTotals totals;
    for (const datapath::Counters* worker : workers_) totals.add(worker->partitions[number]);
    return totals;
}

datapath::PartitionTotals Ledger::of_partition(std::uint16_t number) const {
    const std::lock_guard lock(mutex_);
    datapath::PartitionTotals totals = read_partition(number);
    if (const auto before = partitions_before_.find(number); before != partitions_before_.end())
        totals.subtract(before->second);
    return totals;
}

}  // namespace rocegate::runtime
