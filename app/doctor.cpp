#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "app/commands.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/printable.hpp"
#include "base/text.hpp"
#include "drivers/checks/checks.hpp"
#include "ha/credentials.hpp"
#include "ha/io/record_store.hpp"
#include "ha/key_file.hpp"
#include "mgmt/policy_file.hpp"
#include "runtime/forwarding.hpp"
#include "runtime/worker.hpp"

namespace rocegate::app {

namespace {

const char* name_of(drivers::Finding::Level level) {
    constexpr std::array kLevelNames{"ok", "advice", "warning", "failure"};
    return kLevelNames.at(static_cast<std::size_t>(level));
}

drivers::Account account_of(const std::string& name) {
    const passwd* user = getpwnam(name.c_str());
    if (user == nullptr) throw InputError("--user: there is no user {}", quote(name));
    int count = 1024;
    std::vector<gid_t> groups(count);
    getgrouplist(name.c_str(), user->pw_gid, groups.data(), &count);
    groups.resize(std::min<std::size_t>(count, groups.size()));
    return {name, user->pw_uid, groups};
}

/// Reads a secret as `run` does, whose message has the cure.
void check_secret(const char* name, const std::function<void()>& read,
                  drivers::Findings& findings) try {
    read();
} catch (const InputError& error) {
    findings.push_back({drivers::Finding::Level::failure, name, error.what()});
}

/// The service's working directory is that of its configuration.
std::filesystem::path locate(const drivers::Host& host, const DoctorOptions& options,
                             const std::string& given) {
    std::filesystem::path here = std::filesystem::absolute(given);
    if (!options.config || host.has(here)) return here;
    return std::filesystem::absolute(*options.config).parent_path() / given;
}

/// Loads it as `run` does, since the mode and the ports decide what it must bind.
void check_policy(const std::filesystem::path& file, const datapath::Site& site, forward::Mode mode,
                  drivers::Findings& findings) try {
    mgmt::PolicyFile source(file, std::nullopt, {});
    source.set_needs(runtime::needs_of(site, mode));
    source.load_first([&](std::shared_ptr<const policy::Policy> policy) {
        if (site.port_names.empty()) return;
        const datapath::Ruleset checked(std::move(policy), site);
    });
    for (const std::string& line : policy::describe(source.refused_parts()))
        findings.push_back({drivers::Finding::Level::warning, "policy", line});
} catch (const InputError& error) {
    findings.push_back({drivers::Finding::Level::failure, "policy", error.what()});
}

/// A member starts without etcd, but it then admits no connection.
void check_group(const RunOptions& run, const fleet::Credentials& etcd,
                 drivers::Findings& findings) try {
    if (run.group.listen) ha::check_listen_address(*run.group.listen);
    if (const auto location = ha::etcd_of(run.group, run.policy, etcd))
        ha::check_access_to_records(*location);
} catch (const fleet::EtcdError& error) {
    findings.push_back(
        {drivers::Finding::Level::failure, "group",
         fmt::format("cannot read and write the prefix KEY/groups/: {}", error.what())});
} catch (const InputError& error) {
    findings.push_back({drivers::Finding::Level::failure, "group", error.what()});
}

void check_own_files(const drivers::Host& host, const DoctorOptions& options,
                     drivers::Findings& findings) {
    const auto place_of = [&](const std::string& given) { return locate(host, options, given); };
    const RunOptions& run = options.run;
    const auto policy =
        fleet::Location::is_url(run.policy) ? std::nullopt : std::optional(run.policy);
    using Path = std::optional<std::string>;
    for (const Path& file : {policy, Path(run.group.key_file), Path(run.etcd.ca),
                             Path(run.etcd.certificate), Path(run.etcd.key)}) {
        if (file && !file->empty()) findings.push_back(check_readable(host, place_of(*file)));
    }
    if (const Path& key = run.group.key_file; key && access(place_of(*key).c_str(), R_OK) == 0)
        check_secret(
            "group key", [&] { ha::read_key_file(place_of(*key)); }, findings);
    fleet::Credentials etcd = run.etcd;
    for (Path* file : {&etcd.password_file, &etcd.ca, &etcd.certificate, &etcd.key}) {
        if (*file) *file = place_of(**file);
    }
    if (!policy)
        check_secret(
            "etcd", [&] { const fleet::Location checked(run.policy, etcd); }, findings);
    check_group(run, etcd, findings);
    for (const Path& file : {run.state, run.control, run.audit_log}) {
        if (file && !file->empty()) findings.push_back(check_writable(host, place_of(*file)));
    }
}

drivers::Findings examine(const DoctorOptions& options) {
    drivers::Host host;
    if (options.user) host.set_account(account_of(*options.user));
    const runtime::Options& gateway = options.run.gateway;
    drivers::Findings findings;
    datapath::Site site{.monitors = gateway.monitor};
    try {
        const auto ports = parse_ports(gateway.ports);
        site = site_of(ports, gateway);
        const runtime::Options needs = complete(gateway, ports, options.run.group.are_given());
        findings = check_all(
            host, plan_start(host, ports, needs.ports, needs.eal, runtime::Worker::kMostHeld));
        for (const drivers::PortSpec& port : ports) {
            if (needs.ports.is_in_line) check_in_line(host, port, findings);
        }
        if (gateway.forwarding == forward::Mode::bridge) check_same_mtu(ports, findings);
        for (std::size_t i = 0; gateway.forwarding == forward::Mode::pairs && i + 1 < ports.size();
             i += 2)
            check_same_mtu(std::span(ports).subspan(i, 2), findings);
    } catch (const drivers::NoSuchDevice& error) {
        findings.push_back({drivers::Finding::Level::failure, "ports", error.what(),
                            "lspci -D -d ::0200; ip -brief link  # and choose from these"});
    } catch (const InputError& error) {
        findings.push_back({drivers::Finding::Level::failure, "ports", error.what()});
    }
    // In the other modes a gateway may start with no ports, and can then get no PCI port.
    if (gateway.ports.ports.empty() && gateway.forwarding == forward::Mode::pairs)
        check_iommu(host, findings);
    if (gateway.forwarding == forward::Mode::route) check_routing(host, findings);
    if (!gateway.impairments.empty()) {
        findings.push_back({drivers::Finding::Level::warning, "impair",
                            "--impair harms good frames on purpose, which is for tests only"});
    }
    check_own_files(host, options, findings);
    if (const std::string& given = options.run.policy;
        !given.empty() && !fleet::Location::is_url(given)) {
        const std::filesystem::path file = locate(host, options, given);
        if (access(file.c_str(), R_OK) == 0) check_policy(file, site, gateway.forwarding, findings);
    }
    return findings;
}

}  // namespace

int doctor(const DoctorOptions& options) {
    const drivers::Findings findings = examine(options);
    const bool is_ready = std::ranges::count(findings, drivers::Finding::Level::failure,
                                             &drivers::Finding::level) == 0;
    if (options.run.json) {
        Json rows = Json::array();
        for (const drivers::Finding& finding : findings) {
            rows.push_back({{"check", finding.check},
                            {"level", name_of(finding.level)},
                            {"message", finding.message},
                            {"cure", finding.cure.empty() ? Json() : Json(finding.cure)}});
        }
        fmt::print("{}\n", to_line({{"ready", is_ready}, {"findings", rows}}));
    } else {
        for (const drivers::Finding& finding : findings) {
            fmt::print("{:<8} {:<14} {}\n", name_of(finding.level), finding.check,
                       printable(finding.message));
            if (!finding.cure.empty()) fmt::print("{:>23} {}\n", "cure:", printable(finding.cure));
        }
        fmt::print("This machine is {}.{}\n", is_ready ? "ready" : "not ready",
                   options.run.gateway.ports.ports.empty()
                       ? " Give --port or --config to have the ports checked too."
                       : "");
    }
    return is_ready ? kSuccess : kNegative;
}

}  // namespace rocegate::app
