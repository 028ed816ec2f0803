#include "manage/health.hpp"

#include "base/text.hpp"

namespace rocegate::manage {

fleet::Report report_of(const gateway::Status& status, const std::string& name) {
    const fleet::Standing& standing = status.etcd.value();
    fleet::Report report{.name = name,
                         .role = std::string(status.role()),
                         .mode = std::string(status.mode()),
                         .revision = standing.revision,
                         .refused_revision = standing.refused_revision,
                         .problems = {standing.refusal, standing.cache_error}};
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

}  // namespace rocegate::manage
