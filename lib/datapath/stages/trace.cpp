#include "datapath/stages/trace.hpp"

#include <rte_mbuf.h>

#include "datapath/mbuf.hpp"
#include "wire/cm_message.hpp"

#include "datapath/copy_from.hpp"

namespace rocegate::datapath {

namespace {

/// Filters read no further than a CM message inside a tunnel.
constexpr std::size_t kFilteredBytes = 512;

FilterFields fields_of(const policy::Policy& policy, const DecodedFrame& decoded,
                       const TraceRecord& record) {
    const auto [source, destination] = decoded.addresses();
    FilterFields fields{.addresses = {source, destination},
                        .network = policy.networks().name_of(decoded.network)};
    if (decoded.vni) std::ranges::copy(decoded.tunnel_ends, fields.addresses.begin() + 2);
    fields.name_ends(policy, decoded.network, decoded.outer_network);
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
    // A copy of fixed size is quicker. What lies beyond a short frame is never reported.
    if (mbuf->data_off + kHeadBytes <= mbuf->buf_len && mbuf->next == nullptr) [[likely]] {
        std::memcpy(saved.head.data(), rte_pktmbuf_mtod(mbuf, const void*), kHeadBytes);
    } else {
        copy_from(mbuf, 0,
                  std::span(saved.head).first(std::min<std::size_t>(saved.size, kHeadBytes)));
    }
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
    cache_hit_count_ = 0;
    for (const std::size_t i : burst.cached) cache_hits_[cache_hit_count_++] = burst.mbufs[i];
}

void TraceStage::save(const Burst& burst, std::optional<TracePath> waited) {
    if (saved_.size() + burst.size > kMostSaved)
        saved_.erase(saved_.begin(), saved_.begin() + kBurst);
    first_fresh_ = saved_.size();
    const auto hits = std::span(cache_hits_).first(waited ? 0 : cache_hit_count_);
    // The hits are in the burst's order, although some may have left it since.
    auto next_hit = hits.begin();
    for (std::size_t i = 0; i < burst.size; ++i) {
        const auto hit = std::find(next_hit, hits.end(), burst.mbufs[i]);
        if (hit != hits.end()) next_hit = hit + 1;
        saved_.push_back(save_one(
            burst, i, hit != hits.end() ? TracePath::cache_hit : waited.value_or(uncached_)));
    }
}

VerdictSet TraceStage::wanted_verdicts() const {
    VerdictSet wanted;
    for (std::size_t place = 0; place < TraceList::kCapacity; ++place) {
        const Trace* trace = shared_.traces.at(place);
        if (trace != nullptr && trace->wants_more())
            wanted |= trace->filter().verdicts.value_or(~VerdictSet());
    }
    return wanted;
}

void TraceStage::report(const Burst& burst) {
    if (burst.source != Source::wire) return;
    const VerdictSet wanted = wanted_verdicts();
    // Frames that come back from waiting for a neighbour have no fresh part.
    const bool has_waited = first_fresh_ == saved_.size();
    const auto first = saved_.begin() + static_cast<std::ptrdiff_t>(has_waited ? 0 : first_fresh_);
    auto next = first;
    for (std::size_t i = 0; i < burst.size; ++i) {
        const auto saved = std::ranges::find(has_waited ? first : next, saved_.end(),
                                             burst.mbufs[i], &Saved::mbuf);
        const Packet& packet = burst.slots[i];
        const bool passes = burst.passes(packet);
        // A capture of drops must cost the frames that pass little.
        if (wanted[index_of(packet.result.verdict)] ||
            (passes && (wanted[index_of(Verdict::forward)] || may_be_too_long(burst, packet)))) {
            frame_->record = {.port = burst.port,
                              .verdict = packet.result.verdict,
                              .is_forwarded = passes,
                              .wants_ecn_mark = packet.wants_ecn_mark || burst.is_congested,
                              .has_waited_for_neighbour = has_waited};
            if (passes) describe_egress(burst, i);
            offer(*burst.rules,
                  saved != saved_.end() ? *saved : save_one(burst, i, TracePath::unknown));
        }
        if (saved == saved_.end()) continue;
        saved->mbuf = nullptr;
        next = saved + 1;
    }
    saved_.erase(
        std::remove_if(first, saved_.end(), [](const Saved& each) { return each.mbuf == nullptr; }),
        saved_.end());
    first_fresh_ = saved_.size();
}

bool TraceStage::may_be_too_long(const Burst& burst, const Packet& packet) const {
    // No port's limit is lower, and asking a port costs a call.
    constexpr std::uint32_t kAlwaysFits = 64;
    const PortIndex egress = burst.egress_of(packet);
    return packet.size > kAlwaysFits && egress < kMaxPorts &&
           packet.size > ports_[egress]->longest_sent();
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
    record.ruleset = rules.serial;
    record.mirrored_bytes = forward_.mirrored_bytes(*saved.mbuf);
    record.has_rates = !rules.rates.empty();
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
        if (!trace->has_room() ||
            (is_drop(record.verdict) && !may_report_drop(rules, decoded, place))) {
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

/// Frames whose source cannot be trusted have a bucket for each port and reason.
bool TraceStage::may_report_drop(const Ruleset& rules, const DecodedFrame& decoded,
                                 std::size_t place) {
    constexpr std::size_t kForTenants = kBuckets / 2;
    const TraceRecord& record = frame_->record;
    const auto source = decoded.addresses()[0];
    const policy::EndpointId sender =
        source ? rules.policy().endpoint_at(*source, decoded.network) : policy::kNoEndpoint;
    const bool is_genuine = sender != policy::kNoEndpoint &&
                            record.verdict != Verdict::spoofed_source &&
                            rules.may_send_from(sender, Ingress::of(decoded.frame, record.port));
    const std::size_t bucket =
        is_genuine ? rules.identities().tenant_of(sender) % kForTenants
                   : kForTenants + (record.port * kVerdicts.size() + index_of(record.verdict)) %
                                       (kBuckets - kForTenants);
    return buckets_[place * kBuckets + bucket].take(record.time, kDropsPerSecond);
}

}  // namespace rocegate::datapath
