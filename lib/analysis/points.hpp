#pragma once

#include "analysis/copy_filter.hpp"
#include "analysis/findings.hpp"

namespace rocegate::analysis {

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

private:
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

}  // namespace rocegate::analysis
