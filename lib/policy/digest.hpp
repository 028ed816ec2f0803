#pragma once

#include "policy/model.hpp"

namespace rocegate::policy {

/// The same for policies that say the same in the same order, however they are laid out, and on
/// any machine. It guards against mistakes, not forgery. It is never 0.
std::uint64_t digest_of(const Model& model);

}  // namespace rocegate::policy
