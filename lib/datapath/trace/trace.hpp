#pragma once

#include <atomic>

#include "datapath/ring.hpp"
#include "datapath/trace/filter.hpp"
#include "datapath/trace/record.hpp"

namespace rocegate::datapath {

/// A record followed by its frame, as the frame was received.
struct alignas(kCacheLine) TracedFrame {
    TraceRecord record;
    std::array<std::uint8_t, wire::kMaxFrameBytes> bytes;

    std::span<const std::uint8_t> kept() const { return std::span(bytes).first(record.kept()); }
};

/// Carries the frames that match a filter from all the workers to one reader. Workers never wait
/// for it, and count what they have to leave out.
class Trace {
public:
    /// The workers stop after `count` frames.
    Trace(TraceFilter filter, std::int64_t count);

    const TraceFilter& filter() const { return filter_; }

    // For the workers.
    bool wants_more() const { return left_.load(std::memory_order_relaxed) > 0; }
    bool has_room() const;
    void push(const TracedFrame& frame);
    void miss() { missed_.fetch_add(1, std::memory_order_relaxed); }

    // For the reader.
    bool pop(TracedFrame& frame);
    /// Returns how many frames were left out since the last call.
    std::uint64_t take_missed() { return missed_.exchange(0, std::memory_order_relaxed); }

private:
    TraceFilter filter_;
    RawRing lines_;
    std::atomic<std::int64_t> left_;
    std::atomic<std::uint64_t> missed_{0};
};

/// The traces that are running. Workers see them through RCU.
class TraceList {
public:
    static constexpr std::size_t kCapacity = 8;

    /// Keeps a trace in the list while it exists.
    class Membership {
    public:
        /// Throws InputError if the list is full.
        Membership(TraceList& list, flow::Rcu& rcu, Trace& trace);
        ~Membership();
        Membership(const Membership&) = delete;
        Membership& operator=(const Membership&) = delete;

    private:
        TraceList& list_;
        flow::Rcu& rcu_;
        std::size_t place_ = 0;
    };

    bool empty() const { return size_.load(std::memory_order_relaxed) == 0; }
    /// Null for a free place.
    Trace* at(std::size_t place) const { return traces_[place].load(std::memory_order_acquire); }

private:
    std::atomic<unsigned> size_{0};
    std::array<std::atomic<Trace*>, kCapacity> traces_{};
};

}  // namespace rocegate::datapath
