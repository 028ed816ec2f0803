#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace rocegate::wire {

/// The kinds of frames that carry RDMA, or may, and that are not read as RoCEv2.
enum class OtherTransport : std::uint8_t {
    none,
    rocev1,
    malformed,
    roce_on_other_port,
    iwarp,
    ultra_ethernet,
    experimental_ip,
    sflow,
    udp_mirror,
    ipsec,
    macsec,
    tunnelled_roce,  // which other_transport_of() does not search for
    unknown_ethertype,
};
inline constexpr std::size_t kOtherTransports =
    static_cast<std::size_t>(OtherTransport::unknown_ethertype) + 1;

/// For an Ethernet frame. It is `none` for RoCEv2, and for traffic that shows no sign of RDMA.
OtherTransport other_transport_of(std::span<const std::uint8_t> bytes);

/// Ends a sentence on frames that were not analysed, as in "they are RoCEv1".
std::string_view why_not_analysed(OtherTransport transport);

/// A sentence for a report.
std::string note_on_unanalysed(std::string_view why, std::uint64_t frames);

}  // namespace rocegate::wire
