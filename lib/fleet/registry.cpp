#include "fleet/registry.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/json.hpp"
#include "fleet/follower.hpp"

namespace rocegate::fleet {

using namespace std::chrono_literals;

namespace {

constexpr auto kLeaseLife = 10s;
constexpr Duration kRenewal = 2s;
constexpr Duration kTick = 200ms;
/// The lease runs out by itself, so a stop need not wait long for etcd.
constexpr Duration kTimeToWithdraw = 500ms;

std::string folder_of(const std::string& key) {
    return key + "/gateways";
}

/// A report that cannot be parsed counts as a gateway that has applied no policy.
Report parse_report(const std::string& value) {
    try {
        const Json json = Json::parse(value);
        // The keys that have defaults are missing from the reports of release 0.1.0.
        Report report{.name = json.at("name"),
                      .release = json.at("release"),
                      .commit = json.value("commit", "unknown"),
                      .role = json.at("role"),
                      .mode = json.at("mode"),
                      .revision = json.at("revision"),
                      .refused_revision = json.at("refused_revision"),
                      .problems = json.at("problems")};
        for (const Json& each : json.value("refused_parts", Json::array()))
            report.refused_parts[each.at("part")] = each.at("revision");
        report.as_of = json.value("as_of", report.as_of);
        report.part_keys = json.value("part_keys", report.part_keys);
        return report;
    } catch (const Json::exception&) {
        return {
            .name = "?", .release = "?", .commit = "?", .problems = {"its report cannot be read"}};
    }
}

class Reporter {
public:
    explicit Reporter(const Location& location)
        : etcd_(location), folder_(folder_of(location.key)) {
        // A frozen member must not use up the lease while another could renew it.
        if (location.members.size() > 1) etcd_.set_time_limit(kRenewal);
    }

    void update(const std::string& report) {
        if (steady_now() >= renew_at_) {
            if (lease_ == 0 || !etcd_.keep_alive(lease_)) {
                lease_ = etcd_.grant(kLeaseLife);
                written_.clear();
            }
            renew_at_ = steady_now() + kRenewal;
        }
        if (report == written_) return;
        written_.clear();
        // Named after the lease, so that two gateways of one name cannot hide each other.
        etcd_.put(fmt::format("{}/{:x}", folder_, lease_), report, std::nullopt, lease_);
        written_ = report;
    }

    void withdraw() {
        if (lease_ != 0) etcd_.revoke(lease_);
    }

    Etcd& etcd() { return etcd_; }

private:
    Etcd etcd_;
    std::string folder_;
    Lease lease_ = 0;
    Time renew_at_;
    std::string written_;
};

}  // namespace

Json to_json(const Report& report) {
    Json refused_parts = Json::array();
    for (const auto& [part, revision] : report.refused_parts)
        refused_parts.push_back({{"part", part}, {"revision", revision}});
    return {{"name", report.name},
            {"release", report.release},
            {"commit", report.commit},
            {"role", report.role},
            {"mode", report.mode},
            {"revision", report.revision},
            {"as_of", report.as_of},
            {"part_keys", report.part_keys},
            {"refused_revision", report.refused_revision},
            {"refused_parts", refused_parts},
            {"healthy", report.problems.empty()},
            {"problems", report.problems}};
}

std::vector<Report> read_registry(Etcd& etcd, const std::string& key) {
    std::vector<Report> reports;
    for (const auto& [name, item] : etcd.list(folder_of(key), {}).items)
        reports.push_back(parse_report(item.value));
    std::ranges::stable_sort(reports, {}, &Report::name);
    return reports;
}

std::jthread keep_reporting(Follower& follower, std::function<Report()> read) {
    return std::jthread([&follower, read = std::move(read)](const std::stop_token& stop) {
        pthread_setname_np(pthread_self(), "etcd-report");
        Reporter reporter(follower.location());
        reporter.etcd().stop_with(stop);
        bool is_failing = false;
        const auto attempt = [&](auto job) {
            try {
                job();
                is_failing = false;
            } catch (const std::exception& error) {
                if (!std::exchange(is_failing, true) && !stop.stop_requested())
                    spdlog::warn("cannot report to the fleet: {}", error.what());
            }
        };
        do {
            attempt([&] { reporter.update(to_line(to_json(read()))); });
        } while (follower.await_load(kTick, stop));
        reporter.etcd().stop_with({});
        reporter.etcd().set_time_limit(kTimeToWithdraw);
        attempt([&] { reporter.withdraw(); });
    });
}

}  // namespace rocegate::fleet
