#pragma once

#include <algorithm>
#include <array>

#include "base/relaxed.hpp"
#include "flow/entry.hpp"

namespace rocegate::datapath {

/// One frame out of each of a worker's latest bursts. It shows the busiest QPs without a counter
/// in every entry, which would make each lookup a write.
class TopTalkers {
public:
    struct alignas(8) Sample {
        flow::Slot slot;
        std::uint16_t frames;  // that it stands for
        std::uint16_t bytes;   // of each
    };

    void add(Sample sample) {
        samples_[count_.get() % samples_.size()].set(sample);
        count_.add();
    }
    std::uint64_t count() const { return count_.get(); }

    /// Calls `visit(sample, weight)` for the samples since count() was `start`. Where older ones
    /// have been overwritten, the rest weigh more.
    template <typename Visit>
    void visit_since(std::uint64_t start, Visit visit) const {
        const std::uint64_t end = count();
        const auto kept = std::min<std::uint64_t>(end - start, samples_.size());
        for (auto i = end - kept; i < end; ++i) {
            visit(samples_[i % samples_.size()].get(),
                  static_cast<double>(end - start) / static_cast<double>(kept));
        }
    }

private:
    Counter count_;
    std::array<Relaxed<Sample>, 2048> samples_;
};

}  // namespace rocegate::datapath
