#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "drivers/netlink/netlink_messages.hpp"

namespace rocegate::forward {

using drivers::netlink::Route;

/// A copy of the kernel's routes, with every route of each prefix.
class Rib {
public:
    /// For a dump, which lists a prefix's routes in the kernel's order of choice.
    void add(Route route);
    /// For a notification. Returns false if it does not say what the kernel has now, as when one
    /// path of an IPv6 multipath route comes or goes. A fresh dump is then needed.
    bool apply(Route route, bool is_deletion, bool replaces);
    /// Takes over the IPv6 prefixes that it lacks. A dump can miss some while others are deleted.
    void keep_missing_ipv6(Rib& older);

    /// The route that the kernel would choose for each prefix, in the main table and the VRFs'.
    /// A prefix whose routes are all dead is left out, so that a shorter one takes its frames.
    std::vector<Route> best(const std::vector<drivers::netlink::Link>& links) const;

private:
    using Key = std::tuple<wire::IpAddress, unsigned, std::uint32_t>;

    static Key key_of(const Route& route) {
        return {route.prefix.address, route.prefix.length, route.table};
    }

    absl::flat_hash_map<Key, std::vector<Route>> routes_;  // each list in order of choice
};

}  // namespace rocegate::forward
