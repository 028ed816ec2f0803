// The commands that change one part of a policy, in a directory or in etcd.

#include <fmt/core.h>

#include "app/commands.hpp"
#include "base/json.hpp"
#include "base/printable.hpp"
#include "base/text.hpp"
#include "fleet/mirror.hpp"
#include "policy/lint.hpp"
#include "policy/policy_directory.hpp"

namespace rocegate::app {

using policy::PartInputs;
using policy::PartSet;

namespace {

using PartText = std::optional<std::string>;  // empty for a removal
using Warnings = std::vector<std::string>;

enum class Effect : std::uint8_t { added, replaced, removed, unchanged, exists, absent };

Effect effect_on(const PartInputs& parts, const TenantOptions& options, const PartText& text) {
    const auto old = parts.find(options.name);
    if (old == parts.end()) return text ? Effect::added : Effect::absent;
    if (!text) return Effect::removed;
    if (old->second.text == *text) return Effect::unchanged;
    return options.replaces ? Effect::replaced : Effect::exists;
}

bool writes(Effect effect) {
    return effect <= Effect::removed;
}

/// A removal is never refused. An unchanged text is checked, since it may be a refused one.
bool needs_check(Effect effect) {
    return effect < Effect::removed || effect == Effect::unchanged;
}

/// Throws InputError only for this part's faults, or the base's. Returns the warnings, with those
/// about this part first. `parts` is left as it is without the new text.
Warnings judge(const std::string& name, const std::string& text, policy::Base base,
               PartInputs stored, PartSet& parts) {
    parts = parts.after(base, stored);
    policy::PartInput& own = stored[name];
    if (own.text != text) own = {text, std::numeric_limits<std::int64_t>::max()};
    const PartSet next = parts.after(base, stored);
    if (const policy::Refusal* refusal = next.refusal_of(name))
        throw InputError("{}", policy::Refusal{name, refusal->reason}.to_string());
    Warnings warnings = lint(*next.compose(std::move(base)));
    std::stable_partition(
        warnings.begin(), warnings.end(),
        [place = next.place_of(name) + ':'](const auto& each) { return each.starts_with(place); });
    std::ranges::move(describe(next.refusals()), std::back_inserter(warnings));
    return policy::abridged(std::move(warnings));
}

Effect change_directory(const TenantOptions& options, const PartText& text, Warnings& warnings) {
    const Descriptor lock = policy::lock_directory(options.policy, true);
    // A removal reads no file, so that no file can stand in its way.
    if (!text)
        return policy::write_part(options.policy, options.name, text) ? Effect::removed
                                                                      : Effect::absent;
    const policy::PolicyFiles files = policy::read_directory(options.policy);
    const Effect effect = effect_on(files.parts, options, text);
    if (PartSet parts = policy::parts_in(options.policy); needs_check(effect)) {
        warnings = judge(options.name, *text, policy::parse_base(files.base, files.base_file),
                         files.parts, parts);
    }
    if (writes(effect)) policy::write_part(options.policy, options.name, text);
    return effect;
}

struct Change {
    Effect effect{};
    Json revision;  // null for a directory
    bool is_etcd_full = false;
};

Change add_to_etcd(const TenantOptions& options, const std::string& text, Warnings& warnings) {
    const fleet::Location location(options.policy, options.etcd);
    fleet::Etcd etcd(location);
    fleet::Mirror mirror(location.key);
    PartSet parts = fleet::Mirror::parts_under(location.key);
    Effect effect{};
    std::optional<fleet::Mirror::Version> unanswered_at;
    const auto outcome = fleet::retry_on_conflict([&]() -> std::optional<fleet::Etcd::Outcome> {
        mirror.refresh(etcd, true);
        const Effect needed = effect_on(mirror.parts(), options, text);
        if (unanswered_at) {
            if (needed == Effect::unchanged)
                return {{true, mirror.parts().at(options.name).written}};
            require_no_change(mirror, *unanswered_at);
        }
        effect = needed;
        if (needs_check(effect))
            warnings = judge(options.name, text, mirror.base(), mirror.parts(), parts);
        if (!writes(effect)) return {{false, mirror.version().revision()}};
        const auto earlier = std::exchange(unanswered_at, mirror.version());
        const auto written = mirror.write_part(etcd, options.name, text);
        unanswered_at = earlier;
        return written.is_written ? std::optional(written) : std::nullopt;
    });
    return {effect, outcome.revision};
}

Change remove_from_etcd(const TenantOptions& options) {
    const fleet::Location location(options.policy, options.etcd);
    fleet::Etcd etcd(location);
    fleet::Mirror mirror(location.key);
    Change change{Effect::absent};
    const auto outcome = fleet::retry_on_conflict([&]() -> std::optional<fleet::Etcd::Outcome> {
        mirror.refresh(etcd, true);
        if (!mirror.parts().contains(options.name))
            return {{false, change.is_etcd_full ? mirror.as_of() : mirror.version().revision()}};
        // If the answer is lost, the next attempt finds the part gone.
        change.effect = Effect::removed;
        if (change.is_etcd_full) return mirror.erase_part(etcd, options.name);
        try {
            const auto written = mirror.write_part(etcd, options.name, std::nullopt);
            if (written.is_written) return written;
        } catch (const fleet::EtcdFull&) {
            change.is_etcd_full = true;
        }
        return std::nullopt;
    });
    change.revision = outcome.revision;
    return change;
}

Change apply_change(const TenantOptions& options, const PartText& text, Warnings& warnings) {
    if (!fleet::Location::is_url(options.policy))
        return {change_directory(options, text, warnings)};
    return text ? add_to_etcd(options, *text, warnings) : remove_from_etcd(options);
}

int change_tenant(const TenantOptions& options, const PartText& text) {
    constexpr std::array kNames{"added", "replaced", "removed", "unchanged", "exists", "absent"};
    constexpr std::array kPhrases{"was added",
                                  "was replaced",
                                  "was removed",
                                  "is there already, with the same text",
                                  "is there already, with another text; --replace changes it",
                                  "is not there"};
    Warnings warnings;
    const auto [effect, revision, is_etcd_full] = apply_change(options, text, warnings);
    if (is_etcd_full) {
        warnings.push_back(
            fmt::format("gateways apply the removal, but cannot report it until etcd has space; {}",
                        fleet::kCureForFullEtcd));
    }
    for (const std::string& each : warnings) fmt::print(stderr, "warning: {}\n", printable(each));
    const auto index = static_cast<std::size_t>(effect);
    if (options.json) {
        fmt::print("{}\n", to_line({{"tenant", options.name},
                                    {"result", kNames.at(index)},
                                    {"revision", revision}}));
    } else {
        const std::string next =
            revision.is_null()
                ? " Reload the gateway to apply it."
                : fmt::format(" {} revision is {}.",
                              is_etcd_full ? "The removal's" : "The policy's", to_line(revision));
        show("Tenant {} {}.{}\n", options.name, kPhrases.at(index), writes(effect) ? next : "");
    }
    return effect < Effect::exists ? kSuccess : kNegative;
}

PartInputs read_parts(const TenantOptions& options) {
    if (!fleet::Location::is_url(options.policy)) {
        const Descriptor lock = policy::lock_directory(options.policy, false);
        return policy::read_directory(options.policy).parts;
    }
    const fleet::Location location(options.policy, options.etcd);
    fleet::Etcd etcd(location);
    fleet::Mirror mirror(location.key);
    fleet::retry_while_unavailable([&] { mirror.refresh(etcd, true); });
    if (mirror.version().base == 0) mirror.base();  // which says what is missing
    return mirror.parts();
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
        const policy::Model model = policy::parse_part(name, input.text, name).model;
        add("networks", model.networks);
        add("endpoints", model.endpoints);
        add("partitions", model.partitions);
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
    return change_tenant(options, text);
}

int remove_tenant(const TenantOptions& options) {
    return change_tenant(options, std::nullopt);
}

int list_tenants(const TenantOptions& options) {
    const PartInputs parts = read_parts(options);
    if (!options.json)
        fmt::print("{:<32} {:>8} {:>9} {:>10}\n", "Tenant", "Networks", "Endpoints", "Partitions");
    for (const auto& [name, input] : parts) {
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
