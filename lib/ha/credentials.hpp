#pragma once

#include <memory>

#include "fleet/location.hpp"
#include "ha/io/peers.hpp"
#include "ha/options.hpp"

namespace rocegate::ha {

/// Where an active-active group keeps its record: at --ha-etcd, or else beside a policy that is in
/// etcd. It is empty for a group with standbys. Throws InputError.
std::optional<fleet::Location> etcd_of(const Options& options, const std::string& policy,
                                       const fleet::Credentials& access);

/// The options, checked before any port is opened.
struct Credentials {
    /// Throws InputError.
    explicit Credentials(const Options& options, std::optional<fleet::Location> record = {});

    Rank rank;
    Key key;
    Descriptor listener;
    SyncAddress address;
    std::uint16_t vlan;
    // These two are there if all members forward.
    std::unique_ptr<Peers> peers;
    std::optional<fleet::Location> etcd;
};

}  // namespace rocegate::ha
