#pragma once

#include "fleet/mirror.hpp"
#include "fleet/registry.hpp"

namespace rocegate::fleet {

/// Which gateways have a revision.
struct Survey {
    bool has_wanted(const Report& gateway) const;
    /// Parts that were refused earlier are somebody else's concern.
    bool refuses_wanted_part(const Report& gateway) const;
    /// Whether it has refused the whole policy, and so will not reach the revision.
    bool refuses_policy(const Report& gateway) const;
    std::size_t applied() const;
    bool is_refused() const;
    /// A full etcd takes no reports, so a gateway may be missing from the list.
    bool is_done(std::size_t expected) const;

    /// Throws EtcdError.
    void update(Etcd& etcd, const std::string& key);

    Revision latest = 0;
    Revision wanted = 0;  // 0 for the latest
    /// The policy when the survey began, unless a revision was asked for.
    std::optional<LatestRevision> head;
    std::vector<Report> gateways;
    bool is_etcd_full = false;
};

}  // namespace rocegate::fleet
