#include "histories/workload.hpp"

#include <fmt/core.h>

#include "control/table_commands.hpp"

namespace rocegate::test {

using namespace std::chrono_literals;

namespace {

constexpr std::size_t kMostSubjects = 150;

flow::Key key_between(const Host& from, const Host& to) {
    return {ip(from.address), ip(to.address), Qpn{to.qpn}};
}

}  // namespace

Workload::Workload(Site& site, Totals& totals) : site_(site), totals_(totals) {
    site_.on_own_frame = [this](const Bytes& frame) { take_own_frame(frame); };
}

/// Any member that thinks that it is the master will do, as for an operator.
Process* Workload::pick(bool needs_master) {
    std::vector<Process*> choices;
    for (const Member& member : site_.members) {
        if (member.is_running() &&
            (needs_master ? member.process->is_master()
                          : member.process->forwards() && !member.is_link_down))
            choices.push_back(member.process.get());
    }
    return choices.empty() ? nullptr : choices[site_.below(choices.size())];
}

/// A member that is behind may have an earlier connection on the same QP, which does not count.
flow::Slot Workload::entry_of(const Subject& subject, Process& member) {
    const conntrack::Tables& tables = member.controller().tables();
    const flow::Slot slot = tables.flows.find(key_between(subject.client, subject.server));
    const auto id = slot == flow::kNoSlot ? std::nullopt : tables.connection_of(slot);
    return id && tables.connections[*id].ends[cm::kRequester].id != subject.client.id
               ? flow::kNoSlot
               : slot;
}

void Workload::act() {
    const std::size_t choice = site_.below(10);
    if (choice < 6 && subjects_.size() < kMostSubjects) return choice == 0 ? pin() : connect();
    if (subjects_.empty()) return;
    Subject& subject = subjects_[site_.below(subjects_.size())];
    if (!subject.is_admitted || subject.is_superseded || subject.is_removed) return;
    if (choice < 8 || subject.is_pinned) return remove(subject);
    if (std::exchange(subject.is_being_ended, true)) return;
    subject.is_closed_by_hosts = true;
    subject.is_superseded |= subject.requests_held > 0;
    subject.to_send.insert(subject.to_send.end(), {CmKind::dreq, CmKind::drep});
}

void Workload::connect() {
    const auto id = static_cast<std::uint32_t>(subjects_.size() + 1);
    const char* client = site_.below(2) == 0 ? kAlice : kBob;
    // Hosts use the QP numbers of a connection again once it has ended.
    Subject* old = id > 1 ? &subjects_[site_.below(id - 1)] : nullptr;
    if (old != nullptr && (!old->has_ended || std::exchange(old->is_superseded, true)))
        old = nullptr;
    const std::uint32_t qpn = old != nullptr ? old->server.qpn : 0x100 + id;
    subjects_.push_back({.client = {client, id, qpn, client == kAlice ? 0xaU : 0xcU},
                         .server = {kServer, id, qpn, 0xb},
                         .predecessor = old,
                         .to_send = {CmKind::req, CmKind::rep, CmKind::rtu}});
}

void Workload::confirm(Process& master, std::function<void(bool)> take) {
    control::Controller& controller = master.controller();
    controller.tables().log.skip();
    controller.confirmations().await(
        controller.tables().log.sequence(), controller.tables().now,
        [take = std::move(take)](auto outcome) {
            take(outcome == control::Confirmations::Outcome::confirmed);
        });
}

void Workload::pin() {
    Process* master = pick(true);
    if (master == nullptr) return;
    const auto id = static_cast<std::uint32_t>(subjects_.size() + 1);
    Subject& subject = subjects_.emplace_back(
        Subject{.client = {kAlice, id}, .server = {kServer, id, 0x100 + id}, .is_pinned = true});
    if (!pin_qp(master->controller(), key_between(subject.client, subject.server), nullptr)) return;
    confirm(*master, [&subject](bool is_confirmed) { subject.is_admitted = is_confirmed; });
}

void Workload::remove(Subject& subject) {
    Process* master = pick(true);
    if (master == nullptr) return;
    const flow::Slot slot = entry_of(subject, *master);
    if (slot == flow::kNoSlot) return;
    subject.is_being_ended = true;
    // A repeated REQ that is still on its way begins a new handshake, as its hosts could anyway.
    subject.is_superseded |= subject.requests_held > 0;
    remove_qp(master->controller(), slot);
    confirm(*master, [this, &subject](bool is_confirmed) {
        subject.is_removed |= is_confirmed;
        ++(is_confirmed ? totals_.removed : totals_.unconfirmed);
    });
}

void Workload::send(Subject& subject, CmKind kind, bool is_from_client) {
    Process* member = pick(false);
    if (member == nullptr) return;
    const auto& [from, to] = is_from_client ? std::tie(subject.client, subject.server)
                                            : std::tie(subject.server, subject.client);
    subject.has_blind_dreq |= kind == CmKind::dreq && entry_of(subject, *member) == flow::kNoSlot;
    CmMessage body = message(kind, from, to);
    body.remote_timeout = body.local_timeout = 18;  // about a second
    body.ack_timeout = 14;
    subject.requests_held += kind == CmKind::req ? 1 : 0;
    member->punt(cm_frame(from.address, to.address, body), is_from_client ? 0 : 1,
                 [this, &subject, kind](Verdict verdict) { take_verdict(subject, kind, verdict); });
}

void Workload::take_verdict(Subject& subject, CmKind kind, Verdict verdict) {
    subject.requests_held -= kind == CmKind::req ? 1 : 0;
    if (subject.to_send.empty() || subject.to_send.front() != kind) return;
    if (verdict != Verdict::forward) {
        // A requester that has had no REP repeats its REQ.
        if (kind == CmKind::rep) subject.to_send.push_front(CmKind::req);
        return;
    }
    subject.to_send.pop_front();
    subject.next_try = site_.now + site_.below(30) * 1ms;
    subject.is_admitted |= kind == CmKind::rep;
    subject.has_ended |= kind == CmKind::drep;
    totals_.ended_by_hosts += kind == CmKind::drep ? 1 : 0;
}

void Workload::take_own_frame(const Bytes& frame) {
    wire::Frame parsed;
    wire::parse(frame, parsed);
    const CmMessage body = parse_cm(parsed).value();
    Subject& subject = subjects_.at(body.receiver_id - 1);
    const bool is_to_client = parsed.destination() != ip(kServer);
    if (body.kind == CmKind::rej) {
        if (!subject.is_admitted && !std::exchange(subject.to_send, {}).empty()) ++totals_.refused;
        return;
    }
    // If the end of an earlier connection on its QPs is forgotten, only one of the two can be kept.
    for (const Subject* old = subject.predecessor; old != nullptr; old = old->predecessor)
        subject.is_being_ended |= old->may_be_forgotten;
    if (subject.is_admitted && !subject.is_being_ended)
        broken_ = fmt::format("connection {} was ended for no reason", body.receiver_id);
    subject.is_told[is_to_client ? 0 : 1] = true;
    subject.to_send.clear();
    dreps_.emplace_back(&subject, is_to_client);
}

void Workload::step() {
    for (const auto& [subject, is_from_client] : std::exchange(dreps_, {}))
        send(*subject, CmKind::drep, is_from_client);
    for (Subject& subject : subjects_) {
        // A master that lacks a connection cannot tell what a DREQ for it means.
        subject.may_be_forgotten |=
            subject.has_blind_dreq && (!site_.is_active || site_.has_unclean_master);
        if (subject.to_send.empty() || site_.now < subject.next_try) continue;
        subject.next_try = site_.now + 500ms;
        const CmKind kind = subject.to_send.front();
        send(subject, kind, kind != CmKind::rep && kind != CmKind::drep);
    }
}

bool Workload::is_quiet() const {
    return std::ranges::all_of(subjects_, [](const Subject& each) { return each.to_send.empty(); });
}

void Workload::note_kill() {
    for (Subject& subject : subjects_) {
        subject.may_be_forgotten |= subject.is_closed_by_hosts;
    }
}

std::string Workload::check(Process& member, bool has_healed) {
    for (const Subject& subject : subjects_) {
        if (!subject.is_admitted || subject.is_superseded) continue;
        const auto& [client, server] = std::tie(subject.client, subject.server);
        const conntrack::Tables& tables = member.controller().tables();
        const flow::Slot slot = entry_of(subject, member);
        const auto id = slot == flow::kNoSlot ? std::nullopt : tables.connection_of(slot);
        const bool is_open = id && cm::is_open(tables.connections[*id].state);
        const bool passes =
            slot != flow::kNoSlot &&
            (!has_healed || member.passes(data(client.address, server.address, server.qpn)));
        const bool is_told = subject.is_told[0] && subject.is_told[1];
        const char* fault = subject.is_removed && passes         ? "was removed, and is forwarded"
                            : !subject.is_being_ended && !passes ? "was admitted, and is dropped"
                            : !has_healed || subject.is_pinned   ? nullptr
                            : subject.has_ended && !subject.may_be_forgotten && is_open
                                ? "was ended by its hosts, and is open"
                            : !passes && !is_told && !subject.is_closed_by_hosts
                                ? "is dropped, and its hosts were not told"
                                : nullptr;
        if (fault != nullptr)
            return fmt::format("{} {} {}", subject.is_pinned ? "QP" : "connection", client.id,
                               fault);
        totals_.kept += has_healed && passes ? 1 : 0;
    }
    return broken_;
}

}  // namespace rocegate::test
