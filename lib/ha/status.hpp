#pragma once

#include <map>
#include <string>
#include <vector>

#include "ha/announcement.hpp"

namespace rocegate::ha {

struct MemberStatus {
    Rank rank;
    std::string listen;
    State state;
    bool is_in_step;
    bool has_same_policy;
};

struct GroupStatus {
    MemberStatus self;
    std::string unfitness;  // why this member is NOTACTIVE
    bool is_active = false;
    bool forwards = false;
    std::uint64_t takeovers = 0;
    std::vector<MemberStatus> peers;
    std::map<std::string, std::string> problems;  // by name

    /// This member's state, followed by the reason if it has one.
    std::string describe_state() const {
        return std::string(name_of(self.state)) + (unfitness.empty() ? "" : ": " + unfitness);
    }
};

}  // namespace rocegate::ha
