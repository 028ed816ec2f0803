#include "ha/group.hpp"

#include <spdlog/spdlog.h>

#include "policy/digest.hpp"

namespace rocegate::ha {

using namespace std::chrono_literals;

Group::Group(const Attachment& gateway, const Credentials& credentials, bool has_saved_state)
    : gateway_(gateway),
      credentials_(credentials),
      digested_(gateway.policy()),
      policy_digest_(digest_of(digested_->model())),
      member_(gateway_, credentials, has_saved_state ? SyncState::saved : SyncState::none) {
    member_.set_policy_digest(policy_digest_);
}

void Group::set_drained(bool is_drained) {
    member_.set_drained(is_drained);
    for (const Time end = steady_now() + 1s; steady_now() < end; std::this_thread::sleep_for(1ms)) {
        const Member::View view = member_.view();
        const auto has = [&](State state) {
            return std::ranges::count(view.peers, state, &Announcement::state) > 0;
        };
        if ((view.unfitness == "drained") == is_drained &&
            (!is_drained || has(State::master) || !has(State::standby))) {
            return;
        }
    }
}

Problems Group::problems_in(const Member::View& view, const NodeReport& node) const {
    Problems problems;
    add_misconfigurations(view, gateway_.port_names, problems);
    add_sync_problems(node, problems);
    if (gateway_.lease.is_active)
        add_agreement_problems(node, view, credentials_, member_.node().etcd_key(), problems);
    for (const Announcement& peer : view.peers) {
        const std::string name =
            fmt::format("{} at {}", peer.rank.guid.to_string(), to_string(peer.sync));
        if (peer.rank.guid == credentials_.rank.guid)
            problems["duplicate_guid"] = fmt::format("duplicate GUID: {} has ours", name);
        if (peer.policy != policy_digest_ && peer.policy != 0)
            problems["policy_differs"] = fmt::format("{} has a different policy", name);
    }
    return problems;
}

ha::GroupStatus Group::status() const {
    Member::View view = member_.view();
    const NodeReport report = member_.node().inspect(
        [](const Node& node, auto& controller) { return NodeReport(node, controller); });
    if (view.unfitness.empty() && (report.is_cut_off || report.is_kept_out)) {
        view.state = State::notactive;
        view.unfitness = report.is_cut_off ? "it is cut off from its group"
                                           : "a member of another version is running";
    }
    // A worker that gets the lease first drops the frames that were waiting.
    const bool forwards = gateway_.lease.is_granted() &&
                          std::ranges::all_of(gateway_.workers, &WorkerAgent::has_confirmed_term);
    GroupStatus group{
        {credentials_.rank, to_string(credentials_.address), view.state, report.is_in_step, true},
        std::string(view.unfitness),
        gateway_.lease.is_active,
        forwards,
        view.takeovers,
        {},
        problems_in(view, report)};
    for (const Announcement& peer : view.peers) {
        group.peers.push_back({peer.rank, to_string(peer.sync), peer.state, peer.in_step_with != 0,
                               peer.policy == policy_digest_});
    }
    return group;
}

void Group::watch(const Report& report) {
    constexpr Duration kRepeat = 30s;
    if (auto policy = gateway_.policy(); policy != digested_) {
        digested_ = std::move(policy);
        member_.set_policy_digest(policy_digest_ = digest_of(digested_->model()));
    }
    const GroupStatus group = status();
    if (std::exchange(reported_state_, group.self.state) != group.self.state) {
        const std::string line = "now " + group.describe_state();
        spdlog::info("{}", line);
        report("role_changed", line);
    }
    for (const auto& [name, line] : group.problems) {
        Time& next = reported_problems_[name];
        if (steady_now() < next) continue;
        next = steady_now() + kRepeat;
        spdlog::error("{}", line);
        report(name, line);
    }
}

}  // namespace rocegate::ha
