#include "control/controller.hpp"

#include "control/answers.hpp"

namespace rocegate::control {

using datapath::Errand;
using datapath::Judgement;
using datapath::Ticket;

Controller::Controller(datapath::Shared& shared, std::unique_ptr<datapath::Ruleset> rules,
                       Hooks hooks)
    : shared_(shared),
      rules_(std::move(rules)),
      hooks_(std::move(hooks)),
      ledger_(shared.table, *rules_) {
    ledger_.on_change(hooks_.connection_changed);
    shared_.rules.store(rules_.get(), std::memory_order_release);
}

void Controller::advance(Time now) {
    now_ = std::max(now_, now);
    ledger_.advance(now_);
}

std::size_t Controller::serve(datapath::Handoff& handoff) {
    constexpr std::size_t kTurn = 64;  // then it is the next worker's
    std::size_t served = 0;
    for (; served < kTurn; ++served) {
        Ticket* ticket = handoff.take();
        if (ticket == nullptr) break;
        datapath::Handoff::answer(*ticket, rule(*ticket));
    }
    return served;
}

datapath::Ruling Controller::rule(const Ticket& ticket) {
    // Judged afresh, since the table or the policy may have changed while the ticket waited.
    const wire::Frame& frame = ticket.frame;
    Judgement judgement = judge(*rules_, shared_.table, frame, ticket.size, ticket.origin);
    if (judgement.entry != nullptr) judgement.entry->mark_used();
    const Payer payer{judgement.sender, judgement.key.partition()};
    switch (judgement.errand) {
    case Errand::none: break;
    case Errand::track: track(ticket, judgement); break;
    case Errand::learn:
        if (!ledger_.add(qp::Key::of(frame), qp::Kind::learned, payer, frame.pkey())) {
            judgement.verdict = Verdict::quota;
        }
        break;
    case Errand::way_back:
        if (!ledger_.add(datapath::way_back_of(frame), qp::Kind::way_back, payer, frame.pkey())) {
            judgement.verdict = Verdict::quota;
        }
        break;
    case Errand::refuse: refuse(ticket, judgement, *wire::parse_cm(frame)); break;
    }
    return datapath::ruling_of(judgement);
}

void Controller::track(const Ticket& ticket, Judgement& judgement) {
    const wire::Frame& frame = ticket.frame;
    const policy::Policy& policy = rules_->policy();
    const wire::CmMessage message = *wire::parse_cm(frame);
    policy::Access& access = judgement;
    const auto offers = [&](const policy::Partition& partition) {
        return offers_service(partition, wire::port_of_service(message.service));
    };
    if (message.is_request() && !offers(*access.partition)) {
        access = choose_partition(policy, judgement.sender, judgement.receiver, frame.pkey(),
                                  offers, Verdict::denied);
    }
    const cm::Envelope envelope{wire::Path::of(frame),
                                ticket.origin.port(),
                                frame.pkey(),
                                judgement.sender,
                                judgement.receiver,
                                access.partition->number,
                                policy.endpoint(judgement.sender).guid == message.guid};
    const cm::Outcome outcome =
        ledger_.tracker().on_message(envelope, message, now_, access.verdict);
    if (outcome.partition != 0 && outcome.partition != access.partition->number) {
        access.partition = policy.partition(outcome.partition);
        access.key = strongest_key(*access.partition,
                                   policy.membership(judgement.sender, *access.partition));
    }
    access.verdict = outcome.verdict;
    // A request that borrows another's identity gets no answer to learn from.
    if (message.is_request() && !access && access.verdict != Verdict::cm_invalid) {
        refuse(ticket, judgement, message);
    }
}

void Controller::refuse(const Ticket& ticket, const Judgement& judgement,
                        const wire::CmMessage& request) {
    if (!ledger_.accounts().admit_refusal(judgement.sender, now_)) return;
    if (hooks_.request_refused) hooks_.request_refused(ticket.frame, request, judgement.verdict);
    if (hooks_.send) {
        hooks_.send(ticket.origin.port(), Heading::back,
                    build_refusal(ticket.frame, request, judgement.verdict));
    }
}

std::unique_ptr<datapath::Ruleset> Controller::reload(std::unique_ptr<datapath::Ruleset> next) {
    next->generation = rules_->generation + 1;
    ledger_.prepare(*next, [&](const cm::Connection& connection) { revoke(connection); });
    shared_.rules.store(next.get(), std::memory_order_release);
    shared_.rcu.synchronize();
    ledger_.adopt(*next);
    return std::exchange(rules_, std::move(next));
}

void Controller::revoke(const cm::Connection& connection) const {
    if (connection.state == cm::State::timewait) return;
    if (hooks_.connection_revoked) hooks_.connection_revoked(connection);
    if (!hooks_.send) return;
    hooks_.send(connection.port, Heading::back, build_revocation(connection, cm::kRequester));
    if (connection.state == cm::State::resolving) return;
    hooks_.send(connection.port, Heading::onward, build_revocation(connection, cm::kResponder));
}

}  // namespace rocegate::control
