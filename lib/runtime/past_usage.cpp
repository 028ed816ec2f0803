#include "runtime/past_usage.hpp"

#include <algorithm>

namespace rocegate::runtime {

void PastUsage::add(const UsageRow& row, Time now) {
    if (!row.traffic.any()) return;
    Tenant& tenant = tenants_[row.tenant];
    const std::size_t before = tenant.rows.size();
    Row& kept = tenant.rows[{row.endpoint, row.partition}];
    kept.traffic += row.traffic;
    kept.closed = now;
    tenant.total += row.traffic;
    if (tenant.rows.size() > kMostRowsOfATenant) {
        const auto oldest = std::ranges::min_element(
            tenant.rows, {}, [](const auto& each) { return each.second.closed; });
        tenant.older += oldest->second.traffic;
        tenant.rows.erase(oldest);
    }
    if (tenant.ended) ended_rows_ += tenant.rows.size() - before;
}

void PastUsage::note_end(const TenantName& name, Time now) {
    Tenant& tenant = tenants_[name];
    tenant.ended = now;
    tenant.place = ended_.insert(ended_.end(), name);
    ended_rows_ += tenant.rows.size() + 1;
}

void PastUsage::note_start(const TenantName& name) {
    const auto found = tenants_.find(name);
    if (found == tenants_.end() || !found->second.ended) return;
    Tenant& tenant = found->second;
    tenant.ended.reset();
    ended_.erase(tenant.place);
    ended_rows_ -= tenant.rows.size() + 1;
}

void PastUsage::trim(Time now, Time settled) {
    while (!ended_.empty()) {
        const auto first = tenants_.find(ended_.front());
        const Time ended = first->second.ended.value_or(now);
        if (ended > settled || (now - ended < kKept && ended_rows_ <= kMostRows)) return;
        ended_rows_ -= first->second.rows.size() + 1;
        tenants_.erase(first);
        ended_.pop_front();
    }
}

}  // namespace rocegate::runtime
