#include "datapath/trace/trace.hpp"

#include "base/error.hpp"

namespace rocegate::datapath {

namespace {

constexpr unsigned kRingLines = (16U << 20U) / kCacheLine - 1;
constexpr unsigned kRecordLines = (sizeof(TraceRecord) + kCacheLine - 1) / kCacheLine;

/// Never fewer than kRecordLines.
unsigned lines_of(const TraceRecord& record) {
    return static_cast<unsigned>((sizeof record + record.kept() + kCacheLine - 1) / kCacheLine);
}

/// A worker that waits for a page makes its NIC drop frames.
RawRing make_prefaulted_ring() {
    const PrefaultPages prefault(true);
    return {kRingLines, kCacheLine, Producers::many};
}

}  // namespace

Trace::Trace(TraceFilter filter, std::int64_t count)
    : filter_(std::move(filter)), lines_(make_prefaulted_ring()), left_(count) {}

bool Trace::has_room() const {
    return lines_.size() + sizeof(TracedFrame) / kCacheLine <= kRingLines;
}

void Trace::push(const TracedFrame& frame) {
    if (lines_.push(&frame, lines_of(frame.record))) {
        left_.fetch_sub(1, std::memory_order_relaxed);
    } else {
        miss();
    }
}

bool Trace::pop(TracedFrame& frame) {
    auto* lines = reinterpret_cast<std::uint8_t*>(&frame);
    return lines_.pop(lines, kRecordLines) &&
           (lines_of(frame.record) == kRecordLines ||
            lines_.pop(lines + std::size_t{kRecordLines} * kCacheLine,
                       lines_of(frame.record) - kRecordLines));
}

TraceList::Membership::Membership(TraceList& list, flow::Rcu& rcu, Trace& trace)
    : list_(list), rcu_(rcu) {
    for (; place_ < kCapacity; ++place_) {
        if (Trace* none = nullptr; list_.traces_[place_].compare_exchange_strong(none, &trace)) {
            ++list_.size_;
            rcu_.synchronize();  // a worker looks for traces only as it begins a round
            return;
        }
    }
    throw InputError("{} traces and captures are running, which is the limit; end one of them",
                     kCapacity);
}

TraceList::Membership::~Membership() {
    list_.traces_[place_] = nullptr;
    --list_.size_;
    rcu_.synchronize();
}

}  // namespace rocegate::datapath
