#pragma once

#include <functional>

#include "fleet/etcd.hpp"
#include "policy/part_set.hpp"

namespace rocegate::fleet {

/// A copy of a policy in etcd, with its parts, at one revision of the cluster. It fetches
/// only the parts that have changed.
class Mirror {
public:
    /// Two are equal only if nothing has changed between them.
    struct Version {
        Revision base = 0;
        Revision newest_part = 0;
        std::size_t part_keys = 0;

        /// The policy's revision; 0 if there is no policy.
        Revision revision() const { return base == 0 ? 0 : std::max(base, newest_part); }
        bool operator==(const Version&) const = default;
    };

    explicit Mirror(std::string key) : key_(std::move(key)), folder_(folder_of(key_)) {}

    static std::string folder_of(const std::string& key) { return key + "/parts"; }
    /// An empty set, whose messages name the keys of the parts.
    static policy::PartSet parts_under(const std::string& key) {
        return {folder_of(key) + '/', ""};
    }

    /// Parts are read only for a base with grants, or if `needs_parts` is set, since a client may
    /// have the right to read nothing but the key. Throws EtcdError.
    void refresh(Etcd& etcd, bool needs_parts = false);
    /// Makes the next refresh() fetch everything, as a cluster that was rebuilt needs.
    void forget() { is_whole_ = false; }

    const Version& version() const { return version_; }
    Revision as_of() const { return base_.as_of; }
    bool has_parts() const { return is_whole_; }
    const std::string& value() const { return base_.value; }
    const policy::PartInputs& parts() const { return parts_; }

    /// Throws InputError.
    policy::Base base();

private:
    void refresh_parts(Etcd& etcd, Revision since);

    std::string key_;
    std::string folder_;
    Etcd::Item base_;
    std::optional<policy::Base> base_read_;  // until base() takes it
    bool has_grants_ = false;
    bool is_whole_ = false;
    bool has_marker_ = false;
    policy::PartInputs parts_;
    Version version_;
};

/// Throws InputError.
policy::Base base_in(const Etcd::Item& item, const std::string& key);

struct LatestRevision {
    Revision revision = 0;  // of the last change by a command; 0 if there is no policy
    Revision as_of = 0;     // the cluster's
    std::size_t part_keys = 0;
};

/// Counting the parts is work for etcd, so it is done only on request.
LatestRevision latest_revision_of(Etcd& etcd, const std::string& key, bool counts_parts);

/// Repeats `job` while it throws EtcdUnavailable, for long enough to outlast an election.
void retry_while_unavailable(const std::function<void()>& job);

}  // namespace rocegate::fleet
