#include "admin/members.hpp"

#include <absl/cleanup/cleanup.h>

#include "admin/claim_index.hpp"
#include "policy/change_summary.hpp"

namespace rocegate::admin {

namespace {

constexpr const char* kIndexName = "claims";
/// With more parts than this that the index does not know, it is made anew.
constexpr std::size_t kMostUnindexed = 250;

bool has_only_single_addresses(const policy::Part& part) {
    return std::ranges::all_of(part.model.endpoints, [](const policy::Endpoint& each) {
        return std::ranges::all_of(each.addresses, &wire::Prefix::is_single);
    });
}

Text text_of(const policy::PartInput* part) {
    return part != nullptr ? Text(part->text) : std::nullopt;
}

/// One `member add`. It reads only the parts that could be in its way.
class Addition {
public:
    Addition(Store& store, const std::string& tenant, const NewMembers& added)
        : store_(store), tenant_(tenant), added_(added), parts_(store.no_parts()) {}

    MemberOutcome run() {
        Store::retry([&] {
            // If only this tenant's part has changed, what was read of the others still holds,
            // since the commit checks that.
            if (!has_read_ || !store_.read_part(tenant_)) read();
            std::optional<Change> change;
            while (!(change = plan())) read();
            const auto revision =
                outcome_.before == outcome_.after
                    ? std::max(store_.revision(),
                               store_.is_directory() ? 0 : store_.part(tenant_)->written)
                    : store_.commit(*change);
            outcome_.revision = revision.value_or(0);
            return revision.has_value();
        });
        return outcome_;
    }

private:
    void read();
    bool read_by_index();
    void make_index();
    void update_parts() { parts_ = parts_.after(base_, store_.parts(), {.is_forced = true}); }
    /// Empty if the store must be read again first.
    std::optional<Change> plan();
    std::vector<Fingerprint> new_claims_of(const policy::Part& part) const;

    Store& store_;
    const std::string& tenant_;
    const NewMembers& added_;
    policy::Base base_;
    policy::PartSet parts_;
    ClaimIndex index_;  // it knows none if all parts have been read
    bool has_read_ = false;
    bool needs_all_ = false;
    MemberOutcome outcome_;
};

void Addition::read() {
    has_read_ = true;
    try {
        while (!needs_all_ && !read_by_index()) {
            if (store_.begin_indexing()) return make_index();
        }
    } catch (const fleet::EtcdDenied&) {
        needs_all_ = true;
    }
    if (needs_all_) {
        index_ = {};
        store_.read_all(true);
    }
    base_ = store_.base();
}

bool Addition::read_by_index() {
    const Text stored = store_.load(Store::Folder::index, kIndexName);
    index_ = stored ? ClaimIndex::decode(*stored) : ClaimIndex();
    if (!store_.read_changed(index_.mark(), kMostUnindexed)) return false;
    store_.read_part(tenant_);
    return true;
}

void Addition::make_index() {
    const absl::Cleanup end = [&] { store_.end_indexing(); };
    // Another command may have made it since this one looked.
    const bool is_made = read_by_index();
    if (!is_made) store_.read_all(true);
    base_ = store_.base();
    if (is_made) return;
    update_parts();
    index_ = {};
    try {
        store_.save(Store::Folder::index, kIndexName, ClaimIndex(parts_, store_.mark()).encode());
    } catch (const InputError&) {
        // It may be too large for etcd. Commands then read all parts.
    }
}

std::vector<Fingerprint> Addition::new_claims_of(const policy::Part& part) const {
    const policy::Part* old = parts_.in_force(tenant_);
    std::vector<Fingerprint> claims;
    std::ranges::set_difference(
        exclusive_claims_of(part),
        old != nullptr ? exclusive_claims_of(*old) : std::vector<Fingerprint>(),
        std::back_inserter(claims));
    return claims;
}

std::optional<Change> Addition::plan() {
    const std::string place = parts_.place_of(tenant_);
    const bool knows_all = index_.mark() == 0;
    update_parts();
    MemberPart edited(tenant_, store_.part(tenant_), place);
    edited.add(added_, base_);
    if (!edited.has_pkey()) {
        policy::PKeyPool pool = parts_.pkey_pool(base_);
        index_.avoid_pkeys(pool);
        const policy::Part* old = parts_.in_force(tenant_);
        const std::uint16_t number = old != nullptr && !old->model.partitions.empty()
                                         ? old->model.partitions.at(0).number
                                         : pool.choose(tenant_, tenant_);
        // The index also has the keys of parts that have gone.
        needs_all_ |= pool.has_run_short();
        if (number != policy::kNoPKey) edited.set_pkey(number);
    }
    const std::string text = edited.text().value_or("");
    const policy::Part part = parse_or_refuse(tenant_, text, place);
    needs_all_ |= !has_only_single_addresses(part);
    if (needs_all_ && !knows_all) return std::nullopt;
    for (const std::string& rival : index_.rivals_of(part)) {
        if (rival != tenant_ && store_.part(rival) == nullptr) store_.read_part(rival);
    }
    update_parts();
    if (remove_expired(store_, parts_)) return std::nullopt;
    judge(store_, parts_, base_, {{tenant_, text}});
    outcome_ = {.names = added_.names, .before = text_of(store_.part(tenant_)), .after = text};
    outcome_.effect = outcome_.before == text ? Effect::unchanged : Effect::added;
    return Change{
        .summary = fmt::format("member add {}: {}", tenant_, policy::list_briefly(added_.names)),
        .guard =
            has_only_single_addresses(part) ? Change::Guard::claims : Change::Guard::everything,
        .parts = {{tenant_, text}},
        .claims = new_claims_of(part),
        .asks_for_reload = true,
        .is_by_member = true};
}

/// Returns false if others have changed the part since. If they have taken what a member had
/// before, that member is removed.
bool restore(Store& store, const std::string& tenant, const MemberOutcome& outcome) try {
    bool is_restored = false;
    Store::retry([&] {
        store.read_all(true);
        if (text_of(store.part(tenant)) != outcome.after) return true;
        const Change change{
            .summary = fmt::format("member add {} undone, since a gateway refused it", tenant),
            .parts = {{tenant, outcome.before}},
            .asks_for_reload = true,
            .is_by_member = true};
        judge(store, parts_in_force(store), store.base(), change.parts);
        return is_restored = store.commit(change).has_value();
    });
    return is_restored;
} catch (const Refused&) {
    remove_members(store, tenant, outcome.names);
    return true;
}

Change removal(const std::string& tenant, Text text, std::string summary) {
    return {.summary = std::move(summary),
            .guard = Change::Guard::own_parts,
            .parts = {{tenant, std::move(text)}},
            .asks_for_reload = true,
            .is_removal = true,
            .is_by_member = true};
}

}  // namespace

MemberOutcome add_members(Store& store, const std::string& tenant, const NewMembers& added) {
    policy::check_part_name(tenant);
    return Addition(store, tenant, added).run();
}

MemberOutcome remove_members(Store& store, const std::string& tenant,
                             const std::vector<std::string>& names) {
    policy::check_part_name(tenant);
    store.read_none();
    MemberOutcome outcome{Effect::absent};
    Store::retry([&] {
        store.read_part(tenant);
        MemberPart edited(tenant, store.part(tenant), store.no_parts().place_of(tenant));
        std::vector<std::string> present;
        std::ranges::copy_if(edited.members(), std::back_inserter(present),
                             [&](const std::string& each) {
                                 return names.empty() || std::ranges::count(names, each) > 0;
                             });
        if (present.empty()) {
            outcome = {Effect::absent, store.revision()};
            return true;
        }
        edited.remove(present);
        const auto revision = store.commit(
            removal(tenant, edited.text(),
                    fmt::format("member remove {}: {}", tenant, policy::list_briefly(present))));
        outcome = {Effect::removed, revision.value_or(0), present};
        return revision.has_value();
    });
    return outcome;
}

void undo_addition(Store& store, const std::string& tenant, const MemberOutcome& outcome) {
    if (outcome.effect != Effect::added) return;
    const policy::PartInput before{outcome.before.value_or("")};
    const MemberPart earlier(tenant, &before, tenant);
    std::vector<std::string> fresh;
    std::ranges::copy_if(outcome.names, std::back_inserter(fresh), [&](const std::string& name) {
        return !earlier.members().contains(name);
    });
    if (fresh.size() < outcome.names.size() && restore(store, tenant, outcome)) return;
    if (!fresh.empty()) remove_members(store, tenant, fresh);
}

}  // namespace rocegate::admin
