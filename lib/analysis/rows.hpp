#pragma once

// The analysis as JSON, which is also how a running gateway hands it to its clients.

#include <absl/functional/function_ref.h>

#include "analysis/points.hpp"
#include "base/json.hpp"
#include "policy/policy.hpp"

namespace rocegate::analysis {

/// The tenant of either host, so that a shared server's answers count for the tenant that drew
/// them. Where neither has one, each pair of endpoints is an owner.
Owner owner_in(const policy::Policy& policy, const Hosts& hosts);

/// A copy of what a report needs, so that the analysis can go on while the report is written.
class Snapshot {
public:
    explicit Snapshot(const Analyser& analyser) { add(analyser); }
    /// `names` are those of the sources.
    Snapshot(Points& points, std::vector<std::string> names);

    /// Gives a row for each direction, in the order in which they began. With a policy, the rows
    /// name their endpoints and partitions. It may be called once.
    void visit_rows(const policy::Policy* policy, absl::FunctionRef<void(Json)> visit);
    /// The totals of those rows and of the forgotten ones, with their timeline.
    Json summary() const;

private:
    struct Point {
        std::vector<Direction> directions;  // whose partners are among them
        Pauses pauses;
        Time latest;
        Time latest_miss;
    };
    struct Row {
        View view;
        const Direction* timed = view.direction;  // by one clock, for the rates
    };

    void add(const Analyser& analyser);
    std::vector<Row> conclude();
    Row row_of(const Analyser::Key& key, const std::vector<View>& views);
    static Json json_of(const Row& row);

    std::deque<Point> points_;
    std::optional<Overlaps> overlaps_;
    std::deque<Direction> merged_;
    std::vector<std::string> names_;
    Counts totals_;
    std::uint64_t missed_ = 0;
    std::uint64_t forgotten_ = 0;
    Timeline timeline_;  // of the first point
    Counts timeline_end_;
};

}  // namespace rocegate::analysis
