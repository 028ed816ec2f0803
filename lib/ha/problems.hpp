#pragma once

// What is wrong in a group, in words for the operator.

#include "ha/member.hpp"

namespace rocegate::ha {

/// A line about each problem, by its name.
using Problems = std::map<std::string, std::string>;

/// What a node says of itself.
struct NodeReport {
    /// To be called on the control core.
    NodeReport(const Node& node, control::Controller& controller);

    bool is_in_step;
    bool refuses_records = false;
    std::string sync_error;
    // Of an active-active group.
    bool is_cut_off = false;
    bool is_kept_out = false;
    bool is_stalled;
    std::vector<MemberId> in_set;
    std::string etcd_error;
};

void add_misconfigurations(const Member::View& view, const std::vector<std::string>& port_names,
                           Problems& problems);
void add_sync_problems(const NodeReport& node, Problems& problems);
/// Only for an active-active group.
void add_agreement_problems(const NodeReport& node, const Member::View& view,
                            const Credentials& own, const std::string& etcd_key,
                            Problems& problems);

}  // namespace rocegate::ha
