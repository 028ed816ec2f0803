#pragma once

// What every cache of a worker holds under. A new epoch empties them all.
//
// Tables that change often are not part of it, or one tenant's changes would empty the others'
// lines. An answer from such a table carries a generation counter: see flow::Generations and
// Adjacency.

#include "datapath/ruleset.hpp"

namespace rocegate::datapath {

/// No epoch is 0, so zeroed memory is an empty cache.
enum class Epoch : std::uint32_t {};

inline Epoch epoch_of(const Ruleset& rules) {
    return Epoch{rules.generation};
}

}  // namespace rocegate::datapath
