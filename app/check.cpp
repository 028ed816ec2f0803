#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "admin/store.hpp"
#include "app/commands.hpp"
#include "base/bit_rate.hpp"
#include "base/json.hpp"
#include "base/printable.hpp"
#include "base/text.hpp"
#include "mgmt/describe.hpp"
#include "policy/difference.hpp"
#include "policy/exceptions.hpp"
#include "policy/lint.hpp"
#include "policy/partitions_conf.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::app {

using mgmt::with_network;
using policy::EndpointId;
using policy::Policy;
using Words = std::vector<std::string>;

namespace {

Words names_of(const Policy& policy, const std::vector<EndpointId>& endpoints) {
    Words names;
    for (const EndpointId id : endpoints) names.push_back(policy.endpoint(id).name);
    return names;
}

Words keys_of(const Policy& policy, EndpointId id) {
    Words keys;
    for (const wire::PKey key : policy.pkey_table(id))
        keys.push_back(fmt::format("{:#06x}", key.value()));
    return keys;
}

Words addresses_of(const policy::Endpoint& endpoint) {
    Words addresses;
    for (const auto& prefix : endpoint.addresses) addresses.push_back(prefix.to_string());
    return addresses;
}

Json with_rate(Json object, std::optional<double> bits) {
    if (bits) object["rate"] = std::llround(*bits);
    return object;
}

Json endpoint_json(const Policy& policy, EndpointId id) {
    const auto& endpoint = policy.endpoint(id);
    return with_network({{"name", endpoint.name},
                         {"addresses", addresses_of(endpoint)},
                         {"pkeys", keys_of(policy, id)}},
                        policy, endpoint.network);
}

Json partition_json(const Policy& policy, const policy::Partition& partition) {
    const auto list = members_of(policy, partition);
    return with_network({{"name", partition.name},
                         {"pkey", fmt::format("{:#06x}", partition.number)},
                         {"qps", partition.learns ? "learn" : "cm"},
                         {"full", names_of(policy, list.full)},
                         {"limited", names_of(policy, list.limited)}},
                        policy, partition.network);
}

/// With OpenSM's ALL the output grows as endpoints × partitions, so it is printed a row at a time.
void print_json(const Policy& policy, const Words& warnings, const policy::Difference* changes) {
    const policy::Model& model = policy.model();
    fmt::print(R"({{"endpoints":[)");
    for (EndpointId id = 0; id < model.endpoints.size(); ++id)
        fmt::print("{}{}", id == 0 ? "" : ",",
                   to_line(with_rate(endpoint_json(policy, id), model.endpoints[id].rate)));
    fmt::print(R"(],"partitions":[)");
    for (std::size_t i = 0; i < model.partitions.size(); ++i)
        fmt::print("{}{}", i == 0 ? "" : ",",
                   to_line(with_rate(partition_json(policy, model.partitions[i]),
                                     model.partitions[i].rate)));
    fmt::print(R"(],"parts":[)");
    for (std::size_t i = 0; i < model.parts.size(); ++i)
        fmt::print("{}{}", i == 0 ? "" : ",",
                   to_line(with_rate({{"name", model.parts[i].name}}, model.parts[i].rate)));
    fmt::print(R"(],"warnings":{})", to_line(warnings));
    if (changes != nullptr) {
        fmt::print(R"(,"changes":{})",
                   to_line({{"removed", changes->removed}, {"added", changes->added}}));
    }
    fmt::print("}}\n");
}

/// Prints a policy for a person, with no list longer than a limit.
class Printer {
public:
    Printer(const Policy& policy, std::size_t most) : policy_(policy), most_(most) {}

    void print_tables() const {
        show("\nP_Key tables\n");
        const auto& endpoints = policy_.model().endpoints;
        for (EndpointId id = 0; id < std::min(endpoints.size(), most_); ++id) {
            show("  {:<20} {:<28} {}\n", endpoints[id].name, list(keys_of(policy_, id), " "),
                 list(addresses_of(endpoints[id])) + home_of(endpoints[id].network));
        }
        print_rest(endpoints.size());
    }

    void print_reach() const {
        show("\nWho reaches whom\n");
        const auto& partitions = policy_.model().partitions;
        for (const auto& partition :
             std::span(partitions).first(std::min(partitions.size(), most_))) {
            const auto [full, limited] = members_of(policy_, partition);
            show("  {} ({:#06x}){}, {}\n", partition.name, partition.number,
                 home_of(partition.network), partition.learns ? "any QP" : "QPs with a handshake");
            if (!full.empty()) show("    every member:      {}\n", list(names_of(policy_, full)));
            if (!limited.empty()) {
                show("    {:<18} {}\n", full.empty() ? "nobody:" : "full members only:",
                     list(names_of(policy_, limited)));
            }
            if (partition.services)
                show("    on ports:          {}\n", fmt::join(*partition.services, ", "));
        }
        print_rest(partitions.size());
    }

    void print_rates() const {
        std::size_t count = 0;
        const auto print = [&](std::string_view kind, const auto& all, std::string_view scope) {
            for (const auto& each : all) {
                if (!each.rate || ++count > most_) continue;
                if (count == 1) show("\nRates\n");
                show("  {:<9} {:<20} {} {}\n", kind, each.name, rate_text(*each.rate), scope);
            }
        };
        print("partition", policy_.model().partitions, "for all its traffic");
        print("part", policy_.model().parts, "in each direction, for all its endpoints");
        print("endpoint", policy_.model().endpoints, "in each direction");
        print_rest(count);
    }

    void print_exceptions() const {
        const policy::Model& model = policy_.model();
        if (model.exceptions.empty() || model.other != policy::Other::members) return;
        show("\nExceptions\n");
        for (const auto& exception : model.exceptions) {
            for (const auto protocol : exception.protocols)
                show("  {}\n", describe(exception, protocol));
        }
    }

    void print_warnings(const Words& warnings) const {
        for (std::size_t i = 0; i < std::min(warnings.size(), most_); ++i)
            show(stderr, "warning: {}\n", warnings[i]);
        if (warnings.size() > most_)
            show(stderr, "and {} more warnings; --all shows them\n", warnings.size() - most_);
    }

private:
    std::string home_of(wire::NetworkId id) const {
        const policy::Network* network = policy_.networks().find(id);
        return network == nullptr ? "" : " in network " + network->name;
    }

    std::string list(const Words& words, std::string_view separator = ", ") const {
        if (words.empty()) return "none";
        const std::size_t shown = std::min(words.size(), most_);
        return fmt::format(
            "{}{}", fmt::join(std::span(words).first(shown), separator),
            shown < words.size() ? fmt::format(" and {} more", words.size() - shown) : "");
    }

    void print_rest(std::size_t count) const {
        if (count > most_) show("  and {} more; --all shows them\n", count - most_);
    }

    const Policy& policy_;
    std::size_t most_;
};

/// An OpenSM file by itself has no endpoints, so each GUID in it stands for one.
std::shared_ptr<const Policy> load_either_format(const std::string& path,
                                                 const fleet::Credentials& etcd) {
    if (!absl::EndsWithIgnoreCase(path, ".conf") || fleet::Location::is_url(path))
        return admin::load_policy(path, etcd);
    policy::Model model;
    add_partitions_conf(read_text_file(path), path, model, policy::UnknownGuids::invent_endpoints);
    return std::make_shared<const Policy>(std::move(model));
}

}  // namespace

int check(const CheckOptions& options) {
    constexpr std::size_t kMostShown = 50;
    const auto policy = load_either_format(options.policy, options.etcd);
    const Words warnings = lint(*policy);
    const auto changes = options.against
                             ? compare(*load_either_format(*options.against, options.etcd), *policy)
                             : policy::Difference{};
    if (options.json) {
        print_json(*policy, warnings, options.against ? &changes : nullptr);
        return kSuccess;
    }
    const Printer printer(*policy, options.all ? SIZE_MAX : kMostShown);
    printer.print_warnings(warnings);
    show("{} is valid. Endpoints: {}. Partitions: {}.\n", options.policy,
         policy->model().endpoints.size(), policy->model().partitions.size());
    if (options.against) {
        show("\n{} from {}\n",
             changes.removed.empty() && changes.added.empty() ? "No changes" : "Changes",
             *options.against);
        for (const std::string& fact : changes.removed) show("- {}\n", fact);
        for (const std::string& fact : changes.added) show("+ {}\n", fact);
        return kSuccess;
    }
    printer.print_tables();
    printer.print_reach();
    printer.print_rates();
    printer.print_exceptions();
    return kSuccess;
}

}  // namespace rocegate::app
