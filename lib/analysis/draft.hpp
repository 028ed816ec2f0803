#pragma once

// The parts of a suggested policy, and their text.

#include <optional>
#include <set>
#include <string>

#include "wire/address.hpp"
#include "wire/opcode.hpp"

namespace rocegate::analysis {

using HostSet = std::set<wire::IpAddress>;

struct DraftEndpoint {
    std::set<std::uint32_t> vlans;
    std::set<std::string> macs;
    std::optional<wire::Guid> guid;
    bool sends_requests = false;
    bool is_tunnelled = false;
};

struct DraftPartition {
    std::string name;
    std::string comment;
    HostSet full;
    HostSet limited;
    wire::OperationSet operations = 0;  // that were seen
    bool learns = true;
    std::set<std::uint16_t> services;  // that were asked for
    /// If it is empty, only `services` are admitted.
    std::string why_services_are_open;
    HostSet groups;
    std::uint16_t number = 0;  // if the hosts have chosen it
};

/// `host` is the name of its machine, if that has other addresses too.
std::string to_toml(const wire::IpAddress& address, const DraftEndpoint& endpoint,
                    const std::optional<std::string>& host, bool has_link_headers);
std::string to_toml(DraftPartition partition, std::uint16_t number);

}  // namespace rocegate::analysis
