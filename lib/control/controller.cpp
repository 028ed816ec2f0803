#include "control/controller.hpp"

namespace rocegate::control {

Controller::Controller(datapath::Shared& shared, std::unique_ptr<datapath::Ruleset> rules,
                       const datapath::Forwarder* forwarder)
    : shared_(shared), rules_(std::move(rules)), conntrack_(shared.table, *rules_, forwarder) {
    shared_.rules.store(rules_.get(), std::memory_order_release);
}

void Controller::advance(Time now) {
    // DREQs that cannot be sent yet stay in the connection table, so none is lost.
    const bool may_send = outbox_.size() < kMostInOutbox / 2 && !confirmations_.holds_teardowns();
    auto actions = conntrack_.handle(conntrack::Tick{now, may_send});
    for (conntrack::OutgoingFrame& frame : actions.send) {
        if (!relay_ || !relay_(frame)) outbox_.push_back(std::move(frame));
    }
    punts_.expire_remote_punts();
}

Time Controller::next_deadline() const {
    return std::min(conntrack_.next_send(), punts_.next_deadline());
}

std::size_t Controller::serve(datapath::PuntQueue& queue) {
    constexpr std::size_t kTurn = 64;  // then it is the next worker's
    std::size_t served = 0;
    for (; served < kTurn; ++served) {
        datapath::PuntedPacket* packet = queue.take();
        if (packet == nullptr) break;
        punts_.handle(*packet);
    }
    return served;
}

void Controller::begin_reload(std::unique_ptr<datapath::Ruleset> next) {
    reload_.emplace(shared_, tables(), std::move(rules_), std::move(next));
}

std::unique_ptr<datapath::Ruleset> Controller::continue_reload() {
    if (!reload_) return nullptr;
    const std::size_t connections = tables().connections.size();
    const PolicyReload::Phase phase = reload_->step(replica_ ? &*replica_ : nullptr);
    if (tables().connections.size() < connections) confirmations_.hold_teardowns();
    if (phase != PolicyReload::Phase::done) return nullptr;
    rules_ = reload_->take_next();
    auto old = reload_->take_old();
    reload_.reset();
    return old;
}

void Controller::set_role(conntrack::GroupRole role) {
    const bool is_joining = !tables().replication;
    if (is_joining) tables().join_group();
    const bool was_master = is_master(std::exchange(tables().role, role));
    if (is_joining || is_master(role) != was_master) {
        tables().replication->begin_term_after({});
        confirmations_.abandon();
        if (is_master(role)) tables().replication->tombstones.set_merging(false);
        if (is_master(role)) punts_.track_late_teardowns();
    }
    punts_.expire_remote_punts();
}

}  // namespace rocegate::control
