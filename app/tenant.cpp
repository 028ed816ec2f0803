// The commands for one part of a policy, in a directory or in etcd.

#include <unistd.h>

#include "app/change_report.hpp"
#include "app/commands.hpp"
#include "base/text.hpp"

namespace rocegate::app {

using admin::Effect;
using admin::Store;

namespace {

int report_tenant(const TenantOptions& options, const Store& store, const admin::Outcome& outcome) {
    constexpr std::array kPhrases{"was added",
                                  "was replaced",
                                  "was removed",
                                  "is there already, with the same text",
                                  "is there already, with another text; --replace changes it",
                                  "is not there"};
    print_warnings(outcome.warnings);
    print_warnings(store.warnings());
    if (options.json) {
        fmt::print("{}\n", to_line(result_of(options.name, outcome.effect, outcome.revision)));
    } else {
        const std::string next =
            fmt::format(" The change has revision {}.{}", outcome.revision,
                        store.is_directory() ? " Reload the gateway to apply it." : "");
        show("Tenant {} {}.{}\n", options.name,
             kPhrases.at(static_cast<std::size_t>(outcome.effect)),
             has_written(outcome.effect) ? next : "");
    }
    return outcome.effect < Effect::exists ? kSuccess : kNegative;
}

/// A part that cannot be read is listed too, so that it can be found and removed.
Json row_of(const std::string& name, const policy::PartInput& input) {
    Json row{{"tenant", name}};
    const auto add = [&](const char* key, const auto& items) {
        row[key] = Json::array();
        for (const auto& item : items) row[key].push_back(item.name);
    };
    try {
        if (!input.error.empty()) throw InputError("{}", input.error);
        const policy::Part part = policy::parse_part(name, input.text, name, wall_now());
        add("networks", part.model.networks);
        add("endpoints", part.model.endpoints);
        for (const policy::Reference& lent : part.imports.endpoints)
            row["endpoints"].push_back(lent.name);
        add("partitions", part.model.partitions);
    } catch (const InputError& error) {
        row["error"] = error.what();
    }
    return row;
}

template <typename Values>
Json texts_of(const Values& values) {
    Json texts = Json::array();
    for (const auto& value : values) texts.push_back(value.to_string());
    return texts;
}

Json members_in(const policy::Part& part) {
    Json members = Json::array();
    for (policy::EndpointId id = 0; id < part.endpoint_count(); ++id) {
        const policy::Endpoint own =
            part.borrows(id) ? policy::Endpoint() : part.model.endpoints[id];
        const auto expiry = part.expiry_of(id);
        members.push_back({{"name", part.name_of(id)},
                           {"lent", part.borrows(id)},
                           {"addresses", texts_of(own.addresses)},
                           {"ports", own.ports},
                           {"vlans", own.vlans},
                           {"macs", texts_of(own.macs)},
                           {"joins", Json::array()},
                           {"expires", expiry ? Json(to_text(*expiry)) : Json()}});
    }
    for (const policy::Part::Join& join : part.joins) {
        for (const policy::EndpointId id : join.limited)
            members[id]["joins"].push_back(join.partition.name);
    }
    return members;
}

Json details_of(const std::string& name, const std::string& text) {
    Json row{{"tenant", name}, {"text", text}};
    try {
        const policy::Part part = policy::parse_part(name, text, name, wall_now());
        const auto& partitions = part.model.partitions;
        row["pkey"] =
            partitions.size() == 1 && !lacks_pkeys(part) ? Json(partitions[0].number) : Json();
        row["members"] = members_in(part);
        row["expired"] = part.expired;
    } catch (const InputError& error) {
        row["error"] = error.what();
    }
    return row;
}

}  // namespace

int add_tenant(const TenantOptions& options) {
    policy::check_part_name(options.name);
    std::string text = read_text_file(options.file == "-" ? "/dev/stdin" : options.file);
    if (policy::is_blank(text)) {
        if (!options.is_forced) {
            throw InputError("{} is empty; if that is meant, give --force, or use tenant remove",
                             options.file == "-" ? "the input" : options.file);
        }
        text += policy::kEmptyOnPurpose;
    }
    const auto store = Store::open(options.policy, options.etcd, true);
    return with_refusal_as_json(options.name, options.json, [&] {
        return report_tenant(options, *store,
                             admin::add_tenant(*store, options.name, text, options.replaces));
    });
}

int remove_tenant(const TenantOptions& options) {
    const auto store = Store::open(options.policy, options.etcd, true);
    // In etcd, no name at all is the key that marks the parts' revision.
    if (options.name.empty()) policy::check_part_name(options.name);
    return report_tenant(options, *store, admin::remove_tenant(*store, options.name));
}

int show_tenant(const TenantOptions& options) {
    policy::check_part_name(options.name);
    const auto store = Store::open(options.policy, options.etcd, false);
    store->read_none();
    store->read_part(options.name);
    store->release();
    const policy::PartInput* part = store->part(options.name);
    if (part == nullptr) {
        if (options.json)
            fmt::print("{}\n", to_line({{"tenant", options.name}, {"result", "absent"}}));
        show(stderr, "Tenant {} is not there.\n", options.name);
        return kNegative;
    }
    if (!part->error.empty()) throw InputError("{}", part->error);
    if (options.json) {
        fmt::print("{}\n", to_line(details_of(options.name, part->text)));
    } else {
        // A file or a pipe gets the very text, which tenant add takes back.
        fmt::print("{}", isatty(STDOUT_FILENO) != 0 ? printable_lines(part->text) : part->text);
    }
    return kSuccess;
}

int list_tenants(const TenantOptions& options) {
    const auto store = Store::open(options.policy, options.etcd, false);
    store->read_none();
    store->read_all(true);
    store->release();
    if (!options.json)
        fmt::print("{:<32} {:>8} {:>9} {:>10}\n", "Tenant", "Networks", "Endpoints", "Partitions");
    for (const auto& [name, input] : store->parts()) {
        const Json row = row_of(name, input);
        if (options.json) {
            fmt::print("{}\n", to_line(row));
        } else if (row.contains("error")) {
            show("{:<32} {}\n", name, row["error"].get<std::string>());
        } else {
            show("{:<32} {:>8} {:>9} {:>10}\n", name, row["networks"].size(),
                 row["endpoints"].size(), row["partitions"].size());
        }
    }
    return kSuccess;
}

}  // namespace rocegate::app
