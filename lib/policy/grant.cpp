#include "policy/grant.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/error.hpp"
#include "policy/toml_tables.hpp"

namespace rocegate::policy {

namespace {

constexpr std::size_t kMostGranted = 1024;
constexpr std::size_t kMostGrants = 1024;

using Range = Grant::Numbers::Range;

/// Takes "100-199" or "0x100-0x1ff".
std::optional<Range> parse_range(const std::string& text, std::uint32_t most) {
    char* end = nullptr;
    const auto read = [&](const char* start) {
        const bool is_hex = std::string_view(start)
                                .substr(0, std::string_view(start).find('-'))
                                .find_first_of("xX") != std::string_view::npos;
        const unsigned long number = std::strtoul(start, &end, is_hex ? 16 : 10);
        const bool has_digits = end != start;
        while (*end == ' ') ++end;
        return has_digits ? number : ULONG_MAX;
    };
    const unsigned long first = read(text.c_str());
    const unsigned long last = *end == '-' ? read(end + 1) : first;
    if (*end != '\0' || first > last || last > most) return std::nullopt;
    return Range(first, last);
}

Grant::Numbers read_numbers(const TomlValue& table, std::string_view key, std::uint32_t most) {
    const auto read = [&](const TomlValue& value) {
        if (!value.is_text()) return Range(value.integer(0, most), value.integer(0, most));
        return value.parsed([&](const std::string& text) { return parse_range(text, most); },
                            fmt::format(R"(a range such as "100-199", up to {})", most));
    };
    Grant::Numbers numbers;
    for (const Range& range : read_values(table.find(key), read, kMostGranted)) numbers.add(range);
    return numbers;
}

/// Takes one GUID, or two with a hyphen between them.
std::optional<Range> parse_guids(const std::string& text) {
    if (const auto only = wire::Guid::parse(text)) return Range(only->value, only->value);
    const auto read = [](const std::string& word) {
        return wire::Guid::parse(std::string(absl::StripAsciiWhitespace(word)));
    };
    const std::size_t hyphen = text.find('-');
    if (hyphen == std::string::npos) return std::nullopt;
    const auto first = read(text.substr(0, hyphen));
    const auto last = read(text.substr(hyphen + 1));
    if (!first || !last || first->value > last->value) return std::nullopt;
    return Range(first->value, last->value);
}

Grant::Numbers read_guids(const TomlValue& table) {
    const auto read = [](const TomlValue& value) {
        return value.parsed(
            parse_guids, R"(a GUID, or a range such as "0x0002c90300001000-0x0002c90300001fff")");
    };
    Grant::Numbers guids;
    for (const Range& range : read_values(table.find("guids"), read, kMostGranted))
        guids.add(range);
    return guids;
}

Grant::Names read_names(const TomlValue& table, std::string_view key) {
    return read_values(
        table.find(key), [](const TomlValue& name) { return checked_name(name); }, kMostGranted);
}

bool matches_any(const Grant::Names& patterns, const std::string& name) {
    return std::ranges::any_of(patterns, [&](const std::string& pattern) {
        return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    });
}

void mark_lendable(const Grant& grant, Model& model) {
    if (grant.endpoints.empty()) return;
    bool lends_any = false;
    for (Endpoint& endpoint : model.endpoints) {
        if (grant.lends(endpoint.name)) lends_any = endpoint.is_lendable = true;
    }
    if (!lends_any)
        model.warnings.push_back(grant.place + ": the grant's endpoints match none of the base's");
}

}  // namespace

bool Grant::Numbers::contains(std::uint64_t number) const {
    return std::ranges::any_of(ranges_, [&](const Range& range) {
        return range.first <= number && number <= range.second;
    });
}

bool Grant::is_for(const std::string& part) const {
    return parts.empty() || matches_any(parts, part);
}

bool Grant::lends(const std::string& endpoint) const {
    return matches_any(endpoints, endpoint);
}

bool Grant::covers(const wire::Prefix& prefix) const {
    return std::ranges::any_of(addresses, [&](const wire::Prefix& granted) {
        return granted.length <= prefix.length && granted.contains(prefix.address);
    });
}

std::vector<Grant> read_grants(const TomlValue& root) {
    std::vector<Grant> grants;
    for (const TomlValue& table : root.each("grant")) {
        table.allow_keys({"parts", "addresses", "ports", "vlans", "vnis", "pkeys", "guids",
                          "networks", "vteps", "hosts", "join", "max_qps", "max_half_open",
                          "max_cm_rate", "rate", "endpoints"});
        if (grants.size() == kMostGrants)
            table.fail(fmt::format("more than the limit of {} grants", kMostGrants));
        grants.push_back({table.place(), read_names(table, "parts"),
                          read_values(table.find("addresses"), read_prefix, kMostGranted),
                          read_names(table, "ports"), read_numbers(table, "vlans", kMaxVlan),
                          read_numbers(table, "vnis", wire::kMaxVni),
                          read_numbers(table, "pkeys", wire::PKey::kPartitionNumbers - 1),
                          read_guids(table), read_names(table, "networks"),
                          read_names(table, "vteps"), read_names(table, "hosts"),
                          read_names(table, "join"), read_quota(table, {}), read_rate(table),
                          read_names(table, "endpoints")});
    }
    return grants;
}

const Grant* find_grant(const std::vector<Grant>& grants, const std::string& part) {
    const auto found =
        std::ranges::find_if(grants, [&](const Grant& each) { return each.is_for(part); });
    return found == grants.end() ? nullptr : &*found;
}

void add_granted(const std::vector<Grant>& grants, Model& model) {
    decltype(Model::granted_vnis) ranges;
    for (const Grant& grant : grants) {
        if (model.leaves_tunnelled_roce && !grant.vnis.ranges().empty()) {
            throw InputError(
                R"({}: this grant has vnis, and tunnelled_roce = "other" would open a tenant's )"
                "tunnel whenever its part is absent; remove one of the two",
                grant.place);
        }
        mark_lendable(grant, model);
        if (std::ranges::count(grant.ports, "*") == 0)
            std::ranges::copy(grant.ports, std::back_inserter(model.granted_ports));
        const Grant::Names only_default{std::string(wire::kDefaultNetworkName)};
        for (const std::string& network : grant.networks.empty() ? only_default : grant.networks) {
            for (const wire::Prefix& prefix : grant.addresses)
                model.granted_addresses[network].push_back(prefix);
        }
        for (const auto& [first, last] : grant.vlans.ranges()) {
            for (auto vlan = first; vlan <= last; ++vlan) model.granted_vlans.set(vlan);
        }
        for (const auto& [first, last] : grant.vnis.ranges())
            ranges.emplace_back(static_cast<std::uint32_t>(first),
                                static_cast<std::uint32_t>(last));
    }
    std::ranges::sort(ranges);
    auto& merged = model.granted_vnis;
    for (const auto& range : ranges) {
        if (merged.empty() || merged.back().second < range.first) merged.push_back(range);
        merged.back().second = std::max(merged.back().second, range.second);
    }
}

}  // namespace rocegate::policy
