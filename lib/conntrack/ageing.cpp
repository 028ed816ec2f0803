#include "conntrack/ageing.hpp"

#include <algorithm>
#include <cmath>

#include "conntrack/eviction.hpp"

namespace rocegate::conntrack {

using flow::Claim;
using flow::Kind;
using flow::Slot;

namespace {

constexpr Duration kSweepInterval = std::chrono::milliseconds(10);
constexpr int kSweepsPerIdleTime = 8;

/// Returns how long the entry, or its connection, has been unused.
Duration take_use_marks(Tables& tables, Slot slot, std::uint32_t used_by) {
    const Slot reverse = tables.reverse_of(slot);
    for (const Slot each : {slot, reverse}) {
        if (!tables.flows.take_use_mark(each)) continue;
        tables.flow_states[slot].last_used = tables.flow_states[reverse].last_used = used_by;
    }
    return std::chrono::seconds(
        static_cast<std::int32_t>(whole_seconds(tables.now) - tables.flow_states[slot].last_used));
}

void tell_master_of_use(Tables& tables, Slot slot) {
    if (shares_traffic(tables.role) && tables.used_records.size() < tables.flows.size() &&
        tables.flows.take_use_mark(slot)) {
        tables.used_records.push_back(tables.record_of(slot));
    }
}

/// Gives an entry, or both entries of a connection, the state that goes with so long a silence.
void set_age(Tables& tables, Slot slot, Duration unused) {
    const policy::Model& model = tables.rules->policy().model();
    const bool is_idle = unused > model.idle_time;
    const bool is_long_idle = unused > model.guid_guard_time;
    bool has_changed = false;
    for (const Slot each : {slot, tables.reverse_of(slot)}) {
        const flow::Entry& entry = tables.flows[each];
        const std::pair before(tables.flow_states[each].is_idle, entry.claim.get());
        tables.set_idle(each, is_idle);
        if (claims_its_qp(entry.kind))
            tables.set_claim(each, is_idle ? claim_while_idle(is_long_idle) : Claim::peer);
        has_changed |= before != std::pair(is_idle, entry.claim.get());
    }
    if (const auto id = tables.connection_of(slot)) {
        has_changed |=
            std::exchange(tables.connections[*id].is_long_idle, is_long_idle) != is_long_idle;
    }
    if (has_changed) tables.touch_flow(slot);
}

void age(Tables& tables, Slot slot, std::uint32_t used_by) {
    const flow::Entry& entry = tables.flows[slot];
    FlowState& state = tables.flow_states[slot];
    const auto id = tables.connection_of(slot);
    // Until it is established a connection has its own timers, which need the mark of use.
    if (entry.kind == Kind::pinned ||
        (id && tables.connections[*id].state != cm::State::established))
        return;
    if (!is_master(tables.role) && entry.kind != Kind::learned) {
        if (entry.used.get()) note_use(tables, slot);
        if (!state.is_idle) state.last_used = used_by;
        tell_master_of_use(tables, slot);
        return;
    }
    const Duration unused = take_use_marks(tables, slot, used_by);
    if (entry.kind == Kind::learned && unused > tables.rules->policy().model().idle_time)
        return tables.remove_flow(slot);
    set_age(tables, slot, unused);
}

}  // namespace

void note_use(Tables& tables, Slot slot) {
    if (!tables.flows[slot].has_yielded()) return;
    for (const Slot each : {slot, tables.reverse_of(slot)})
        tables.flow_states[each].last_used = whole_seconds(tables.now);
    set_age(tables, slot, {});
    // The master passes the claim on to the other members.
    if (!is_master(tables.role)) tell_master_of_use(tables, slot);
}

void Ageing::sweep(Tables& tables, Time previous) {
    if (tables.now < next_sweep_) return;
    const policy::Model& model = tables.rules->policy().model();
    const Duration round = std::min(model.idle_time, model.guid_guard_time) / kSweepsPerIdleTime;
    const double share = std::min(1.0, to_seconds(tables.now - last_sweep_) / to_seconds(round));
    for (auto due = static_cast<Slot>(std::ceil(share * tables.flows.end_slot())); due > 0; --due) {
        if (++cursor_ >= tables.flows.end_slot()) cursor_ = 0;
        if (tables.flows.is_live(cursor_)) age(tables, cursor_, whole_seconds(previous));
    }
    last_sweep_ = tables.now;
    next_sweep_ = tables.now + kSweepInterval;
    review_full_owners(tables);
}

}  // namespace rocegate::conntrack
