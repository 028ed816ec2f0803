#include "forward/route/follower.hpp"

#include <spdlog/spdlog.h>

#include "base/error.hpp"
#include "base/periodic.hpp"
#include "drivers/checks/host.hpp"

namespace rocegate::forward {

using namespace std::chrono_literals;
using drivers::netlink::Address;
using drivers::netlink::Link;
using drivers::netlink::Message;
using drivers::netlink::Neighbour;

namespace {
/// The kernel tells of a link or an address before it has removed the routes that depended on it.
constexpr Duration kSettlingTime = 250ms;
constexpr Duration kRefreshInterval = 2s;
}  // namespace

NetlinkFollower::NetlinkFollower(flow::Rcu& rcu, std::vector<datapath::Port*> ports)
    : rcu_(rcu), ports_(std::move(ports)), port_links_(ports_.size()) {
    news_.subscribe();
    take_turn(steady_now());
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

NetlinkFollower::~NetlinkFollower() {
    thread_.request_stop();
    bell_.ring();
}

void NetlinkFollower::run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "netlink");
    while (!stop.stop_requested()) {
        std::string error;
        try {
            const std::lock_guard lock(turn_mutex_);
            take_turn(steady_now());
        } catch (const std::runtime_error& failure) {
            error = failure.what();
            needs_dump_ = true;
        }
        if (error != report_.error) {
            if (!error.empty()) spdlog::error("the routes stay as they were: {}", error);
            const std::lock_guard lock(mutex_);
            report_.error = error;
        }
        if (!error.empty()) pause_for(1s, stop);
        pollfd news{news_.descriptor(), POLLIN, 0};
        bell_.sleep(100ms,
                    [&] { return needs_dump_ || !requests_.empty() || stop.stop_requested(); },
                    {&news, 1});
    }
}

void NetlinkFollower::set_twins(const std::vector<int>& twins) {
    const std::lock_guard lock(turn_mutex_);
    for (std::size_t port = 0; port < twins.size(); ++port) port_links_[port].twin = twins[port];
    has_anything_changed_ = true;
    try {
        take_turn(steady_now());
    } catch (const std::runtime_error&) {
        // The thread reports the error. The old routes will do, but not the old twins.
        needs_dump_ = true;
        have_routes_changed_ = false;
        publish();
    }
}

void NetlinkFollower::take_turn(Time now) {
    const bool is_refresh_due = now >= next_refresh_;
    if (is_refresh_due) read_settings();
    read_port_mtus();
    read_news(now);
    if (needs_dump_ || now >= second_dump_) dump(now);
    serve_requests(now);
    if (is_refresh_due) {
        next_refresh_ = now + kRefreshInterval;
        if (tables_) refresh_used_neighbours();
    }
    if (has_anything_changed_ || have_routes_changed_) publish();
    report_warning(now);
}

/// The kernel sends no notification when these change.
void NetlinkFollower::read_settings() {
    const std::uint32_t size = kernel_.neighbour_table_size();
    has_anything_changed_ |= std::exchange(neighbour_table_size_, size) != size;
    const bool hides = drivers::Host().number("/proc/sys/net/ipv4/nexthop_compat_mode") == 0;
    if (std::exchange(hides_next_hops_, hides) != hides) needs_dump_ = true;
}

void NetlinkFollower::read_port_mtus() {
    constexpr std::uint32_t kHeader = sizeof(wire::Ethernet) + sizeof(wire::VlanTag);
    for (std::size_t port = 0; port < ports_.size(); ++port) {
        if (port_links_[port].twin == 0) continue;
        const std::uint32_t mtu = ports_[port]->longest_sent() - kHeader;
        has_anything_changed_ |= std::exchange(port_links_[port].mtu, mtu) != mtu;
    }
}

void NetlinkFollower::report_warning(Time now) {
    std::string warning;
    if (has_hidden_next_hops_) {
        warning =
            "Linux hides the next hops of routes that use next-hop objects, so their frames are "
            "dropped as no_route; run: sysctl net.ipv4.nexthop_compat_mode=1";
    } else if (resolver_.is_table_full(now)) {
        warning = fmt::format(
            "Linux's neighbour table is full, or a tenant's share of it, so frames for new "
            "neighbours are dropped as "
            "no_route; raise the sysctls net.ipv4.neigh.default.gc_thresh3 and "
            "net.ipv6.neigh.default.gc_thresh3 above {}",
            neighbour_table_size_);
    }
    if (warning == report_.warning) return;
    if (!warning.empty()) spdlog::warn("{}", warning);
    const std::lock_guard lock(mutex_);
    report_.warning = warning;
}

void NetlinkFollower::read_news(Time now) {
    const bool is_complete = news_.read_news([&](Message&& message) {
        if (auto* route = std::get_if<Route>(&message.subject)) {
            is_dump_doubtful_ |= message.is_deletion && !route->prefix.address.is_v4();
            if (!rib_.apply(std::move(*route), message.is_deletion, message.replaces))
                needs_dump_ = true;
            have_routes_changed_ = true;
        } else if (const auto* neighbour = std::get_if<Neighbour>(&message.subject)) {
            note(*neighbour, message.is_deletion);
        } else if (const auto* address = std::get_if<Address>(&message.subject)) {
            if (std::ranges::count(addresses_, *address) > 0) return;
            addresses_.push_back(*address);
            has_anything_changed_ = true;
        } else if (std::holds_alternative<Link>(message.subject) ||
                   std::holds_alternative<drivers::netlink::RoutesInvalidated>(message.subject)) {
            if (auto* link = std::get_if<Link>(&message.subject))
                note(std::move(*link), message.is_deletion);
            needs_dump_ = true;
            second_dump_ = now + kSettlingTime;
        }
    });
    if (is_complete) return;
    needs_dump_ = is_dump_doubtful_ = true;
    const std::lock_guard lock(mutex_);
    ++report_.overruns;
}

/// A dump follows, but the tables that are published before it must not have later routes than
/// links.
void NetlinkFollower::note(Link link, bool is_deletion) {
    has_anything_changed_ = true;
    const auto known = std::ranges::find(links_, link.index, &Link::index);
    if (known == links_.end()) {
        if (!is_deletion) links_.push_back(std::move(link));
    } else if (is_deletion) {
        links_.erase(known);
    } else {
        *known = std::move(link);
    }
}

void NetlinkFollower::note(const Neighbour& neighbour, bool is_deletion) {
    const NeighbourKey key{neighbour.address, neighbour.interface};
    if (is_deletion || neighbour.has_failed()) resolver_.finish(key);
    const std::lock_guard lock(mutex_);
    const auto mac = is_deletion ? std::nullopt : neighbour.mac;
    const Neighbour old = std::exchange(neighbours_[key], neighbour);
    has_anything_changed_ |= old.mac != mac || old.is_static() != neighbour.is_static();
    if (is_deletion) neighbours_.erase(key);
}

void NetlinkFollower::dump(Time now) {
    needs_dump_ = is_dump_doubtful_ = false;
    if (now >= second_dump_) second_dump_ = Time::max();
    std::vector<Link> links;
    Rib rib;
    decltype(neighbours_) neighbours;
    const auto take = [&](Message&& message) {
        if (auto* link = std::get_if<Link>(&message.subject)) links.push_back(std::move(*link));
        if (auto* route = std::get_if<Route>(&message.subject)) rib.add(std::move(*route));
        if (const auto* neighbour = std::get_if<Neighbour>(&message.subject))
            neighbours[{neighbour->address, neighbour->interface}] = *neighbour;
    };
    kernel_.dump_links(take);
    kernel_.dump_routes(take);
    kernel_.dump_neighbours(take);
    addresses_ = kernel_.addresses();
    links_ = std::move(links);
    std::swap(rib_, rib);
    {
        const std::lock_guard lock(mutex_);
        neighbours_.swap(neighbours);
    }
    have_routes_changed_ = true;

    read_news(now);
    if (!is_dump_doubtful_) return;
    rib_.keep_missing_ipv6(rib);
    needs_dump_ = true;
}

void NetlinkFollower::forget_neighbour(const NeighbourKey& key, const wire::Mac& mac) {
    const auto known = neighbours_.find(key);
    if (known == neighbours_.end() || known->second.mac != mac || known->second.is_static()) return;
    kernel_.delete_neighbour(static_cast<int>(key.interface), key.address);
    note(Neighbour(known->second), true);
}

void NetlinkFollower::serve_requests(Time now) {
    NeighbourResolver::Request request;
    for (unsigned left = requests_.size(); left > 0 && requests_.pop(request); --left) {
        if (const auto mac = std::exchange(request.forbidden, std::nullopt))
            forget_neighbour(request.key, *mac);
        resolver_.add(request, now);
    }
    const auto is_resolved = [&](const NeighbourKey& key) {
        const auto known = neighbours_.find(key);
        return known != neighbours_.end() && known->second.mac;
    };
    resolver_.serve(now, neighbour_table_size_, is_resolved, [&](const NeighbourKey& key) {
        return kernel_.use_neighbour(static_cast<int>(key.interface), key.address);
    });
}

void NetlinkFollower::refresh_used_neighbours() {
    for (const auto& [key, adjacency] : tables_->neighbours) {
        if (!adjacency.is_used.get()) continue;
        // New tables empty the workers' caches, so that they mark what they still use.
        has_anything_changed_ = true;
        const auto known = neighbours_.find(key);
        if (known != neighbours_.end() && known->second.is_stale())
            kernel_.use_neighbour(static_cast<int>(key.interface), key.address);
    }
}

void NetlinkFollower::publish() {
    auto next = std::make_shared<RouteTables>(
        have_routes_changed_ ? std::make_shared<const Fib>(rib_.best(links_)) : tables_->fib,
        links_, addresses_, port_links_);
    if (have_routes_changed_) {
        has_hidden_next_hops_ =
            hides_next_hops_ && std::ranges::any_of(next->fib->routes(), [](const Route& route) {
                return route.nexthop_id != 0 && route.type == Route::Type::unicast;
            });
    }
    next->neighbour_table_size = neighbour_table_size_;
    have_routes_changed_ = has_anything_changed_ = false;
    next->version = tables_ ? tables_->version + 1 : 1;
    for (const auto& [key, neighbour] : neighbours_) {
        if (neighbour.mac && next->interface(key.interface) != nullptr)
            next->neighbours[key] = {.mac = *neighbour.mac, .is_static = neighbour.is_static()};
    }
    published_.store(next.get(), std::memory_order_release);
    std::shared_ptr<const RouteTables> old = std::move(next);
    {
        const std::lock_guard lock(mutex_);
        tables_.swap(old);
    }
    for (const flow::Rcu::Token token = rcu_.start(); !rcu_.has_passed(token);)
        std::this_thread::sleep_for(100us);
}

std::shared_ptr<const RouteTables> NetlinkFollower::shared_tables() const {
    const std::lock_guard lock(mutex_);
    return tables_;
}

std::vector<Neighbour> NetlinkFollower::neighbours() const {
    const std::lock_guard lock(mutex_);
    std::vector<Neighbour> all;
    for (const auto& [key, neighbour] : neighbours_) {
        if (tables_->interface(key.interface) != nullptr) all.push_back(neighbour);
    }
    return all;
}

NetlinkFollower::Report NetlinkFollower::report() const {
    const std::lock_guard lock(mutex_);
    return report_;
}

}  // namespace rocegate::forward
