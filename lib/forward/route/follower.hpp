#pragma once

#include <mutex>
#include <thread>

#include "base/doorbell.hpp"
#include "datapath/port.hpp"
#include "drivers/netlink/netlink.hpp"
#include "flow/rcu.hpp"
#include "forward/route/resolver.hpp"
#include "forward/route/rib.hpp"
#include "forward/route/tables.hpp"

namespace rocegate::forward {

/// The thread that follows the kernel's interfaces, routes and neighbours by netlink, and publishes
/// them to the workers.
class NetlinkFollower {
public:
    struct Report {
        std::uint64_t overruns = 0;  // times that notifications were lost
        std::string error;           // why the workers' tables are out of date
        std::string warning;         // a setting of the kernel's that makes frames drop as no_route
    };

    /// Throws InputError.
    NetlinkFollower(flow::Rcu& rcu, std::vector<datapath::Port*> ports);
    ~NetlinkFollower();

    // For workers: see ControlPlane.
    const RouteTables& tables() const { return *published_.load(std::memory_order_acquire); }
    void resolve(const NeighbourKey& key, SenderId sender, SenderId owner,
                 std::optional<wire::Mac> forbidden) {
        if (requests_.push({key, sender, owner, false, forbidden})) bell_.ring();
    }
    bool admit_neighbour(const NeighbourKey& key, SenderId sender, Time now) {
        return resolver_.admits(sender, tables().neighbour_table_size, now) &&
               requests_.push({key, sender, sender, true});
    }

    // For other threads.
    /// Gives the index of each port's twin, or 0. Once it returns, the workers have tables in which
    /// no other interface belongs to a port.
    void set_twins(const std::vector<int>& twins);
    std::shared_ptr<const RouteTables> shared_tables() const;
    std::vector<drivers::netlink::Neighbour> neighbours() const;
    Report report() const;

private:
    void run(const std::stop_token& stop);
    void take_turn(Time now);
    void read_news(Time now);
    void note(drivers::netlink::Link link, bool is_deletion);
    void note(const drivers::netlink::Neighbour& neighbour, bool is_deletion);
    void dump(Time now);
    void read_port_mtus();
    void read_settings();
    void forget_neighbour(const NeighbourKey& key, const wire::Mac& mac);
    void serve_requests(Time now);
    void report_warning(Time now);
    void refresh_used_neighbours();
    void publish();

    flow::Rcu& rcu_;
    std::vector<datapath::Port*> ports_;
    drivers::netlink::Socket news_;
    drivers::netlink::Socket kernel_;
    datapath::Ring<NeighbourResolver::Request> requests_{16383, datapath::Producers::many};
    Doorbell bell_;

    std::mutex turn_mutex_;  // for all that follows
    std::vector<PortLink> port_links_;
    std::vector<drivers::netlink::Link> links_;
    std::vector<drivers::netlink::Address> addresses_;
    Rib rib_;
    NeighbourResolver resolver_;
    std::uint32_t neighbour_table_size_ = 0;
    bool hides_next_hops_ = false;  // nexthop_compat_mode is 0
    bool has_hidden_next_hops_ = false;
    std::atomic<bool> needs_dump_ = true;
    bool is_dump_doubtful_ = false;
    bool have_routes_changed_ = false;
    bool has_anything_changed_ = false;
    Time second_dump_ = Time::max();
    Time next_refresh_;

    mutable std::mutex mutex_;  // for writing these three, and for other threads to read them
    absl::flat_hash_map<NeighbourKey, drivers::netlink::Neighbour> neighbours_;
    std::shared_ptr<const RouteTables> tables_;
    Report report_;
    std::atomic<const RouteTables*> published_{nullptr};
    std::jthread thread_;
};

}  // namespace rocegate::forward
