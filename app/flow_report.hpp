#pragma once

#include <map>

#include "app/commands.hpp"
#include "base/json.hpp"

namespace rocegate::app {

/// Filters, sorts and sums the rows of an analysis, whether they come from a capture or a gateway.
class FlowReport {
public:
    using Table = std::vector<std::vector<std::string>>;  // with its heading

    /// The rows from one host to another.
    struct Traffic {
        std::uint64_t bytes = 0;
        bool has_findings = false;
    };
    using Matrix = std::map<std::pair<std::string, std::string>, Traffic>;

    explicit FlowReport(const FlowsOptions& options) : options_(options) {}

    void add(const Json& row);
    void finish(Json summary);
    void print() const;

    const Json& summary() const { return summary_; }
    const Matrix& matrix() const { return matrix_; }
    std::string headline() const;
    /// The conclusions in sentences, and a last one if none of them is a fault.
    std::vector<std::string> conclusions() const;
    Table table() const;

private:
    struct Kept {
        double rank;
        std::string json;
        std::vector<std::string> cells;
    };
    /// All conclusions of one kind about the frames from one host to another, with the evidence of
    /// the worst.
    struct Conclusion {
        std::size_t order;
        std::string evidence;
        std::uint32_t qpn = 0;
        std::uint64_t weight = 0;
        std::uint64_t qps = 0;
    };

    bool admits(const Json& row) const;
    void add_conclusion(const Json& row, const Json& finding);
    std::string verdict_without_faults() const;
    void add_to_sum(const Json& row);
    void keep(const Json& row);
    void sort();
    std::size_t most_shown() const;

    const FlowsOptions& options_;
    Json summary_;
    std::uint64_t directions_ = 0;
    std::uint64_t frames_ = 0;
    std::uint64_t lines_ = 0;
    bool has_faults_ = false;
    /// By source and destination, whether a row that is shown belongs to a reliable connection.
    std::map<std::pair<std::string, std::string>, bool> heard_;
    std::vector<Kept> kept_;
    std::map<std::string, Json> sums_;
    std::map<std::tuple<std::string, std::string, std::string>, Conclusion> conclusions_;
    Matrix matrix_;
};

/// One page that needs no other file.
std::string to_html(const FlowReport& report);

}  // namespace rocegate::app
