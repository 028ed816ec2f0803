#include "policy/parts.hpp"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "policy/part_edit.hpp"

namespace rocegate::policy {

namespace {

/// Lets a policy's own checks find what contradicts itself within a part.
void check_alone(const Part& part) {
    Model alone = part.model;
    for (Network& network : alone.networks) network.vteps.clear();
    std::erase_if(alone.partitions, [](const Partition& each) { return each.number == kNoPKey; });
    for (Partition& partition : alone.partitions)
        std::erase_if(partition.members,
                      [&](const Member& each) { return part.borrows(each.endpoint); });
    for (const Reference& network : part.imports.networks) {
        if (network.name == wire::kDefaultNetworkName) continue;
        // With a VNI, which no real network can have, nothing is asked of its endpoints' VLANs.
        const auto vni = static_cast<std::uint32_t>(wire::kMaxVni + 1 + alone.networks.size());
        alone.networks.push_back(
            {network.name, network.place, wire::network_named(network.name), {}, {vni}});
    }
    const Policy checked(std::move(alone));
}

void read_assigned_pkeys(const TomlValue& root, Part& part) {
    absl::flat_hash_map<std::string_view, std::uint16_t> assigned;
    for (const TomlValue& table : root.each("assigned")) {
        table.allow_keys({"partition", "pkey"});
        assigned[table.require("partition").text()] = read_pkey(table.require("pkey"));
    }
    for (Partition& partition : part.model.partitions) {
        const auto found = assigned.find(partition.name);
        if (partition.number == kNoPKey && found != assigned.end())
            partition.number = found->second;
    }
}

void read_expiries(const TomlValue& root, Part& part) {
    const auto table = root.find("expires");
    if (!table) return;
    absl::flat_hash_set<std::string_view> names;
    for (EndpointId id = 0; id < part.endpoint_count(); ++id) names.insert(part.name_of(id));
    for (const auto& [name, time] : table->entries()) {
        // A misspelt name would leave the member in for ever.
        if (!names.contains(name))
            time.fail(
                fmt::format("expires names {}, which is no endpoint of this part", quote(name)));
        part.expiries.emplace(name, time.time());
        part.next_expiry = std::min(part.next_expiry, time.time());
    }
}

Part read_part(const std::string& name, const toml::table& document, const std::string& place) {
    const TomlValue root(document, "a part");
    root.allow_keys({"network", "endpoint", "partition", "join", "rate", "expires", "assigned"});
    Part part{name, place, {.endpoint_quota = {}}};
    part.rate = read_rate(root);
    TableReader reader(part.model, &part.imports);
    reader.read(root);
    for (const TomlValue& table : root.each("join")) {
        table.allow_keys({"partition", "limited"});
        const TomlValue partition = table.require("partition");
        Part::Join& join =
            part.joins.emplace_back(Part::Join{{partition.text(), partition.place()}});
        for (const TomlValue& member : table.require("limited").list())
            join.limited.push_back(reader.endpoint_named(member, "the join"));
    }
    read_assigned_pkeys(root, part);
    read_expiries(root, part);
    check_alone(part);
    return part;
}

}  // namespace

bool Part::is_of_members() const {
    if (model.partitions.empty()) return endpoint_count() == 0;
    const std::vector<Member>& members = model.partitions[0].members;
    return model.partitions.size() == 1 && model.partitions[0].name == name &&
           members.size() == endpoint_count() &&
           std::ranges::all_of(members,
                               [](const Member& each) { return each.membership == kFull; });
}

void check_part_name(std::string_view name) {
    const auto is_plain = [](char c) {
        return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
    };
    if (name.empty() || name.size() > kMaxPartNameBytes || !absl::ascii_isalnum(name[0]) ||
        !std::ranges::all_of(name, is_plain) ||
        absl::AsciiStrToLower(std::string(name)) == "base") {
        throw InputError(
            R"({} cannot name a part: a name has 1 to {} letters, digits, "-", "_" or ".", begins )"
            R"(with a letter or a digit, and is not "base")",
            quote(name), kMaxPartNameBytes);
    }
}

Part parse_part(const std::string& name, std::string_view text, const std::string& place,
                WallTime now) {
    check_part_name(name);
    if (text.size() > kMaxPartBytes)
        throw InputError("{}: larger than the limit of {} MiB", place, kMaxPartBytes >> 20U);
    toml::table document = parse_toml(text, place);
    Part part = read_part(name, document, place);
    if (is_blank(text)) part.model.warnings.push_back(place + ": the part is empty");
    const std::size_t hash = part.text_hash =
        std::hash<std::string>()(name) ^ std::hash<std::string_view>()(text);
    if (part.next_expiry > now) return part;
    std::vector<std::string> expired;
    for (const auto& [member, time] : part.expiries) {
        if (time <= now) expired.push_back(member);
    }
    // With its last member, the part gives up its P_Keys and networks too.
    if (expired.size() == part.endpoint_count()) document.clear();
    erase_endpoints(document, expired);
    part = read_part(name, document, place);
    part.text_hash = hash + expired.size();
    part.expired = std::move(expired);
    return part;
}

bool is_blank(std::string_view text) {
    const auto lines = absl::StrSplit(absl::StripPrefix({text.data(), text.size()}, "\xef\xbb\xbf"),
                                      absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
    return std::all_of(lines.begin(), lines.end(), [](absl::string_view line) {
        return absl::StripLeadingAsciiWhitespace(line).front() == '#';
    });
}

}  // namespace rocegate::policy
