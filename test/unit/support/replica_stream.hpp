#pragma once

#include "conntrack/snapshot.hpp"
#include "test/unit/support/fabric.hpp"

namespace rocegate::test {

using conntrack::GroupRole;

/// Gives a gateway a role in a group, in which nothing waits for other members.
inline void set_role(Fabric& fabric, GroupRole role) {
    fabric.gateway.controller().set_role(role);
    fabric.gateway.controller().confirmations().confirm_through(UINT64_MAX);
}

/// Makes one gateway's tables follow another's, with no channel between them.
class Stream {
public:
    Stream(Fabric& from, Fabric& to)
        : replica(to.gateway.controller().replica().emplace(joined(to))),
          from_(joined(from)),
          to_(to) {
        to.wait(0);
        from_.log.subscribe(cursor_);
        conntrack::ChangeLog::rewind(cursor_, end_record_id(from_));
        catch_up();
        hand_in();
        while (!replica.drop_the_rest()) continue;
    }
    ~Stream() { from_.log.unsubscribe(cursor_); }

    void catch_up() {
        for (bool is_all = false; !is_all;) {
            std::vector<conntrack::Update> updates;
            is_all = take_updates(from_, cursor_, updates);
            replica.apply(from_.replication->tombstones.since(next_, SIZE_MAX, false), updates);
        }
    }

    void hand_in() {
        for (const auto& tombstone : replica.take_tombstones(SIZE_MAX))
            take_tombstone(from_, tombstone);
        std::vector<conntrack::Offer> offers;
        while (!replica.take_offers(SIZE_MAX, offers)) continue;
        for (const auto& offer : offers) take_offer(from_, offer, horizon_);
        catch_up();
        to_.tables().replication->adopt(from_.replication->version);
    }

    conntrack::Replica& replica;

private:
    static conntrack::Tables& joined(Fabric& fabric) {
        set_role(fabric, fabric.tables().role);
        return fabric.tables();
    }

    conntrack::Tables& from_;
    Fabric& to_;
    conntrack::Horizon horizon_ = from_.replication->tombstones.horizon();
    conntrack::ChangeLog::Cursor cursor_;
    conntrack::Tombstones::Position next_ = 0;
};

}  // namespace rocegate::test
