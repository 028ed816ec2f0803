#include "mgmt/metrics.hpp"

#include <fmt/format.h>
#include <prometheus/counter.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>
#include <prometheus/summary.h>
#include <prometheus/text_serializer.h>

#include <map>

#include "base/printable.hpp"
#include "base/time.hpp"
#include "version/version.hpp"

namespace rocegate::mgmt {

using prometheus::MetricFamily;
using runtime::Status;
using Labels = std::vector<prometheus::ClientMetric::Label>;

namespace {

/// The families of one scrape. A name that ends in _total is a counter's.
class Page {
public:
    template <typename Number>
    void add(std::string_view name, std::string_view help, const Labels& labels, Number value) {
        const auto [place, is_new] = places_.try_emplace(std::string(name), families_.size());
        if (is_new) {
            families_.push_back({fmt::format("rocegate_{}", name), std::string(help),
                                 name.ends_with("_total") ? prometheus::MetricType::Counter
                                                          : prometheus::MetricType::Gauge});
        }
        auto& metric = families_[place->second].metric.emplace_back();
        metric.label = labels;
        metric.counter.value = metric.gauge.value = static_cast<double>(value);
    }

    std::vector<MetricFamily> take() { return std::move(families_); }

private:
    std::vector<MetricFamily> families_;
    std::map<std::string, std::size_t> places_;
};

void add_port(Page& page, const Status::Port& port) {
    const Labels labels{{"port", port.name}};
    page.add("port_up", "Whether the link is up.", labels, port.link_up);
    page.add("received_frames_total", "Frames that came in by the port.", labels,
             port.totals.received);
    page.add("received_bytes_total", "Bytes that came in by the port.", labels,
             port.totals.received_bytes);
    page.add("forwarded_frames_total", "Frames from the port that were passed on.", labels,
             port.totals.forwarded());
    page.add("sent_frames_total", "Frames that left by the port.", labels, port.sent);
    page.add("missed_frames_total", "Frames that the NIC had no room for.", labels,
             port.losses.missed);
    page.add("port_errors_total", "Receive and send errors of the NIC.", labels,
             port.losses.receive_errors + port.losses.send_errors);
    page.add("ecn_marks_total", "Frames from the port that got a congestion mark.", labels,
             port.totals.ecn_marks);
    page.add("consumed_frames_total", "Frames from the port that were for gateways.", labels,
             port.totals.consumed());
    for (const VerdictInfo& info : kVerdicts) {
        if (!is_drop(info.verdict)) continue;
        const Labels by_reason{labels[0], {"reason", std::string(info.name)}};
        page.add("dropped_frames_total", "Frames from the port that were dropped.", by_reason,
                 port.totals.verdicts[index_of(info.verdict)]);
        if (!is_by_policy(info.verdict)) continue;
        page.add("would_drop_frames_total", "Frames that only monitor mode let through.", by_reason,
                 port.totals.tolerated[index_of(info.verdict)]);
    }
}

void add_partition(Page& page, const Status::Partition& partition) {
    Labels labels{{"partition", partition.name},
                  {"pkey", fmt::format("{:#06x}", partition.number)}};
    if (!partition.network.empty()) labels.push_back({"network", partition.network});
    const datapath::PartitionTotals& totals = partition.totals;
    page.add("partition_frames_total", "Frames forwarded in the partition.", labels, totals.frames);
    page.add("partition_bytes_total", "Bytes forwarded in the partition.", labels, totals.bytes);
    page.add("partition_refused_frames_total", "Frames between its members that were refused.",
             labels, totals.refused);
    page.add("partition_naks_total", "NAKs, which show loss or a slow receiver.", labels,
             totals.naks);
    page.add("partition_cnps_total", "Congestion notification packets.", labels, totals.cnps);
    page.add("partition_ecn_marks_total", "Frames marked for being over a rate.", labels,
             totals.ecn_marks);
    page.add("partition_delayed_frames_total", "Frames that had to wait for a rate.", labels,
             totals.delayed);
    page.add("partition_over_rate_frames_total", "Frames dropped for being over a rate.", labels,
             totals.over_rate);
    page.add("partition_qps", "Table entries charged to the partition.", labels, partition.qps);
}

void add_tenants(Page& page, const runtime::TenantUsage& usage) {
    page.add("tenants_left_out", "Tenants that have no series, because there are too many.", {},
             usage.left_out);
    for (const auto& [tenant, traffic] : usage.shown) {
        const Labels labels{{"tenant", tenant.name},
                            {"kind", tenant.is_part ? "part" : "endpoint"}};
        page.add("tenant_sent_bytes_total", "Bytes forwarded from the tenant.", labels,
                 traffic.sent);
        page.add("tenant_received_bytes_total", "Bytes forwarded to the tenant.", labels,
                 traffic.received);
    }
}

void add_forwarding(Page& page, const Status& status) {
    const Status::Bridge bridge = status.bridge.value_or(Status::Bridge{});
    const Status::Router router = status.router.value_or(Status::Router{});
    page.add("macs", "MACs that a bridge has learned.", {}, bridge.macs);
    page.add("refused_macs_total", "Times that a port had too many MACs to learn another.", {},
             bridge.refused_macs);
    page.add("routes", "Routes that a router has.", {}, router.routes);
    page.add("neighbours", "Neighbours whose MACs a router knows.", {}, router.neighbours);
    page.add("routes_failing", "Whether a router's routes are out of date.", {},
             !router.error.empty());
    page.add("assumed_qps_total", "QPs whose handshake a tap has assumed.", {},
             status.conntrack.assumed_qps);
}

void add_flow_cache(Page& page, const Status::FlowCache& cache) {
    page.add("flow_cache_hits_total", "Frames whose flow a worker's cache knew.", {}, cache.hits);
    page.add("flow_cache_misses_total", "Frames whose flow it did not know.", {}, cache.misses);
    page.add("flow_cache_bypassed_total", "Frames for which it was not tried.", {}, cache.bypassed);
}

void add_flows(Page& page, const Status& status) {
    const runtime::FlowStatus flows = status.flows.value_or(runtime::FlowStatus{});
    page.add("flow_directions", "Directions of QPs that --flows follows.", {}, flows.directions);
    page.add("flow_missed_frames_total", "Frames that --flows had no time or no room for.", {},
             flows.missed);
    for (const auto& kind : analysis::kCountKinds)
        page.add(fmt::format("flow_{}_total", kind.name), kind.meaning, {},
                 flows.totals.*kind.count);
}

void add_redundancy(Page& page, const Status& status) {
    page.add("master", "Whether this gateway is alone, or its group's master.", {},
             status.is_master);
    page.add("state_failing", "Whether connections cannot be saved, or were found damaged.", {},
             status.saving && !(status.saving->error + status.saving->damage).empty());
    const ha::GroupStatus group = status.group.value_or(ha::GroupStatus{});
    const auto is_ready = [](const ha::MemberStatus& peer) {
        return peer.state == ha::State::standby && peer.is_in_step;
    };
    page.add("ha_members", "Live members of the group, this one included.", {},
             status.group ? group.peers.size() + 1 : 0);
    page.add("ha_ready_standbys", "Other members that have the connections and can take over.", {},
             std::ranges::count_if(group.peers, is_ready));
    page.add("ha_forwarding", "Whether this gateway forwards, as every active member does.", {},
             !status.group || group.forwards);
    page.add("ha_takeovers_total", "Times that this gateway has become master.", {},
             group.takeovers);
    page.add("ha_problems", "Kinds of problem in the group; status names them.", {},
             group.problems.size());
}

void add_parts(Page& page, const Status& status) {
    page.add("refused_parts", "Parts of the policy whose present text is not in force.", {},
             status.refused_parts.size());
    for (const policy::Refusal& each : status.refused_parts) {
        // A name that was refused need not be UTF-8, which a label must be.
        page.add("part_refused", "The part's present text is not in force.",
                 {{"part", printable(each.part)}}, 1);
    }
}

void add_fleet(Page& page, const Status& status) {
    const fleet::PolicyStatus policy_status = status.etcd.value_or(fleet::PolicyStatus{});
    page.add("etcd_revision", "The revision of the policy in force, if it is from etcd.", {},
             policy_status.revision);
    page.add("etcd_failing", "Whether etcd is away, or its policy is refused or not cached.", {},
             policy_status.is_failing());
    page.add("replies_without_request_total", "REPs and SIDR_REPs whose request did not pass here.",
             {}, status.conntrack.replies_without_request);
    page.add("rtus_without_reply_total", "RTUs whose REP did not pass here.", {},
             status.conntrack.rtus_without_reply);
}

class Collector {
public:
    Collector(std::function<Status()> read, std::function<runtime::TenantUsage()> read_usage)
        : read_(std::move(read)), read_usage_(std::move(read_usage)) {}

    std::string render() {
        const Time start = steady_now();
        const prometheus::TextSerializer serializer;
        std::string text = serializer.Serialize(own_.Collect()) + serializer.Serialize(collect());
        latencies_.Observe(1e6 * to_seconds(steady_now() - start));
        bytes_.Increment(static_cast<double>(text.size()));
        scrapes_.Increment();
        return text;
    }

private:
    prometheus::Counter& own_counter(const char* name, const char* help) {
        return prometheus::BuildCounter().Name(name).Help(help).Register(own_).Add({});
    }

    std::vector<MetricFamily> collect() const {
        const Status status = read_();
        Page page;
        page.add("build_info", "Always 1. The labels say which build is running.",
                 {{"version", build_version()}, {"commit", build_commit()}}, 1);
        page.add("qps", "Entries in the QP table.", {}, status.qps);
        page.add("qp_capacity", "Entries that the QP table can hold.", {}, status.qp_capacity);
        page.add("connections", "Tracked connections.", {}, status.connections);
        page.add("half_open_connections", "Handshakes under way.", {}, status.half_open);
        page.add("disconnecting_connections", "Revoked connections whose hosts are being told.", {},
                 status.disconnecting);
        page.add("unanswered_disconnects_total",
                 "Revoked connections of which a host answered no DREQ.", {},
                 status.conntrack.unanswered_disconnects);
        page.add("evictions_total", "Idle connections and entries that gave up their room.", {},
                 status.conntrack.evictions);
        page.add("tunnelled_roce_frames_total",
                 "Frames with RoCE inside a tunnel, which is not inspected.", {},
                 status.tunnelled_roce);
        page.add("monitor_mode", "Whether the policy is watched and not enforced.", {},
                 status.monitors);
        page.add("impairments", "Rules by which good frames are harmed on purpose.", {},
                 status.impairments.size());
        page.add("policy_generation", "Policies loaded since the start.", {},
                 status.policy_generation);
        page.add("failed_reloads_total", "Policies that were refused.", {}, status.failed_reloads);
        page.add("originated_frames_total", "Refusals and revocations sent.", {},
                 status.originated);
        page.add("lost_log_lines_total", "Log lines that stderr did not take.", {},
                 status.lost_log_lines);
        page.add("lost_audit_events_total", "Events that the audit log did not take.", {},
                 status.lost_audit_events);
        add_forwarding(page, status);
        add_flow_cache(page, status.flow_cache);
        add_flows(page, status);
        add_redundancy(page, status);
        add_parts(page, status);
        add_fleet(page, status);
        add_tenants(page, read_usage_());
        for (const auto& port : status.ports) add_port(page, port);
        for (const auto& partition : status.partitions) add_partition(page, partition);
        for (std::size_t i = 0; i < status.workers.size(); ++i) {
            const Labels labels{{"worker", std::to_string(i)}};
            page.add("worker_frames_total", "Frames that the worker received.", labels,
                     status.workers[i].totals.received);
            page.add("worker_busy_seconds_total", "Time in which the worker had frames.", labels,
                     status.workers[i].busy_seconds);
        }
        return page.take();
    }

    std::function<Status()> read_;
    std::function<runtime::TenantUsage()> read_usage_;
    // These are the metrics that prometheus-cpp's own server has about itself.
    prometheus::Registry own_;
    prometheus::Counter& bytes_ =
        own_counter("exposer_transferred_bytes_total", "Bytes of metrics, before compression.");
    prometheus::Counter& scrapes_ = own_counter("exposer_scrapes_total", "Scrapes served.");
    prometheus::Summary& latencies_ =
        prometheus::BuildSummary()
            .Name("exposer_request_latencies")
            .Help("The time that a scrape takes, in microseconds.")
            .Register(own_)
            .Add({}, prometheus::Summary::Quantiles{{0.5, 0.05}, {0.9, 0.01}, {0.99, 0.001}});
};

}  // namespace

std::function<std::string()> metrics_renderer(std::function<Status()> read,
                                              std::function<runtime::TenantUsage()> read_usage) {
    const auto collector = std::make_shared<Collector>(std::move(read), std::move(read_usage));
    return [collector] { return collector->render(); };
}

}  // namespace rocegate::mgmt
