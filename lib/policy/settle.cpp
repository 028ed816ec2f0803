#include "policy/settle.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace rocegate::policy {

namespace {

using Candidates = std::vector<Candidate*>;

/// Returns the reason for a refusal, or nothing.
std::string try_admit(Claims& claims, const PartSet::Form& form) try {
    if (!form.part) return form.error;
    claims.admit(*form.part);
    return "";
} catch (const InputError& error) {
    return error.what();
}

/// Gives all of them their wanted forms, or none. Returns whether it did, and otherwise leaves the
/// errors in those that failed.
bool try_together(Claims& claims, const Candidates& group) {
    for (const Candidate* each : group) {
        if (each->held) claims.release(each->held->part.value());
    }
    bool is_good = true;
    for (Candidate* each : group) {
        each->error = try_admit(claims, *each->wanted);
        is_good &= each->error.empty();
    }
    for (Candidate* each : group) {
        if (is_good) each->held = each->wanted;
        if (!is_good && each->error.empty()) claims.release(each->wanted->part.value());
    }
    for (const Candidate* each : group) {
        if (!is_good && each->held) claims.admit(each->held->part.value());
    }
    return is_good;
}

void replace_parts(Claims& claims, Candidates changed) {
    // Together first, since two parts may have exchanged a VLAN or an address.
    Candidates group = changed;
    while (!try_together(claims, group))
        std::erase_if(group, [](const Candidate* each) { return !each->error.empty(); });
    // A part may have failed only because a bad one came before it in the group.
    std::erase_if(changed, [](const Candidate* each) { return each->held == each->wanted; });
    while (std::erase_if(changed, [&](Candidate* each) { return try_together(claims, {each}); }) >
           0)
        continue;
}

}  // namespace

void settle(Claims& claims, std::span<Candidate> all, bool is_forced) {
    Candidates candidates(all.size());
    std::ranges::transform(all, candidates.begin(), [](Candidate& each) { return &each; });
    std::ranges::stable_sort(candidates, {}, [](const Candidate* each) {
        return std::pair(!each->was_in_force, each->written);
    });
    Candidates changed;
    Candidates added;
    for (Candidate* each : candidates) {
        const PartSet::FormPointer last_good = each->held;
        if (last_good) each->error = try_admit(claims, *last_good);
        if (!each->error.empty()) each->held = nullptr;
        if (last_good == each->wanted) continue;
        if (each->held && each->wanted->part && !is_forced && is_blank(each->wanted->text) &&
            !is_blank(each->held->text)) {
            each->error =
                each->wanted->part->place +
                ": it is empty; if that is meant, remove the part, or reload with --force";
        } else {
            (each->held ? changed : added).push_back(each);
        }
    }
    replace_parts(claims, changed);
    for (Candidate* each : added) try_together(claims, {each});
}

}  // namespace rocegate::policy
