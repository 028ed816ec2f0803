#include "policy/part_set.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "policy/compose.hpp"
#include "policy/part_edit.hpp"
#include "policy/settle.hpp"

namespace rocegate::policy {

namespace {

/// Null if there is no form, or it cannot be read.
const Part* part_of(const PartSet::FormPointer& form) {
    return form && form->part ? &*form->part : nullptr;
}

WallTime next_expiry_of(const PartSet::FormPointer& form) {
    return part_of(form) != nullptr ? part_of(form)->next_expiry : WallTime::max();
}

PKeyPool pool_of(const Base& base, const std::vector<PartSet::Entry>& entries) {
    PKeyPool pool(base);
    for (const PartSet::Entry& entry : entries) {
        if (const Part* part = part_of(entry.in_force)) pool.take(*part);
        if (const Part* part = part_of(entry.stored)) pool.avoid(*part);
    }
    return pool;
}

}  // namespace

PartSet::FormPointer PartSet::read(Form form, WallTime now) const {
    try {
        form.part = parse_part(form.name, form.text + form.assigned, place_of(form.name), now);
    } catch (const InputError& error) {
        form.error = error.what();
    }
    return std::make_shared<const Form>(std::move(form));
}

void PartSet::restore(const PartTexts& texts) {
    entries_.clear();
    for (const auto& [name, text] : texts) {
        const FormPointer form = read({name, text}, WallTime::min());
        // Two of them can conflict only over a member that has expired, which then loses.
        entries_.push_back({form, form, -next_expiry_of(form).time_since_epoch().count()});
    }
}

PartSet PartSet::after(const Base& base, const PartInputs& inputs,
                       const Conditions& conditions) const {
    std::vector<Entry> entries;
    entries.reserve(inputs.size());
    auto old = entries_.begin();
    for (const auto& [name, input] : inputs) {
        while (old != entries_.end() && old->stored->name < name) ++old;
        Entry& entry = entries.emplace_back(
            old != entries_.end() && old->stored->name == name ? *old : Entry());
        entry.written = input.written;
        const auto is_same = [&text = input.text](const FormPointer& form) {
            return form && form->has_text && form->text == text;
        };
        if (!input.error.empty()) {
            entry.stored = std::make_shared<const Form>(
                Form{.name = name, .error = input.error, .has_text = false});
        } else if (is_same(entry.in_force)) {
            entry.stored = entry.in_force;
        } else if (!is_same(entry.stored)) {
            entry.stored = read({name, input.text}, conditions.now);
        }
    }
    return settled(base, std::move(entries), conditions);
}

void PartSet::drop_expired(Entry& entry, WallTime now) const {
    const auto renew = [&](FormPointer& form) {
        if (next_expiry_of(form) <= now) form = read({form->name, form->text, form->assigned}, now);
    };
    const bool is_one = entry.stored == entry.in_force;
    renew(entry.stored);
    if (is_one) entry.in_force = entry.stored;
    renew(entry.in_force);
}

std::vector<PartSet::FormPointer> PartSet::with_pkeys(const Base& base,
                                                      const std::vector<Entry>& entries,
                                                      WallTime now) const {
    std::vector<FormPointer> forms;
    std::vector<std::size_t> lacking;
    for (const Entry& entry : entries) {
        const Part* part = part_of(entry.stored);
        if (part != nullptr && lacks_pkeys(*part)) lacking.push_back(forms.size());
        forms.push_back(entry.stored);
    }
    if (lacking.empty()) return forms;
    PKeyPool pool = pool_of(base, entries);
    std::ranges::stable_sort(lacking, {},
                             [&](std::size_t index) { return entries[index].written; });
    for (const std::size_t index : lacking) {
        const auto& [stored, in_force, written] = entries[index];
        forms[index] = read(
            {stored->name, stored->text, pool.assign(*part_of(stored), part_of(in_force))}, now);
    }
    return forms;
}

/// One refused member must not keep the others from leaving, or from being renewed.
bool PartSet::follow_members(Entry& entry, WallTime now) const {
    const Part* wanted = part_of(entry.stored);
    const Part* held = part_of(entry.in_force);
    if (entry.stored == entry.in_force || wanted == nullptr || held == nullptr ||
        !wanted->is_of_members() || !held->is_of_members() || is_blank(entry.stored->text))
        return false;
    std::map<std::string_view, std::optional<WallTime>> staying;
    for (EndpointId id = 0; id < wanted->endpoint_count(); ++id)
        staying[wanted->name_of(id)] = wanted->expiry_of(id);
    const std::string whole = entry.in_force->text + entry.in_force->assigned;
    toml::table document = parse_toml(whole, held->place);
    std::vector<std::string> leaving;
    bool is_renewed = false;
    for (EndpointId id = 0; id < held->endpoint_count(); ++id) {
        const auto stays = staying.find(held->name_of(id));
        if (stays == staying.end()) {
            leaving.push_back(held->name_of(id));
        } else if (stays->second != held->expiry_of(id)) {
            set_expiry(document, held->name_of(id), stays->second);
            is_renewed = true;
        }
    }
    if (leaving.empty() && !is_renewed) return false;
    erase_endpoints(document, leaving);
    entry.in_force = read({held->name, to_text(document)}, now);
    return true;
}

PartSet PartSet::settled(const Base& base, std::vector<Entry> entries,
                         const Conditions& conditions) const {
    PartSet next = settled_once(base, std::move(entries), conditions);
    bool has_changed = false;
    for (Entry& entry : next.entries_) has_changed |= follow_members(entry, conditions.now);
    return has_changed ? settled_once(base, std::move(next.entries_), conditions) : std::move(next);
}

PartSet PartSet::settled_once(const Base& base, std::vector<Entry> entries,
                              const Conditions& conditions) const {
    PartSet next(prefix_, suffix_);
    if (entries.empty()) return next;
    for (Entry& entry : entries) drop_expired(entry, conditions.now);
    std::vector<Candidate> candidates;
    candidates.reserve(entries.size());
    for (FormPointer& wanted : with_pkeys(base, entries, conditions.now)) {
        const Entry& entry = entries[candidates.size()];
        candidates.push_back(
            {entry.written, std::move(wanted), entry.in_force, entry.in_force != nullptr});
    }
    Claims claims(base, conditions.needs, entries.size());
    settle(claims, candidates, conditions.is_forced);
    auto entry = entries.begin();
    for (Candidate& each : candidates) {
        if (each.held == each.wanted) {
            entry->stored = each.held;
        } else {
            const Form& form = *entry->stored;
            next.refusals_.push_back({form.name, each.error, each.held != nullptr, each.written});
            // The keys that it had are free now, so it gets others when it comes back.
            if (!form.assigned.empty())
                entry->stored = read({form.name, form.text}, conditions.now);
        }
        entry++->in_force = std::move(each.held);
    }
    next.entries_ = std::move(entries);
    return next;
}

WallTime PartSet::next_expiry() const {
    WallTime next = WallTime::max();
    for (const Entry& entry : entries_)
        next = std::min({next, next_expiry_of(entry.stored), next_expiry_of(entry.in_force)});
    return next;
}

std::shared_ptr<const Policy> PartSet::compose(Base base) const {
    std::vector<const Part*> parts;
    parts.reserve(entries_.size());
    for (const Entry& entry : entries_) {
        const Part* part = part_of(entry.in_force);
        if (part != nullptr && !part->has_ended()) parts.push_back(part);
    }
    return policy::compose(std::move(base), parts);
}

PartTexts PartSet::texts() const {
    PartTexts texts;
    for (const Entry& entry : entries_) {
        if (const FormPointer& form = entry.in_force)
            texts.emplace_hint(texts.end(), form->name, form->text + form->assigned);
    }
    return texts;
}

const Part* PartSet::in_force(const std::string& name) const {
    const Entry* entry = find(name);
    return entry == nullptr ? nullptr : part_of(entry->in_force);
}

PKeyPool PartSet::pkey_pool(const Base& base) const {
    return pool_of(base, entries_);
}

const PartSet::Entry* PartSet::find(const std::string& name) const {
    const auto found = std::ranges::partition_point(
        entries_, [&](const Entry& each) { return each.stored->name < name; });
    return found != entries_.end() && found->stored->name == name ? &*found : nullptr;
}

const Refusal* PartSet::refusal_of(const std::string& name) const {
    const auto found = std::ranges::lower_bound(refusals_, name, {}, &Refusal::part);
    return found != refusals_.end() && found->part == name ? &*found : nullptr;
}

void PartSet::require_all() const {
    if (refusals_.empty()) return;
    const std::size_t others = refusals_.size() - 1;
    throw InputError("{}{}", refusals_.front().to_string(),
                     others == 0 ? "" : fmt::format("; and {} more refused", others));
}

}  // namespace rocegate::policy
