#pragma once

#include <absl/container/btree_set.h>
#include <absl/functional/function_ref.h>

#include <vector>

#include "cm/connection.hpp"
#include "cm/directory.hpp"
#include "cm/strays.hpp"
#include "wire/verdict.hpp"

namespace rocegate::cm {

/// What the frame and the policy say about a message.
struct Envelope {
    wire::Path path;
    std::uint8_t port = 0;
    wire::PKey key = wire::kDefaultPKey;  // of the BTH
    std::uint32_t sender = 0;             // endpoints
    std::uint32_t receiver = 0;
    std::uint16_t partition = 0;  // the one chosen for a request
    bool owns_guid = false;       // the policy gives the sender the GUID in the message
};

/// What the tracker needs from the owner of the QP table.
class Observer {
public:
    virtual ~Observer() = default;

    /// Whether there is room for a new connection. It may call Tracker::forget() on others.
    virtual bool admit(const Connection& connection) = 0;
    /// A REP has named the responder's QP. It may call Tracker::forget() on others.
    virtual void open(ConnectionId id, Connection& connection, wire::PKey reply_key) = 0;
    /// Undoes open().
    virtual void close(const Connection& connection) = 0;
    /// A SIDR_REP has named a QP. Returns whether there was room for it.
    virtual bool resolve(const Connection& connection, const wire::CmMessage& reply) = 0;
    virtual bool has_carried_data(const Connection& connection) = 0;
    /// Follows every change, the first from State::free and the last to it.
    virtual void changed(const Connection& connection, State before) = 0;
    /// Goes with every change, of a deadline too.
    virtual void touched(ConnectionId id) = 0;
};

struct Outcome {
    Verdict verdict = Verdict::forward;
    std::uint16_t partition = 0;  // of the connection that the message belongs to, if any
};

/// Follows all connections, and stops messages that would act on somebody else's.
class Tracker {
public:
    Tracker(std::size_t capacity, Observer& observer);

    /// `refusal` is what the policy has against a request, if anything; cm_invalid comes first.
    Outcome on_message(const Envelope& envelope, const wire::CmMessage& message, Time now,
                       Verdict refusal = Verdict::forward);

    /// Runs the timers that are due.
    void advance(Time now);

    /// Drops a connection at once.
    void forget(ConnectionId id);

    // For connections that another gateway has followed so far.
    void reserve(std::size_t connections) { directory_.reserve(connections); }
    void prefetch(const Connection& saved) const;
    /// Drops those that have one of its communication IDs.
    void forget_namesakes(const Connection& saved);
    /// It must have no namesakes, and there must be room.
    ConnectionId restore(const Connection& saved, wire::PKey reply_key);

    /// Lets `update` renumber each connection's endpoints, as after a change of policy.
    void renumber(absl::FunctionRef<void(Connection&)> update);

    const Strays& strays() const { return strays_; }
    std::size_t size() const { return used_ - free_.size(); }
    /// All connections have lower IDs than this. An ID that is not in use is in State::free.
    ConnectionId end_id() const { return used_; }
    const Connection& operator[](ConnectionId id) const { return connections_[id]; }

private:
    Outcome on_request(const Envelope& envelope, const wire::CmMessage& message, Time now);
    Outcome on_answer(EndRef sender, const Envelope& envelope, const wire::CmMessage& message,
                      Time now);
    std::optional<EndRef> find_own(const Envelope& envelope, const wire::CmMessage& message) const;
    bool borrows_identity(const Envelope& envelope, const wire::CmMessage& message) const;
    bool names_foreign_id(const Envelope& envelope, const wire::CmMessage& message,
                          const std::optional<EndRef>& own) const;
    void take_reply(ConnectionId id, const Envelope& envelope, const wire::CmMessage& reply,
                    Time now);
    void retire_holder(const wire::IpAddress& address, std::uint32_t id, Time now);
    ConnectionId allocate(const Connection& connection);
    void move(ConnectionId id, const Step& step);

    const End& end(EndRef ref) const { return connections_[ref.connection].ends[ref.role]; }
    const End& peer(EndRef ref) const { return connections_[ref.connection].ends[other(ref.role)]; }

    std::size_t capacity_;
    Observer& observer_;
    PagedArray<Connection> connections_;
    Strays strays_;
    ConnectionId used_ = 0;
    std::vector<ConnectionId> free_;
    Directory directory_{connections_};
    absl::btree_set<std::pair<Time, ConnectionId>> deadlines_;
};

}  // namespace rocegate::cm
