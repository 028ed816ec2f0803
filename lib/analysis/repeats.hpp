#pragma once

#include <array>
#include <cstdint>

namespace rocegate::analysis {

/// How the frames of one sender repeat in one capture. Without IP IDs a copy looks just like a
/// retransmission, but a mirror copies every frame equally often, and a requester does not.
class Repeats {
public:
    struct Sighting {
        unsigned count;            // of this frame so far
        bool is_quick = false;     // it follows the one before sooner than any timer runs out
        bool has_moved = false;    // it has another TTL or source MAC than the one before
        bool is_trailing = false;  // new frames of its QP come between it and the repeat before
    };

    void add(const Sighting& sighting);
    void add_nak() { ++naks_; }
    /// For a CM message, beside add().
    void add_message(unsigned count) { ++(count == 1 ? messages_ : repeated_messages_); }
    std::uint64_t distinct() const { return distinct_; }
    /// How often the capture has each frame. `reverse` is for the frames that go the other way.
    unsigned multiplicity(const Repeats* reverse) const;
    /// As multiplicity(), for a sender whose IP IDs make every repeat a copy.
    unsigned usual_count() const {
        return 8 * (frames_ - distinct_) > distinct_ ? commonest_count() : 1;
    }
    /// Whether each copy has been through another hop.
    bool do_copies_move() const { return 10 * moved_ >= 9 * (frames_ - distinct_); }
    std::uint64_t frames() const { return frames_; }

private:
    static constexpr unsigned kMostCopies = 64;

    bool is_usual(unsigned multiplicity, double least_share) const;
    bool are_copies_proven() const;
    bool are_messages_repeated(unsigned multiplicity) const {
        return repeated_messages_ >= (multiplicity - 1) * messages_;
    }
    bool is_all_repeated_alike(const Repeats* reverse) const;
    unsigned commonest_count() const;
    unsigned quick_multiplicity() const;

    /// How many distinct frames have come once, twice, and so on.
    std::array<std::uint64_t, kMostCopies + 1> frames_by_count_{};
    std::uint64_t frames_ = 0;
    std::uint64_t distinct_ = 0;
    std::uint64_t quick_ = 0;
    std::uint64_t moved_ = 0;
    std::uint64_t trailing_ = 0;
    std::uint64_t naks_ = 0;
    std::uint64_t messages_ = 0;
    std::uint64_t repeated_messages_ = 0;
};

}  // namespace rocegate::analysis
