#include "mgmt/health.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "version/version.hpp"

namespace rocegate::mgmt {

fleet::Report report_of(const runtime::Status& status, const std::string& name) {
    const fleet::PolicyStatus& policy_status = status.etcd.value();
    fleet::Report report{.name = name,
                         .release = build_version(),
                         .commit = build_commit(),
                         .role = std::string(status.role()),
                         .mode = std::string(status.mode()),
                         .revision = policy_status.revision,
                         .refused_revision = policy_status.refused_revision,
                         .problems = {policy_status.refusal, policy_status.cache_error}};
    report.as_of = policy_status.as_of;
    report.part_keys = policy_status.part_keys;
    for (const policy::Refusal& each : status.refused_parts)
        report.refused_parts[each.part] = each.written;
    std::ranges::move(describe(status.refused_parts), std::back_inserter(report.problems));
    if (status.saving) report.problems.push_back(status.saving->error);
    for (const auto& port : status.ports) {
        if (!port.link_up) report.problems.push_back("port " + quote(port.name) + " is down");
    }
    if (status.group) {
        for (const auto& [kind, line] : status.group->problems) report.problems.push_back(kind);
    }
    std::erase(report.problems, "");
    return report;
}

}  // namespace rocegate::mgmt
