#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <vector>

#include "conntrack/record.hpp"

namespace rocegate::conntrack {

/// Something that has happened to a connection, and that an operator may want to know.
struct Change {
    enum class Kind : std::uint8_t {
        moved,            // it has entered another state
        revoked,          // a reload or the operator has ended it
        evicted,          // it was idle, and its room was needed
        dreq_unanswered,  // a host has answered none of the gateway's DREQs
    };

    Kind kind;
    const cm::Connection& connection;
    cm::State before;
    std::uint32_t tenant;   // the identity of the requester's
    std::string_view part;  // the one that has lost a revoked connection, if any
};

/// The one log of changes, which feeds saved state, replication and events. It belongs to the
/// control core.
class ChangeLog {
public:
    /// Counts changes from 1.
    using Sequence = std::uint64_t;
    /// It must not block, nor touch the tables.
    using Listener = std::function<void(const Change&)>;

    /// The position of the disk or of one member in the log. It holds each changed record's ID
    /// once, so it stays bounded however slow its owner is.
    class Cursor {
    public:
        /// Any thread may ask.
        bool is_behind() const { return is_behind_.load(std::memory_order_relaxed); }

        // For the control core.
        void mark(RecordId id, Sequence sequence = 0);

    private:
        friend class ChangeLog;

        std::vector<bool> is_marked_;
        std::deque<std::pair<RecordId, Sequence>> marked_;
        RecordId unvisited_ = 0;  // it has yet to get a copy of all records below this
        std::atomic<bool> is_behind_{true};
    };

    void subscribe(Cursor& cursor) { cursors_.push_back(&cursor); }
    void unsubscribe(Cursor& cursor) { std::erase(cursors_, &cursor); }
    void set_listener(Listener listener) { listener_ = std::move(listener); }

    /// Notes that a record has changed.
    void touch(RecordId id) {
        ++sequence_;
        for (Cursor* cursor : cursors_) cursor->mark(id, sequence_);
    }
    void report(const Change& change) const {
        if (listener_) listener_(change);
    }

    /// Makes the cursor visit every record below `end`, changed or not.
    static void rewind(Cursor& cursor, RecordId end);
    /// Moves the cursor past up to `most` records in all, and appends their IDs to the lists of
    /// those that have changed and of those that it visits after a rewind.
    void take(Cursor& cursor, std::size_t most, std::vector<RecordId>& changed,
              std::vector<RecordId>& visited) const;

    Sequence sequence() const { return sequence_; }
    /// Counts a change without a record, so that the members must answer once more.
    void skip() { ++sequence_; }
    /// All changes up to the result have been taken, of those made since the cursor subscribed.
    Sequence taken_by(const Cursor& cursor) const {
        // The queue is in the order of first changes, so all before its head have been taken.
        return cursor.marked_.empty() ? sequence_ : cursor.marked_.front().second - 1;
    }

private:
    std::vector<Cursor*> cursors_;
    Listener listener_;
    Sequence sequence_ = 1;
};

}  // namespace rocegate::conntrack
