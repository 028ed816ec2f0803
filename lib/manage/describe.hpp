#pragma once

// The gateway's objects as JSON, with the policy's names.

#include "base/json.hpp"
#include "cm/connection.hpp"
#include "gateway/drop_sampler.hpp"
#include "qp/table.hpp"

namespace rocegate::manage {

/// A copy of a table entry, which may leave the control core.
struct QpRow {
    explicit QpRow(const qp::Entry& entry)
        : key(entry.key()),
          kind(entry.kind),
          partition(entry.partition),
          claims(entry.claims.get()) {}

    qp::Key key;
    qp::Kind kind;
    std::uint16_t partition;
    bool claims;
};

Json describe(const QpRow& row, const policy::Policy& policy);
Json describe(const cm::Connection& connection, const policy::Policy& policy);
Json describe(const gateway::DropSample& drop, const policy::Policy& policy,
              const std::string& port);

}  // namespace rocegate::manage
