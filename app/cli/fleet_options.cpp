#include "app/cli/command_line.hpp"
#include "app/cli/shared_options.hpp"
#include "policy/model.hpp"

namespace rocegate::app {

namespace {

void add_stored_policy(CLI::App& command, auto& options) {
    command.add_option("policy", options.policy, "A directory, or etcd://HOST:PORT/KEY")
        ->required();
    add_json_flag(command, options.json);
    add_etcd_options(command, options.etcd);
}

void add_wait_options(CLI::App& command, fleet::Wait& wait, CLI::Option* waits) {
    command.add_option("--expect", wait.expected, "There must be at least so many gateways")
        ->check(between(0, 1e9))
        ->capture_default_str();
    command.add_option("--timeout", wait.timeout, "Seconds to wait")
        ->check(between(0, kLongestDuration))
        ->needs(waits)
        ->capture_default_str();
}

}  // namespace

void CommandLine::add_fleet_commands() {
    CLI::App& pushing =
        add("push", "Validate a policy and publish it in etcd", [this] { return push(fleet_); });
    pushing.add_option("policy", fleet_.policy, "The policy")->required();
    pushing
        .add_option("--if-revision", fleet_.revision,
                    "Only if the key is still at this revision; 0 if it must be new")
        ->check(between(0, 1e18));
    pushing.add_flag("--force", fleet_.is_forced, "Even if the file is empty");
    CLI::App& showing = add("fleet", "Show the gateways that follow a policy in etcd",
                            [this] { return show_fleet(fleet_); });
    CLI::Option* wait =
        showing.add_flag("--wait", fleet_.waits, "Wait until all have applied the revision");
    showing.add_option("--revision", fleet_.revision, "That or a later one (default: the latest)")
        ->check(between(1, 1e18));
    add_wait_options(showing, fleet_.wait, wait);
    for (CLI::App* command : {&pushing, &showing}) {
        command->add_option("url", fleet_.url, "etcd://HOST:PORT[,HOST:PORT...]/KEY")->required();
        add_json_flag(*command, fleet_.json);
        add_etcd_options(*command, fleet_.etcd);
    }
}

void CommandLine::add_tenant_commands() {
    CLI::App& tenant =
        *root_.add_subcommand("tenant", "Add, remove, list or show the parts of a policy");
    tenant.require_subcommand(1);
    const auto add_verb = [&](const char* name, const char* description,
                              int (*action)(const TenantOptions&)) -> CLI::App& {
        CLI::App& command = *tenant.add_subcommand(name, description)->callback([this, action] {
            action_ = [this, action] { return action(tenant_); };
        });
        add_stored_policy(command, tenant_);
        if (action != list_tenants)
            command.add_option("name", tenant_.name, "The tenant's name")->required();
        return command;
    };
    CLI::App& adding =
        add_verb("add", "Check a part against the rest of the policy, and store it", add_tenant);
    adding.add_option("file", tenant_.file, "The part, or - for standard input")->required();
    adding.add_flag("--replace", tenant_.replaces, "Replace the tenant's part if it has one");
    adding.add_flag("--force", tenant_.is_forced, "Even if the file is empty");
    add_verb("remove", "Remove a tenant's part", remove_tenant);
    add_verb("list", "List the tenants", list_tenants);
    add_verb("show", "Print a tenant's part", show_tenant);
}

void CommandLine::add_member_commands() {
    CLI::App& member = *root_.add_subcommand(
        "member", "Put endpoints into a tenant's partition, or take them out");
    member.require_subcommand(1);
    const auto add_verb = [&](const char* name, const char* description,
                              int (*action)(const MemberOptions&)) -> CLI::App& {
        CLI::App& command = *member.add_subcommand(name, description)->callback([this, action] {
            action_ = [this, action] { return action(member_); };
        });
        add_stored_policy(command, member_);
        command.add_option("tenant", member_.tenant, "The tenant's name")->required();
        CLI::Option* waits = command.add_flag("--wait", member_.waits,
                                              "Wait until every gateway enforces the change");
        add_wait_options(command, member_.wait, waits);
        command.get_option("--expect")->needs(waits);
        return command;
    };
    admin::NewMembers& members = member_.members;
    CLI::App& adding = add_verb("add", "Add lent endpoints, or a new one", add_members);
    adding.add_option("name", members.names, "Endpoints that a grant lends, or the new one's name")
        ->required();
    const auto add_list = [&](const char* name, auto& values, const char* type, const char* text) {
        return adding.add_option(name, values, text)->type_name(type)->allow_extra_args(false);
    };
    CLI::Option* address = add_list("--address", members.addresses, "ADDR",
                                    "An address or a prefix of the new endpoint; repeat it");
    add_list("--port", members.ports, "NAME", "Bind it to this port")->needs(address);
    add_list("--vlan", members.vlans, "VLAN", "Bind it to this VLAN")
        ->needs(address)
        ->check(between(0, policy::kMaxVlan));
    add_list("--mac", members.macs, "MAC", "Bind it to this MAC")->needs(address);
    adding.add_option("--network", members.network, "Its network (default: the partition's)")
        ->type_name("NAME")
        ->needs(address);
    add_list("--join", members.joins, "PARTITION",
             "Also make them limited members of this partition of the base");
    adding.add_option("--ttl", member_.ttl, "End the membership after so many seconds")
        ->check(between(0.001, 1e10));
    CLI::App& removing = add_verb("remove", "Remove some members, or all", remove_members);
    removing.add_option("name", members.names, "The members (default: all)");
    removing.add_flag("--if-present", member_.if_present, "Exit 0 even if none of them is there");
}

void CommandLine::add_history_commands() {
    CLI::App& showing = add("history", "List the changes of a policy, the newest first",
                            [this] { return show_history(history_); });
    add_stored_policy(showing, history_);
    showing.add_option("--count", history_.count, "Only so many")->check(between(1, 1e9));
    CLI::App& undoing = add("rollback", "Undo the changes after a revision",
                            [this] { return roll_back(history_); });
    add_stored_policy(undoing, history_);
    undoing.add_flag("--keep-members", history_.keeps_members,
                     "Leave the parts that member has changed since");
    undoing.add_flag("--dry-run", history_.is_dry_run, "Only say what would change");
    undoing.add_option("revision", history_.revision, "The revision to go back to")
        ->required()
        ->check(between(0, 1e18));
}

}  // namespace rocegate::app
