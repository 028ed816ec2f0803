#pragma once

#include "conntrack/snapshot.hpp"
#include "control/control_thread.hpp"

namespace rocegate::control {

/// Reads the log of changes from a management thread.
class Subscription {
public:
    using Cursor = conntrack::ChangeLog::Cursor;

    /// `begin(controller, cursor)` runs in the same visit to the control core as the subscribing,
    /// so that no change falls between the two.
    template <typename Begin>
    Subscription(ControlThread& thread, Cursor& cursor, Begin begin)
        : thread_(thread), cursor_(cursor) {
        thread_.call([&](Controller& controller) {
            begin(controller, cursor_);
            controller.tables().log.subscribe(cursor_);
        });
    }
    ~Subscription() {
        thread_.call([&](Controller& controller) { controller.tables().log.unsubscribe(cursor_); });
    }
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;

    void resend_all() {
        thread_.call([&](const Controller& controller) {
            conntrack::ChangeLog::rewind(cursor_, end_record_id(controller.tables()));
        });
    }

    /// Fills in one batch, and returns whether that was all.
    bool take(std::vector<conntrack::Update>& updates) {
        updates.clear();
        return !cursor_.is_behind() || thread_.call([&](const Controller& controller) {
            return take_updates(controller.tables(), cursor_, updates);
        });
    }

private:
    ControlThread& thread_;
    Cursor& cursor_;
};

}  // namespace rocegate::control
