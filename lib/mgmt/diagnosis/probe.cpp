#include "mgmt/diagnosis/probe.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "datapath/rules.hpp"

namespace rocegate::mgmt {

namespace {

/// How far a frame gets. An operator needs the refusal of the way that comes closest to working.
std::tuple<bool, bool, bool, bool> progress_of(const ProbeResult& each) {
    return {each.result.verdict != Verdict::spoofed_source,
            each.admission.verdict == Verdict::forward, each.result.is_permitted(),
            !each.egress || each.egress->verdict == Verdict::forward};
}

wire::Link link_from(const std::optional<wire::Mac>& mac, std::uint16_t vlan) {
    wire::Link link{mac.value_or(wire::Mac{})};
    if (vlan != 0) link.add_tag(vlan);
    return link;
}

template <typename T>
std::optional<T> first_of(const std::vector<T>& values) {
    return values.empty() ? std::nullopt : std::optional(values.front());
}

/// A UDP datagram for the discard port.
std::vector<std::uint8_t> build_other_ip(const wire::Path& path) {
    constexpr std::uint8_t kDiscardPort = 9;
    std::vector<std::uint8_t> bytes(frame_size(path, wire::Packet{.qpn = wire::Qpn{2}}));
    const wire::Frame frame = build(path, {.qpn = wire::Qpn{2}}, bytes.data());
    const std::size_t port =
        frame.bth_offset - sizeof(wire::Udp) + offsetof(wire::Udp, destination_port);
    bytes[port] = 0;
    bytes[port + 1] = kDiscardPort;
    return bytes;
}

wire::Path path_of_tunnel(const policy::Endpoint& near, const policy::Endpoint& far) {
    for (const wire::Prefix& from : near.addresses) {
        for (const wire::Prefix& to : far.addresses) {
            if (from.address.is_v4() == to.address.is_v4()) return {{}, from.address, to.address};
        }
    }
    return {{}, near.addresses.at(0).address, near.addresses.at(0).address};
}

class Prober {
public:
    Prober(const std::shared_ptr<const policy::Policy>& policy, const Question& question,
           runtime::Gateway* gateway)
        : policy_(*policy),
          question_(question),
          gateway_(gateway),
          sender_(endpoint_at(question.source)),
          receiver_(endpoint_at(question.destination)),
          tunnelled_(tunnelled_network()),
          site_(make_site()),
          offline_(policy, site_, nullptr, kEntries) {
        if (gateway == nullptr) return;
        for (const auto& port : gateway->status().ports) {
            if (!port.link_up) ports_down_.push_back(port.name);
        }
    }

    ProbeResult run() {
        std::optional<ProbeResult> best;
        for (const PortIndex port : candidate_ports()) {
            for (const std::uint16_t vlan : candidate_vlans(port)) {
                for (const policy::Endpoint* far_end : candidate_far_ends(port)) {
                    ProbeResult next = attempt(port, vlan, far_end);
                    if (next.verdict() == Verdict::forward || next.verdict() == Verdict::local)
                        return next;
                    if (!best || progress_of(next) > progress_of(*best)) best = std::move(next);
                }
            }
        }
        if (!best) throw InputError("the gateway has no ports");
        return *best;
    }

private:
    static constexpr std::size_t kEntries = 16;
    /// For each port, if neither the question nor the policy names one.
    static constexpr std::size_t kMostVlansTried = 4;
    static constexpr std::size_t kMostTunnelEndsTried = 8;

    const policy::Endpoint* endpoint_at(const wire::IpAddress& address) const {
        const policy::EndpointId id = policy_.endpoint_at(address, question_.network);
        return id == policy::kNoEndpoint ? nullptr : &policy_.endpoint(id);
    }

    /// Null unless the frame has to come in VXLAN.
    const policy::Network* tunnelled_network() const {
        const policy::Network* network = policy_.networks().find(question_.network);
        return network != nullptr && (network->vlans.empty() || question_.vni) ? network : nullptr;
    }

    /// The first that may use the port, if there is one.
    const policy::Endpoint& tunnel_end_on(const std::string& port) const {
        for (const policy::EndpointId id : tunnelled_->vteps) {
            const auto& ports = policy_.endpoint(id).ports;
            if (ports.empty() || std::ranges::count(ports, port) > 0) return policy_.endpoint(id);
        }
        return policy_.endpoint(tunnelled_->vteps.front());
    }

    /// Without a gateway there is one port. The policy's other ports count as not added yet.
    datapath::Site make_site() const {
        if (gateway_ != nullptr) return gateway_->site();
        auto port = question_.port;
        if (!port && sender_ != nullptr) port = first_of(sender_->ports);
        for (std::size_t i = 0; !port && tunnelled_ != nullptr && i < tunnelled_->vteps.size(); ++i)
            port = first_of(policy_.endpoint(tunnelled_->vteps[i]).ports);
        return {.port_names = {port.value_or("")}, .chooses_egress = true};
    }

    std::vector<PortIndex> candidate_ports() const {
        if (gateway_ == nullptr) return {0};
        const auto& names = site_.port_names;
        std::vector<PortIndex> all;
        std::vector<PortIndex> bound;
        for (PortIndex port = 0; port < static_cast<PortIndex>(names.size()); ++port) {
            if (names[port].empty()) continue;
            if (names[port] == question_.port) return {port};
            all.push_back(port);
            if (sender_ != nullptr && std::ranges::count(sender_->ports, names[port]) > 0)
                bound.push_back(port);
        }
        if (question_.port) {
            throw InputError("--port: the gateway has no port {}{}", quote(*question_.port),
                             suggestion(*question_.port, {names.begin(), names.end()}));
        }
        return bound.empty() ? all : bound;
    }

    /// The outer tags to try. There is at least one.
    std::vector<std::uint16_t> candidate_vlans(PortIndex port) const {
        if (tunnelled_ == nullptr && question_.vlan) return {*question_.vlan};
        const policy::Endpoint* outer =
            tunnelled_ != nullptr ? &tunnel_end_on(site_.port_names[port]) : sender_;
        if (outer != nullptr && !outer->vlans.empty()) return outer->vlans;
        const wire::NetworkId network = outer != nullptr ? outer->network : question_.network;
        std::vector<std::uint16_t> vlans;
        std::optional<std::uint16_t> refused;
        const auto consider = [&](std::uint16_t vlan) {
            if (vlans.size() == kMostVlansTried) return;
            const datapath::Admission admission = admit(port, vlan);
            if (policy_.networks().of_vlan(admission.vlan) != network) return;
            if (admission.verdict == Verdict::forward) return vlans.push_back(vlan);
            if (!refused) refused = vlan;
        };
        consider(0);
        if (receiver_ != nullptr) std::ranges::for_each(receiver_->vlans, consider);
        for (std::uint16_t vlan = 1; vlan <= policy::kMaxVlan; ++vlan) consider(vlan);
        if (vlans.empty()) vlans.push_back(refused.value_or(0));
        return vlans;
    }

    /// The policy does not say behind which tunnel end a host is. There is at least one, which is
    /// null without a tunnel.
    std::vector<const policy::Endpoint*> candidate_far_ends(PortIndex port) const {
        if (tunnelled_ == nullptr) return {nullptr};
        const policy::Endpoint& near = tunnel_end_on(site_.port_names[port]);
        std::vector<const policy::Endpoint*> ends;
        for (const policy::EndpointId id : tunnelled_->vteps) {
            const policy::Endpoint& end = policy_.endpoint(id);
            const bool is_on_same_side = end.ports.size() == 1 && end.ports == near.ports;
            if (&end != &near && !is_on_same_side && ends.size() < kMostTunnelEndsTried)
                ends.push_back(&end);
        }
        if (ends.empty()) ends.push_back(&near);
        return ends;
    }

    datapath::Admission admit(PortIndex port, std::uint16_t vlan) const {
        return gateway_ == nullptr ? datapath::Admission{vlan}
                                   : gateway_->forwarder().explain_admission(port, vlan);
    }

    bool is_down(PortIndex port) const {
        return std::ranges::count(ports_down_, site_.port_names.at(port)) > 0;
    }

    /// Paired ports go down together, so the cause may lie at either.
    std::string why_down(PortIndex port) const {
        const auto& names = site_.port_names;
        const PortIndex peer = gateway_->forwarder().peer_of(port).value_or(port);
        if (peer == port || !is_down(peer))
            return fmt::format("the link of port {} is down", names[port]);
        return fmt::format("the links of port {} and of its pair {} are down", names[port],
                           names[peer]);
    }

    std::vector<std::uint8_t> build_frame(const wire::Link& link) const {
        wire::Path path{link, question_.source, question_.destination};
        if (receiver_ != nullptr && receiver_->macs.size() == 1)
            path.link.destination = receiver_->macs.front();
        const wire::PKey key = question_.key;
        if (question_.is_other_ip) return build_other_ip(path);
        if (path.destination.is_multicast()) {
            return build(
                path,
                {.opcode = IBV_OPCODE_UD_SEND_ONLY, .qpn = wire::Qpn::multicast, .pkey = key});
        }
        if (question_.service) {
            const auto service = wire::rdma_cm_service(*question_.service, false);
            return build_cm(path, {.qpn = wire::Qpn{2}, .service = service, .pkey = key}, {}, key);
        }
        // Every partition allows responses, so only the QP's entry can refuse one.
        if (question_.qpn)
            return build(path,
                         {.opcode = IBV_OPCODE_RC_ACKNOWLEDGE, .qpn = *question_.qpn, .pkey = key});
        // A CNP needs no QP entry, so its verdict depends on membership alone.
        return build(path, {.opcode = wire::kOpcodeCnp, .qpn = wire::Qpn{2}, .pkey = key});
    }

    /// `far_end` is the tunnel's, if there is one.
    ProbeResult attempt(PortIndex port, std::uint16_t vlan, const policy::Endpoint* far_end) {
        ProbeResult found{.port = site_.port_names[port],
                          .vlan = vlan,
                          .mac = question_.mac,
                          .admission = admit(port, vlan)};
        found.has_rates = !site_.is_mirror;
        if (!found.mac && sender_ != nullptr) found.mac = first_of(sender_->macs);
        if (is_down(port))
            found.admission = {found.admission.vlan, Verdict::link_down, why_down(port)};
        std::vector<std::uint8_t> frame;
        if (tunnelled_ == nullptr) {
            frame = build_frame(link_from(found.mac, found.admission.vlan));
        } else {
            found.tunnel_end = &tunnel_end_on(found.port);
            found.vlan = question_.vlan.value_or(
                sender_ != nullptr ? first_of(sender_->vlans).value_or(0) : 0);
            found.far_end = far_end;
            wire::Path outer = path_of_tunnel(*found.tunnel_end, *far_end);
            outer.link = link_from(first_of(found.tunnel_end->macs), found.admission.vlan);
            frame = wire::wrap({outer, question_.vni.value_or(tunnelled_->vnis.at(0))},
                               build_frame(link_from(found.mac, found.vlan)));
        }
        found.result = offline_.process(frame, {}, port);
        found.network = tunnelled_ != nullptr ? question_.network : offline_.packet().network();
        if (gateway_ != nullptr) ask_gateway(port, found);
        return found;
    }

    void ask_gateway(PortIndex port, ProbeResult& found) {
        datapath::Packet packet = offline_.packet();
        const datapath::Egress& egress = found.egress.emplace(
            gateway_->control().call([&](const control::Controller& controller) {
                if (question_.qpn && !question_.destination.is_multicast())
                    look_up_qp(controller.rules(), packet, found);
                if (question_.service && found.result.is_permitted() &&
                    lacks_quota(controller.rules(), found.result.key))
                    found.result.verdict = Verdict::quota;
                if (tunnelled_ != nullptr && found.far_end == found.tunnel_end)
                    return datapath::Egress{"it goes where its tunnel goes"};
                if (packet.frame.is_tunnelled()) packet.frame = wire::outer_packet(packet.frame);
                return gateway_->forwarder().explain_egress(controller.rules(), port, packet);
            }));
        if (!egress.hops.empty() && std::ranges::all_of(egress.hops, [&](const auto& hop) {
                return hop.port < site_.port_names.size() && is_down(hop.port);
            })) {
            found.egress->verdict = Verdict::link_down;
            found.egress->why += ", but its link is down";
        }
    }

    bool lacks_quota(const datapath::Ruleset& rules, wire::PKey key) const {
        const policy::EndpointId sender =
            rules.policy().endpoint_at(question_.source, question_.network);
        return sender != policy::kNoEndpoint && rules.lacks_quota(sender, key.partition());
    }

    /// For the control core.
    void look_up_qp(const datapath::Ruleset& rules, datapath::Packet& packet,
                    ProbeResult& found) const {
        const flow::Table& table = gateway_->table();
        found.entry = datapath::EntrySummary::find(table, packet.key());
        // The question has no Q_Key, so a datagram service is asked about membership alone.
        if (found.entry && found.entry->kind == flow::Kind::resolved &&
            found.entry->source == question_.source) {
            packet.result = found.result = datapath::Result::of(
                identify(rules, packet.frame, packet.network(), packet.ingress).shared,
                policy::kNoEndpoint);
            return;
        }
        packet.hash = table.hash(packet.frame, packet.network());
        auto pair = identify(rules, packet.frame, packet.network(), packet.ingress);
        pair.is_probe = true;
        datapath::Result& result = packet.result = classify_roce(rules, table, packet, pair);
        if (result.punt == datapath::PuntReason::learn && lacks_quota(rules, result.key))
            result.verdict = Verdict::quota;
        found.result = result;
    }

    const policy::Policy& policy_;
    const Question& question_;
    runtime::Gateway* gateway_;
    const policy::Endpoint* sender_;
    const policy::Endpoint* receiver_;
    const policy::Network* tunnelled_;
    datapath::Site site_;
    control::Offline offline_;
    std::vector<std::string> ports_down_;
};

}  // namespace

Verdict ProbeResult::verdict() const {
    if (admission.verdict != Verdict::forward) return admission.verdict;
    return egress && (result.is_permitted() || egress->is_for_machine) ? egress->verdict
                                                                       : result.verdict;
}

ProbeResult probe(const std::shared_ptr<const policy::Policy>& policy, const Question& question,
                  runtime::Gateway* gateway) {
    return std::make_unique<Prober>(policy, question, gateway)->run();
}

}  // namespace rocegate::mgmt
