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

/// The texts at that revision of whatever has changed since.
std::map<std::string, Text> texts_at(Store& store, Revision revision) {
    const auto records = store.records();
    if (records.empty()) throw InputError("no change of this policy is recorded");
    if (revision < records.begin()->first - 1 || revision > records.rbegin()->first) {
        throw InputError("revision {} is not in the history, which reaches from {} to {}", revision,
                         records.begin()->first, records.rbegin()->first);
    }
    std::map<std::string, Text> texts;
    for (auto each = records.upper_bound(revision); each != records.end(); ++each) {
        const Json record = parse_record(each->second);
        if (!record.contains("before"))
            throw InputError(
                "the record of revision {} cannot be read, so the history reaches back only that "
                "far",
                each->first);
        for (const auto& [name, entry] : record["before"].items()) {
            if (!texts.contains(name)) texts[name] = earlier_text(store, name, each->first, entry);
        }
    }
    return texts;
}

Change undoing(Store& store, Revision revision) {
    Change change{.asks_for_reload = true};
    std::vector<std::string> names;
    for (auto& [name, text] : texts_at(store, revision)) {
        if (name == kBaseName) {
            if (!text) throw InputError("there was no policy at revision {}", revision);
            if (text == store.base_text()) continue;
            change.base = std::move(text);
            names.emplace_back("the base");
            continue;
        }
        const policy::PartInput* now = store.part(name);
        if (now == nullptr ? !text : now->error.empty() && text == now->text) continue;
        if (text) policy::check_part_name(name);
        change.parts[name] = std::move(text);
        names.push_back(name);
    }
    change.summary = fmt::format("rollback to {}: {}", revision, policy::list_briefly(names));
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

std::optional<Revision> roll_back(Store& store, Revision revision) {
    std::optional<Revision> outcome;
    Store::retry([&] {
        store.read_all(true);
        const Change change = undoing(store, revision);
        if (!change.base && change.parts.empty()) return true;
        const policy::Base base =
            change.base
                ? fleet::unpack(*change.base, fmt::format("the base at revision {}", revision))
                : store.base();
        judge(store, parts_in_force(store), base, change.parts).compose(base);
        outcome = store.commit(change);
        return outcome.has_value();
    });
    return outcome;
}

}  // namespace rocegate::admin
