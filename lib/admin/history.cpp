#include "admin/history.hpp"

#include <absl/strings/escaping.h>
#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <random>

#include "admin/tenants.hpp"
#include "base/text.hpp"
#include "fleet/bundle.hpp"
#include "policy/change_summary.hpp"

namespace rocegate::admin {

namespace {

/// No part can have this name.
constexpr const char* kBaseName = "base";

std::string user_name() {
    // Anybody can set the variable, but root could write any record.
    const char* behind_sudo = std::getenv("SUDO_USER");
    if (getuid() == 0 && behind_sudo != nullptr && *behind_sudo != '\0') return behind_sudo;
    const passwd* entry = getpwuid(getuid());
    return entry != nullptr ? entry->pw_name : std::to_string(getuid());
}

Json parse_record(const std::string& text) {
    constexpr int kDeepest = 4;
    Json record = Json::parse(
        text, [](int depth, auto, const Json&) { return depth < kDeepest; }, false);
    const auto has_text = [&](const char* key) {
        return record.contains(key) && record[key].is_string();
    };
    const bool is_whole =
        has_text("time") && has_text("user") && has_text("summary") && record["before"].is_object();
    return is_whole ? record
                    : Json{{"time", ""}, {"user", ""}, {"summary", "(the record cannot be read)"}};
}

Text earlier_text(Store& store, const std::string& name, Revision revision, const Json& entry) {
    if (entry.is_null()) return std::nullopt;
    std::string text;
    if (entry.is_string() && absl::Base64Unescape(entry.get<std::string>(), &text)) return text;
    if (entry.contains("kept_as") && entry["kept_as"].is_string()) {
        const std::string kept_as = entry["kept_as"];
        policy::check_part_name(kept_as);  // since it names a file
        if (Text kept = store.load(Store::Folder::texts, kept_as)) return kept;
    }
    throw InputError(
        "the history no longer has the text that {} had before revision {}, so it reaches back "
        "only that far",
        quote(name), revision);
}

/// The first record of something after a revision.
struct FirstChange {
    Revision revision;
    Json before;
    bool has_members = false;  // this or a later change was by `member`
};

std::map<std::string, FirstChange> changes_after(Store& store, Revision revision) {
    const auto records = store.records();
    if (records.empty()) throw InputError("no change of this policy is recorded");
    if (revision < records.begin()->first - 1 || revision > records.rbegin()->first) {
        throw InputError("revision {} is not in the history, which reaches from {} to {}", revision,
                         records.begin()->first, records.rbegin()->first);
    }
    std::map<std::string, FirstChange> changes;
    for (auto each = records.upper_bound(revision); each != records.end(); ++each) {
        const Json record = parse_record(each->second);
        if (!record.contains("before"))
            throw InputError(
                "the record of revision {} cannot be read, so the history reaches back only that "
                "far",
                each->first);
        for (const auto& [name, entry] : record["before"].items())
            changes.try_emplace(name, FirstChange{each->first, entry}).first->second.has_members |=
                record.contains("by_member");
    }
    return changes;
}

/// Empty if it is a part's text. A text that no gateway could read was never in force.
std::string fault_in(const std::string& name, const Text& text) try {
    policy::parse_part(name, text.value_or(""), name);
    return "";
} catch (const InputError& error) {
    return error.what();
}

Change undoing(Store& store, const RollbackRequest& request, Rollback& rollback) {
    Change change{.asks_for_reload = true};
    for (const auto& [name, first] : changes_after(store, request.revision)) {
        if (request.keeps_members && first.has_members) continue;
        const bool was_unreadable = first.before.contains("error");
        Text text =
            was_unreadable ? Text() : earlier_text(store, name, first.revision, first.before);
        const policy::PartInput* now = store.part(name);
        if (name == kBaseName) {
            if (!text) throw InputError("there was no policy at revision {}", request.revision);
            if (text == store.base_text()) continue;
            change.base = std::move(text);
        } else if (const std::string fault =
                       was_unreadable ? "it could not be read" : fault_in(name, text);
                   !fault.empty()) {
            rollback.warnings.push_back(fmt::format(
                "part {} stays as it is, since it was bad then: {}", quote(name), fault));
            continue;
        } else if (now == nullptr ? !text : now->error.empty() && text == now->text) {
            continue;
        } else {
            change.parts[name] = std::move(text);
        }
        rollback.names.push_back(name);
    }
    change.summary =
        fmt::format("rollback to {}: {}", request.revision, policy::list_briefly(rollback.names));
    return change;
}

}  // namespace

Record::Record(const Change& change, const Store& store,
               const std::optional<std::string>& etcd_user) {
    std::random_device random;
    name = fmt::format("{:08x}{:08x}", random(), random());
    utsname system{};
    uname(&system);
    Json record{{"time", to_text(wall_now())}, {"user", user_name()}, {"host", system.nodename}};
    if (etcd_user) record["etcd_user"] = *etcd_user;
    record["summary"] = change.summary;
    if (change.is_by_member) record["by_member"] = true;
    Json& before = record["before"] = Json::object();
    const auto keep = [&](const std::string& old) -> Json {
        if (old.size() <= kLongestTextInRecord) return absl::Base64Escape(old);
        const std::string kept_as = fmt::format("{}-{}", name, long_texts.size());
        long_texts[kept_as] = old;
        return {{"kept_as", kept_as}};
    };
    if (change.base)
        before[kBaseName] = store.base_text() ? keep(store.base_text().value_or("")) : Json();
    for (const auto& [part, ignored] : change.parts) {
        // Another tool may have stored a part of that name, which no gateway takes.
        if (part == kBaseName) continue;
        const policy::PartInput* old = store.part(part);
        before[part] = old == nullptr       ? Json()
                       : old->error.empty() ? keep(old->text)
                                            : Json{{"error", old->error}};
    }
    text = to_line(record);
}

std::vector<Json> read_history(Store& store) {
    store.read_none();
    std::vector<Json> rows;
    for (const auto& [revision, text] : store.records()) {
        Json& row = rows.emplace_back(Json{{"revision", revision}});
        row.update(parse_record(text));
        row.erase("before");
    }
    std::ranges::reverse(rows);
    return rows;
}

Rollback roll_back(Store& store, const RollbackRequest& request) {
    Rollback rollback;
    Store::retry([&] {
        store.read_all(true);
        rollback = {.revision = store.revision()};
        const Change change = undoing(store, request, rollback);
        if (rollback.names.empty()) return true;
        const policy::Base base =
            change.base ? fleet::unpack(*change.base,
                                        fmt::format("the base at revision {}", request.revision))
                        : store.base();
        judge(store, parts_in_force(store), base, change.parts).compose(base);
        if (request.is_dry_run) return true;
        const auto revision = store.commit(change);
        rollback.revision = revision.value_or(0);
        return revision.has_value();
    });
    return rollback;
}

}  // namespace rocegate::admin
