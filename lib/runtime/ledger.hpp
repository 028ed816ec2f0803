#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>

#include "datapath/shared.hpp"
#include "datapath/totals.hpp"
#include "runtime/past_usage.hpp"

namespace rocegate::runtime {

/// Only tests have less.
struct LedgerCapacity {
    std::size_t accounts = datapath::kMaxAccounts;
    std::size_t endpoints = policy::kMaxEndpoints;
};

/// Gives each ruleset its accounts, and reads what the workers have counted in them. A change of
/// tenant closes an account and opens another, so no count is moved and none is lost. Any
/// management thread may call it.
class Ledger {
public:
    /// A frame may be charged to an account for so long after it is closed, since it may be
    /// waiting for a slow port. Only then is the number used again.
    static constexpr Duration kSettling = std::chrono::minutes(1);
    /// How long the metrics show a tenant that has ended.
    static constexpr Duration kLastScrape = std::chrono::minutes(10);

    Ledger(datapath::Shared& shared, std::vector<const datapath::Counters*> workers,
           LedgerCapacity capacity = {})
        : holders_(shared.account_holders), workers_(std::move(workers)), capacity_(capacity) {}

    /// For each ruleset in turn, just before it is put in force. Throws InputError, and has then
    /// changed nothing. It never throws for a policy that only lacks something of the last one.
    void open_accounts(datapath::Ruleset& rules, Time now);

    /// In order of tenant, endpoint and partition.
    std::vector<UsageRow> rows(Time now);
    TenantUsage by_tenant(Time now);
    /// Since the partition with this number got its name.
    datapath::PartitionTotals of_partition(std::uint16_t number) const;

private:
    using AccountId = datapath::AccountId;

    /// What a ruleset's accounts go by.
    struct AccountNames {
        TenantName name_of(datapath::Identity tenant) const;
        bool has_tenant(datapath::Identity identity) const;
        UsageRow row_of(policy::EndpointId endpoint, std::uint16_t partition) const;

        std::shared_ptr<const policy::Policy> policy;
        std::shared_ptr<const datapath::Identities> identities;
        std::shared_ptr<const datapath::Accounts> accounts;
    };
    struct Closing {
        AccountId account;
        Time since;
        UsageRow row;
    };

    std::vector<bool> note_partitions(const policy::Policy& next);
    void note_tenants(const AccountNames& next, Time now);
    void carry_over(const AccountNames& next, datapath::Accounts& plan, Time now);
    void number_the_rest(const AccountNames& next, datapath::Accounts& plan);
    AccountId open_account();
    std::size_t accounts_needed(const AccountNames& next) const;
    std::size_t spare_accounts() const;
    void settle(Time now);
    Traffic read(AccountId account) const;
    datapath::PartitionTotals read_partition(std::uint16_t number) const;

    PagedArray<datapath::AccountHolder>& holders_;
    std::vector<const datapath::Counters*> workers_;
    LedgerCapacity capacity_;

    mutable std::mutex mutex_;
    AccountNames names_;
    /// By account, what its number had counted before. Only a worker may write its counters.
    std::vector<Traffic> counted_before_{1};
    std::vector<AccountId> free_;
    std::deque<Closing> closing_;
    PastUsage past_;
    std::unordered_map<std::uint16_t, datapath::PartitionTotals> partitions_before_;
};

}  // namespace rocegate::runtime
