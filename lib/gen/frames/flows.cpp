#include "gen/frames/flows.hpp"

#include <algorithm>
#include <bit>

namespace rocegate::gen {

namespace {

std::array<HeaderTemplate, kFrameClasses> headers_for(const wire::Path& path,
                                                      const QpClasses& classes) {
    return {HeaderTemplate(marked(path, classes[kData])),
            HeaderTemplate(marked(path, classes[kAck])),
            HeaderTemplate(marked(path, classes[kCnp]))};
}

}  // namespace

Flows::Hosts::Hosts(const Pair& hosts, const QpClasses& qp_classes)
    : headers{headers_for(hosts.paths[kClient], qp_classes),
              headers_for(hosts.paths[kServer], qp_classes)},
      classes(qp_classes),
      pair(hosts) {}

Flows::Flows(const Plan& plan)
    : plan_(plan),
      messages_(plan.profile),
      flows_(plan.connections),
      index_mask_(std::bit_ceil(plan.connections) - 1) {
    const Profile& profile = plan.profile;
    // A server learns each client from its REQ, so its flows cannot share header templates.
    const std::size_t pairs = profile.role == Role::server ? size() : plan.classes.size();
    hosts_.reserve(pairs);
    for (std::size_t i = 0; i < pairs; ++i)
        hosts_.emplace_back(plan.pairs[i % plan.pairs.size()],
                            plan.classes[i % plan.classes.size()]);
    Random random(profile.seed);
    for (std::uint32_t index = 0; index < size(); ++index) {
        Flow& flow = flows_[index];
        flow.pair = static_cast<std::uint32_t>(index % pairs);
        flow.incarnation = profile.generation;
        flow.first_psns.fill(random.next() & kPsnMask);
        flow.mtu = static_cast<std::uint16_t>(profile.mtu);
        flow.read_depth = kReadDepth;
        flow.rnr_retries = profile.transport.rnr_retries;
        flow.is_up = !profile.handshakes;
        const bool datagram = profile.verbs[index % profile.verbs.size()] == Verb::ud;
        const wire::OperationSet allowed = hosts_of(flow).pair.allowed;
        flow.messages = &messages_.for_qp(datagram, allowed);
        if (flow.messages->empty()) flow.messages = &messages_.for_qp(!datagram, allowed);
        assign_qpns(index);
    }
}

wire::Path Flows::path_of(const Flow& flow, Side sender, FrameClass kind) const {
    const Hosts& hosts = hosts_of(flow);
    wire::Path path = marked(hosts.pair.paths[sender], hosts.classes[kind]);
    path.udp_source_port = flow.qp_fields[sender].udp_source_port;
    return path;
}

QpFields Flows::qp_fields_for(const Flow& flow, Side sender, wire::Qpn qpn) const {
    const auto [first, last] = profile().udp_ports;
    Random random((number(qpn) - kFirstQpn) % kQpnsPerSide);
    std::uint16_t port = kFaultPort;
    while (port >= kFaultPort && port <= kLearningPort)
        port = static_cast<std::uint16_t>(first + random.next() % (last - first + 1U));
    return {qpn, hosts_of(flow).headers[sender][kData].partial_icrc(port, qpn), port};
}

void Flows::renew(std::uint32_t index) {
    ++flows_[index].incarnation;
    assign_qpns(index);
}

void Flows::set_peer_qpn(Flow& flow, Side sender, wire::Qpn qpn) const {
    QpFields& fields = flow.qp_fields[sender];
    fields.qpn = qpn;
    fields.partial_icrc =
        hosts_of(flow).headers[sender][kData].partial_icrc(fields.udp_source_port, qpn);
}

void Flows::assign_qpns(std::uint32_t index) {
    Flow& flow = flows_[index];
    const std::uint32_t offset = (flow.incarnation * (index_mask_ + 1) + index) % kQpnsPerSide;
    for (const Side sender : {kClient, kServer}) {
        const wire::Qpn qpn{kFirstQpn + offset + (sender == kClient ? kQpnsPerSide : 0)};
        flow.qp_fields[sender] = qp_fields_for(flow, sender, qpn);
    }
}

}  // namespace rocegate::gen
