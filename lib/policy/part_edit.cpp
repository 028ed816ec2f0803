#include "policy/part_edit.hpp"

#include <absl/container/flat_hash_set.h>

#include <sstream>

namespace rocegate::policy {

namespace {

/// Removes some elements of a list, if there is one, and returns whether none is left.
template <typename Predicate>
bool erase_from_list(toml::table& table, std::string_view key, Predicate is_unwanted) {
    toml::array* list = table[key].as_array();
    if (list == nullptr) return true;
    // The nodes stay where they are, so that they keep their places in the file.
    for (auto each = list->begin(); each != list->end();)
        each = is_unwanted(*each) ? list->erase(each) : std::next(each);
    if (!list->empty()) return false;
    table.erase(key);
    return true;
}

toml::date_time to_toml(WallTime time) {
    using namespace std::chrono;
    const sys_days midnight = floor<days>(time);
    const year_month_day date(midnight);
    const hh_mm_ss clock(time - midnight);
    return {{int{date.year()}, unsigned{date.month()}, unsigned{date.day()}},
            {clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
             nanoseconds(clock.subseconds()).count()},
            toml::time_offset(0, 0)};
}

}  // namespace

void erase_endpoints(toml::table& part, std::span<const std::string> names) {
    const absl::flat_hash_set<std::string_view> unwanted(names.begin(), names.end());
    const auto is_named = [&](const toml::node& name) {
        return unwanted.contains(name.as_string()->get());
    };
    erase_from_list(part, "endpoint", [&](toml::node& endpoint) {
        return is_named(endpoint.as_table()->at("name"));
    });
    erase_from_list(part, "join", [&](toml::node& join) {
        return erase_from_list(*join.as_table(), "limited", is_named);
    });
    if (toml::array* partitions = part["partition"].as_array()) {
        for (toml::node& partition : *partitions) {
            for (const char* key : {"full", "limited"})
                erase_from_list(*partition.as_table(), key, is_named);
        }
    }
    for (const std::string& name : names) set_expiry(part, name, std::nullopt);
}

void set_expiry(toml::table& part, const std::string& name, std::optional<WallTime> time) {
    toml::table& times = *part.emplace<toml::table>("expires").first->second.as_table();
    times.erase(name);
    if (time) times.insert(name, to_toml(*time));
    if (times.empty()) part.erase("expires");
}

bool has_own_settings(const toml::table& part) {
    if (part.contains("rate") || part.contains("network")) return true;
    const toml::array* partitions = part["partition"].as_array();
    if (partitions == nullptr || partitions->empty()) return false;
    const toml::table& first = *partitions->front().as_table();
    const auto is_setting = [](const auto& entry) {
        return entry.first != "name" && entry.first != "pkey" && entry.first != "network" &&
               entry.first != "full";
    };
    return partitions->size() > 1 || std::any_of(first.begin(), first.end(), is_setting);
}

toml::array& list_in(toml::table& table, std::string_view key) {
    return *table.emplace<toml::array>(key).first->second.as_array();
}

std::string to_text(const toml::table& part) {
    std::ostringstream text;
    text << toml::toml_formatter(part, toml::format_flags::allow_hexadecimal_integers |
                                           toml::format_flags::allow_unicode_strings |
                                           toml::format_flags::indent_array_elements)
         << '\n';
    return text.str();
}

}  // namespace rocegate::policy
