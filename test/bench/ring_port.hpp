#pragma once

#include <rte_mbuf.h>

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#include "datapath/mbuf.hpp"
#include "datapath/port.hpp"

namespace rocegate::bench {

using Frames = std::vector<std::vector<std::uint8_t>>;

/// Filled mbufs that circulate with no copy. Like a NIC, it leaves their bytes outside the worker's
/// own caches, and its driver writes only their headers.
class RingPort final : public datapath::Port {
public:
    /// While it is reading, the worker's thread gives the frames to the reader instead.
    enum class Phase : std::uint8_t { plain, reading, mixing };
    using Reader = std::function<void(std::span<rte_mbuf*>)>;

    /// The mbufs take the frames in turn, and come in no order of their addresses.
    RingPort(Budgets& budgets, rte_mempool* pool, const Frames& frames, std::size_t count)
        : datapath::Port(budgets), pool_(pool), ring_(count / datapath::kBurst * datapath::kBurst) {
        for (Filled& each : ring_) each.mbuf = rte_pktmbuf_alloc(pool);
        std::ranges::shuffle(ring_, std::mt19937(std::random_device()()));
        for (std::size_t i = 0; i < ring_.size(); ++i) {
            const auto& frame = frames[i % frames.size()];
            ring_[i].size = static_cast<std::uint16_t>(frame.size());
            std::ranges::copy(frame, datapath::head_of(ring_[i].mbuf));
            // So the ring keeps it, whoever frees it.
            rte_mbuf_refcnt_set(ring_[i].mbuf, kReferences);
        }
    }

    /// Each of these frames comes once, among the others, while the port is mixing.
    void set_extra_frames(Frames frames, Duration gap) {
        extra_ = std::move(frames);
        gap_ = gap;
    }
    void set_reader(Reader reader) { reader_ = std::move(reader); }
    /// Any thread may ask these two.
    void set_phase(Phase phase) { phase_.set(phase); }
    std::uint64_t sent() const { return sent_.get(); }

    std::size_t receive(std::uint16_t, std::span<rte_mbuf*> frames) override {
        while (phase_.get() == Phase::reading) {
            fill(frames);
            reader_(frames);
            transmit(0, frames);
        }
        // Both phases pay for reading the clock.
        const Time now = extra_.empty() ? Time() : steady_now();
        if (phase_.get() != Phase::mixing) due_ = now;
        const bool is_due = now > due_ && next_extra_ < extra_.size();
        if (is_due) {
            due_ += gap_;
            frames[0] = datapath::mbuf_of(pool_, extra_[next_extra_++]);
        }
        fill(frames.subspan(is_due ? 1 : 0));
        return frames.size();
    }
    std::size_t transmit(std::uint16_t, std::span<rte_mbuf*> frames) override {
        for (rte_mbuf* mbuf : frames) {
            if (rte_mbuf_refcnt_read(mbuf) == 1) rte_pktmbuf_free(mbuf);
        }
        sent_.add(frames.size());
        return frames.size();
    }

    Verdict refusal(std::uint16_t) const override { return Verdict::forward; }
    bool is_backed_up(std::uint16_t) const override { return false; }
    bool is_link_down() const override { return false; }
    bool is_replay() const override { return false; }
    std::uint32_t longest_received() const override { return wire::kMaxFrameBytes; }
    std::uint32_t longest_sent() const override { return wire::kMaxFrameBytes; }

private:
    static constexpr std::uint16_t kReferences = 1000;

    struct Filled {
        rte_mbuf* mbuf;
        std::uint16_t size;
    };

    void fill(std::span<rte_mbuf*> frames) {
        std::size_t next = next_;
        for (rte_mbuf*& frame : frames) {
            const auto [mbuf, size] = ring_[next];
            mbuf->pkt_len = mbuf->data_len = size;
            rte_mbuf_refcnt_set(mbuf, kReferences);
            frame = mbuf;
            if (++next == ring_.size()) next = 0;
        }
        next_ = next;
    }

    Relaxed<Phase> phase_;
    Reader reader_;
    rte_mempool* pool_;
    std::vector<Filled> ring_;
    std::size_t next_ = 0;
    Frames extra_;
    std::size_t next_extra_ = 0;
    Duration gap_{};
    Time due_;
    alignas(kCacheLine) Counter sent_;
};

}  // namespace rocegate::bench
