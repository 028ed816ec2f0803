#include "forward/tap.hpp"

#include <rte_mbuf.h>

#include "datapath/mbuf.hpp"
#include "wire/cut_frame.hpp"
#include "wire/parser.hpp"
#include "wire/time_stamp.hpp"
#include "wire/tunnel.hpp"

namespace rocegate::forward {

namespace {

class TapStage final : public datapath::ForwardStage {
public:
    explicit TapStage(bool strips_tunnels) : strips_tunnels_(strips_tunnels) {}

    bool admit(datapath::Burst& burst) override {
        bool has_changed = false;
        for (std::size_t i = 0; i < burst.size; ++i) {
            wire::Frame frame;
            datapath::Packet& packet = burst.slots[i];
            burst.mbufs[i]->hash.usr = 0;
            if (packet.size > wire::kMaxFrameBytes) continue;
            wire::parse(packet.bytes(), frame);
            if (frame.is_roce() || !strip(burst.mbufs[i])) continue;
            packet.frame.data = datapath::head_of(burst.mbufs[i]);
            packet.size = burst.mbufs[i]->pkt_len;
            has_changed = true;
        }
        return has_changed;
    }

    void run(datapath::Burst& burst) override {
        burst.egress = datapath::kNowhere;
        burst.is_congested = false;  // no host would see the marks
    }

    std::uint32_t mirrored_bytes(const rte_mbuf& frame) const override { return frame.hash.usr; }

private:
    /// All the headers are in there.
    static std::span<std::uint8_t> first_segment(rte_mbuf* mbuf) {
        return {datapath::head_of(mbuf), mbuf->data_len};
    }

    static bool strip_time_stamps(rte_mbuf* mbuf) {
        const std::size_t start = wire::strip_time_stamps(first_segment(mbuf));
        rte_pktmbuf_adj(mbuf, static_cast<std::uint16_t>(start));
        return start != 0;
    }

    /// Returns whether the frame has changed.
    bool strip(rte_mbuf* mbuf) const {
        const bool had_stamp = strip_time_stamps(mbuf);
        const wire::Unwrapped inner = wire::unwrap(first_segment(mbuf), strips_tunnels_);
        if (inner.offset == 0 || inner.offset >= mbuf->data_len) return had_stamp;
        rte_pktmbuf_adj(mbuf, static_cast<std::uint16_t>(put_ethernet(first_segment(mbuf), inner)));
        if (strip_time_stamps(mbuf)) strip(mbuf);  // the stamp may have hidden a tunnel
        // A switch may keep only the first bytes of what it mirrors.
        const std::size_t kept = mbuf->data_len;
        const std::size_t size = wire::declared_size(first_segment(mbuf));
        if (inner.is_mirrored && mbuf->next == nullptr && size > kept &&
            size <= wire::kMaxFrameBytes &&
            rte_pktmbuf_append(mbuf, static_cast<std::uint16_t>(size - kept)) != nullptr) {
            wire::restore(first_segment(mbuf), kept);
            mbuf->hash.usr = static_cast<std::uint32_t>(kept);
        }
        return true;
    }

    bool strips_tunnels_;
};

}  // namespace

std::unique_ptr<datapath::ForwardStage> Tap::make_stage(datapath::RoundClock& /*clock*/) const {
    return std::make_unique<TapStage>(strips_tunnels_);
}

}  // namespace rocegate::forward
