#pragma once

// The gateway's objects as JSON, with the policy's names.

#include "base/json.hpp"
#include "cm/connection.hpp"
#include "datapath/drop_sampler.hpp"
#include "flow/table.hpp"

namespace rocegate::mgmt {

/// A copy of a table entry, which may leave the control core.
struct QpRow {
    explicit QpRow(const flow::Entry& entry)
        : key(entry.key()),
          kind(entry.kind),
          partition(entry.partition),
          claim(entry.claim_in_force()) {}

    flow::Key key;
    flow::Kind kind;
    std::uint16_t partition;
    flow::Claim claim;
};

/// Null if the policy has no such partition.
Json partition_name(const policy::Policy& policy, std::uint16_t number);
/// Adds "network" if the policy has networks. It is null for one that the policy lacks.
Json with_network(Json json, const policy::Policy& policy, wire::NetworkId network);

Json describe(const QpRow& row, const policy::Policy& policy);
Json describe(const cm::Connection& connection, const policy::Policy& policy);
/// `bytes` are the first of the frame's `size`.
Json describe(const datapath::Drop& drop, std::span<const std::uint8_t> bytes, std::uint32_t size,
              const policy::Policy& policy, const std::string& port);

}  // namespace rocegate::mgmt
