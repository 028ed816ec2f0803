#include "admin/tenants.hpp"

#include "policy/change_summary.hpp"
#include "policy/compose.hpp"
#include "policy/lint.hpp"
#include "policy/part_edit.hpp"
#include "policy/pkey_pool.hpp"

namespace rocegate::admin {

using policy::PartSet;

policy::Part parse_or_refuse(const std::string& name, const std::string& text,
                             const std::string& place) try {
    return policy::parse_part(name, text, place);
} catch (const InputError& error) {
    throw Refused("{}", policy::Refusal{name, error.what()}.to_string());
}

PartSet judge(const Store& store, const PartSet& before, const policy::Base& base,
              const std::map<std::string, Text>& parts) {
    policy::PartInputs inputs = store.parts();
    for (const auto& [name, text] : parts) {
        if (!text) {
            inputs.erase(name);
        } else if (inputs[name].text != *text || !inputs[name].error.empty()) {
            inputs[name] = {*text, std::numeric_limits<std::int64_t>::max()};
        }
    }
    PartSet after = before.after(base, inputs, {.is_forced = true});
    for (const policy::Refusal& refusal : after.refusals()) {
        const PartSet::Entry* old = before.find(refusal.part);
        const bool was_good = old != nullptr && before.refusal_of(refusal.part) == nullptr;
        if (was_good || parts.contains(refusal.part))
            throw Refused("{}", policy::Refusal{refusal.part, refusal.reason}.to_string());
    }
    return after;
}

PartSet parts_in_force(Store& store) {
    if (store.parts().empty()) return store.no_parts();
    try {
        return store.no_parts().after(store.base(), store.parts());
    } catch (const InputError&) {
        // With no good base, no part is good.
        return store.no_parts();
    }
}

bool remove_expired(Store& store, const PartSet& parts) {
    Change change{.guard = Change::Guard::own_parts, .is_removal = true, .is_by_member = true};
    std::vector<std::string> names;
    std::size_t room = policy::kMaxPartBytes / 2;
    for (const PartSet::Entry& entry : parts.entries()) {
        const PartSet::Form& form = *entry.stored;
        if (!form.part || form.part->expired.empty()) continue;
        if (!names.empty() &&
            (names.size() == fleet::Etcd::Transaction::kMostInOne || form.text.size() > room))
            break;
        room -= std::min(room, form.text.size());
        toml::table document = policy::parse_toml(form.text, form.name);
        policy::erase_endpoints(document, form.part->expired);
        change.parts[form.name] = form.part->has_ended() && !policy::has_own_settings(document)
                                      ? Text()
                                      : policy::to_text(document);
        names.push_back(form.name);
    }
    if (names.empty()) return false;
    change.summary = "members expired in " + policy::list_briefly(names);
    store.commit(change);
    return true;
}

namespace {

/// The text with the P_Keys that it lacks, so that every gateway gives it the same ones.
std::string with_pkeys(const std::string& name, const std::string& text, const policy::Base& base,
                       const PartSet& parts) {
    const policy::Part part = parse_or_refuse(name, text, parts.place_of(name));
    if (!lacks_pkeys(part)) return text;
    policy::PKeyPool pool = parts.pkey_pool(base);
    return text + pool.assign(part, parts.in_force(name));
}

/// Those about this part come first.
std::vector<std::string> warnings_about(const PartSet& parts, const policy::Base& base,
                                        const std::string& name) {
    std::vector<std::string> warnings = lint(*parts.compose(base));
    std::stable_partition(
        warnings.begin(), warnings.end(),
        [place = parts.place_of(name) + ':'](const auto& each) { return each.starts_with(place); });
    if (const policy::Part* part = parts.in_force(name); part != nullptr && !part->expired.empty())
        warnings.insert(warnings.begin(),
                        fmt::format("{}: these have expired already: {}", part->place,
                                    policy::list_briefly(part->expired)));
    std::ranges::move(describe(parts.refusals()), std::back_inserter(warnings));
    return policy::abridged(std::move(warnings));
}

}  // namespace

Outcome add_tenant(Store& store, const std::string& name, const std::string& text, bool replaces) {
    Outcome outcome;
    PartSet before = store.no_parts();
    Store::retry([&] {
        policy::Base base;
        do {
            store.read_all(true);
            base = store.base();
            before = before.after(base, store.parts(), {.is_forced = true});
        } while (remove_expired(store, before));
        const std::string whole = with_pkeys(name, text, base, before);
        const policy::PartInput* old = store.part(name);
        const bool is_same =
            old != nullptr && old->error.empty() && (old->text == text || old->text == whole);
        outcome = {old == nullptr ? Effect::added
                   : is_same      ? Effect::unchanged
                   : replaces     ? Effect::replaced
                                  : Effect::exists};
        // An unchanged text is checked too, since it may be a refused one.
        if (outcome.effect != Effect::exists)
            outcome.warnings =
                warnings_about(judge(store, before, base, {{name, whole}}), base, name);
        const auto revision =
            has_written(outcome.effect)
                ? store.commit({.summary = fmt::format("tenant {} {}",
                                                       old == nullptr ? "add" : "replace", name),
                                .parts = {{name, whole}}})
                : store.revision();
        outcome.revision = revision.value_or(0);
        return revision.has_value();
    });
    return outcome;
}

Outcome remove_tenant(Store& store, const std::string& name) {
    Outcome outcome{Effect::absent};
    Store::retry([&] {
        // It reads no other part and not even the base, so that nothing can stand in its way.
        store.read_part(name);
        if (store.part(name) == nullptr) {
            outcome.revision = store.revision();
            return true;
        }
        const auto revision = store.commit({.summary = "tenant remove " + name,
                                            .guard = Change::Guard::own_parts,
                                            .parts = {{name, std::nullopt}},
                                            .is_removal = true});
        outcome = {Effect::removed, revision.value_or(0)};
        return revision.has_value();
    });
    return outcome;
}

Pushed push(Store& store, const fleet::Bundle& bundle, const std::string& file,
            std::optional<Revision> expected) {
    // A policy that is bad by itself is refused even while etcd is away.
    Pushed pushed{.policy = compose(bundle.base, {})};
    Store::retry([&] {
        store.read_all(!bundle.base.grants.empty());
        pushed.revision = store.revision();
        if (expected.value_or(pushed.revision) != pushed.revision) return true;
        const PartSet parts = judge(store, parts_in_force(store), bundle.base, {});
        if (!store.parts().empty()) pushed.policy = parts.compose(bundle.base);
        pushed.warnings = describe(parts.refusals());
        const auto revision = store.commit({.summary = "push " + file, .base = bundle.value});
        pushed.revision = revision.value_or(0);
        return pushed.is_written = revision.has_value();
    });
    std::ranges::move(policy::abridged(lint(*pushed.policy)), std::back_inserter(pushed.warnings));
    return pushed;
}

}  // namespace rocegate::admin
