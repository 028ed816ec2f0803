#include "ha/problems.hpp"

#include <fmt/ranges.h>

#include "base/text.hpp"

namespace rocegate::ha {

namespace {

std::string list_of(const std::vector<SyncAddress>& addresses) {
    std::vector<std::string> names(addresses.size());
    std::ranges::transform(addresses, names.begin(),
                           [](const auto& each) { return to_string(each); });
    return fmt::format("{}", fmt::join(names, ", "));
}

std::string why_cut_off(const NodeReport& node, const Member::View& view,
                        const std::string& etcd_key) {
    if (node.is_stalled)
        return "a member of the set is silent, and the master cannot leave it out without etcd";
    const auto master = std::ranges::find(view.peers, State::master, &Announcement::state);
    if (master != view.peers.end())
        return fmt::format("it has no channel to the master at {}", to_string(master->sync));
    if (view.misconfigurations.contains(Member::Misconfiguration::peer_with_foreign_key))
        return "it hears no master with the same key";
    if (!node.etcd_error.empty()) return "it hears no master, and none can be chosen without etcd";
    if (node.in_set.empty()) return "no member has become master";
    std::vector<std::string> members;
    for (const MemberId& each : node.in_set)
        members.push_back(fmt::format("{} at {}", each.guid.to_string(), to_string(each.address)));
    return fmt::format(
        "it hears no master, and only {} had every connection. Start one of those with that GUID "
        "and address, or mend the path to it. If they are gone for good, delete the key {} in etcd",
        fmt::join(members, ", "), quote(etcd_key));
}

}  // namespace

NodeReport::NodeReport(const Node& node, control::Controller& controller)
    : is_in_step(node.progress().in_step_with != 0),
      sync_error(node.sync_error(steady_now())),
      is_stalled(node.is_stalled()) {
    if (!sync_error.empty()) sync_error.insert(0, to_string(node.master_address()) + ": ");
    if (const auto& replica = controller.replica()) refuses_records = replica->refused() > 0;
    const Coordinator* coordinator = node.coordinator();
    if (coordinator == nullptr) return;
    is_cut_off = coordinator->is_cut_off();
    is_kept_out = coordinator->is_kept_out();
    in_set = coordinator->record().in_step;
    etcd_error = coordinator->etcd_error();
}

void add_misconfigurations(const Member::View& view, const std::vector<std::string>& port_names,
                           Problems& problems) {
    for (const auto& [misconfiguration, latest] : view.misconfigurations) {
        const ReceivedAnnouncement& received = latest.first;
        const std::string port = quote(port_names.at(received.port));
        const std::string sender = received.announcement.rank.guid.to_string();
        switch (misconfiguration) {
        case Member::Misconfiguration::foreign_key:
            problems["foreign_key"] = fmt::format(
                "announcements with a different key arrive on port {}, in the name of {}; if that "
                "is a gateway between the same segments, the two can form a loop",
                port, sender);
            break;
        case Member::Misconfiguration::peer_with_foreign_key:
            problems["foreign_key"] = fmt::format(
                "the member at {} has a different key; give all members the same --ha-key",
                to_string(received.announcement.sync));
            break;
        case Member::Misconfiguration::other_version:
            problems["other_version"] = fmt::format(
                "{} announces protocol version {}, and this member has {}, so they cannot be one "
                "group; stop the members of one version before you start those of the other",
                sender, received.version, kProtocolVersion);
            break;
        case Member::Misconfiguration::crossed:
            problems["crossed_ports"] = fmt::format(
                "port {} hears port number {} of {}; members must list their ports in the same "
                "order, and nothing else may join the segments",
                port, received.announcement.port + 1, sender);
            break;
        case Member::Misconfiguration::neighbour:
            problems["shared_segment"] = fmt::format(
                "port {} hears {}, so both cannot forward without a loop; --ha-peer is for members "
                "on separate routed links, so leave it out here",
                port, sender);
            break;
        case Member::Misconfiguration::unlisted:
            problems["unlisted_member"] = fmt::format("the member at {} is not in --ha-peer",
                                                      to_string(received.announcement.sync));
            break;
        }
    }
}

void add_sync_problems(const NodeReport& node, Problems& problems) {
    if (!node.sync_error.empty()) {
        problems["no_sync"] =
            "cannot get the master's connections, so a failover would lose new ones: " +
            node.sync_error;
    } else if (node.is_in_step && node.refuses_records) {
        problems["sync_refused"] =
            "some of the master's connections are against this member's policy, or over --max-qps";
    }
}

void add_agreement_problems(const NodeReport& node, const Member::View& view,
                            const Credentials& own, const std::string& etcd_key,
                            Problems& problems) {
    if (!node.etcd_error.empty()) {
        problems["no_etcd"] = fmt::format(
            "cannot use the key {}, so the master and the set of members cannot change: {}",
            quote(etcd_key), node.etcd_error);
    }
    if (!node.sync_error.empty()) {
        problems["no_uplink"] =
            "cannot ask the master, so new connections are refused: " + node.sync_error;
    }
    if (node.is_cut_off || node.is_stalled) {
        problems["cut_off"] = fmt::format(
            "this member is cut off: it forwards the connections that it knows, and refuses new "
            "ones, because {}",
            why_cut_off(node, view, etcd_key));
    }
    const std::vector<SyncAddress> silent = own.peers->silent(view.peers);
    if (!silent.empty() && view.state != State::discovering) {
        problems["silent_member"] = fmt::format(
            "no answer from {}; if that member still forwards, it drops the data of new "
            "connections",
            list_of(silent));
    }
}

}  // namespace rocegate::ha
