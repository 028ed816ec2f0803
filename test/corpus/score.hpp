#pragma once

#include <map>

#include "test/corpus/scenario.hpp"

namespace rocegate::corpus {

/// Compares the analysis of many scenarios with their truth.
class Score {
public:
    struct Kind {
        unsigned conclusions = 0;
        unsigned true_ones = 0;      // a cause that it names is there
        unsigned true_as_first = 0;  // and that is its own kind, and no alternative
        unsigned shown = 0;
        unsigned found = 0;
    };

    void add(const Scenario& scenario);
    /// Scenarios without faults, and then each fault alone, and each pair of faults.
    void add_corpus(std::uint64_t first_seed, unsigned healthy, unsigned of_each_fault,
                    unsigned of_each_pair);

    std::map<std::string, Kind> kinds;
    unsigned captures = 0;
    unsigned healthy_captures = 0;
    unsigned false_in_healthy = 0;
    unsigned pairs = 0;  // of directions
    unsigned false_pairs = 0;
    /// A line for each false conclusion, and for each fault that was not found.
    std::vector<std::string> mistakes;
};

}  // namespace rocegate::corpus
