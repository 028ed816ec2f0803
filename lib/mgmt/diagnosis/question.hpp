#pragma once

#include "base/json.hpp"
#include "policy/policy.hpp"
#include "wire/builder.hpp"

namespace rocegate::mgmt {

/// What `explain` is asked.
struct Question {
    /// The request has "source" and "destination", and may have "network", "pkey", "service",
    /// "qpn", "other", "port", "vlan", "vni" and "mac". Throws InputError.
    Question(const policy::Policy& policy, const Json& request);

    wire::IpAddress source;
    wire::IpAddress destination;
    wire::NetworkId network{};
    wire::PKey key = wire::kDefaultPKey;
    std::optional<std::uint16_t> service;
    std::optional<wire::Qpn> qpn;
    bool is_other_ip = false;
    /// An address that was typed, and that another of its endpoint stands in for.
    std::optional<wire::IpAddress> replaced;
    // How the frame comes.
    std::optional<std::string> port;
    std::optional<std::uint16_t> vlan;
    std::optional<std::uint32_t> vni;
    std::optional<wire::Mac> mac;
};

}  // namespace rocegate::mgmt
