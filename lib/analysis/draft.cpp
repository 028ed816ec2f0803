#include "analysis/draft.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/analyser.hpp"
#include "analysis/toml_list.hpp"

namespace rocegate::analysis {

namespace {

std::string endpoint_name_of(const wire::IpAddress& address) {
    return fmt::format("\"host-{}\"", address.to_string());
}

/// They stay comments. A mirror may strip or add a tag, and a host gets another MAC when a bond or
/// a router fails over.
std::string bindings_of(const DraftEndpoint& endpoint) {
    constexpr std::size_t kMostVlans = 8;
    std::string text;
    if (!endpoint.vlans.empty() && endpoint.vlans.size() <= kMostVlans) {
        text += fmt::format("# vlan = [{}]{}\n", fmt::join(endpoint.vlans, ", "),
                            endpoint.vlans.contains(0) ? "  # 0 is untagged" : "");
    }
    if (!endpoint.macs.empty() && endpoint.macs.size() <= Conversation::kMostMacs)
        text += fmt::format("# mac = [\"{}\"]\n", fmt::join(endpoint.macs, "\", \""));
    return text;
}

std::string services_of(const DraftPartition& partition) {
    if (partition.why_services_are_open.empty()) {
        return fmt::format(
            "services = {}  # {}\n",
            list_of(partition.services, [](unsigned each) { return std::to_string(each); }),
            partition.services.empty() ? "to let them use RDMA, remove this line and qps"
                                       : "either end may connect; add any service that was idle");
    }
    return fmt::format("# services is left open, since {}.\n", partition.why_services_are_open);
}

/// It stays a comment, since a workload that only reads today writes tomorrow.
std::string operations_of(const DraftPartition& partition) {
    constexpr std::array<std::pair<wire::Operation, const char*>, 6> kNames{
        {{wire::kSend, "send"},
         {wire::kWrite, "write"},
         {wire::kRead, "read"},
         {wire::kAtomic, "atomic"},
         {wire::kFlush, "flush"},
         {wire::kVendor, "vendor"}}};
    std::vector<const char*> seen;
    for (const auto& [operation, name] : kNames) {
        if ((partition.operations & operation) != 0) seen.push_back(name);
    }
    if (seen.empty()) return {};
    return fmt::format("# allow = [\"{}\"]  # left open, since they may use others later\n",
                       fmt::join(seen, "\", \""));
}

}  // namespace

std::string to_toml(const wire::IpAddress& address, const DraftEndpoint& endpoint,
                    const std::optional<std::string>& host, bool has_link_headers) {
    std::string text = fmt::format("\n[[endpoint]]\nname = {}\naddresses = [{}]\n",
                                   endpoint_name_of(address), kInQuotes(address));
    if (has_link_headers && !endpoint.is_tunnelled) text += bindings_of(endpoint);
    if (host) text += fmt::format("host = \"{}\"  # one adapter has several addresses\n", *host);
    return text;
}

std::string to_toml(DraftPartition partition, std::uint16_t number) {
    std::erase_if(partition.limited,
                  [&](const wire::IpAddress& each) { return partition.full.contains(each); });
    std::string text = fmt::format(
        "\n# {}\n[[partition]]\nname = \"{}\"\npkey = {:#06x}\nfull = {}\n", partition.comment,
        partition.name, number, list_of(partition.full, endpoint_name_of));
    if (!partition.limited.empty())
        text += fmt::format("limited = {}\n", list_of(partition.limited, endpoint_name_of));
    text += partition.learns ? "qps = \"learn\"  # left open, since they may use no handshake\n"
                             : "qps = \"cm\"\n";
    text += services_of(partition) + operations_of(partition);
    if (!partition.groups.empty())
        text += fmt::format("groups = {}\n", list_of(partition.groups, kInQuotes));
    return text;
}

}  // namespace rocegate::analysis
