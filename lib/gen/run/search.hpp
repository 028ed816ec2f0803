#pragma once

// RFC 2544's search for the highest rate that loses nothing.

#include "gen/run/tester.hpp"

namespace rocegate::gen {

/// `load` gives the highest rate to try, and the length of each trial.
Result search(Tester& tester, const Load& load);

/// Searches for each of the plan's sizes in turn, on new connections, until one fails. The policy
/// may be null. Throws InputError.
Result sweep(drivers::PortSet& ports, const policy::Policy* policy, const Plan& whole,
             const Load& load, const Tester::Options& options);

}  // namespace rocegate::gen
