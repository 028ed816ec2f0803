// The commands that show and undo the changes of a policy.

#include "admin/history.hpp"

#include "app/change_report.hpp"
#include "app/commands.hpp"

namespace rocegate::app {

int show_history(const HistoryOptions& options) {
    std::vector<Json> rows =
        admin::read_history(*admin::Store::open(options.policy, options.etcd, false));
    if (options.count && rows.size() > *options.count) rows.resize(*options.count);
    if (!options.json) fmt::print("{:>8}  {:<24}  {:<12}  Summary\n", "Revision", "Time", "User");
    for (const Json& row : rows) {
        const auto text = [&](const char* key) {
            return printable(row.at(key).get<std::string>());
        };
        if (options.json) {
            fmt::print("{}\n", to_line(row));
        } else {
            fmt::print("{:>8}  {:<24}  {:<12}  {}\n", to_line(row.at("revision")), text("time"),
                       text("user"), text("summary"));
        }
    }
    return kSuccess;
}

int roll_back(const HistoryOptions& options) {
    const auto store = admin::Store::open(options.policy, options.etcd, true);
    const auto [names, revision, warnings] =
        admin::roll_back(*store, {options.revision, options.keeps_members, options.is_dry_run});
    print_warnings(warnings);
    print_warnings(store->warnings());
    if (options.json) {
        const char* result = names.empty()        ? "unchanged"
                             : options.is_dry_run ? "dry_run"
                                                  : "rolled_back";
        fmt::print("{}\n",
                   to_line({{"result", result}, {"revision", revision}, {"changed", names}}));
    } else if (names.empty()) {
        fmt::print("There is nothing to undo after revision {}.\n", options.revision);
    } else {
        show("{} these back to revision {}:\n",
             options.is_dry_run ? "It would take" : fmt::format("Revision {} takes", revision),
             options.revision);
        for (const std::string& name : names) show("  {}\n", name);
    }
    return kSuccess;
}

}  // namespace rocegate::app
