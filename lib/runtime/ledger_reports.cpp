// What the ledger tells `usage` and the metrics.

#include <algorithm>
#include <tuple>

#include "runtime/ledger.hpp"

namespace rocegate::runtime {

namespace {

/// An endpoint that has left a tenant and come back has several accounts under the same names.
std::vector<UsageRow> merge_rows(std::vector<UsageRow> rows) {
    const auto key = [](const UsageRow& row) {
        return std::tie(row.tenant, row.endpoint, row.partition);
    };
    std::ranges::sort(rows, {}, key);
    std::vector<UsageRow> merged;
    for (UsageRow& row : rows) {
        if (merged.empty() || key(merged.back()) != key(row)) {
            merged.push_back(std::move(row));
            continue;
        }
        merged.back().traffic += row.traffic;
        merged.back().is_current |= row.is_current;
    }
    return merged;
}

TenantUsage busiest_tenants(const std::vector<std::pair<TenantName, Traffic>>& sums) {
    std::map<TenantName, Traffic> merged;
    for (const auto& [name, traffic] : sums) merged[name] += traffic;
    TenantUsage usage{{merged.begin(), merged.end()}};
    if (usage.shown.size() <= TenantUsage::kMostShown) return usage;
    std::ranges::stable_sort(usage.shown, std::greater(), [](const auto& tenant) {
        return tenant.second.sent + tenant.second.received;
    });
    usage.left_out = usage.shown.size() - TenantUsage::kMostShown;
    usage.shown.resize(TenantUsage::kMostShown);
    return usage;
}

}  // namespace

std::vector<UsageRow> Ledger::rows(Time now) {
    std::vector<UsageRow> rows;
    std::unique_lock lock(mutex_);
    settle(now);
    for (policy::EndpointId id = 0; id < names_.policy->model().endpoints.size(); ++id) {
        for (const auto [partition, account] : names_.accounts->of(id)) {
            const Traffic traffic = read(account);
            if (partition == 0 && !traffic.any()) continue;
            rows.push_back(names_.row_of(id, partition));
            rows.back().traffic = traffic;
            rows.back().is_current = true;
        }
    }
    for (const Closing& closing : closing_) {
        if (const Traffic traffic = read(closing.account); traffic.any())
            rows.emplace_back(closing.row).traffic = traffic;
    }
    for (const auto& [name, tenant] : past_.tenants()) {
        if (tenant.older.any()) rows.push_back({name, "", "", tenant.older});
        for (const auto& [key, row] : tenant.rows)
            rows.push_back({name, key.first, key.second, row.traffic});
    }
    lock.unlock();  // so that no reload waits for the sorting
    return merge_rows(std::move(rows));
}

TenantUsage Ledger::by_tenant(Time now) {
    std::vector<std::pair<TenantName, Traffic>> sums;
    std::unique_lock lock(mutex_);
    settle(now);
    const datapath::Identities& identities = *names_.identities;
    std::vector<Traffic> by_identity(identities.end());
    for (policy::EndpointId id = 0; id < names_.policy->model().endpoints.size(); ++id) {
        for (const auto& entry : names_.accounts->of(id))
            by_identity[identities.tenant_of(id)] += read(entry.account);
    }
    // A part shows from its start, so that Prometheus sees its first bytes as an increase.
    for (datapath::Identity tenant = 0; tenant < identities.end(); ++tenant) {
        if (by_identity[tenant].any() || identities.part_with(tenant) != nullptr)
            sums.emplace_back(names_.name_of(tenant), by_identity[tenant]);
    }
    for (const Closing& closing : closing_) {
        if (const Traffic traffic = read(closing.account); traffic.any())
            sums.emplace_back(closing.row.tenant, traffic);
    }
    for (const auto& [name, tenant] : past_.tenants()) {
        if (tenant.total.any() && now - tenant.ended.value_or(now) < kLastScrape)
            sums.emplace_back(name, tenant.total);
    }
    lock.unlock();
    return busiest_tenants(sums);
}

}  // namespace rocegate::runtime
