#include "gen/open_loop/frame_source.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace rocegate::gen {

namespace {

bool can_make(Fault fault, const Pair& pair) {
    return (fault != Fault::unknown_qp || !pair.learns) &&
           (fault != Fault::spoofed_source || pair.spoofed);
}

}  // namespace

FrameSource::FrameSource(Flows& flows, std::vector<std::uint32_t> own, Signalling& signalling,
                         Tally& tally, bool is_checked)
    : profile_(flows.profile()),
      flows_(flows),
      signalling_(signalling),
      tally_(tally),
      random_(profile_.seed + own.front()),
      sends_only_data_(profile_.churn == 0 && profile_.fault_share == 0 && !profile_.flooder),
      numbers_cnps_(is_checked),
      order_(std::move(own)) {
    if (profile_.fault_share > 0) plan_faults();
    for (std::size_t i = 0; profile_.random_order && i < order_.size(); ++i)
        std::swap(order_[i], order_[random_.below(i + 1)]);
}

void FrameSource::plan_faults() {
    const auto& asked = profile_.faults;
    // The first flows cover every pair of hosts, so only they need to be examined.
    const auto sample = std::span(order_).first(std::min(order_.size(), flows_.hosts().size()));
    for (std::size_t kind = 0; kind < kFaultNames.size(); ++kind) {
        const auto fault = static_cast<Fault>(kind);
        if (!asked.empty() && std::find(asked.begin(), asked.end(), fault) == asked.end()) continue;
        std::vector<std::uint32_t> able;
        for (const std::uint32_t flow : sample) {
            if (can_make(fault, flows_.hosts_of(flows_[flow]).pair)) able.push_back(flow);
        }
        if (!able.empty()) {
            faults_.emplace_back(fault, std::move(able));
        } else if (!asked.empty()) {
            throw InputError("this policy would let {} pass: it needs {}", kFaultNames.at(kind),
                             fault == Fault::unknown_qp ? R"(a partition with qps = "cm")"
                                                        : "an endpoint with a mac or vlan");
        }
    }
}

std::optional<FrameDescriptor> FrameSource::next_fault_or_flood(std::uint8_t* out) {
    if (profile_.churn != 0 && since_churn_ >= profile_.churn) {
        since_churn_ = 0;
        signalling_.reconnect(random_.pick(order_));
    }
    const bool floods = flows_.plan().flooding_pair && random_.chance(0.5);
    if (!floods && !random_.chance(profile_.fault_share)) return std::nullopt;
    --allowance_;
    return floods ? write_flood(out) : write_fault(out);
}

FrameDescriptor FrameSource::write_fault(std::uint8_t* out) {
    const auto& [fault, able] = random_.pick(faults_);
    const std::uint32_t index = random_.pick(able);
    const Flow& flow = flows_[index];
    const Pair& pair = flows_.hosts_of(flow).pair;
    ++tally_.faults.at(static_cast<std::size_t>(fault));

    static constexpr std::array<std::uint8_t, 4096> kZeros{};
    wire::Path path = marked(fault == Fault::spoofed_source ? *pair.spoofed : pair.paths[kClient],
                             flows_.hosts_of(flow).classes[kData]);
    path.udp_source_port = kFaultPort;
    const wire::Packet packet{
        .qpn = fault == Fault::unknown_qp ? Flows::unused_qpn(index) : flow.qp_fields[kClient].qpn,
        .psn = flow.psn(),
        .pkey = fault == Fault::foreign_key ? flows_.plan().foreign_key : wire::kDefaultPKey,
        .payload = std::span(kZeros).first(std::min(random_.pick(profile_.sizes), profile_.mtu))};
    build(path, packet, out);
    const auto size = static_cast<std::uint32_t>(frame_size(path, packet));
    if (fault == Fault::bad_icrc) out[size - 1] ^= 1U;
    return {size, pair.ports[kClient], FrameDescriptor::Kind::fault};
}

/// Alternates between a REQ that is never completed and a frame to a new QP.
FrameDescriptor FrameSource::write_flood(std::uint8_t* out) {
    const Pair& pair = *flows_.plan().flooding_pair;
    wire::Path path = marked(pair.paths[kClient], flows_.plan().classes.front()[kData]);
    path.udp_source_port = kFloodPort;
    const wire::Qpn qpn = Flows::unused_qpn(++flooded_ / 2);
    wire::CmMessage request = usual_message(wire::CmKind::req, path.source);
    request.sender_id = number(qpn);
    request.qpn = qpn;
    request.service = wire::rdma_cm_service(pair.service, false);
    const auto frame = flooded_ % 2 == 0 ? build_cm(path, request) : build(path, {.qpn = qpn});
    std::copy(frame.begin(), frame.end(), out);
    return {static_cast<std::uint32_t>(frame.size()), pair.ports[kClient],
            FrameDescriptor::Kind::flood};
}

}  // namespace rocegate::gen
