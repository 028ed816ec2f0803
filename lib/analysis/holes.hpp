#pragma once

#include <vector>

#include "wire/psn.hpp"

namespace rocegate::analysis {

constexpr bool is_before(std::uint32_t psn, std::uint32_t other) {
    return wire::psn_distance(psn, other) > 0;
}

struct PsnRange {
    std::uint32_t first = 0;
    std::uint32_t end = 0;

    bool contains(std::uint32_t psn) const { return !is_before(psn, first) && is_before(psn, end); }
};

struct Hole : PsnRange {
    std::uint16_t next_ip_id = 0;  // of the frame that came instead
    /// Nothing need be missing: its frames may have passed before the capture began, or its PSNs
    /// may belong to a READ.
    bool is_uncertain = false;
    std::uint16_t read_mtus = 0;  // the sum of the MTUs with which its PSNs do belong to a READ
};

/// Ranges of PSNs that were passed over, in their order.
class Holes {
public:
    static constexpr std::size_t kMost = 256;

    bool empty() const { return holes_.empty(); }
    bool is_full() const { return holes_.size() >= kMost; }
    const Hole& oldest() const { return holes_.front(); }
    void drop_oldest() { holes_.erase(holes_.begin()); }
    void clear() { holes_.clear(); }

    void drop_reads(std::uint32_t mtu) {
        std::erase_if(holes_, [&](const Hole& each) { return (each.read_mtus & mtu) != 0; });
    }

    /// Drops the oldest hole if there is no room.
    void add(const Hole& hole) {
        if (is_full()) drop_oldest();
        const bool is_oldest = !empty() && is_before(hole.first, oldest().first);
        holes_.insert(is_oldest ? holes_.begin() : holes_.end(), hole);
    }

    const Hole* find(std::uint32_t psn) const {
        const auto hole = std::find_if(holes_.rbegin(), holes_.rend(),
                                       [&](const Hole& each) { return each.contains(psn); });
        return hole == holes_.rend() ? nullptr : &*hole;
    }

    /// Takes the range out of the hole in which it begins, and returns whether there is one.
    bool fill(PsnRange range, bool may_be_longer = false) {
        const Hole* found = find(range.first);
        if (found == nullptr) return false;
        Hole front = *found;
        Hole back = *found;
        front.end = range.first;
        back.first = range.end;
        back.is_uncertain = back.is_uncertain || may_be_longer;
        auto place = holes_.erase(holes_.begin() + (found - holes_.data()));
        if (is_before(back.first, back.end)) place = holes_.insert(place, back);
        if (is_before(front.first, front.end) && !is_full()) holes_.insert(place, front);
        return true;
    }

private:
    std::vector<Hole> holes_;
};

}  // namespace rocegate::analysis
