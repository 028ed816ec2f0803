#include "analysis/repeats.hpp"

#include <algorithm>
#include <cmath>

namespace rocegate::analysis {

namespace {

// The shares of the frames that must have the same number of copies. A capture's first and last
// frames lack some of theirs.
constexpr double kNearlyAll = 0.85;
constexpr double kHalf = 0.5;
constexpr double kSome = 0.1;

}  // namespace

void Repeats::add(const Sighting& sighting) {
    ++frames_;
    if (sighting.count == 1) ++distinct_;
    if (sighting.count <= kMostCopies) ++frames_by_count_[sighting.count];
    if (sighting.count > 1 && sighting.count <= kMostCopies + 1)
        --frames_by_count_[sighting.count - 1];
    quick_ += sighting.is_quick ? 1 : 0;
    moved_ += sighting.has_moved ? 1 : 0;
    trailing_ += sighting.is_trailing ? 1 : 0;
}

/// A retransmission is copied too, so a multiple of the multiplicity fits as well.
bool Repeats::is_usual(unsigned multiplicity, double least_share) const {
    if (multiplicity < 2) return false;
    std::uint64_t fitting = 0;
    for (unsigned count = multiplicity; count <= kMostCopies; count += multiplicity)
        fitting += frames_by_count_[count];
    return static_cast<double>(fitting) >= least_share * static_cast<double>(distinct_);
}

unsigned Repeats::commonest_count() const {
    return static_cast<unsigned>(
        std::max_element(frames_by_count_.begin() + 2, frames_by_count_.end()) -
        frames_by_count_.begin());
}

/// The usual size of the bunches in which a frame comes.
unsigned Repeats::quick_multiplicity() const {
    if (frames_ == 0) return 1;
    return static_cast<unsigned>(
        std::lround(static_cast<double>(frames_) / static_cast<double>(frames_ - quick_)));
}

/// Neither of these happens in a retransmission.
bool Repeats::are_copies_proven() const {
    return 4 * moved_ > distinct_ || (trailing_ > 1 && 16 * trailing_ > distinct_);
}

/// Whether nearly all frames come equally often, and so do others that no timer of theirs could
/// repeat: the CM's messages, or proven copies that go the other way.
bool Repeats::is_all_repeated_alike(const Repeats* reverse) const {
    const unsigned count = commonest_count();
    if (!is_usual(count, kNearlyAll)) return false;
    const bool has_data = distinct_ > messages_;
    if (reverse == nullptr) return has_data && messages_ > 0 && are_messages_repeated(count);
    if (reverse->commonest_count() != count || !reverse->is_usual(count, kNearlyAll)) return false;
    return reverse->are_copies_proven() ||
           ((has_data || reverse->distinct_ > reverse->messages_) &&
            messages_ + reverse->messages_ > 0 && are_messages_repeated(count) &&
            reverse->are_messages_repeated(count));
}

unsigned Repeats::multiplicity(const Repeats* reverse) const {
    // A host that sends only CNPs is copied as its peer is.
    if (frames_ == 0) return reverse != nullptr ? reverse->multiplicity(nullptr) : 1;
    if (frames_ == distinct_ || distinct_ + (reverse != nullptr ? reverse->distinct_ : 0) < 2)
        return 1;
    const bool is_proven = are_copies_proven();
    const unsigned theirs = reverse != nullptr ? reverse->quick_multiplicity() : 1;
    const bool is_reverse_copied = reverse != nullptr && reverse->is_usual(theirs, kNearlyAll);
    const bool may_be_naked = reverse != nullptr && reverse->naks_ > 0 && !is_reverse_copied;
    const unsigned bunch = quick_multiplicity();
    // A few repeats are no mirror's work if nothing that goes the other way comes twice.
    constexpr std::uint64_t kFew = 8;
    if (!is_proven && distinct_ < kFew && reverse != nullptr && reverse->frames_ > 0 &&
        reverse->frames_ == reverse->distinct_)
        return 1;
    // One frame says nothing of a mirror if a NAK can explain that it comes again.
    const bool has_naks = reverse != nullptr && naks_ + reverse->naks_ > 0;
    if (!is_proven && has_naks && distinct_ == 1 && (!is_reverse_copied || reverse->distinct_ == 1))
        return 1;
    if (!may_be_naked && is_usual(bunch, kNearlyAll)) return bunch;
    // The copies that go this way wait in a queue, and a short capture has only some of them.
    if (is_reverse_copied && is_usual(theirs, reverse->naks_ > 0 ? kHalf : kSome)) return theirs;
    if (!is_proven) return is_all_repeated_alike(reverse) ? commonest_count() : 1;
    // The least that fits, since a requester may repeat most of its frames as well.
    for (unsigned count = 2; count < commonest_count(); ++count) {
        if (commonest_count() % count == 0 && 8 * frames_by_count_[count] > distinct_) return count;
    }
    return is_usual(commonest_count(), kSome) ? commonest_count() : 1;
}

}  // namespace rocegate::analysis
