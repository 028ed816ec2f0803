#include "drivers/port/port_set.hpp"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/checks/checks.hpp"
#include "drivers/eal/placement.hpp"
#include "drivers/kernel/kernel_port.hpp"
#include "drivers/port/memif_port.hpp"
#include "drivers/port/vhost_port.hpp"

namespace rocegate::drivers {

namespace {

/// Throws the first failure that the checks found, if any, in place of DPDK's error.
void explain_failure(const StartPlan& plan, const Findings& findings, const InputError& error,
                     bool has_eal) {
    std::optional<std::string> cause;
    for (const Finding& finding : findings) {
        if (finding.level != Finding::Level::failure) continue;
        // Small pages alone stop nothing.
        if (cause || (finding.check == "hugepages" && !plan.uses_hugepages)) {
            spdlog::warn("{}", finding.text());
        } else {
            cause = finding.text();
        }
    }
    if (!cause) return;
    spdlog::log(has_eal ? spdlog::level::info : spdlog::level::debug, "{}", error.what());
    throw InputError("{}{}", has_eal ? "" : "DPDK does not start: ", *cause);
}

/// A port takes two descriptors for each queue, and the usual limit is 1,024.
void allow_many_descriptors() {
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

PortSet::PortSet(const std::vector<PortSpec>& specs, const PortOptions& options,
                 const EalOptions& eal, unsigned mbufs_held)
    : plan_(plan_start(Host(), specs, options, eal, mbufs_held)) {
    // The checks come first, since the EAL takes the hugepages that they count. They refuse
    // nothing, because only DPDK knows for certain what works.
    const Findings findings = check_all(Host(), plan_);
    try {
        open_all();
    } catch (const InputError& error) {
        close_all(take_ports());
        explain_failure(plan_, findings, error, eal_.has_value());
        throw;
    }
    for (const Finding& finding : findings) {
        if (finding.level >= Finding::Level::warning) spdlog::warn("{}", finding.text());
    }
    Eal::log_eal_warnings();
}

void PortSet::open_all() {
    allow_many_descriptors();
    prefer_node(plan_.node);
    const std::vector<pid_t> earlier_threads = list_threads();
    eal_.emplace(plan_);
    // The threads that are yet to be made inherit this one's CPUs.
    if (plan_.cores.is_pinned()) {
        for (const pid_t thread : list_threads()) {
            // The EAL has pinned its lcores, but its other threads may stray onto their CPUs.
            if (std::ranges::count(earlier_threads, thread) > 0 || !is_pinned(thread))
                confine_thread(thread, plan_.cores.management);
        }
    }
    plan_.needs.workers = WorkerThreads::size();
    const PortNeeds& needs = plan_.needs;
    own_pool_.emplace(own_mbufs_for(plan_.ports, needs), needs.options.own_pool.room, plan_.node,
                      needs.all_ports_copy);
    std::uint64_t shared_mbufs = shared_mbufs_for(needs);
    for (const PortSpec& spec : plan_.ports) {
        Port& port = *ports_.emplace_back(make_port(spec));
        if (shares_pool(spec, needs)) {
            shared_mbufs += port.mbufs_needed(needs);
        } else {
            port.start(needs, make_pool_for(port));
        }
    }
    if (!needs.options.shared_pool) return;
    make_shared_pool(shared_mbufs);
    for (const auto& port : ports_) {
        if (shares_pool(port->spec(), needs)) port->start(needs, shared_pool_.value());
    }
}

std::unique_ptr<Port> PortSet::make_port(const PortSpec& spec) {
    if (uses_driver(spec, "af_packet"))
        return std::make_unique<KernelPort>(spec, plan_.needs, filter_);
    if (uses_driver(spec, "vhost")) return std::make_unique<VhostPort>(spec, plan_.needs, filter_);
    if (uses_driver(spec, "memif")) return std::make_unique<MemifPort>(spec, plan_.needs, filter_);
    return std::make_unique<EthdevPort>(spec, plan_.needs, filter_);
}

const Pool& PortSet::make_pool_for(Port& port) {
    const auto make = [&]() -> const Pool& {
        return pools_
            .try_emplace(port.spec().name, port.mbufs_needed(plan_.needs), port.spec().mbuf_room,
                         port.capabilities().numa_node.value_or(SOCKET_ID_ANY),
                         plan_.needs.all_ports_copy)
            .first->second;
    };
    try {
        return make();
    } catch (const InputError&) {
        if (!port.shorten_rings(plan_.needs)) throw;
        return make();
    }
}

/// The ports that may come later must not keep the present ones from starting.
void PortSet::make_shared_pool(std::uint64_t mbufs) {
    for (spare_mbufs_ = plan_.spare_mbufs;; spare_mbufs_ = 0) {
        try {
            shared_pool_.emplace(mbufs + spare_mbufs_, plan_.shared_room, plan_.node,
                                 plan_.needs.all_ports_copy);
            return;
        } catch (const InputError&) {
            if (spare_mbufs_ == 0) throw;
        }
    }
}

std::unique_ptr<Port> PortSet::open(const PortSpec& spec) {
    const PortNeeds& needs = plan_.needs;
    if (spec.is_nic() && std::ranges::count(plan_.nics, spec.device, &Nic::device) == 0) {
        throw InputError(
            "port {}: its NIC must be a port from the start, or be given with -- -a {}",
            quote(spec.given), spec.device);
    }
    Eal::explain(0);  // so that an error quotes no earlier complaint
    std::unique_ptr<Port> port = make_port(spec);
    if (!shares_pool(spec, needs)) {
        const auto pool = pools_.find(spec.name);
        if (pool == pools_.end())
            throw InputError("port {} needs a pool of its own; give it with --port",
                             quote(spec.given));
        port->start(needs, pool->second);
        return port;
    }
    if (port->mbufs_needed(needs) > spare_mbufs_) port->shorten_rings(needs);
    if (port->mbufs_needed(needs) > spare_mbufs_) {
        throw InputError(
            "port {}: no mbufs are left for its rings; the gateway sets some aside at its start "
            "for "
            "each VF, so restart it with the VFs made and enough hugepages",
            quote(spec.given));
    }
    port->start(needs, shared_pool_.value());
    spare_mbufs_ -= port->mbufs_needed(needs);
    return port;
}

void PortSet::close(std::unique_ptr<Port> port) {
    if (shares_pool(port->spec(), plan_.needs)) spare_mbufs_ += port->mbufs_needed(plan_.needs);
    port->unplug();
}

void PortSet::close_all(Ports ports) {
    // A port's transmit ring holds mbufs of other ports' pools, so all stop before any closes.
    for (const auto& port : ports) port->stop();
    // Linux takes some 30 ms to close a packet socket, and that time can be shared.
    std::vector<std::jthread> closers;
    for (auto& port : ports) {
        if (uses_driver(port->spec(), "af_packet"))
            closers.emplace_back([own = std::move(port)]() mutable { own.reset(); });
    }
}

std::uint64_t PortSet::mbufs_in_use() const {
    std::uint64_t count = own_pool_->in_use() + (shared_pool_ ? shared_pool_->in_use() : 0);
    for (const auto& [name, pool] : pools_) count += pool.in_use();
    return count;
}

PortSet::~PortSet() {
    close_all(take_ports());
}

}  // namespace rocegate::drivers
