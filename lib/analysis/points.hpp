#pragma once

#include "analysis/copy_filter.hpp"
#include "analysis/findings.hpp"

namespace rocegate::analysis {

/// What a direction's points have counted more than once between them.
struct Overlap {
    Volume frames;
    std::uint64_t messages = 0;
    std::uint64_t message_bytes = 0;
};
using Overlaps = absl::flat_hash_map<Analyser::Key, Overlap>;

/// Analyses one or more captures. Each point has an analysis of its own, so their clocks need not
/// agree.
class Points {
public:
    /// `capacity` is in directions, for each point.
    explicit Points(std::size_t capacity);
    Points(const Points&) = delete;
    Points& operator=(const Points&) = delete;

    /// `source` numbers the file, or the interface in it.
    void add(const wire::Digest& digest, const wire::CmMessage* message, std::uint32_t source) {
        filter_.add(digest, message, source);
    }
    /// There is at least one.
    const std::deque<Analyser>& finish() {
        filter_.flush();
        return analysers_;
    }

    /// To be called once, after finish(). Empty if the points' clocks are so far apart that frames
    /// were forgotten before the other point had them.
    std::optional<Overlaps> take_overlaps();

private:
    void add_at(const wire::Digest& digest, const wire::CmMessage* message, Place place);
    void add_beside_others(const wire::Digest& digest, const wire::CmMessage* message, Place place);

    std::size_t capacity_;
    Overlaps overlaps_;
    std::deque<Analyser> analysers_;
    CopyFilter filter_;
};

/// A direction as one point has seen it.
struct View {
    const Direction* direction;
    std::vector<Finding> findings;
};

/// Makes one view of several, which says between which two points frames were lost. `names` are
/// those of the sources.
View merge(std::vector<View> views, std::span<const std::string> names);

/// The counts of the row that merge() has made of the views. With no `overlap`, its traffic is that
/// of the point that has seen most.
Direction merge_counts(std::span<const View> views, const View& merged, const Overlap* overlap);

}  // namespace rocegate::analysis
