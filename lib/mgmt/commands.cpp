#include "mgmt/commands.hpp"

#include <spdlog/spdlog.h>

#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "control/table_commands.hpp"
#include "mgmt/describe.hpp"
#include "mgmt/diagnosis/explanation.hpp"
#include "mgmt/diagnosis/streams.hpp"
#include "mgmt/filter.hpp"
#include "mgmt/flow_analysis.hpp"
#include "mgmt/forwarding_tables.hpp"
#include "mgmt/policy_report.hpp"
#include "mgmt/request.hpp"
#include "mgmt/usage_rows.hpp"

namespace rocegate::mgmt {

using control::Controller;
using Outcome = control::Confirmations::Outcome;

namespace {

/// How many rows of a table are copied in one call to the control core.
constexpr std::uint32_t kRowsAtOnce = 1024;

/// Tells the operator of a change that a restart may undo.
Json with_save_error(Json result, const std::string& error) {
    if (!error.empty()) result["save_error"] = error;
    return result;
}

/// Runs `change(controller)` on the control core. The result says whether the group has it, and
/// also that this gateway was still the master.
template <typename Change>
std::future<Outcome> change_as_master(runtime::Gateway& gateway, Change change) {
    return gateway.control().call([&](Controller& controller) {
        if (!is_master(controller.tables().role)) {
            throw InputError(
                "this gateway is a standby, and takes its QPs from the master; ask that");
        }
        change(controller);
        return control::confirm_changes(controller);
    });
}

void require_confirmed(Outcome outcome) {
    if (outcome == Outcome::confirmed) return;
    throw InputError(
        "the group has not confirmed this, because {}; it may yet take effect, so repeat the "
        "command on the master",
        outcome == Outcome::stalled ? "a member is silent and cannot be left out without etcd"
                                    : "another member has become master");
}

/// `copy(controller, first, rows)` fills in the rows from one index on, and returns the table's
/// end.
template <typename Row, typename Copy>
Json list(runtime::Gateway& gateway, const Json& request, Connection& client, Copy copy) {
    const auto policy = gateway.policy();
    const Filter filter(request, *policy);
    std::uint64_t count = 0;
    for (std::uint32_t first = 0, end = 1; first < end; first += kRowsAtOnce) {
        std::vector<Row> rows;
        end = gateway.control().call(
            [&](const Controller& controller) { return copy(controller, first, rows); });
        for (const Row& row : rows) {
            if (!filter.admits(row)) continue;
            client.write({{"item", describe(row, *policy)}});
            ++count;
        }
    }
    return {{"count", count}};
}

}  // namespace

Commands::Commands(Appliance& appliance, EventLog& event_log, policy::Source& source)
    : appliance_(appliance), gateway_(appliance.gateway), event_log_(event_log), source_(source) {}

Json Commands::operator()(const Json& request, Connection& client) {
    const std::string command = text_in(request, "command");
    if (command == "status") return to_json(appliance_.status());
    if (command == "reload") return reload(request.value("force", Json()) == true);
    if (command == "qps") return list_qps(request, client);
    if (command == "connections") return list_connections(request, client);
    if (command == "usage") return list_usage(gateway_, client);
    if (command == "fdb") return list_fdb(gateway_, client);
    if (command == "routes") return list_routes(gateway_, client);
    if (command == "neighbours") return list_neighbours(gateway_, client);
    if (command == "explain") return explain(gateway_, event_log_, request);
    if (command == "add-qp") return add_qp(request);
    if (command == "remove-qp") return remove_qp(request);
    if (command == "port-add") return add_port(request);
    if (command == "port-remove") return remove_port(request);
    if (command == "port-list") return list_ports(client);
    if (command == "drain" || command == "resume") return set_drained(command == "drain");
    if (command == "busiest") return busiest();
    if (command == "flows") return list_flows(gateway_, client);
    if (command == "suggest") return suggest(gateway_);
    if (command == "drops") return event_log_.recent_drops();
    if (command == "events") stream_events(gateway_, event_log_, request, client);
    if (command == "capture") return stream_capture(gateway_, request, client);
    if (command == "trace") return stream_trace(gateway_, request, client);
    throw InputError("unknown command {}", quote(command));
}

Json Commands::reload(bool is_forced) {
    return change_policy([&](const auto& apply) { source_.load(apply, is_forced); });
}

void Commands::expire_members() try {
    if (source_.has_expired_members())
        change_policy([&](const auto& apply) { source_.expire(apply); });
} catch (const InputError&) {
    // The error is logged, and the next call tries again.
}

Json Commands::change_policy(absl::FunctionRef<void(const policy::Source::Apply&)> load) {
    const std::lock_guard lock(reload_mutex_);
    try {
        Json result;
        const auto apply = [&](const std::shared_ptr<const policy::Policy>& policy) {
            const std::lock_guard no_other_policy(policy_mutex_);
            const std::uint32_t generation = gateway_.reload(policy);
            event_log_.note_new_policy();
            result = {{"policy_generation", generation},
                      {"endpoints", policy->model().endpoints.size()},
                      {"partitions", policy->model().partitions.size()}};
        };
        load(apply);
        if (result.is_null()) return result;
        result["revision"] = source_.revision() != 0 ? Json(source_.revision()) : Json();
        result["summary"] = source_.summary();
        result.update(report_policy(gateway_, source_));
        std::string save_error = appliance_.save();
        if (save_error.empty()) save_error = source_.save_error();
        spdlog::info("policy reloaded: {}", source_.summary());
        event_log_.publish("policy_reloaded", result);
        return with_save_error(result, save_error);
    } catch (const std::exception& error) {
        gateway_.count_failed_reload();
        spdlog::error("reload failed, and the old policy stays in force: {}", error.what());
        event_log_.publish("policy_refused", {{"error", error.what()}});
        throw InputError("{}; the old policy stays in force", error.what());
    }
}

void Commands::try_reload() {
    try {
        reload(false);
    } catch (const InputError&) {
        // reload() has logged the error.
    }
}

Json Commands::list_qps(const Json& request, Connection& client) {
    const flow::Table& table = gateway_.table();
    return list<QpRow>(gateway_, request, client,
                       [&](const Controller&, flow::Slot first, std::vector<QpRow>& rows) {
                           for (flow::Slot slot = first;
                                slot < std::min(first + kRowsAtOnce, table.end_slot()); ++slot) {
                               if (table.is_live(slot)) rows.emplace_back(table[slot]);
                           }
                           return table.end_slot();
                       });
}

Json Commands::list_connections(const Json& request, Connection& client) {
    return list<cm::Connection>(
        gateway_, request, client,
        [](const Controller& controller, conntrack::ConnectionId first, auto& rows) {
            const conntrack::ConnectionTable& table = controller.tables().connections;
            for (conntrack::ConnectionId id = first;
                 id < std::min(first + kRowsAtOnce, table.end_id()); ++id) {
                if (table[id].state != cm::State::free && table[id].state != cm::State::revoked)
                    rows.push_back(table[id]);
            }
            return table.end_id();
        });
}

Json Commands::add_qp(const Json& request) {
    std::unique_lock lock(policy_mutex_);
    const auto policy = gateway_.policy();
    const flow::Key key = key_in(request, *policy);
    const policy::Partition* partition = partition_in(request, *policy);
    Json result;
    auto outcome = change_as_master(gateway_, [&](Controller& controller) {
        const policy::Access access = pin_qp(controller, key, partition);
        result["added"] = static_cast<bool>(access);
        if (!access) result["reason"] = name_of(access.verdict);
        if (access)
            result["qp"] = describe(QpRow(gateway_.table()[gateway_.table().find(key)]), *policy);
    });
    lock.unlock();
    if (!result.contains("qp")) return result;
    event_log_.publish("qp_added", result["qp"]);
    result = with_save_error(result, appliance_.save());
    require_confirmed(outcome.get());
    return result;
}

Json Commands::remove_qp(const Json& request) {
    const flow::Key key = key_in(request, *gateway_.policy());
    std::optional<QpRow> row;
    auto outcome = change_as_master(gateway_, [&](Controller& controller) {
        const flow::Slot slot = gateway_.table().find(key);
        if (slot == flow::kNoSlot) return;
        row.emplace(gateway_.table()[slot]);
        control::remove_qp(controller, slot);
    });
    Json result{{"removed", row.has_value()}};
    if (row) {
        event_log_.publish("qp_removed", result["qp"] = describe(*row, *gateway_.policy()));
        result = with_save_error(result, appliance_.save());
    }
    require_confirmed(outcome.get());
    return result;
}

Json Commands::add_port(const Json& request) {
    runtime::AddedPort port{optional_text_in(request, "name").value_or(""),
                            text_in(request, "device"), optional_text_in(request, "access"),
                            optional_text_in(request, "vlans")};
    std::unique_lock lock(ports_mutex_);
    port.name = gateway_.port_changes().add(port);
    if (appliance_.saved_ports) appliance_.saved_ports->forget(port.name);
    spdlog::info("port {} added", quote(port.name));
    event_log_.publish("port_added", {{"port", port.name}, {"device", port.device}});
    return with_save_error({{"added", true}, {"port", port.name}}, save_ports(std::move(lock)));
}

Json Commands::remove_port(const Json& request) {
    const std::string name = text_in(request, "name");
    std::unique_lock lock(ports_mutex_);
    const bool was_there = gateway_.port_changes().remove(name);
    const bool was_left_out = appliance_.saved_ports && appliance_.saved_ports->forget(name);
    if (!was_there && !was_left_out) {
        Json result{{"removed", false}, {"port", name}};
        for (const auto& port : gateway_.status().ports) {
            if (port.device.substr(0, port.device.find(',')) == name || port.device == name)
                result["device_of"] = port.name;
        }
        return result;
    }
    spdlog::info("port {} removed", quote(name));
    event_log_.publish("port_removed", {{"port", name}});
    return with_save_error({{"removed", true}, {"port", name}}, save_ports(std::move(lock)));
}

std::string Commands::save_ports(std::unique_lock<std::mutex> lock) {
    if (!appliance_.saver) return {};
    appliance_.saver->save(appliance_.saved_ports.value().files());
    lock.unlock();
    return appliance_.save();
}

Json Commands::list_ports(Connection& client) {
    const auto ports = gateway_.status().ports;
    for (const auto& port : ports) client.write({{"item", to_json(port)}});
    return {{"count", ports.size()}};
}

Json Commands::set_drained(bool is_drained) {
    if (!appliance_.group) throw InputError("this gateway is in no group; see --ha-guid");
    // Roles are sampled, so a short drain may leave no `role_changed`.
    event_log_.publish(is_drained ? "drained" : "resumed", Json::object());
    appliance_.group->set_drained(is_drained);
    return to_json(appliance_.status())["ha"];
}

/// Estimates the QPs' rates from the workers' samples over a moment.
Json Commands::busiest() {
    constexpr std::chrono::milliseconds kMoment(500);
    constexpr std::size_t kMostShown = 20;
    std::vector<std::uint64_t> starts;
    for (const auto& worker : gateway_.workers())
        starts.push_back(worker.counters().top_talkers.count());
    std::this_thread::sleep_for(kMoment);

    std::map<flow::Slot, std::pair<double, double>> rates;  // bytes and frames a second
    auto start = starts.begin();
    for (const auto& worker : gateway_.workers()) {
        worker.counters().top_talkers.visit_since(
            *start++, [&](const datapath::TopTalkers::Sample& sample, double weight) {
                const double frames = sample.frames * weight / to_seconds(kMoment);
                rates[sample.slot].first += frames * sample.bytes;
                rates[sample.slot].second += frames;
            });
    }
    std::vector<std::pair<flow::Slot, std::pair<double, double>>> ranking(
        std::min(rates.size(), kMostShown));
    std::partial_sort_copy(rates.begin(), rates.end(), ranking.begin(), ranking.end(),
                           [](const auto& a, const auto& b) { return a.second > b.second; });
    return gateway_.control().call([&](const Controller& controller) {
        Json rows = Json::array();
        for (const auto& [slot, rate] : ranking) {
            if (!gateway_.table().is_live(slot)) continue;
            rows.emplace_back(describe(QpRow(gateway_.table()[slot]), controller.rules().policy()))
                .update({{"bps", 8 * rate.first}, {"pps", rate.second}});
        }
        return rows;
    });
}

}  // namespace rocegate::mgmt
