#include "runtime/gateway.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/pages.hpp"
#include "base/text.hpp"
#include "control/table_commands.hpp"
#include "drivers/eal/placement.hpp"
#include "forward/bridge/bridge.hpp"
#include "forward/route/router.hpp"
#include "policy/lint.hpp"
#include "runtime/forwarding.hpp"
#include "runtime/queue_plan.hpp"

namespace rocegate::runtime {

namespace {

void read_forwarder(const datapath::Forwarder& forwarder, Status& status) {
    if (const auto* bridge = dynamic_cast<const forward::Bridge*>(&forwarder)) {
        Status::Bridge& own = status.bridge.emplace(Status::Bridge{0, bridge->fdb().refusals()});
        for (std::size_t port = 0; port < bridge->port_count(); ++port)
            own.macs += bridge->fdb().size_of(static_cast<PortIndex>(port));
    } else if (const auto* router = dynamic_cast<const forward::Router*>(&forwarder)) {
        const auto tables = router->follower().shared_tables();
        const auto report = router->follower().report();
        status.router = {tables->fib->routes().size(),
                         tables->neighbours.size(),
                         report.overruns,
                         router->kernel_path().refused(),
                         report.error,
                         report.warning};
    }
}

std::vector<datapath::DigestQueue*> digest_queues_of(std::deque<Worker>& workers) {
    std::vector<datapath::DigestQueue*> queues(workers.size());
    std::ranges::transform(workers, queues.begin(), &Worker::digests);
    return queues;
}

std::vector<const datapath::Counters*> counters_of(const std::deque<Worker>& workers) {
    std::vector<const datapath::Counters*> counters(workers.size());
    std::ranges::transform(workers, counters.begin(),
                           [](const Worker& worker) { return &worker.counters(); });
    return counters;
}

void warn_of_blind_queues(const PortTable& ports) {
    for (const PortTable::Entry& port : ports.entries) {
        if (!port.spec.is_nic() || port.capabilities.queue_depth) continue;
        spdlog::warn(
            "port {} cannot tell how full its receive queues are, so ECN marking by "
            "their depth has no effect",
            quote(port.name));
    }
}

}  // namespace

Gateway::Gateway(const Options& given, policy::Source& source,
                 conntrack::ChangeLog::Listener listener, const ha::Credentials* group)
    : shared_(given.table_capacity, given.icrc, given.flow_cache) {
    const auto specs = drivers::parse_ports(given.ports);
    const Options& options = options_ = complete(given, specs, group != nullptr);
    const bool is_active = group != nullptr && group->peers != nullptr;
    if (is_active && options_.forwarding == forward::Mode::bridge) {
        throw InputError(
            "--forwarding bridge joins segments, on which two members that forward would "
            "loop; leave out --ha-peer for a master and standbys");
    }
    for (const auto& rule : options.impairments) shared_.impairments.emplace_back(rule);
    site_ = site_of(specs, options);
    // Before any port is opened, since opening one may already overwrite a file.
    std::unique_ptr<datapath::Ruleset> rules;
    source.set_needs(needs_of(site_, options.forwarding));
    source.load_first([&](std::shared_ptr<const policy::Policy> policy) {
        rules = std::make_unique<datapath::Ruleset>(std::move(policy), site_);
    });
    policy_ = rules->shared_policy();
    identities_ = rules->shared_identities();

    devices_.emplace(specs, options.ports, options.eal, Worker::kMostHeld);
    shared_.vector_width = widest_vectors(devices_->plan().own_arguments.most_vector_bits());
    ports_.emplace(*devices_,
                   options.forwarding == forward::Mode::pairs ? specs.size() : kAbsentPort + 1);
    if (options.forwarding != forward::Mode::tap) warn_of_blind_queues(*ports_);
    control::ControlThread::Wiring wiring{.ports = ports_->slots(),
                                          .listener = std::move(listener)};
    const bool has_standbys = group != nullptr && !is_active;
    if (has_standbys) wiring.role = conntrack::GroupRole::standby;
    if (is_active) wiring.role = conntrack::GroupRole::active_member;
    forwarder_ = make_forwarder(options, *ports_, devices_->shared_pool(), shared_.rcu,
                                has_standbys ? &group->key : nullptr);
    if (group != nullptr) lease_ = std::make_unique<ha::ForwardingLease>(group->key, is_active);
    // A master needs its other link to tell its standbys that it is giving up.
    links_.emplace(*ports_, *forwarder_, options.propagates_links && !has_standbys);

    const Worker::Context context{shared_,
                                  *forwarder_,
                                  wiring.ports,
                                  devices_->own_pool().get(),
                                  lease_.get(),
                                  options.spin,
                                  devices_->shared_pool(),
                                  options.analyses_flows};
    {
        // A NIC drops frames while its worker waits for a page. Virtual ports hold them back.
        const PrefaultPages prefault(!devices_->plan().nics.empty());
        make_workers(*ports_, context,
                     std::min(drivers::WorkerThreads::size(), flow::Rcu::kMaxReaders), workers_);
    }
    for (Worker& worker : workers_) wiring.punt_queues.push_back(&worker.punt_queue());
    if (options.analyses_flows)
        flow_watch_.emplace(digest_queues_of(workers_), options.max_flows,
                            [this] { return this->policy(); });
    ledger_.emplace(shared_, counters_of(workers_)).open_accounts(*rules, steady_now());
    control_.emplace(shared_, std::move(rules), *forwarder_, std::move(wiring));
    if (const drivers::CorePlan& cores = devices_->plan().cores; cores.is_pinned()) {
        control_->call([&](const control::Controller&) {
            drivers::confine_thread(drivers::kThisThread, cores.control);
        });
    }
    port_changes_.emplace(PortChanges::Parts{options_, *devices_, *ports_, *links_, *forwarder_,
                                             workers_, *control_, shared_.rcu,
                                             [this] { bind_policy_to_ports(); }, group != nullptr});
}

ha::Attachment Gateway::attachment() {
    ha::Attachment parts{.lease = *lease_,
                         .port_names = site_.port_names,
                         .forwarder = *forwarder_,
                         .control = *control_,
                         .links_down = [this] { return links_->count_down(); },
                         .policy = [this] { return policy(); }};
    for (Worker& worker : workers_) parts.workers.push_back(worker.agent());
    parts.ports = ports_->slots();
    parts.ports.resize(parts.port_names.size());
    return parts;
}

void Gateway::start() {
    std::vector<std::function<void()>> jobs;
    for (Worker& worker : workers_) jobs.emplace_back([&worker] { worker.run(); });
    // The check of the memlock limit has already warned if this fails.
    if (!devices_->plan().nics.empty()) drivers::lock_touched_memory();
    started_ = steady_now();
    threads_.emplace(std::move(jobs));
    while (!std::ranges::all_of(workers_, &Worker::is_running))
        std::this_thread::sleep_for(std::chrono::microseconds(100));
    port_changes_->start();
}

Gateway::~Gateway() {
    stop();
}

void Gateway::stop() {
    if (!threads_) return;
    port_changes_->stop();
    stopped_ = steady_now();
    for (Worker& worker : workers_) worker.stop();
    threads_.reset();
}

std::uint32_t Gateway::reload(std::shared_ptr<const policy::Policy> policy) {
    const std::lock_guard lock(rules_mutex_);
    put_in_force(std::move(policy));
    return ++policy_generation_;
}

void Gateway::bind_policy_to_ports() {
    const std::lock_guard lock(rules_mutex_);
    site_.port_names = ports_->names();
    for (std::size_t port = 0; port < kMaxPorts; ++port) {
        site_.trunks[port] = port < site_.port_names.size() &&
                             std::ranges::count(options_.trunks, site_.port_names[port]) > 0;
    }
    put_in_force(policy());
}

void Gateway::put_in_force(std::shared_ptr<const policy::Policy> policy) {
    auto rules = std::make_unique<datapath::Ruleset>(policy, site_, identities_.get());
    ledger_->open_accounts(*rules, steady_now());
    identities_ = rules->shared_identities();
    {
        const std::lock_guard lock(policy_mutex_);
        rules->serial = serial_ + 1;
        next_policy_ = policy;
    }
    control_->call(
        [&](control::Controller& controller) { controller.begin_reload(std::move(rules)); });
    std::unique_ptr<datapath::Ruleset> old_rules;
    while (!old_rules) {
        // The members get each slice's revocations before the next, or other tenants' REPs would
        // wait behind them all.
        const auto replicated = control_->call([&](control::Controller& controller) {
            const conntrack::Tables& tables = controller.tables();
            const auto before = tables.log.sequence();
            old_rules = controller.continue_reload();
            return is_master(tables.role) && tables.log.sequence() != before
                       ? std::optional(confirm_changes(controller))
                       : std::nullopt;
        });
        if (replicated) replicated->wait();
    }
    const std::lock_guard lock(policy_mutex_);
    policy_.swap(policy);
    next_policy_.reset();
    ++serial_;
}

std::map<std::uint32_t, std::shared_ptr<const policy::Policy>> Gateway::policies_of_workers()
    const {
    const std::lock_guard lock(policy_mutex_);
    if (!next_policy_) return {{serial_, policy_}};
    return {{serial_, policy_}, {serial_ + 1, next_policy_}};
}

std::shared_ptr<const policy::Policy> Gateway::policy() const {
    const std::lock_guard lock(policy_mutex_);
    return policy_;
}

std::vector<std::string> Gateway::warnings_about(const policy::Policy& policy) const {
    std::vector<std::string> warnings =
        runtime::warnings_about(policy, options_.forwarding, ports_->names());
    std::ranges::move(lint(policy), std::back_inserter(warnings));
    return warnings;
}

void Gateway::await_progress() {
    const flow::Rcu::Token token = shared_.rcu.start();
    while (!shared_.rcu.has_passed(token))
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    control_->call([](const control::Controller&) {});
}

void Gateway::watch_ports() {
    const std::lock_guard lock(ports_->mutex);
    links_->poll();
    const auto has_seen_tunnel = [](const Worker& worker) {
        return worker.counters().tunnelled_roce.get() > 0;
    };
    if (std::ranges::any_of(workers_, has_seen_tunnel) &&
        !std::exchange(has_warned_of_tunnel_, true))
        spdlog::warn(
            "RoCE is arriving inside a tunnel, where partitions do not apply to it; status counts "
            "it as tunnelled_roce{}",
            options_.forwarding == forward::Mode::tap ? ", and --decapsulate would look inside"
                                                      : "");
}

bool Gateway::has_replayed_all() const {
    return std::ranges::any_of(devices_->plan().ports, &drivers::PortSpec::ends_with_file) &&
           std::ranges::all_of(workers_, &Worker::has_replayed_all);
}

/// The frames of ports that have been removed stay in the sums.
void Gateway::read_ports(Status& status) {
    status.mbufs_in_use = devices_->mbufs_in_use();
    status.workers.resize(workers_.size());
    status.ports = ports_->status([&](PortIndex port, Status::Port& row) {
        auto own = status.workers.begin();
        for (const Worker& worker : workers_) {
            // A copy, so that the sums agree.
            const datapath::PortCounters counters = worker.counters().ports[port];
            for (auto* totals : {&status.totals, &own++->totals, &row.totals})
                totals->add(counters);
            row.sent += counters.sent.get();
        }
    });
}

Status Gateway::status() {
    Status status;
    std::shared_ptr<const policy::Policy> policy;
    control_->call([&](const control::Controller& controller) {
        const conntrack::Tables& tables = controller.tables();
        policy = controller.rules().shared_policy();
        status.monitors = controller.rules().monitors;
        status.qps = shared_.table.size();
        status.qp_capacity = shared_.table.capacity();
        status.connections = tables.connections.size();
        status.disconnecting = tables.connections.teardown_timers().size();
        status.conntrack = tables.statistics;
        status.half_open = tables.quotas.half_open();
        for (const auto& partition : policy->model().partitions) {
            status.partitions.push_back({.qps = tables.quotas.of_partition(partition.number).qps});
        }
    });
    read_ports(status);
    status.forwarding = options_.forwarding;
    status.icrc = shared_.icrc.to_string();
    status.flow_cache.mode = name_of(shared_.flow_cache);
    for (const auto& each : shared_.impairments)
        status.impairments.push_back({each.rule.text, each.impaired});
    if (flow_watch_) status.flows = flow_watch_->status();
    read_forwarder(*forwarder_, status);
    status.seconds = to_seconds(std::min(steady_now(), stopped_.load()) - started_.load());
    status.is_master = !is_standby();
    status.policy_generation = policy_generation_;
    status.failed_reloads = failed_reloads_;
    auto own = status.workers.begin();
    for (const Worker& worker : workers_) {
        status.flow_cache.hits += worker.counters().flow_cache.hits.get();
        status.flow_cache.misses += worker.counters().flow_cache.misses.get();
        status.flow_cache.bypassed += worker.counters().flow_cache.bypassed.get();
        status.tunnelled_roce += worker.counters().tunnelled_roce.get();
        status.originated += worker.counters()
                                 .ports[datapath::kOriginated]
                                 .verdicts[index_of(Verdict::forward)]
                                 .get();
        own++->busy_seconds = to_seconds(worker.busy_time());
    }
    auto row = status.partitions.begin();
    for (const auto& partition : policy->model().partitions) {
        row->name = partition.name;
        row->number = partition.number;
        if (const auto* network = policy->networks().find(partition.network))
            row->network = network->name;
        row->totals = ledger_->of_partition(partition.number);
        ++row;
    }
    return status;
}

}  // namespace rocegate::runtime
