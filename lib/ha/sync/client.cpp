#include "ha/sync/client.hpp"

#include "ha/heartbeat.hpp"

namespace rocegate::ha {

using namespace std::chrono_literals;

namespace {
/// TCP would take ever longer to notice that a broken path is back, so a silent link is replaced.
constexpr Duration kMasterTimeout = 2s;
/// After this the master has stopped waiting for the member, which may then lack changes.
constexpr Duration kLongestSilence = 300ms;
constexpr Duration kFirstPause = 20ms;
constexpr Duration kLongestPause = 200ms;
constexpr Duration kReviewInterval = 500ms;
constexpr std::size_t kMostOffers = 1024;
constexpr std::size_t kMostPunts = 512;
constexpr std::size_t kMostUsedRecords = 16384;
}  // namespace

SyncClient::SyncClient(control::Controller& controller, Links& links, MacTable& hosts, MemberId own,
                       MemberId master, std::uint64_t term, Time now)
    : controller_(controller),
      tables_(controller.tables()),
      links_(links),
      hosts_(hosts),
      own_(own),
      master_(master),
      term_(term),
      deadline_(now) {}

void SyncClient::connect(Time now) {
    using wire::big_endian;
    link_ = links_.connect(master_.address);
    deadline_ = now + kMasterTimeout;
    controller_.replica().emplace(tables_);
    links_.send(
        link_, encode_message(MemberMessage{
                   {big_endian(own_.run), big_endian(own_.guid.value), own_.address.address.bytes(),
                    big_endian(own_.address.port), big_endian(master_.run), big_endian(term_)}}));
}

void SyncClient::disconnect() {
    if (link_ != 0) links_.close(std::exchange(link_, 0));
    controller_.replica().reset();
    controller_.punts().send_all_again();
    phase_ = Phase::copying;
    has_answered_ = must_acknowledge_ = is_in_set_ = is_master_stalled_ = false;
    next_host_ = 0;
}

void SyncClient::note_closed(const std::string& error, Time now) {
    disconnect();
    if (std::exchange(error_, error).empty()) failing_since_ = now;
    deadline_ = now + std::clamp(now - failing_since_, kFirstPause, kLongestPause);
}

/// A master that dies closes the link first, and that is no problem to report.
std::string SyncClient::error(Time now) const {
    return now - failing_since_ >= 2 * kDeadTime ? error_ : "";
}

void SyncClient::receive(const MasterMessage& message, Time now) {
    heard_ = now;
    has_answered_ = true;
    deadline_ = now + kMasterTimeout;
    is_master_stalled_ = message.header.is_stalled != 0;
    has_sign_of_life_ |= !is_master_stalled_;
    if (message.header.is_batch != 0) take_batch(message, now);
    for (const control::PuntAnswer& answer : message.answers)
        controller_.punts().take_answer(answer, is_master_stalled_);
    control::Outbox& outbox = controller_.outbox();
    for (const RelayedFrame& frame : message.frames) {
        if (frame.port < tables_.forwarder->port_count() && outbox.size() < control::kMostInOutbox)
            outbox.push_back(frame.get());
    }
}

void SyncClient::take_batch(const MasterMessage& batch, Time now) {
    conntrack::Replica& replica = controller_.replica().value();
    replica.apply(batch.tombstones, batch.updates);
    for (const MacEntry& host : batch.hosts) hosts_.note(host, now);
    must_acknowledge_ = true;
    is_in_set_ = batch.header.is_in_set != 0;
    if (batch.header.is_all != 0 && phase_ == Phase::copying) phase_ = Phase::handing_in;
    if (batch.header.has_merged == 0) return;
    masters_version_ = batch.header.table.get();
    if (phase_ == Phase::whole) return tables_.replication->adopt(masters_version_);
    phase_ = Phase::dropping;
    error_.clear();
}

void SyncClient::acknowledge(MemberMessage& message) {
    conntrack::Replica& replica = controller_.replica().value();
    message.header.acknowledges = 1;
    message.header.can_send = can_send_ ? 1 : 0;
    message.header.table = conntrack::PackedVersion::of(tables_.replication->version);
    if (phase_ != Phase::copying) {
        message.tombstones = replica.take_tombstones(kMostTombstones);
        // The tombstones go first, since they make room for records with the same QP numbers.
        if (message.tombstones.size() < kMostTombstones)
            message.header.has_handed_in = replica.take_offers(kMostOffers, message.offers) ? 1 : 0;
    }
    if (term_ == 0) return;
    message.hosts = hosts_.since(next_host_, kMostHosts);
    for (auto& used = tables_.used_records;
         !used.empty() && message.used_records.size() < kMostUsedRecords; used.pop_back())
        message.used_records.push_back(wire::big_endian(replica.their_id_of(used.back())));
}

void SyncClient::advance(Time now) {
    if (link_ != 0 && now >= deadline_) note_closed("no answer", now);
    if (link_ == 0 && now >= deadline_) connect(now);
    if (link_ == 0) return;
    is_silent_ = now - heard_ > kLongestSilence;
    if (!can_send_) cannot_send_until_ = now;
    conntrack::Replica& replica = controller_.replica().value();
    if (phase_ == Phase::dropping && replica.drop_the_rest()) {
        phase_ = Phase::whole;
        tables_.replication->adopt(masters_version_);
    }
    if (is_whole() && now >= next_review_) {
        replica.retry_refused();
        if (term_ != 0 && now - cannot_send_until_ > kRefusalGrace)
            replica.end_refused(now - kRefusalGrace);
        next_review_ = now + kReviewInterval;
    }
    // The acknowledgement would say that this member is whole.
    if (phase_ == Phase::dropping) return;
    control::PuntHandler& punts = controller_.punts();
    // Until the master has answered, the link may deliver much later.
    while (has_answered_ && (must_acknowledge_ || punts.has_unsent())) {
        MemberMessage message{.punts = punts.take_unsent(kMostPunts)};
        if (std::exchange(must_acknowledge_, false)) acknowledge(message);
        links_.send(link_, encode_message(message));
    }
}

}  // namespace rocegate::ha
