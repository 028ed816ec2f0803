#include "app/change_report.hpp"

namespace rocegate::app {

void print_warnings(const std::vector<std::string>& warnings) {
    for (const std::string& each : warnings) fmt::print(stderr, "warning: {}\n", printable(each));
}

Json result_of(const std::string& tenant, admin::Effect effect, admin::Revision revision) {
    constexpr std::array kNames{"added", "replaced", "removed", "unchanged", "exists", "absent"};
    return {{"tenant", tenant},
            {"result", kNames.at(static_cast<std::size_t>(effect))},
            {"revision", revision != 0 ? Json(revision) : Json()}};
}

int with_refusal_as_json(const std::string& tenant, bool json,
                         absl::FunctionRef<int()> command) try {
    return command();
} catch (const admin::Refused& refusal) {
    if (json)
        fmt::print("{}\n", to_line({{"tenant", tenant},
                                    {"result", "refused"},
                                    {"revision", nullptr},
                                    {"error", refusal.what()}}));
    throw;
}

}  // namespace rocegate::app
