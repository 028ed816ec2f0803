#pragma once

#include "control/controller.hpp"
#include "ha/sync/links.hpp"
#include "ha/sync/messages.hpp"

namespace rocegate::ha {

/// A member's end of replication, for one master. It copies the master's table, hands in what the
/// master lacks, and punts CM messages to it. It runs on the control core, and does no I/O.
class SyncClient {
public:
    /// How long an active member forwards beside a connection that it refuses, before it has the
    /// connection ended. A change of policy that reaches it in this time saves the connection.
    static constexpr Duration kRefusalGrace = std::chrono::seconds(5);

    /// `term` is 0 in a group with standbys.
    SyncClient(control::Controller& controller, Links& links, MacTable& hosts, MemberId own,
               MemberId master, std::uint64_t term, Time now);
    ~SyncClient() { disconnect(); }
    SyncClient(const SyncClient&) = delete;
    SyncClient& operator=(const SyncClient&) = delete;

    bool follows(const MemberId& master, std::uint64_t term) const {
        return master == master_ && term == term_;
    }
    const MemberId& master() const { return master_; }
    bool has_link(LinkId link) const { return link == link_; }
    /// Throws InputError, and the link is then to be closed.
    void receive(const MasterMessage& message, Time now);
    void note_closed(const std::string& error, Time now);
    void advance(Time now);
    Time next_deadline() const { return phase_ == Phase::dropping ? heard_ : deadline_; }

    /// Whether this member forwards, and its links are up.
    void set_can_send(bool can_send) { can_send_ = can_send; }

    /// Whether it has the master's whole table.
    bool is_whole() const { return phase_ == Phase::whole; }
    /// The master, if this member can take its place with nothing lost. Otherwise 0.
    Run in_step_with() const {
        return is_whole() && !is_silent_ && (term_ == 0 || is_in_set_) ? master_.run : 0;
    }
    /// Whether a master that can confirm changes has been heard since the last call.
    bool take_sign_of_life() { return std::exchange(has_sign_of_life_, false); }
    bool is_master_stalled() const { return is_master_stalled_; }
    /// Why it cannot follow the master, once that has lasted a while.
    std::string error(Time now) const;

private:
    enum class Phase : std::uint8_t { copying, handing_in, dropping, whole };

    void connect(Time now);
    void disconnect();
    void take_batch(const MasterMessage& batch, Time now);
    void acknowledge(MemberMessage& message);

    control::Controller& controller_;
    conntrack::Tables& tables_;
    Links& links_;
    MacTable& hosts_;
    MemberId own_;
    MemberId master_;
    std::uint64_t term_;

    LinkId link_ = 0;
    Time deadline_;  // of the link's silence, or else of the pause before the next link
    Phase phase_ = Phase::copying;
    conntrack::TableVersion masters_version_;
    bool has_answered_ = false;
    bool must_acknowledge_ = false;
    std::uint64_t next_host_ = 0;
    Time next_review_;
    Time cannot_send_until_;

    bool can_send_ = false;
    bool is_in_set_ = false;
    bool is_silent_ = false;
    Time heard_;
    bool has_sign_of_life_ = false;
    bool is_master_stalled_ = false;
    std::string error_;
    Time failing_since_;
};

}  // namespace rocegate::ha
