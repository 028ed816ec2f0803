#pragma once

#include <cstdint>
#include <string>

namespace rocegate::fleet {

/// The state of a gateway's policy from etcd.
struct PolicyStatus {
    std::int64_t revision = 0;  // the one in force
    std::int64_t refused_revision = 0;
    // A removal from a full etcd does not raise the revision, so these tell whether it is in force.
    std::int64_t as_of = 0;     // the cluster's revision when the policy in force was read
    std::size_t part_keys = 0;  // under KEY/parts/ at that time
    std::string refusal;        // why etcd's latest value is not in force
    std::string outage;         // why etcd cannot be read
    std::string cache_error;    // why a restart during an outage would fail

    bool is_failing() const { return !(refusal + outage + cache_error).empty(); }
};

}  // namespace rocegate::fleet
