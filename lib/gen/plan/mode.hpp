#pragma once

#include "base/error.hpp"
#include "gen/plan/load.hpp"
#include "gen/plan/profile.hpp"

namespace rocegate::gen {

/// Throws InputError.
inline void refuse_if(bool is_bad, std::string_view cause) {
    if (is_bad) throw InputError("{}", cause);
}

/// Sets the role and the choice of reliable mode, which several options imply. Nothing else changes
/// them. Throws InputError if another option does not go with the mode.
void decide_mode(Profile& profile, const Load& load);

}  // namespace rocegate::gen
