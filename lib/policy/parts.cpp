#include "policy/parts.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::policy {

namespace {

/// Lets a policy's own checks find what contradicts itself within a part.
void check_alone(const Part& part) {
    Model alone = part.model;
    for (Network& network : alone.networks) network.vteps.clear();
    for (const Reference& network : part.imports.networks) {
        if (network.name == wire::kDefaultNetworkName) continue;
        // With a VNI, which no real network can have, nothing is asked of its endpoints' VLANs.
        const auto vni = static_cast<std::uint32_t>(wire::kMaxVni + 1 + alone.networks.size());
        alone.networks.push_back(
            {network.name, network.place, wire::network_named(network.name), {}, {vni}});
    }
    const Policy checked(std::move(alone));
}

}  // namespace

void check_part_name(std::string_view name) {
    constexpr std::size_t kLongest = 64;
    const auto is_plain = [](char c) {
        return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
    };
    if (name.empty() || name.size() > kLongest || !absl::ascii_isalnum(name[0]) ||
        !std::ranges::all_of(name, is_plain) ||
        absl::AsciiStrToLower(std::string(name)) == "base") {
        throw InputError(
            R"({} cannot name a part: a name has 1 to {} letters, digits, "-", "_" or ".", begins )"
            R"(with a letter or a digit, and is not "base")",
            quote(name), kLongest);
    }
}

Part parse_part(const std::string& name, std::string_view text, const std::string& place) {
    check_part_name(name);
    if (text.size() > kMaxPartBytes)
        throw InputError("{}: larger than the limit of {} MiB", place, kMaxPartBytes >> 20U);
    const toml::table document = parse_toml(text, place);
    const TomlValue root(document, "a part");
    root.allow_keys({"network", "endpoint", "partition", "join", "rate"});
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
    if (is_blank(text)) part.model.warnings.push_back(place + ": the part is empty");
    check_alone(part);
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
