#pragma once

#include "base/pages.hpp"
#include "gen/engine/engine.hpp"
#include "gen/open_loop/frame_source.hpp"
#include "gen/open_loop/psn_window.hpp"

namespace rocegate::gen {

/// Sends requests and their responses without waiting for either, and checks the content and the
/// order of what comes back.
class OpenLoop : public Engine {
public:
    /// Throws InputError.
    OpenLoop(Flows& flows, std::vector<std::uint32_t> own, Signalling& signalling, Tally& tally,
             bool is_checked);

    void begin(const Quota& quota, Time now) override;
    void stop() override { source_.allow(0); }
    bool is_spent() const override { return source_.is_spent(); }
    bool is_disconnected() const override { return source_.is_disconnected(); }
    unsigned write(std::span<const Buffer> buffers, unsigned allowance, FrameDescriptor* frames,
                   Time now) override;
    bool receive(std::uint32_t flow, Side sender, const wire::Frame& frame, Time now) override;
    std::uint64_t bytes_of(std::uint32_t flow) const override { return by_flow_[flow].bytes.get(); }
    void add_to(QpTally& tally, std::uint32_t flow) const override;

private:
    struct FlowArrivals {
        std::array<PsnWindow, 3> windows;  // by sender, and then the CNPs
        std::uint64_t frames;
        Counter bytes;
    };
    struct Stopwatch {
        std::uint64_t frame = 0;  // its QP and PSN
        Time started;
    };

    static std::uint64_t identity_of(const wire::Frame& frame) {
        return std::uint64_t{number(frame.qpn())} << 24U | frame.bth().psn.get();
    }
    Stopwatch& stopwatch_for(std::uint64_t identity) {
        return stopwatches_[identity * 0x9e3779b97f4a7c15U >> 54U];
    }
    bool is_intact(const Flow& flow, Side sender, const wire::Frame& frame);

    const Flows& flows_;
    Tally& tally_;
    FrameSource source_;
    bool is_checked_;
    unsigned bursts_ = 0;
    /// It covers all workers' flows, because RSS chooses the queue on which a frame comes back.
    PagedArray<FlowArrivals> by_flow_;
    std::array<const PayloadTemplate*, 256> latest_templates_{};  // by opcode
    std::array<Stopwatch, 1024> stopwatches_{};
};

}  // namespace rocegate::gen
