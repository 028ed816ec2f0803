#include "analysis/findings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include "analysis/wording.hpp"

namespace rocegate::analysis {

namespace {

/// Otherwise a few forged frames could give every flow hundreds of conclusions.
constexpr std::size_t kMostPausesOfFlow = 4;

/// Shorter pauses hold back less than one message of 64 KiB.
bool is_brief(const Pauses::Sender& sender) {
    constexpr std::uint64_t kLeastQuanta = 1024;
    return sender.quanta < kLeastQuanta;
}

unsigned class_of(const Direction& direction) {
    return static_cast<unsigned>(std::countr_zero(direction.data_classes.main()));
}

std::string paused_traffic(std::uint32_t priorities) {
    std::vector<int> numbers;
    for (std::uint32_t left = priorities & ~wire::Digest::kWholeLink; left != 0; left &= left - 1)
        numbers.push_back(std::countr_zero(left));
    std::vector<std::string> parts;
    if (!numbers.empty())
        parts.push_back(fmt::format("priority {} (PFC)", fmt::join(numbers, " and priority ")));
    if ((priorities & wire::Digest::kWholeLink) != 0) parts.emplace_back("every priority (802.3x)");
    return fmt::format("{}", fmt::join(parts, " and "));
}

}  // namespace

void Findings::HostPairTotals::add(const Direction& direction) {
    const Counts& counts = direction.counts;
    const Signs& signs = direction.signs;
    cnps += counts.cnps;
    sequence_naks += direction.nak_kinds[Direction::kSequence];
    // One refusal ends a connection, so any further NAK is the same one again.
    access_errors +=
        std::min(direction.nak_kinds[Direction::kAccess], std::max(direction.connections, 1U));
    if (direction.partner == nullptr) {
        unpaired_rnr_naks += counts.rnr_naks;
        unpaired_sequence_naks += direction.nak_kinds[Direction::kSequence];
    }
    placed_losses += counts.lost_before + counts.lost_after + signs[Sign::overtaken] +
                     signs[Sign::late_at_responder];
    marks += counts.ecn_marked;
    damaged += counts.bad_icrc;
    has_reordering = has_reordering ||
                     counts.reordered + signs[Sign::late_at_responder] + signs[Sign::overtaken] > 0;
    has_copies = has_copies || counts.copies > 0;
    has_early_timer = has_early_timer || signs[Sign::early] > 0;
    has_rnr_naks = has_rnr_naks || counts.rnr_naks > 0;
    has_capture_gaps = has_capture_gaps || signs[Sign::missed_by_capture] > 0;
    is_slowed = is_slowed || direction.slowed > 0;
    is_limited = is_limited || direction.is_limited();
    last_seen = std::max(last_seen, direction.last_seen);
}

Findings::Findings(std::span<const Direction> directions, const Pauses& pauses, Time latest,
                   Time latest_miss)
    : latest_(latest), latest_miss_(latest_miss) {
    for (const Pauses::Sender& sender : pauses.senders()) pausers_.push_back({sender});
    for (const Direction& direction : directions) {
        if (direction.counts.frames == 0) continue;
        const Hosts& hosts = direction.hosts;
        between_[hosts].add(direction);
        for (Pauser& pauser : pausers_) {
            if (!pauser.sender.port && pauser.sender.mac == direction.source_mac)
                pauser.addresses.insert(hosts.source);
        }
        if (direction.data_classes.main() == 0) continue;
        for (const auto& host : {hosts.source, hosts.destination}) {
            ClassUsers& users = classes_[{host, hosts.scope}];
            ++users.all[class_of(direction)];
            if (direction.data_classes.bulk != 0) ++users.bulk[class_of(direction)];
        }
    }
    place_pauses();
}

/// If nothing is seen to go to the sender, any flow of a capture may be behind it. A pause on one
/// port of a gateway says nothing of the flows on the others.
void Findings::place_pauses() {
    std::ranges::stable_sort(pausers_, std::greater(),
                             [](const Pauser& each) { return each.sender.frames; });
    std::size_t of_all_flows = 0;
    for (Pauser& pauser : pausers_) {
        if (!pauser.addresses.empty() && std::ranges::none_of(between_, [&](const auto& each) {
                return pauser.addresses.contains(each.first.destination);
            }))
            pauser.addresses.clear();
        pauser.is_of_link = pauser.sender.port || between_.empty() || is_brief(pauser.sender) ||
                            (pauser.addresses.empty() && ++of_all_flows >= kMostPausesOfFlow);
    }
}

const Findings::HostPairTotals* Findings::reverse_of(const Direction& direction) const {
    const auto found = between_.find(direction.hosts.reversed());
    return found != between_.end() ? &found->second : nullptr;
}

std::vector<Finding> Findings::of(const Direction& direction) const {
    std::vector<Finding> list;
    Conclusions out(direction, list);
    add_handshakes(direction, out);
    add_mtu(direction, out);
    const bool has_stalled = add_stall(direction, out);
    add_loss_before(direction, out);
    add_loss_after(direction, out);
    add_unplaced_loss(direction, out);
    add_repeats(direction, has_stalled, out);
    add_order(direction, out);
    add_errors(direction, out);
    add_congestion(direction, out);
    add_pauses(direction, out);
    add_class(direction, out);
    return list;
}

void Findings::add_errors(const Direction& direction, Conclusions& out) const {
    constexpr std::uint64_t kSuspicious = 3;
    const Counts& counts = direction.counts;
    if (counts.bad_icrc > 0) {
        out.add("damage", counts.bad_icrc,
                "{2} of {3} from {0} to {1} had a wrong ICRC, so something before this point "
                "damages or rewrites them.",
                counts.bad_icrc, number_of(counts.frames, "frame"));
    }
    if (counts.rnr_naks > 0) {
        out.add("no_receive_buffers", counts.rnr_naks * (direction.longest_rnr_wait.count() / 1000),
                "The program on {0} had no receive buffer posted: it sent {1} {2}, asking it to "
                "wait {3}{4}.",
                number_of(counts.rnr_naks, "RNR NAK"), text_of(direction.longest_rnr_wait),
                counts.rnr_naks > 1 ? " at a time" : "");
    }
    if (direction.nak_kinds[Direction::kAccess] > 0) {
        const std::uint64_t errors = between_.at(direction.hosts).access_errors;
        out.add(errors < kSuspicious ? "access_error" : "repeated_access_errors", errors,
                "{0} refused {1} access to its memory {2}{3}.", times(errors),
                errors < kSuspicious ? ": a key, an address or a length was wrong"
                                     : ", on all their QPs together. Someone may be guessing keys");
    }
    if (const std::uint32_t naks = direction.nak_kinds[Direction::kInvalidRequest]) {
        out.add("invalid_request", naks,
                "{0} found a request from {1} invalid {2}: it was too long for the buffer or the "
                "MTU, or its operation is not enabled.",
                times(naks));
    }
    if (const std::uint32_t naks = direction.nak_kinds[Direction::kOperation]) {
        out.add("remote_error", naks,
                "{0} failed {2} to carry out a request from {1}, through an error of its own.",
                times(naks));
    }
}

void Findings::add_congestion(const Direction& direction, Conclusions& out) const {
    constexpr Duration kTimeForCnp = std::chrono::microseconds(100);
    const Counts& counts = direction.counts;
    const HostPairTotals* back = reverse_of(direction);
    if (direction.is_limited()) {
        out.add("policed", counts.policed + direction.slowed,
                "A rate in the gateway's policy holds back the frames from {0} to {1}: of {2}, it "
                "dropped {3}, and delayed or marked {4}.",
                number_of(counts.frames, "frame"), counts.policed, direction.slowed);
    }
    if (counts.ecn_marked > 0) {
        out.add("congestion", counts.ecn_marked,
                "The way from {0} to this point is congested: {2} of {3} to {1} had ECN's mark.",
                counts.ecn_marked, number_of(counts.frames, "frame"));
    }
    // The marked frame must have arrived, and there must have been time for a CNP to come here.
    if (const std::optional<Mark>& mark = direction.first_mark;
        mark && back != nullptr && back->cnps == 0 &&
        (mark->is_request && direction.sequence.has_answers()
             ? mark->is_acknowledged
             : back->last_seen - mark->time >= kTimeForCnp)) {
        out.add("marks_without_cnps", counts.ecn_marked,
                "{1} answered {2} with no CNP, though its other frames to {0} come here. Its "
                "congestion control may be off, or its CNPs are lost.",
                number_of(counts.ecn_marked, "marked frame"));
    }
    const bool is_explained =
        direction.partner != nullptr
            ? direction.partner->counts.ecn_marked > 0 || direction.partner->slowed > 0
            : back != nullptr && (back->marks > 0 || back->is_slowed);
    if (counts.cnps > 0 && !is_explained) {
        out.add("congestion", counts.cnps, "The way from {1} to {0} is congested: {0} sent {2}.",
                number_of(counts.cnps, "CNP"));
    }
}

/// A pause stops what goes to its sender, which may be a host, a router or a switch.
void Findings::add_pauses(const Direction& direction, Conclusions& out) const {
    std::size_t added = 0;
    for (const Pauser& pauser : pausers_) {
        if (pauser.is_of_link ||
            !(pauser.addresses.empty() || pauser.addresses.contains(direction.hosts.destination)))
            continue;
        add_pause(pauser, out);
        if (++added == kMostPausesOfFlow) return;
    }
}

std::vector<Finding> Findings::of_links() const {
    const Direction none;
    std::vector<Finding> list;
    Conclusions out(none, list);
    for (const Pauser& pauser : pausers_) {
        if (pauser.is_of_link) add_pause(pauser, out);
    }
    return list;
}

void Findings::add_pause(const Pauser& pauser, Conclusions& out) {
    const Pauses::Sender& sender = pauser.sender;
    std::string place;
    if (pauser.addresses.size() == 1)
        place = ", from which " + pauser.addresses.begin()->to_string() + " sends,";
    if (sender.port)
        place = fmt::format(", on the gateway's port {} (counted from 0),", *sender.port);
    out.add(
        "pause", sender.frames, "{2}{3} holds its link back: it sent {4}{5} for {6}. {7}",
        sender.mac.to_string(), place, number_of(sender.frames, "pause frame"),
        sender.frames > 1 ? " in " + text_of(sender.last - sender.first) : "",
        paused_traffic(sender.priorities),
        is_brief(sender)
            ? fmt::format("That stops only {} bytes, too few to slow a flow.", 64 * sender.quanta)
            : "It cannot take frames as fast as they come, or is itself held back.");
}

/// A direction's peers are the other directions that carry data to or from its destination.
void Findings::add_class(const Direction& direction, Conclusions& out) const {
    const std::uint64_t classes = direction.data_classes.main();
    if (classes == 0) return;
    const unsigned own = class_of(direction);
    const std::uint64_t weight = direction.counts.frames;
    if (direction.lost_dscp != 0) {
        out.add("wrong_class", weight,
                "Data from {0} to {1} has DSCP {2}, but its tunnel's outer header has DSCP 0. It "
                "may be in a lossy queue.",
                unsigned{direction.lost_dscp});
        return;
    }
    if (!std::has_single_bit(classes)) {
        out.add("wrong_class", weight,
                "One QP's data from {0} to {1} came with both DSCP {2} and DSCP {3}.", own,
                std::bit_width(classes) - 1);
        return;
    }
    const ClassUsers& all = classes_.at({direction.hosts.destination, direction.hosts.scope});
    const bool is_bulk = direction.data_classes.bulk != 0;
    // Someone has chosen that class for small messages beside the bulk, as NCCL can.
    if (!is_bulk && own != 0 && !all.bulk.empty()) return;
    const auto& users = is_bulk && own != 0 ? all.bulk : all.all;
    // Of two classes that are as common, the lower is more likely the one that nobody has set.
    const auto usual =
        std::max_element(users.rbegin(), users.rend(),
                         [](const auto& a, const auto& b) { return a.second < b.second; });
    const Direction* back = direction.partner;
    const bool is_partners =
        back != nullptr && back->data_classes.main() != 0 && class_of(*back) == usual->first;
    if (usual->first == own || (usual->second < 2 * users.at(own) && !is_partners)) return;
    if (is_bulk && !all.bulk.contains(usual->first)) return;
    out.add("wrong_class", weight,
            "Data from {0} to {1} has DSCP {2}, against DSCP {4} in {3} to or from {1}. Unless "
            "that is meant, it may be in a lossy queue.",
            own, number_of(usual->second, "other flow"), usual->first);
}

void Findings::add_mtu(const Direction& direction, Conclusions& out) const {
    const std::uint32_t own = direction.segment_size;
    const std::uint32_t peers = direction.partner != nullptr ? direction.partner->segment_size : 0;
    if (own != 0 && direction.agreed_mtu != 0 && own != direction.agreed_mtu) {
        out.add("mtu_mismatch", direction.counts.frames,
                "{0} sends {1} packets of {2} bytes, but their handshake set an MTU of {3}.", own,
                direction.agreed_mtu);
    } else if (peers != 0 && own > peers) {
        out.add("mtu_mismatch", direction.counts.frames,
                "The MTUs of a connection differ: {0} sends packets of {2} bytes, and {1} of {3}.",
                own, peers);
    }
}

void Findings::add_handshakes(const Direction& direction, Conclusions& out) const {
    constexpr std::uint16_t kRejectMtu = 26;
    const Requests& requests = direction.requests;
    if (requests.sent == 0) return;
    const auto port = wire::port_of_service(requests.service);
    const std::string service =
        port ? fmt::format("port {}", *port) : fmt::format("service {:#x}", requests.service);
    const bool is_quiet = latest_ - requests.latest > std::chrono::seconds(1);
    const std::uint32_t unanswered =
        is_quiet ? requests.sent - std::min(requests.sent, requests.answered) : requests.overdue;
    if (unanswered > 0) {
        Finding& finding =
            out.add("unanswered_handshake", unanswered,
                    "{1} never answered {2} of {3} from {0}; the latest was for {4}.", unanswered,
                    number_of(requests.sent, "connection request"), service);
        if (latest_miss_ >= direction.first_seen)
            finding.or_else("capture_gaps",
                            "Or the answers are among the frames that were missed.");
    }
    if (requests.rejected == 0) return;
    const char* cause = requests.reason == wire::kRejectNoListener ? ": nothing listens there"
                        : requests.reason == kRejectMtu            ? ": the MTU is too large"
                                                                   : "";
    out.add(requests.reason == kRejectMtu ? "mtu_mismatch" : "refused_handshake", requests.rejected,
            "{1} refused {2} of {3} from {0}, the latest for {4} with reason {5}{6}.",
            requests.rejected, number_of(requests.sent, "connection request"), service,
            requests.reason, cause);
}

}  // namespace rocegate::analysis
