#pragma once

// Hosts and an operator that use a simulated group, and remember what it has promised them.

#include "histories/site.hpp"

namespace rocegate::test {

class Workload {
public:
    /// Over all histories, so that a test can tell that they have done something.
    struct Totals {
        std::size_t kept = 0;
        std::size_t removed = 0;
        std::size_t unconfirmed = 0;
        std::size_t ended_by_hosts = 0;
        std::size_t refused = 0;
    };

    Workload(Site& site, Totals& totals);

    /// Begins something at random.
    void act();
    /// Repeats the messages that have had no answer.
    void step();
    bool is_quiet() const;
    /// What hosts have ended is not saved, so a member that is killed may forget it.
    void note_kill();

    /// Says which promise the member does not keep. It is empty if it keeps all.
    std::string check(Process& member, bool has_healed);

private:
    /// A connection, or a QP that the operator has added.
    struct Subject {
        Host client;
        Host server;
        const Subject* predecessor = nullptr;  // which had its QP numbers
        bool is_pinned = false;
        std::deque<CmKind> to_send;  // in order, each until it has passed
        Time next_try;
        bool is_admitted = false;     // its REP has passed, or add-qp was confirmed
        bool is_being_ended = false;  // by its hosts or the operator, whatever comes of it
        bool is_removed = false;      // remove-qp was confirmed
        bool is_closed_by_hosts = false;
        bool has_blind_dreq = false;  // it has passed a member that did not know the connection
        bool may_be_forgotten = false;
        bool has_ended = false;      // its DREQ and DREP have passed
        bool is_superseded = false;  // by another handshake with its QP numbers
        int requests_held = 0;
        std::array<bool, 2> is_told{};
    };

    static flow::Slot entry_of(const Subject& subject, Process& member);
    Process* pick(bool needs_master);
    void connect();
    void pin();
    void remove(Subject& subject);
    void send(Subject& subject, CmKind kind, bool is_from_client);
    void take_verdict(Subject& subject, CmKind kind, Verdict verdict);
    void take_own_frame(const Bytes& frame);
    static void confirm(Process& master, std::function<void(bool)> take);

    Site& site_;
    Totals& totals_;
    std::deque<Subject> subjects_;  // by communication ID, from 1
    std::vector<std::pair<Subject*, bool>> dreps_;
    std::string broken_;
};

}  // namespace rocegate::test
