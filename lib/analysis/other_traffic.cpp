#include "analysis/other_traffic.hpp"

#include <fmt/format.h>

#include "analysis/analyser.hpp"
#include "analysis/toml_list.hpp"
#include "policy/model.hpp"

namespace rocegate::analysis {

namespace {

/// The others run among equals, such as routers.
bool has_clients(wire::ControlProtocol protocol) {
    using enum wire::ControlProtocol;
    return protocol == dhcp || protocol == icmp_too_big || protocol == router_advertisement;
}

}  // namespace

void OtherTraffic::add(const wire::OtherFlow& flow) {
    using Kind = wire::OtherFlow::Kind;
    has_tunnelled_roce_ |= flow.has_tunnelled_roce;
    switch (flow.kind) {
    case Kind::unicast:
    case Kind::multicast: return add_conversation(flow);
    case Kind::control: return add_control(flow);
    case Kind::broadcast:
        return needs_forward(
            fmt::format("IP from {} to {}", flow.source.to_string(), flow.destination.to_string()));
    case Kind::not_ip:
        return needs_forward(flow.ethertype < 0x600
                                 ? "LLC frames"
                                 : fmt::format("frames of Ethertype {:#06x}", flow.ethertype));
    }
}

void OtherTraffic::add_conversation(const wire::OtherFlow& flow) {
    const Hosts hosts{flow.source, flow.destination, flow.scope};
    if (conversations_.size() == kMostConversations && !conversations_.contains(hosts))
        return needs_forward(
            fmt::format("IP between more than {} pairs of hosts", kMostConversations));
    std::vector<wire::Mac>& macs = conversations_[hosts];
    if (macs.size() <= Conversation::kMostMacs && std::ranges::count(macs, flow.source_mac) == 0)
        macs.push_back(flow.source_mac);
}

void OtherTraffic::add_control(const wire::OtherFlow& flow) {
    // The policy's limit is for all exceptions together, and three of them list two peers each.
    constexpr std::size_t kMostListed = policy::kMaxExceptionPrefixes - 6;
    const auto list = [&](const wire::IpAddress& address) {
        if (listed_ < kMostListed) {
            listed_ += control_[flow.protocol].insert(address).second ? 1 : 0;
        } else if (!control_.contains(flow.protocol) ||
                   !control_[flow.protocol].contains(address)) {
            needs_forward("more routers and servers than exceptions can list");
        }
    };
    if (!has_clients(flow.protocol) || flow.is_from_server) list(flow.source);
    if (!has_clients(flow.protocol) || !flow.is_from_server) list(flow.destination);
}

void OtherTraffic::needs_forward(std::string traffic) {
    constexpr std::size_t kMostExamples = 8;
    if (beyond_members_.size() < kMostExamples) beyond_members_.insert(std::move(traffic));
}

std::string OtherTraffic::top_keys() const {
    std::string text = "other = \"members\"  # frames that are not RoCE\n";
    if (!beyond_members_.empty()) {
        text =
            "# Frames that are not RoCE pass between any hosts, since \"members\" would drop "
            "these:\n";
        for (const std::string& each : beyond_members_) text += "#   " + each + "\n";
        text += "# If nothing needs them, set \"members\", which is safer.\nother = \"forward\"\n";
    }
    if (!has_tunnelled_roce_) return text;
    return text +
           "# There was RoCE inside tunnels. This lets it pass unchecked. To check what is inside\n"
           "# VXLAN, remove this line and add a [[network]] with the VNI.\n"
           "tunnelled_roce = \"other\"\n";
}

std::string OtherTraffic::exceptions() const {
    std::string text;
    for (const auto& [name, protocol] : policy::kControlProtocolNames) {
        const auto seen = control_.find(protocol);
        if (seen == control_.end()) continue;
        text += fmt::format(
            "\n# Add any router or server that was silent.\n[[exception]]\nprotocols = [\"{}\"]\n"
            "addresses = {}\n",
            name, list_of(seen->second, kInQuotes));
        if (has_clients(protocol))
            text += "peers = [\"0.0.0.0/0\", \"::/0\"]  # left open, since any host may need it\n";
    }
    return text;
}

}  // namespace rocegate::analysis
