#include "datapath/tx_queue.hpp"

#include <rte_mbuf.h>

#include <algorithm>

#include "datapath/mbuf.hpp"
#include "wire/rewrite.hpp"

namespace rocegate::datapath {

namespace {
// Waiting longer is of no use, because the hosts' own timers run out.
constexpr Duration kLongestStall = std::chrono::milliseconds(50);
constexpr Duration kLongestReplayStall = std::chrono::seconds(1);
/// A queue that is full for longer than this is congested, and not just taking a burst.
constexpr Duration kUnmarkedStall = std::chrono::microseconds(100);
}  // namespace

TxQueue::TxQueue(Port& port, PortIndex port_index, std::uint16_t number, Feed feed,
                 Context& context)
    : port_(port),
      port_index_(port_index),
      number_(number),
      context_(context),
      counters_(context.counters),
      feed_(feed) {}

inline void TxQueue::count(const QueuedFrame& frame, Verdict verdict) {
    counters_.ports[frame.account].verdicts[index_of(verdict)].add();
}

inline std::size_t TxQueue::transmit(std::span<rte_mbuf*> frames, Verdict& next) {
    const std::size_t sent = port_.transmit(number_, frames);
    counters_.ports[port_index_].sent.add(sent);
    next = sent == frames.size() ? Verdict::forward : port_.refusal(number_);
    if (next != Verdict::forward) rte_pktmbuf_free(frames[sent]);
    if (sent > 0 || next != Verdict::forward) stuck_since_.reset();
    return sent;
}

void TxQueue::send(Burst& burst) {
    Verdict refusal = Verdict::forward;
    std::size_t done = has_backlog() || kernel_frame_
                           ? 0
                           : transmit(std::span(burst.mbufs).first(burst.size), refusal);
    count_forwarded(counters_, burst, done);
    if (done == burst.size) [[likely]] {
        full_since_.reset();
        return;
    }
    if (refusal != Verdict::forward) {
        counters_.ports[burst.account].verdicts[index_of(refusal)].add();
        ++done;
    }
    for (; done < burst.size; ++done) enqueue(QueuedFrame::of(burst, done));
    if (refusal == Verdict::forward) return wait_or_drop();
    if (has_backlog()) send_backlog();
}

void TxQueue::enqueue(const QueuedFrame& frame) {
    if (backlog_size_ == (feed_ == Feed::many ? kSharedBacklog : kLongestBacklog)) {
        count(frame, Verdict::tx_full);
        return rte_pktmbuf_free(frame.mbuf);
    }
    backlog_[backlog_size_++] = frame;
}

bool TxQueue::flush() {
    if (number_ != 0) return has_backlog() && send_backlog();
    if (feed_ == Feed::many) {
        const bool has_sent = send_kernel_frames();
        // The ring is emptied even for a port that is stuck, since other ports share its budget.
        const std::size_t most = stuck_since_ ? Port::kHandedOver : kSharedBacklog - backlog_size_;
        QueuedFrame frame;
        for (std::size_t turn = 0; turn < most && port_.handed_over.pop(frame); ++turn)
            enqueue(frame);
        if (kernel_frame_ != nullptr) keep_to_share();
        return (!kernel_frame_ && has_backlog() && send_backlog()) || has_sent;
    }
    const bool has_sent = has_backlog() && send_backlog();
    return (!has_backlog() && send_cm_frames()) || has_sent;
}

bool TxQueue::send_kernel_frames() {
    std::size_t sent = 0;
    for (; sent < kBurst && (kernel_frame_ || port_.kernel_frames.pop(kernel_frame_)); ++sent) {
        if (Verdict refusal{};
            transmit({&kernel_frame_, 1}, refusal) == 0 && refusal == Verdict::forward) {
            wait_or_drop();
            break;
        }
        kernel_frame_ = nullptr;
    }
    return sent > 0;
}

bool TxQueue::send_backlog() {
    const std::span backlog(&backlog_[0], backlog_size_);
    std::size_t done = 0;
    for (bool has_room = true; has_room && done < backlog.size();) {
        const auto some = backlog.subspan(done, std::min(kBurst, backlog.size() - done));
        std::array<rte_mbuf*, kBurst> mbufs;
        std::ranges::transform(some, mbufs.begin(), &QueuedFrame::mbuf);
        Verdict refusal{};
        const std::size_t sent = transmit(std::span(mbufs).first(some.size()), refusal);
        for (const QueuedFrame& frame : some.first(sent))
            count_forwarded(counters_, frame.account, frame.forwarded);
        done += sent;
        if (refusal != Verdict::forward) count(backlog[done++], refusal);
        has_room = sent == some.size() || refusal != Verdict::forward;
    }
    if (done > 0) {
        std::ranges::copy(backlog.subspan(done), backlog.begin());
        backlog_size_ -= done;
        marked_ -= std::min(marked_, done);
    }
    if (has_backlog()) {
        wait_or_drop();
    } else if (feed_ == Feed::many) {
        keep_to_share();
        full_since_.reset();
    }
    return done > 0;
}

/// Only frames that the port has not taken at once count, so a port that keeps up loses none.
void TxQueue::keep_to_share() {
    if (feed_ != Feed::many) return;
    const std::size_t others = context_.waiting - counted_as_waiting_;
    const std::size_t share = std::max(counted_as_waiting_, (kAllSharedBacklogs - others) / 2);
    for (; backlog_size_ > share; --backlog_size_) {
        count(backlog_[backlog_size_ - 1], Verdict::tx_full);
        rte_pktmbuf_free(backlog_[backlog_size_ - 1].mbuf);
    }
    counted_as_waiting_ = backlog_size_;
    context_.waiting = others + backlog_size_;
}

/// Once the wait has run out, frames are dropped at once until the queue moves again.
void TxQueue::wait_or_drop() {
    keep_to_share();
    const Time now = steady_now();
    if (!stuck_since_) stuck_since_ = now;
    if (!full_since_) full_since_ = now;
    const bool is_down = port_.is_link_down();
    const bool is_replay = feed_ == Feed::replay;
    if ((is_down && !is_replay) ||
        now - *stuck_since_ > (is_replay ? kLongestReplayStall : kLongestStall))
        return drop_backlog(is_down ? Verdict::link_down : Verdict::tx_full);
    if (now - *full_since_ <= kUnmarkedStall || is_replay) return;
    for (; marked_ < backlog_size_; ++marked_) {
        const QueuedFrame& queued = backlog_[marked_];
        if (queued.frame.carries_roce() &&
            edit_frame(queued.mbuf, queued.frame, &wire::mark_congestion))
            counters_.ports[queued.account].ecn_marks.add();
    }
}

void TxQueue::drop_backlog(Verdict reason) {
    rte_pktmbuf_free(std::exchange(kernel_frame_, nullptr));
    for (rte_mbuf* mbuf = nullptr; number_ == 0 && port_.kernel_frames.pop(mbuf);)
        rte_pktmbuf_free(mbuf);
    marked_ = 0;
    for (const QueuedFrame& frame : std::span(&backlog_[0], std::exchange(backlog_size_, 0))) {
        count(frame, reason);
        rte_pktmbuf_free(frame.mbuf);
    }
    keep_to_share();
}

void TxQueue::discard(Verdict reason) {
    drop_backlog(reason);
    if (number_ != 0) return;
    for (QueuedFrame frame; port_.handed_over.pop(frame); drop_backlog(reason)) enqueue(frame);
    for (OwnFrame frame; port_.cm_frames.pop(frame);) continue;
    for (OwnFrame frame; port_.unrouted_frames.pop(frame);) continue;
    cm_frame_.reset();
}

std::optional<Verdict> TxQueue::send_own(const OwnFrame& frame) {
    rte_mbuf* mbuf = mbuf_of(context_.pool, std::span(frame.bytes).first(frame.size));
    if (mbuf == nullptr) return std::nullopt;
    Verdict refusal{};
    if (transmit({&mbuf, 1}, refusal) == 1 || refusal != Verdict::forward) return refusal;
    rte_pktmbuf_free(mbuf);
    return std::nullopt;
}

/// Frames that a stuck port does not take are dropped, so that the ring never holds up the control
/// core. Hosts repeat their REQs, and the gateway repeats its DREQs.
bool TxQueue::send_cm_frames() {
    std::size_t sent = 0;
    for (; sent < kBurst && (cm_frame_ || !port_.cm_frames.empty()); ++sent) {
        if (!cm_frame_) port_.cm_frames.pop(cm_frame_.emplace());
        const auto verdict = send_own(*cm_frame_);
        if (!verdict) {
            if (!stuck_since_) stuck_since_ = steady_now();
            if (steady_now() - *stuck_since_ > kLongestStall)
                discard(port_.is_link_down() ? Verdict::link_down : Verdict::tx_full);
            break;
        }
        cm_frame_.reset();
        counters_.ports[kOriginated].verdicts[index_of(*verdict)].add();
    }
    return sent > 0;
}

void TxQueue::send_group_frames(Time now) {
    if (number_ != 0) return;
    for (std::size_t turn = 0; turn < kBurst && (group_frame_ || !port_.group_frames.empty());
         ++turn) {
        if (!group_frame_) port_.group_frames.pop(group_frame_.emplace());
        if (now < group_frame_->expires && !send_own(*group_frame_)) return;
        group_frame_.reset();
    }
}

}  // namespace rocegate::datapath
