#include "gen/open_loop/open_loop.hpp"

#include "wire/icrc.hpp"
#include "wire/parser.hpp"

namespace rocegate::gen {

OpenLoop::OpenLoop(Flows& flows, std::vector<std::uint32_t> own, Signalling& signalling,
                   Tally& tally, bool is_checked)
    : flows_(flows),
      tally_(tally),
      source_(flows, std::move(own), signalling, tally, is_checked),
      is_checked_(is_checked),
      by_flow_(flows.size()) {}

void OpenLoop::begin(const Quota& quota, Time /*now*/) {
    std::uint64_t messages = quota.messages ? 0 : UINT64_MAX;
    for (const std::uint32_t flow : source_.own_flows())
        messages += quota.messages ? quota.of_flow(flow, flows_.size()) : 0;
    source_.allow(messages);
    for (std::uint32_t flow = 0; is_checked_ && flow < flows_.size(); ++flow) {
        by_flow_[flow].frames = 0;
        by_flow_[flow].bytes.set(0);
    }
}

unsigned OpenLoop::write(std::span<const Buffer> buffers, unsigned allowance,
                         FrameDescriptor* frames, Time /*now*/) {
    unsigned count = 0;
    for (std::size_t turns = std::min<std::size_t>(allowance, buffers.size()); turns > 0; --turns) {
        frames[count] = source_.next(buffers[count]);
        count += frames[count].size != 0 ? 1 : 0;
    }
    if (!is_checked_ || count == 0) return count;
    // One frame of each burst is timed, in each position in turn.
    const unsigned timed = bursts_++ % count;
    wire::Frame frame;
    wire::parse({buffers[timed].data, frames[timed].size}, frame);
    if (frames[timed].kind == FrameDescriptor::Kind::data && frame.operation() != wire::kCongestion)
        stopwatch_for(identity_of(frame)) = {identity_of(frame), steady_now()};
    return count;
}

/// The ICRC has been verified, so a frame is unchanged if that ICRC equals the one that was sent.
bool OpenLoop::is_intact(const Flow& flow, Side sender, const wire::Frame& frame) {
    const QpFields& current = flow.qp_fields[sender];
    const QpFields fields =
        current.qpn == frame.qpn() ? current : flows_.qp_fields_for(flow, sender, frame.qpn());
    const PayloadTemplate*& payload_template = latest_templates_[frame.bth().opcode];
    const auto fits = [&] {
        return payload_template != nullptr &&
               payload_template->icrc(frame.ipv6, fields, frame.bth().psn.get()) ==
                   found_icrc(frame);
    };
    if (fits()) return true;
    payload_template = flows_.messages().find(frame);
    return fits();
}

bool OpenLoop::receive(std::uint32_t flow, Side sender, const wire::Frame& frame, Time now) {
    Arrivals& arrivals = tally_.arrivals;
    if (!is_intact(flows_[flow], sender, frame)) {
        ++arrivals.altered;
        return false;
    }
    FlowArrivals& seen = by_flow_[flow];
    const std::uint32_t psn = frame.bth().psn.get();
    const bool is_cnp = frame.operation() == wire::kCongestion;
    const auto arrival = is_cnp ? seen.windows.back().add(psn)
                                : seen.windows[sender].add(psn - flows_[flow].first_psns[kClient]);
    if (arrival == PsnWindow::Arrival::repeated) {
        ++arrivals.duplicated;
        return false;
    }
    arrivals.reordered += arrival == PsnWindow::Arrival::late ? 1 : 0;
    ++seen.frames;
    seen.bytes.add(frame.payload().size());
    Stopwatch& stopwatch = stopwatch_for(identity_of(frame));
    if (!is_cnp && stopwatch.frame == identity_of(frame))
        tally_.latency.add(now - std::exchange(stopwatch, {}).started);
    return true;
}

void OpenLoop::add_to(QpTally& tally, std::uint32_t flow) const {
    tally.frames += by_flow_[flow].frames;
    tally.bytes += bytes_of(flow);
}

}  // namespace rocegate::gen
