#pragma once

#include <bitset>

#include "policy/parts.hpp"

namespace rocegate::policy {

/// Chooses the P_Keys of the partitions whose parts give none.
class PKeyPool {
public:
    /// The base must outlive it.
    explicit PKeyPool(const Base& base);

    /// Notes the keys of a part that is in force.
    void take(const Part& part);
    /// Notes a key that some stored part may have. It is chosen only if no other is left, so that a
    /// refused part cannot use up the pool.
    void avoid(std::uint16_t number) { avoided_.set(number); }
    void avoid(const Part& part);

    /// The same name starts from the same key on every gateway. Other names start elsewhere, so a
    /// key that has just been freed is seldom the next. Returns kNoPKey if none is free.
    std::uint16_t choose(const std::string& part, const std::string& partition);
    /// Whether a key was asked for when none but avoided ones were left.
    bool has_run_short() const { return has_run_short_; }

    /// The `[[assigned]]` tables that complete the part's text. A partition keeps the key that it
    /// has in `earlier`, which may be null.
    std::string assign(const Part& part, const Part* earlier);

private:
    using Keys = std::bitset<wire::PKey::kPartitionNumbers>;

    const std::vector<std::uint16_t>& keys_of(const Grant& grant);

    const Base& base_;
    Keys taken_;
    Keys avoided_;
    std::map<const Grant*, std::vector<std::uint16_t>> granted_;
    bool has_run_short_ = false;
};

bool lacks_pkeys(const Part& part);

}  // namespace rocegate::policy
