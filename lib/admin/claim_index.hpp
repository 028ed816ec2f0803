#pragma once

#include <set>

#include "admin/store.hpp"

namespace rocegate::admin {

/// The fingerprints of what a part has, sorted. Claims that parts may share are left out.
std::vector<Fingerprint> exclusive_claims_of(const policy::Part& part);

/// Says which parts may conflict with a new one, so that a command need read only those and the
/// ones that are newer than the index. It is a cache, which may be deleted at any time.
class ClaimIndex {
public:
    /// It knows no part.
    ClaimIndex() = default;
    /// `mark` is the store's, when it read the parts.
    ClaimIndex(const policy::PartSet& parts, std::int64_t mark);
    /// What cannot be read gives an index that knows no part.
    static ClaimIndex decode(const std::string& bytes);
    std::string encode() const;

    std::int64_t mark() const { return mark_; }
    /// It can tell only for a part whose addresses are all single.
    std::set<std::string> rivals_of(const policy::Part& part) const;
    void avoid_pkeys(policy::PKeyPool& pool) const;

private:
    std::int64_t mark_ = 0;
    std::vector<std::string> names_;
    std::vector<std::pair<Fingerprint, std::uint32_t>>
        claims_;  // with their part's place in `names_`
};

}  // namespace rocegate::admin
