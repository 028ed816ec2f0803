#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace rocegate {

/// What becomes of a frame. The reasons for a drop are in the order in which they are tested,
/// except that standby, wrong_vlan, wrong_mac and oversize are tested first.
enum class Verdict : std::uint8_t {
    forward,
    rocev1,
    truncated,
    malformed,
    bad_icrc,
    unknown_tunnel,
    unknown_source,
    spoofed_source,
    unknown_destination,
    bad_pkey,
    no_partition,
    limited_pair,
    cm_invalid,
    qp_mismatch,
    unknown_qp,
    denied,
    quota,
    not_roce,
    over_rate,
    impaired,
    wrong_vlan,
    wrong_mac,
    no_route,
    hop_limit,
    kernel_limit,
    oversize,
    tx_full,
    tx_refused,
    link_down,
    cut_off,
    standby,
    // These count as consumed, not as dropped.
    announcement,
    drep,
    local,
};

struct VerdictInfo {
    Verdict verdict;
    std::string_view name;
    std::string_view meaning;
};

/// The one list behind counters, logs, metrics and the manual.
inline constexpr auto kVerdicts = std::to_array<VerdictInfo>({
    {Verdict::forward, "forward", "passed on"},
    {Verdict::rocev1, "rocev1", "RoCEv1, which would go round every check"},
    {Verdict::truncated, "truncated", "the frame ends before its IP length does"},
    {Verdict::malformed, "malformed", "the headers are not valid RoCEv2"},
    {Verdict::bad_icrc, "bad_icrc", "the ICRC is wrong"},
    {Verdict::unknown_tunnel, "unknown_tunnel",
     "RoCE in an unlisted tunnel, or a VNI that no part has"},
    {Verdict::unknown_source, "unknown_source", "the source address belongs to no endpoint"},
    {Verdict::spoofed_source, "spoofed_source", "not the port, VLAN or MAC of its endpoint"},
    {Verdict::unknown_destination, "unknown_destination",
     "the destination is no endpoint and no listed group"},
    {Verdict::bad_pkey, "bad_pkey", "an invalid P_Key, or one that the sender does not hold"},
    {Verdict::no_partition, "no_partition", "the two ends share no partition"},
    {Verdict::limited_pair, "limited_pair", "both ends are limited members"},
    {Verdict::cm_invalid, "cm_invalid", "a CM message that is ill-formed or not the sender's own"},
    {Verdict::qp_mismatch, "qp_mismatch", "the QP belongs to another partition, peer or Q_Key"},
    {Verdict::unknown_qp, "unknown_qp", "no handshake set the QP up, and no partition learns it"},
    {Verdict::denied, "denied", "the partition does not allow the service or operation"},
    {Verdict::quota, "quota", "the endpoint, partition or table has no room"},
    {Verdict::not_roce, "not_roce", "not RoCE, and not other traffic that the policy lets pass"},
    {Verdict::over_rate, "over_rate", "still over a rate after ECN marks and a delay"},
    {Verdict::impaired, "impaired", "a good frame that --impair has dropped on purpose"},
    {Verdict::wrong_vlan, "wrong_vlan", "the port that it came by is not in its VLAN"},
    {Verdict::wrong_mac, "wrong_mac", "addressed to another MAC than the router's"},
    {Verdict::no_route, "no_route", "there is no port, route or neighbour by which it may leave"},
    {Verdict::hop_limit, "hop_limit", "its TTL or hop limit has run out"},
    {Verdict::kernel_limit, "kernel_limit", "its sender has sent the kernel too many frames"},
    {Verdict::oversize, "oversize", "longer than the ports can carry"},
    {Verdict::tx_full, "tx_full", "the outgoing port did not take it in time"},
    {Verdict::tx_refused, "tx_refused",
     "Linux refused to send it, as when the far end's MTU is lower"},
    {Verdict::link_down, "link_down", "the outgoing port's link is down"},
    {Verdict::cut_off, "cut_off", "this gateway cannot share the connection with its group"},
    {Verdict::standby, "standby", "this gateway is not its group's master"},
    {Verdict::announcement, "announcement", "from one gateway of a group to the others"},
    {Verdict::drep, "drep", "a host's answer to a DREQ from the gateway"},
    {Verdict::local, "local", "for the router itself, and passed to the kernel"},
});

constexpr std::size_t index_of(Verdict verdict) {
    return static_cast<std::size_t>(verdict);
}
constexpr std::string_view name_of(Verdict verdict) {
    return kVerdicts[index_of(verdict)].name;
}
constexpr std::string_view meaning_of(Verdict verdict) {
    return kVerdicts[index_of(verdict)].meaning;
}

constexpr bool is_drop(Verdict verdict) {
    return verdict != Verdict::forward && verdict < Verdict::announcement;
}

/// Whether the policy causes this drop, as opposed to a damaged frame or a port. Monitor mode
/// forwards such frames.
constexpr bool is_by_policy(Verdict verdict) {
    return verdict == Verdict::rocev1 ||
           (verdict >= Verdict::unknown_tunnel && verdict <= Verdict::over_rate);
}

static_assert([] {
    for (std::size_t i = 0; i < kVerdicts.size(); ++i) {
        if (index_of(kVerdicts[i].verdict) != i) return false;
    }
    return true;
}());

}  // namespace rocegate
