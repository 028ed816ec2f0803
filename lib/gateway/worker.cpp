#include "gateway/worker.hpp"

#include <rte_mbuf.h>
#include <rte_pause.h>

#include <thread>

namespace rocegate::gateway {

using datapath::kBurst;

namespace {

// A gap in a busy stream must cost no latency, so sleep begins late and grows slowly.
constexpr Duration kPatience = std::chrono::microseconds(200);
constexpr Duration kLongestNap = std::chrono::microseconds(200);
constexpr Duration kLongestDrain = std::chrono::milliseconds(100);

/// The pipeline masks the ICRC's variant fields in place.
bool is_whole_and_ours(const rte_mbuf* frame) {
    return rte_pktmbuf_is_contiguous(frame) != 0 && RTE_MBUF_DIRECT(frame) &&
           rte_mbuf_refcnt_read(frame) == 1;
}

/// Gives way now and then, in case the control core shares this CPU.
void wait_a_moment() {
    thread_local unsigned calls = 0;
    if (++calls % 64 == 0) std::this_thread::yield();
    rte_pause();
}

}  // namespace

Worker::Worker(datapath::Shared& shared, unsigned index, bool spins)
    : pipeline_(shared, handoff_, index, wait_a_moment), spins_(spins) {}

Lane& Worker::add_lane(Lane::Route route, const drivers::Pool& own_pool) {
    return lanes_.emplace_back(std::move(route), own_pool);
}

Lane& Worker::lane_of(const rte_mbuf* frame) {
    return lanes_[frame->hash.usr];
}

void Worker::run() {
    pipeline_.reader().online();
    while (!stopping_.load(std::memory_order_relaxed)) {
        bool worked = release_held();
        std::uint16_t lane_index = 0;
        for (Lane& lane : lanes_) worked |= poll(lane, lane_index++);
        pipeline_.reader().quiescent();
        if (worked) {
            idle_since_.reset();
        } else {
            rest();
        }
    }
    drain();
    pipeline_.reader().offline();
}

bool Worker::poll(Lane& lane, std::uint16_t lane_index) {
    lane.flush();
    if (lane.has_backlog()) return false;
    const bool sent_own = lane.send_own_frames();
    std::array<rte_mbuf*, kBurst> frames;
    const unsigned received = lane.receive(frames.data());
    if (received == 0) return sent_own;

    std::array<datapath::Buffer, kBurst> buffers;
    const std::uint32_t max_frame = lane.max_frame();
    std::size_t count = 0;
    std::uint64_t bytes = 0;
    for (rte_mbuf* frame : std::span(frames).first(received)) {
        bytes += frame->pkt_len;
        if (frame->pkt_len > max_frame) [[unlikely]] {
            finish(lane, frame, {Verdict::oversize});
            continue;
        }
        buffers[count] = buffer_for(frame, count);
        ++count;
    }
    lane.counters().received_bytes.add(bytes);

    std::array<datapath::Ruling, kBurst> rulings;
    pipeline_.process({buffers.data(), count}, lane.inlet(), rulings.data());
    for (std::size_t i = 0; i < count; ++i) {
        auto* frame = static_cast<rte_mbuf*>(buffers[i].owner);
        if (rulings[i].held) [[unlikely]] {
            frame->hash.usr = lane_index;
        } else {
            finish(lane, frame, rulings[i]);
        }
    }
    lane.flush();
    free_dropped();
    return true;
}

inline datapath::Buffer Worker::buffer_for(rte_mbuf* frame, std::size_t position) {
    auto* data = rte_pktmbuf_mtod(frame, std::uint8_t*);
    if (is_whole_and_ours(frame)) [[likely]] {
        __builtin_prefetch(data, 1);
        return {data, frame->data_len, frame};
    }
    std::uint8_t* copy = copies_[position].data();
    std::uint32_t size = 0;
    for (const rte_mbuf* part = frame; part != nullptr && size + part->data_len <= frame->pkt_len;
         part = part->next) {
        std::memcpy(copy + size, rte_pktmbuf_mtod(part, const void*), part->data_len);
        size += part->data_len;
    }
    return {copy, size, frame};
}

inline void Worker::finish(Lane& lane, rte_mbuf* frame, datapath::Ruling ruling) {
    if (ruling.verdict == Verdict::forward) [[likely]] {
        lane.push(frame);
        return;
    }
    lane.counters().verdicts[index_of(ruling.verdict)].add();
    if (dropped_count_ == dropped_.size()) free_dropped();
    dropped_[dropped_count_++] = frame;
}

void Worker::free_dropped() {
    if (dropped_count_ != 0)
        rte_pktmbuf_free_bulk(dropped_.data(), std::exchange(dropped_count_, 0));
}

bool Worker::release_held() {
    if (!pipeline_.has_tickets_out()) return false;
    bool released = false;
    pipeline_.release([&](void* owner, datapath::Ruling ruling) {
        auto* frame = static_cast<rte_mbuf*>(owner);
        finish(lane_of(frame), frame, ruling);
        released = true;
    });
    free_dropped();
    return released;
}

void Worker::rest() {
    const Time now = steady_now();
    if (!idle_since_) idle_since_ = idle_counted_until_ = now;
    idle_nanoseconds_.add((now - std::exchange(idle_counted_until_, now)).count());
    const Duration idle = now - *idle_since_;
    if (spins_ || idle < kPatience) {
        if (pipeline_.has_tickets_out()) wait_a_moment();
        return;
    }
    pipeline_.reader().offline();
    std::this_thread::sleep_for(std::min(idle / 16, kLongestNap));
    pipeline_.reader().online();
}

/// Sees every frame that was received to its end.
void Worker::drain() {
    while (pipeline_.has_tickets_out()) {
        release_held();
        pipeline_.reader().quiescent();
        wait_a_moment();
    }
    const Time deadline = steady_now() + kLongestDrain;
    for (Lane& lane : lanes_) {
        while (lane.has_backlog() && steady_now() < deadline) lane.flush();
        while (steady_now() < deadline && lane.send_own_frames()) continue;
        lane.drop_backlog();
    }
}

}  // namespace rocegate::gateway
