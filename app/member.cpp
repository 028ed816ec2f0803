// The commands that change a tenant's members.

#include "admin/members.hpp"
#include "app/change_report.hpp"
#include "app/commands.hpp"
#include "base/text.hpp"
#include "policy/change_summary.hpp"

namespace rocegate::app {

using admin::Effect;
using admin::Enforcement;
using admin::Store;

namespace {

void check_names(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
        if (name.empty() || printable(name) != name)
            throw InputError("{} cannot name an endpoint", quote(name));
    }
}

admin::NewMembers members_in(const MemberOptions& options) {
    admin::NewMembers members = options.members;
    if (!members.addresses.empty() && members.names.size() > 1)
        throw InputError("--address makes one new endpoint, so give it one name");
    check_names(members.names);
    if (options.ttl)
        members.expiry = wall_now() + std::chrono::ceil<WallTime::duration>(
                                          std::chrono::duration<double>(*options.ttl));
    return members;
}

Enforcement enforcement_of(const MemberOptions& options, Store& store,
                           const admin::MemberOutcome& outcome) {
    if (!options.waits) return {};
    // Somebody else may have removed an absent member, which the gateways may still have.
    return store.await(outcome.effect != Effect::absent ? outcome.revision : 0, options.tenant,
                       options.wait);
}

int report_members(const MemberOptions& options, const Store& store,
                   const admin::MemberOutcome& outcome, const Enforcement& enforcement) {
    print_warnings(store.warnings());
    for (const std::string& name : options.members.names) {
        if (outcome.effect == Effect::removed && !options.if_present &&
            std::ranges::count(outcome.names, name) == 0)
            print_warnings({fmt::format("tenant {} did not have {}", options.tenant, quote(name))});
    }
    const bool is_confirmed = enforcement.state == Enforcement::State::confirmed;
    if (options.json) {
        Json result = result_of(options.tenant, outcome.effect, outcome.revision);
        if (!is_confirmed)
            result.update({{"result", "unconfirmed"}, {"error", enforcement.reason}});
        fmt::print("{}\n", to_line(result));
    } else if (const std::string names = policy::list_briefly(options.members.names);
               outcome.effect == Effect::absent) {
        show("{}\n", names.empty()
                         ? fmt::format("Tenant {} has no members.", options.tenant)
                         : fmt::format("Tenant {} does not have {}.", options.tenant, names));
    } else {
        const char* verb = outcome.effect == Effect::added     ? "now has"
                           : outcome.effect == Effect::removed ? "no longer has"
                                                               : "already has";
        show("Tenant {} {} {}. The revision is {}{}.\n", options.tenant, verb,
             policy::list_briefly(outcome.names), outcome.revision,
             options.waits && is_confirmed ? ", and every gateway enforces it" : "");
    }
    if (!is_confirmed)
        show(stderr, "rocegate: the policy is stored, but not confirmed: {}\n", enforcement.reason);
    return is_confirmed && (outcome.effect != Effect::absent || options.if_present) ? kSuccess
                                                                                    : kNegative;
}

}  // namespace

int add_members(const MemberOptions& options) {
    const admin::NewMembers members = members_in(options);
    const auto store = Store::open(options.policy, options.etcd, true);
    return with_refusal_as_json(options.tenant, options.json, [&] {
        const auto outcome = admin::add_members(*store, options.tenant, members);
        const Enforcement enforcement = enforcement_of(options, *store, outcome);
        if (enforcement.state == Enforcement::State::refused) {
            admin::undo_addition(*store, options.tenant, outcome);
            throw admin::Refused("{}", enforcement.reason);
        }
        return report_members(options, *store, outcome, enforcement);
    });
}

int remove_members(const MemberOptions& options) {
    check_names(options.members.names);
    const auto store = Store::open(options.policy, options.etcd, true);
    return with_refusal_as_json(options.tenant, options.json, [&] {
        const auto outcome = admin::remove_members(*store, options.tenant, options.members.names);
        return report_members(options, *store, outcome, enforcement_of(options, *store, outcome));
    });
}

}  // namespace rocegate::app
