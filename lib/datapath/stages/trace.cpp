#include "datapath/stages/trace.hpp"

#include <rte_mbuf.h>

#include "datapath/mbuf.hpp"
#include "wire/cm_message.hpp"

namespace rocegate::datapath {

namespace {

/// Filters read no further than a CM message inside a tunnel.
constexpr std::size_t kFilteredBytes = 512;

void copy_from(const rte_mbuf* mbuf, std::size_t offset, std::span<std::uint8_t> out) {
    if (const void* bytes = rte_pktmbuf_read(mbuf, static_cast<std::uint32_t>(offset),
                                             static_cast<std::uint32_t>(out.size()), out.data()))
        std::memmove(out.data(), bytes, out.size());
}

FilterFields fields_of(const policy::Policy& policy, const DecodedFrame& decoded,
                       const TraceRecord& record) {
    FilterFields fields{.addresses = decoded.addresses(),
                        .network = policy.networks().name_of(decoded.network)};
    fields.name_ends(policy, decoded.network);
    if (const policy::Partition* partition = policy.partition(record.judged.key.partition()))
        fields.partition = partition->name;
    fields.verdicts.set(index_of(record.verdict));
    if (record.is_forwarded) fields.verdicts.set(index_of(Verdict::forward));
    if (!decoded.frame.is_roce()) return fields;
    fields.qpns[0] = decoded.frame.qpn();
    // A handshake belongs to the QP that it sets up.
    if (const auto message =
            decoded.frame.qpn() == wire::Qpn::cm ? parse_cm(decoded.frame) : std::nullopt)
        fields.qpns[1] = message->qpn;
    return fields;
}

}  // namespace

TraceStage::TraceStage(const Shared& shared, std::span<Port* const> ports,
                       const ForwardStage& forward, RoundClock& clock)
    : shared_(shared), ports_(ports), forward_(forward), clock_(clock) {
    saved_.reserve(kMostSaved);
}

void TraceStage::toggle() {
    is_on_ = !is_on_;
    saved_.clear();
    first_fresh_ = 0;
}

TraceStage::Saved TraceStage::save_one(const Burst& burst, std::size_t index, TracePath path) {
    const rte_mbuf* mbuf = burst.mbufs[index];
    Saved saved{mbuf, mbuf->pkt_len, path, burst.slots[index].result};
    copy_from(mbuf, 0, std::span(saved.head).first(std::min<std::size_t>(saved.size, kHeadBytes)));
    return saved;
}

void TraceStage::report_refused(const Burst& burst) {
    for (std::size_t i = 0; burst.has_exceptions && i < burst.size; ++i) {
        const Verdict verdict = burst.slots[i].result.verdict;
        if (verdict == Verdict::forward) continue;
        frame_->record = {.port = burst.port, .verdict = verdict};
        offer(*shared_.rules.load(std::memory_order_acquire),
              save_one(burst, i, TracePath::refused_on_arrival));
    }
}

void TraceStage::note_cache_hits(const Burst& burst, const FlowCache& cache) {
    uncached_ = cache.is_in_use() ? TracePath::cache_miss : TracePath::cache_bypassed;
    cache_hits_.fill(nullptr);
    for (const std::size_t i : burst.cached) cache_hits_[i] = burst.mbufs[i];
}

void TraceStage::save(const Burst& burst, std::optional<TracePath> waited) {
    if (saved_.size() + burst.size > kMostSaved)
        saved_.erase(saved_.begin(), saved_.begin() + kBurst);
    first_fresh_ = saved_.size();
    for (std::size_t i = 0; i < burst.size; ++i) {
        const bool is_hit = std::ranges::count(cache_hits_, burst.mbufs[i]) > 0;
        saved_.push_back(
            save_one(burst, i, waited.value_or(is_hit ? TracePath::cache_hit : uncached_)));
    }
}

void TraceStage::report(const Burst& burst) {
    if (burst.origin != Origin::wire) return;
    // Frames that come back from waiting for a neighbour have no fresh part.
    const bool has_waited = first_fresh_ == saved_.size();
    const auto first = saved_.begin() + static_cast<std::ptrdiff_t>(has_waited ? 0 : first_fresh_);
    for (std::size_t i = 0; i < burst.size; ++i) {
        const Packet& packet = burst.slots[i];
        frame_->record = {.port = burst.port,
                          .verdict = packet.result.verdict,
                          .is_forwarded = burst.passes(packet),
                          .wants_ecn_mark = packet.wants_ecn_mark || burst.is_congested,
                          .has_waited_for_neighbour = has_waited};
        if (frame_->record.is_forwarded) describe_egress(burst, i);
        const auto saved = std::ranges::find(first, saved_.end(), burst.mbufs[i], &Saved::mbuf);
        if (saved == saved_.end()) {
            offer(*burst.rules, save_one(burst, i, TracePath::unknown));
            continue;
        }
        offer(*burst.rules, *saved);
        saved->mbuf = nullptr;
    }
    saved_.erase(
        std::remove_if(first, saved_.end(), [](const Saved& each) { return each.mbuf == nullptr; }),
        saved_.end());
    first_fresh_ = saved_.size();
}

void TraceStage::describe_egress(const Burst& burst, std::size_t index) {
    TraceRecord& record = frame_->record;
    const Packet& packet = burst.slots[index];
    const rte_mbuf* mbuf = burst.mbufs[index];
    const std::span head(rte_pktmbuf_mtod(mbuf, const std::uint8_t*), mbuf->data_len);
    if (const auto tag = wire::outer_tag(head)) {
        record.next_mac = wire::view<wire::Ethernet>(head.data()).destination;
        record.next_vlan = tag->vlan();
    }
    const PortIndex egress = burst.egress_of(packet);
    if (egress >= kFirstFlood) record.egress = burst.floods[egress - kFirstFlood];
    if (egress >= kMaxPorts) return;
    record.egress.set(egress);
    const bool loses_tag = forward_.removes_tag(egress, record.next_vlan);
    if (loses_tag) record.next_vlan = 0;
    // The transmit stage is about to refuse it.
    if (packet.size - (loses_tag ? sizeof(wire::VlanTag) : 0) > ports_[egress]->longest_sent()) {
        record.verdict = Verdict::oversize;
        record.is_forwarded = false;
    }
}

/// Puts the first `size` bytes of the frame, as it was received, into `frame_`.
void TraceStage::restore(const Saved& saved, std::size_t size) {
    std::ranges::copy(saved.head, frame_->bytes.begin());
    if (size <= kHeadBytes) return;
    copy_from(saved.mbuf, kHeadBytes + saved.mbuf->pkt_len - saved.size,
              std::span(frame_->bytes).first(size).subspan(kHeadBytes));
}

void TraceStage::offer(const Ruleset& rules, const Saved& saved) {
    TraceRecord& record = frame_->record;
    record.time = clock_.now();
    record.policy = &rules.policy();
    record.size = saved.size;
    record.path = saved.path;
    record.judged = saved.judged;
    record.checks_every_icrc = shared_.icrc.is_all();
    // The payload is copied only for a frame that is wanted.
    restore(saved, std::min(record.kept(), kFilteredBytes));
    const DecodedFrame decoded(rules.policy(), frame_->kept());
    FilterFields fields = fields_of(rules.policy(), decoded, record);
    bool is_complete = false;
    for (std::size_t place = 0; place < TraceList::kCapacity; ++place) {
        Trace* trace = shared_.traces.at(place);
        if (trace == nullptr || !trace->wants_more()) continue;
        const auto& port = trace->filter().port;
        fields.is_at_wanted_port = port && is_at_port(rules, *port);
        if (!trace->filter().admits(fields)) continue;
        if (!trace->has_room() || (is_drop(record.verdict) && !may_report_drop(rules, place))) {
            trace->miss();
            continue;
        }
        if (!std::exchange(is_complete, true)) {
            restore(saved, record.kept());
            if (decoded.frame.is_roce())
                record.entry = EntrySummary::find(shared_.table,
                                                  flow::Key::of(decoded.frame, decoded.network));
        }
        trace->push(*frame_);
    }
}

bool TraceStage::is_at_port(const Ruleset& rules, std::string_view name) const {
    const auto found = std::ranges::find(rules.port_names, name);
    const auto port = static_cast<std::size_t>(found - rules.port_names.begin());
    return found != rules.port_names.end() &&
           (port == frame_->record.port || frame_->record.egress[port]);
}

/// Frames without a known sender have a bucket for each port and reason.
bool TraceStage::may_report_drop(const Ruleset& rules, std::size_t place) {
    constexpr std::size_t kForTenants = kBuckets / 2;
    const TraceRecord& record = frame_->record;
    const std::size_t bucket =
        record.judged.sender != policy::kNoEndpoint
            ? rules.identities().tenant_of(record.judged.sender) % kForTenants
            : kForTenants + (record.port * kVerdicts.size() + index_of(record.verdict)) %
                                (kBuckets - kForTenants);
    return buckets_[place * kBuckets + bucket].take(record.time, kDropsPerSecond);
}

}  // namespace rocegate::datapath
