#pragma once

#include "gen/plan/classes.hpp"
#include "gen/plan/load.hpp"
#include "gen/plan/pairs.hpp"

namespace rocegate::gen {

/// A profile that has been checked, with the hosts that it needs.
struct Plan {
    Profile profile;
    std::vector<std::string> ports;
    std::vector<Pair> pairs;
    std::uint32_t connections = 0;
    /// The classes of the first QPs, at least one for each pair. The later QPs repeat the sequence.
    std::vector<QpClasses> classes;
    wire::PKey foreign_key;
    std::optional<Pair> flooding_pair;

    /// Whether the generator answers ARP and ND for that host.
    bool answers_for(const Pair& pair, Side side) const;
};

/// The policy may be null. The load matters only to the mode. Throws InputError.
Plan make_plan(const policy::Policy* policy, Profile profile, std::vector<std::string> ports,
               const Load& load = {});

}  // namespace rocegate::gen
