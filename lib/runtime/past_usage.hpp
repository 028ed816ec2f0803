#pragma once

#include <list>
#include <map>
#include <optional>

#include "base/time.hpp"
#include "runtime/usage.hpp"

namespace rocegate::runtime {

/// The totals of closed accounts, by tenant, so that a job can be billed after it has ended. A
/// tenant's sum never falls until all of it is forgotten.
class PastUsage {
public:
    static constexpr Duration kKept = std::chrono::hours(24);
    /// For all tenants that have ended. Beyond it, those that ended first are forgotten early.
    static constexpr std::size_t kMostRows = 100'000;
    /// Beyond it, a tenant's oldest rows are added up in one.
    static constexpr std::size_t kMostRowsOfATenant = 1024;

    struct Row {
        Traffic traffic;
        Time closed;
    };
    struct Tenant {
        std::map<std::pair<std::string, std::string>, Row> rows;  // by endpoint and partition
        Traffic older;                                            // than those rows
        Traffic total;
        std::optional<Time> ended;
        std::list<TenantName>::iterator place;  // among those that have ended
    };

    void add(const UsageRow& row, Time now);
    void note_end(const TenantName& name, Time now);
    /// A tenant that comes back under its name goes on with its totals.
    void note_start(const TenantName& name);
    /// Forgets what is too old or too much, but no tenant that has ended after `settled`.
    void trim(Time now, Time settled);

    const std::map<TenantName, Tenant>& tenants() const { return tenants_; }

private:
    std::map<TenantName, Tenant> tenants_;
    std::list<TenantName> ended_;  // the earliest first
    std::size_t ended_rows_ = 0;   // with one more for each tenant
};

}  // namespace rocegate::runtime
