// Every state against every message, and seeded disorder.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>

#include "test/unit/support/fabric.hpp"

namespace rocegate::test {
namespace {

using cm::State;

constexpr bool kFromClient = true;
constexpr bool kFromListener = false;

using Event = std::pair<CmKind, bool>;

Verdict deliver(Fabric& fabric, Event event) {
    return event.second ? fabric.send(event.first, kClient, kListener)
                        : fabric.send(event.first, kListener, kClient);
}

constexpr std::array<Event, 5> kLifeCycle{{{CmKind::req, kFromClient},
                                           {CmKind::rep, kFromListener},
                                           {CmKind::rtu, kFromClient},
                                           {CmKind::dreq, kFromClient},
                                           {CmKind::drep, kFromListener}}};

void reach(Fabric& fabric, State state) {
    if (state == State::resolving) deliver(fabric, {CmKind::sidr_req, kFromClient});
    for (const Event& event : kLifeCycle) {
        if (fabric.state() != state) deliver(fabric, event);
    }
    ASSERT_EQ(fabric.state(), state);
}

/// Where each message leads. Any other leaves the state as it is.
std::map<Event, State> transitions_from(State state) {
    std::map<Event, State> next;
    const auto either_side = [&](CmKind kind, State to) {
        next[{kind, true}] = next[{kind, false}] = to;
    };
    switch (state) {
    case State::free:
        either_side(CmKind::req, State::requested);
        either_side(CmKind::sidr_req, State::resolving);
        return next;
    case State::resolving:
        next[{CmKind::sidr_rep, kFromListener}] = State::free;
        next[{CmKind::req, kFromClient}] = State::requested;  // its ID is used again
        return next;
    case State::requested:
        either_side(CmKind::rej, State::free);
        next[{CmKind::rep, kFromListener}] = State::replied;
        next[{CmKind::sidr_req, kFromClient}] = State::resolving;
        return next;
    case State::replied: next[{CmKind::rtu, kFromClient}] = State::established; break;
    case State::closing: either_side(CmKind::drep, State::timewait); break;
    default: break;
    }
    if (state < State::closing) either_side(CmKind::dreq, State::closing);
    next[{CmKind::rej, kFromListener}] = State::timewait;
    if (state == State::replied) next[{CmKind::rej, kFromClient}] = State::timewait;
    // A host that uses the ID for a new request has forgotten the connection.
    either_side(CmKind::sidr_req, State::timewait);
    next[{CmKind::req, kFromListener}] = State::timewait;
    return next;
}

Verdict verdict_for(State state, Event event) {
    if (event == Event(CmKind::rej, kFromClient) && state >= State::established)
        return Verdict::cm_invalid;
    const bool is_reply = event.first == CmKind::rep || event.first == CmKind::sidr_rep;
    const bool is_tracked =
        has_qps(state) || (state != State::free && event.second == kFromListener);
    return is_reply && !is_tracked ? Verdict::unknown_qp : Verdict::forward;
}

TEST(StateMachine, EveryStateAgainstEveryMessage) {
    for (int state = 0; state <= static_cast<int>(State::timewait); ++state) {
        const auto from = static_cast<State>(state);
        const auto transitions = transitions_from(from);
        for (int kind = UMAD_CM_ATTR_REQ; kind <= UMAD_CM_ATTR_APR; ++kind) {
            for (const bool sender : {kFromClient, kFromListener}) {
                const Event event{static_cast<CmKind>(kind), sender};
                SCOPED_TRACE(testing::Message() << from << " + " << name_of(event.first)
                                                << (sender ? " from client" : ""));
                Fabric fabric;
                reach(fabric, from);
                EXPECT_EQ(deliver(fabric, event), verdict_for(from, event));
                const State expected = transitions.contains(event) ? transitions.at(event) : from;
                EXPECT_EQ(fabric.state(), expected);
                if (event.first != CmKind::sidr_rep) {
                    const bool is_rejected =
                        from == State::replied && event == Event(CmKind::rej, kFromClient);
                    EXPECT_EQ(
                        fabric.send_data(kClient, kListener),
                        has_qps(expected) && !is_rejected ? Verdict::forward : Verdict::unknown_qp);
                }
            }
        }
    }
}

TEST(StateMachine, EachWaitLastsAsLongAsTheHostsRetryAndNoLonger) {
    const std::vector<std::tuple<State, double, double>> waits{{State::resolving, 70, 80},
                                                               {State::requested, 74, 80},
                                                               {State::replied, 66, 85},
                                                               {State::closing, 74, 85},
                                                               {State::timewait, 0.6, 2}};
    for (const auto& [state, still_there, gone] : waits) {
        SCOPED_TRACE(state);
        Fabric fabric;
        reach(fabric, state);
        fabric.wait(still_there);
        EXPECT_EQ(fabric.state(), state);
        fabric.wait(gone - still_there);
        EXPECT_TRUE(fabric.is_empty());
    }
}

TEST(StateMachine, AnMraExtendsAWaitWithinTheLimit) {
    for (const State state : {State::requested, State::replied}) {
        Fabric fabric;
        reach(fabric, state);
        const bool for_req = state == State::requested;
        const Host& from = for_req ? kListener : kClient;
        const Host& to = for_req ? kClient : kListener;
        CmMessage mra = message(CmKind::mra, from, to);
        mra.subject = for_req ? wire::CmSubject::req : wire::CmSubject::rep;
        mra.remote_timeout = 31;
        ASSERT_EQ(fabric.send(cm_frame(from.address, to.address, mra)), Verdict::forward);
        fabric.wait(1100);
        EXPECT_EQ(fabric.state(), state);
        fabric.wait(110);
        EXPECT_TRUE(fabric.is_empty());
    }
}

TEST(StateMachine, DataStandsInForALostRtu) {
    Fabric fabric;
    reach(fabric, State::replied);
    ASSERT_EQ(fabric.send_data(kClient, kListener), Verdict::forward);
    fabric.wait(100);
    EXPECT_EQ(fabric.state(), State::established);
}

RC_GTEST_PROP(StateMachine, SurvivesLossRepetitionAndReordering, ()) {
    Fabric fabric;
    std::vector<Event> events(kLifeCycle.begin(), kLifeCycle.end());
    events.insert(events.end(), {{CmKind::mra, kFromListener},
                                 {CmKind::rej, kFromClient},
                                 {CmKind::rej, kFromListener},
                                 {CmKind::dreq, kFromListener},
                                 {CmKind::drep, kFromClient}});
    bool requested = false;
    bool replied = false;
    for (const Event& event : *rc::gen::container<std::vector<Event>>(rc::gen::elementOf(events))) {
        fabric.wait(*rc::gen::element(0.0, 0.0, 0.0, 0.5, 5.0, 50.0));
        const Verdict verdict = deliver(fabric, event);
        RC_ASSERT(verdict == Verdict::forward ||
                  (verdict == Verdict::unknown_qp && event.first == CmKind::rep) ||
                  (verdict == Verdict::cm_invalid &&
                   (event == Event(CmKind::rej, kFromClient) || event.first == CmKind::rtu)));
        requested |= event.first == CmKind::req;
        replied |= requested && event.first == CmKind::rep;
        const bool open = fabric.send_data(kClient, kListener) == Verdict::forward;
        RC_ASSERT(open == (fabric.send_data(kListener, kClient) == Verdict::forward));
        RC_ASSERT(replied || !open);
        RC_ASSERT(fabric.send(data(kBob, kServer, kListener.qpn)) != Verdict::forward);
    }
    // Whatever came of it, a proper life cycle works afterwards and leaves nothing behind.
    deliver(fabric, {CmKind::dreq, kFromClient});
    fabric.wait(200);
    fabric.connect(kClient, kListener);
    RC_ASSERT(fabric.send_data(kClient, kListener) == Verdict::forward);
    deliver(fabric, {CmKind::dreq, kFromListener});
    fabric.wait(200);
    RC_ASSERT(fabric.is_empty());
}

}  // namespace
}  // namespace rocegate::test
