#include "control/punt_handler.hpp"

namespace rocegate::control {

using conntrack::GroupRole;
using datapath::PuntedPacket;
using Outcome = Confirmations::Outcome;

void PuntHandler::handle(PuntedPacket& punted) {
    // The frame was punted just before this gateway stepped down, and its worker drops it.
    if (tables_.role == GroupRole::standby) return punted.answer({Verdict::standby});
    const SlowPath::Classified frame = slow_path_.classify(punted.packet);
    if (tables_.role == GroupRole::active_member && frame.changes_records())
        return remote_punts_.add(punted, frame.result.verdict, tables_.now);
    decide_here(punted, frame);
}

void PuntHandler::decide_here(PuntedPacket& punted, const SlowPath::Classified& frame) {
    const auto before = tables_.log.sequence();
    const conntrack::Actions actions = slow_path_.track(frame, may_open());
    const datapath::Result result = slow_path_.conclude(frame, actions);
    if (shares_traffic(tables_.role) && !may_open() && tables_.log.sequence() == before)
        keep_if_teardown(punted, frame, result);
    // A repeated REP changes nothing, but what the first one changed may not be confirmed yet.
    const bool must_wait = !confirmations_.is_confirmed(tables_.log.sequence()) &&
                           result.is_permitted() &&
                           (tables_.role == GroupRole::active_master ? frame.changes_records()
                                                                     : actions.wait_for_standbys);
    if (!must_wait) return punted.answer(result);
    confirmations_.await(tables_.log.sequence(), tables_.now,
                         [this, &punted, partition = actions.partition](Outcome outcome) {
                             release(punted, partition, outcome);
                         });
}

void PuntHandler::release(PuntedPacket& punted, std::uint16_t partition, Outcome outcome) {
    if (outcome == Outcome::not_master) return handle(punted);
    const SlowPath::Classified frame = slow_path_.classify(punted.packet);
    const bool is_refused = outcome == Outcome::stalled && frame.opens_connection();
    const datapath::Result result =
        slow_path_.conclude(frame, {is_refused ? Verdict::cut_off : Verdict::forward, partition});
    if (outcome == Outcome::stalled) keep_if_teardown(punted, frame, result);
    // This member is still the master, so there is no other that knows more.
    if (outcome == Outcome::confirmed && late_teardowns_.has_unsent()) late_teardowns_ = {};
    punted.answer(result);
}

void PuntHandler::keep_if_teardown(const PuntedPacket& punted, const SlowPath::Classified& frame,
                                   const datapath::Result& result) {
    if (!result.is_permitted() || !frame.closes_connection()) return;
    const datapath::Identities& identities = tables_.rules->identities();
    late_teardowns_.add(punted, identities.tenant_key(identities.of(frame.pair.sender)));
}

std::vector<RemotePunt> PuntHandler::take_unsent(std::size_t most) {
    std::vector<RemotePunt> punts = late_teardowns_.take_unsent(most);
    return punts.empty() ? remote_punts_.take_unsent(most) : punts;
}

void PuntHandler::send_all_again() {
    late_teardowns_.send_all_again();
    remote_punts_.send_all_again();
}

void PuntHandler::track_late_teardowns() {
    handle_remote(std::exchange(late_teardowns_, {}).take_unsent(LateTeardowns::kCapacity),
                  [](const auto&) {});
}

void PuntHandler::take_answer(const PuntAnswer& answer, bool is_stalled) {
    if (!is_stalled) late_teardowns_.note_answer(answer.number.get());
    PuntedPacket* punted = remote_punts_.pop_answered(answer.number.get());
    if (punted == nullptr) return;
    const auto partition =
        static_cast<std::uint16_t>(answer.partition.get() % wire::PKey::kPartitionNumbers);
    const SlowPath::Classified frame = slow_path_.classify(punted->packet);
    const datapath::Result result = slow_path_.conclude(frame, {answer.verdict.get(), partition});
    if (is_stalled) keep_if_teardown(*punted, frame, result);
    punted->answer(result);
}

void PuntHandler::expire_remote_punts() {
    const Time due = tables_.role == GroupRole::active_member ? tables_.now : Time::max();
    while (PuntedPacket* punted = remote_punts_.pop_due(due))
        decide_here(*punted, slow_path_.classify(punted->packet));
}

void PuntHandler::handle_remote(std::span<const RemotePunt> punts, TakeAnswers take_answers) {
    std::vector<std::uint8_t> buffer;
    std::vector<PuntAnswer> answers;
    std::vector<std::size_t> opening;
    for (const RemotePunt& punt : punts) {
        conntrack::Actions actions{Verdict::cm_invalid};
        if (auto packet = punt.packet(buffer)) {
            const auto frame = slow_path_.classify_remote(*packet, punt.refusal.get());
            actions = slow_path_.track(frame, may_open());
            if (actions.verdict == Verdict::forward && frame.opens_connection())
                opening.push_back(answers.size());
        }
        answers.push_back(
            {punt.number, PackedVerdict::of(actions.verdict), wire::big_endian(actions.partition)});
    }
    confirmations_.await(tables_.log.sequence(), tables_.now,
                         [answers = std::move(answers), opening = std::move(opening),
                          take = std::move(take_answers)](Outcome outcome) mutable {
                             if (outcome == Outcome::not_master) return;
                             if (outcome == Outcome::confirmed) opening.clear();
                             for (const std::size_t index : opening)
                                 answers[index].verdict = PackedVerdict::of(Verdict::cut_off);
                             take(std::move(answers));
                         });
}

}  // namespace rocegate::control
