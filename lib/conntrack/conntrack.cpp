#include "conntrack/conntrack.hpp"

#include "conntrack/eviction.hpp"
#include "conntrack/handshake.hpp"
#include "conntrack/merge.hpp"
#include "conntrack/snapshot.hpp"

namespace rocegate::conntrack {

Actions Conntrack::handle(const CmReceived& event) {
    if (consume_drep(tables_, event)) return {Verdict::drep};
    Actions actions = track_message(tables_, event);
    if (actions.verdict != Verdict::forward) note_late_rep(tables_, event);
    return actions;
}

Actions Conntrack::handle(const NewFlow& event) {
    return {admit_flow(tables_, event) ? Verdict::forward : Verdict::quota};
}

Actions Conntrack::handle(FlowResumed event) {
    note_use(tables_, event.slot);
    return {};
}

Actions Conntrack::handle(RemoveFlow event) {
    const RecordId record = tables_.record_of(event.slot);
    const auto name =
        record == kNoRecord ? std::nullopt : std::optional(name_of_record(tables_, record));
    if (const auto id = tables_.connection_of(event.slot)) {
        revoke(tables_, *id, Change::Kind::revoked);
    } else {
        tables_.remove_flow(event.slot);
    }
    if (name) note_end(tables_, *name, Tombstone::Cause::operator_command);
    return {};
}

Actions Conntrack::handle(Tick event) {
    const Time previous = std::exchange(tables_.now, std::max(tables_.now, event.now));
    run_handshake_timers(tables_);
    ageing_.sweep(tables_, previous);
    tables_.flows.reclaim();
    Actions actions;
    if (event.may_send) teardown_.send_due(tables_, actions.send);
    return actions;
}

}  // namespace rocegate::conntrack
