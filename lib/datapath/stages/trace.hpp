#pragma once

#include "base/token_bucket.hpp"
#include "datapath/cache/flow_cache.hpp"
#include "datapath/port.hpp"
#include "datapath/shared.hpp"
#include "datapath/stages/forward.hpp"
#include "datapath/trace/decoded_frame.hpp"

namespace rocegate::datapath {

/// Copies frames to the running traces, with what each stage has decided. A frame is reported once,
/// when it is dropped or goes to a transmit queue, however often it has waited before.
///
/// While no trace runs, each call only tests a flag.
class TraceStage {
public:
    /// For each tenant, so that one tenant's drops cannot crowd out the others'.
    static constexpr std::uint32_t kDropsPerSecond = 1000;

    TraceStage(const Shared& shared, std::span<Port* const> ports, const ForwardStage& forward,
               RoundClock& clock);

    void begin_round() {
        if (is_on_ == shared_.traces.empty()) [[unlikely]] {
            toggle();
        }
    }
    /// For a burst that has not been parsed. It takes only the refused frames.
    void after_admission(const Burst& burst) {
        if (is_on_) [[unlikely]] {
            report_refused(burst);
        }
    }
    /// Comes before any frame has left the burst to wait.
    void after_classification(const Burst& burst, const FlowCache& cache) {
        if (is_on_) [[unlikely]] {
            note_cache_hits(burst, cache);
        }
    }
    /// `waited` is empty for frames that have just been received.
    void before_forward(const Burst& burst, std::optional<TracePath> waited) {
        if (is_on_) [[unlikely]] {
            save(burst, waited);
        }
    }
    void after_forward(const Burst& burst) {
        if (is_on_) [[unlikely]] {
            report(burst);
        }
    }

private:
    /// The forward stage changes nothing beyond the tags and the IP header.
    static constexpr std::size_t kHeadBytes = 64;
    /// More than a router holds for neighbours.
    static constexpr std::size_t kMostSaved = 4096;
    static constexpr std::size_t kBuckets = 8192;

    /// A frame as it was before the forward stage.
    struct Saved {
        const rte_mbuf* mbuf = nullptr;
        std::uint32_t size = 0;
        TracePath path = TracePath::unknown;
        Result judged;
        std::array<std::uint8_t, kHeadBytes> head{};
    };

    void toggle();
    void report_refused(const Burst& burst);
    void note_cache_hits(const Burst& burst, const FlowCache& cache);
    void save(const Burst& burst, std::optional<TracePath> waited);
    void report(const Burst& burst);

    VerdictSet wanted_verdicts() const;
    static Saved save_one(const Burst& burst, std::size_t index, TracePath path);
    bool may_be_too_long(const Burst& burst, const Packet& packet) const;
    void describe_egress(const Burst& burst, std::size_t index);
    void offer(const Ruleset& rules, const Saved& saved);
    void restore(const Saved& saved, std::size_t size);
    bool is_at_port(const Ruleset& rules, std::string_view name) const;
    bool may_report_drop(const Ruleset& rules, const DecodedFrame& decoded, std::size_t place);

    bool is_on_ = false;
    const Shared& shared_;
    std::span<Port* const> ports_;
    const ForwardStage& forward_;
    RoundClock& clock_;
    std::array<const rte_mbuf*, kBurst> cache_hits_{};
    std::size_t cache_hit_count_ = 0;
    TracePath uncached_ = TracePath::cache_miss;
    /// Those that wait for a neighbour, and from `first_fresh_` on those of the current burst.
    std::vector<Saved> saved_;
    std::size_t first_fresh_ = 0;
    PagedArray<TokenBucket> buckets_{TraceList::kCapacity * kBuckets};
    std::unique_ptr<TracedFrame> frame_ = std::make_unique<TracedFrame>();
};

}  // namespace rocegate::datapath
