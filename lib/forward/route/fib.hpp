#pragma once

#include <memory>
#include <vector>

#include "drivers/netlink/netlink_messages.hpp"
#include "policy/address_map.hpp"

struct rte_fib;
struct rte_fib6;

namespace rocegate::forward {

using drivers::netlink::Route;

/// Finds the route with the longest prefix. It never changes: a change of routes makes a new one
/// beside it, so no frame ever meets a table that is half written.
///
/// It uses DPDK's FIB in its form as a radix tree, whose size follows the number of routes. The
/// flat forms take 64 MiB for each family, and the workers' caches already make a lookup rare.
/// VRFs use hash tables, because DPDK has too few memory zones for a FIB in each of a thousand.
class Fib {
public:
    static constexpr std::size_t kMostRoutes = 500'000;
    /// For two of them, of IPv6 routes.
    static constexpr std::size_t kMostBytes = kMostRoutes * 2 * 2 * 208;

    /// It needs the EAL. Throws InputError.
    explicit Fib(std::vector<Route> routes);

    const Route* find(const wire::IpAddress& address, std::uint32_t table) const;
    const std::vector<Route>& routes() const { return routes_; }

private:
    std::vector<Route> routes_;
    std::unique_ptr<rte_fib, void (*)(rte_fib*)> ipv4_;
    std::unique_ptr<rte_fib6, void (*)(rte_fib6*)> ipv6_;
    absl::flat_hash_map<std::uint32_t, policy::AddressMap> vrfs_;
};

}  // namespace rocegate::forward
