#pragma once

#include <infiniband/umad_cm.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wire/builder.hpp"
#include "wire/frame.hpp"

namespace rocegate::wire {

enum class CmKind : std::uint8_t {
    req = UMAD_CM_ATTR_REQ,
    mra = UMAD_CM_ATTR_MRA,
    rej = UMAD_CM_ATTR_REJ,
    rep = UMAD_CM_ATTR_REP,
    rtu = UMAD_CM_ATTR_RTU,
    dreq = UMAD_CM_ATTR_DREQ,
    drep = UMAD_CM_ATTR_DREP,
    sidr_req = UMAD_CM_ATTR_SIDR_REQ,
    sidr_rep = UMAD_CM_ATTR_SIDR_REP,
    lap = UMAD_CM_ATTR_LAP,
    apr = UMAD_CM_ATTR_APR,
};

std::string_view name_of(CmKind kind);

/// The message that an MRA or a REJ answers.
enum class CmSubject : std::uint8_t { req, rep, other };

enum class CmTransport : std::uint8_t { rc, uc, rd, extended };

/// The sender of a request, where its private data shows that. The numbers are saved in records.
enum class Application : std::uint8_t { unknown, rocegate, nvme, libfabric_xrc };

inline constexpr std::uint16_t kRejectTimeout = 4;
inline constexpr std::uint16_t kRejectNoListener = 8;
inline constexpr std::uint16_t kRejectConsumer = 28;
inline constexpr std::uint8_t kSidrSuccess = 0;
inline constexpr std::uint8_t kSidrNoListener = 1;
inline constexpr std::uint8_t kSidrReject = 2;

/// A QP's retry counts have three bits. As an RNR retry count, this one means for ever.
inline constexpr std::uint8_t kMostQpRetries = 7;

inline constexpr std::size_t kMadBytes = 256;
inline constexpr std::size_t kMaxCmFrameBytes = sizeof(Ethernet) + kMaxVlanTags * sizeof(VlanTag) +
                                                sizeof(Ipv6) + sizeof(Udp) + sizeof(Bth) +
                                                sizeof(Deth) + kMadBytes + kIcrcBytes;

/// The fields of a CM message that matter between its two ends; a kind has only some of them.
/// Timeouts are exponents: 4.096 µs × 2^x.
struct CmMessage {
    CmKind kind = CmKind::req;
    std::uint64_t transaction = 0;
    std::uint32_t sender_id = 0;    // also the request ID of a SIDR_REQ
    std::uint32_t receiver_id = 0;  // also the request ID of a SIDR_REP
    Qpn qpn{};                      // the sender's, but the receiver's in a DREQ and a LAP
    Qpn xrc_qpn{};                  // the responder's, in an XRC REP or libfabric's SIDR_REQ
    Guid guid;                      // the sender's CA; in a REJ only for a timeout
    std::uint64_t service = 0;
    std::uint32_t qkey = 0;
    std::uint32_t psn = 0;
    PKey pkey = kDefaultPKey;
    std::uint16_t reason = 0;  // a REJ's reason or a SIDR_REP's status
    CmSubject subject = CmSubject::req;
    CmTransport transport = CmTransport::rc;
    Application application = Application::unknown;
    std::uint8_t remote_timeout = 0;  // also an MRA's service timeout
    std::uint8_t local_timeout = 0;
    std::uint8_t ack_timeout = 0;
    std::uint8_t retries = 0;              // of CM messages
    std::uint8_t mtu_code = 3;             // of a REQ: 128 bytes × 2^x
    std::uint8_t responder_resources = 0;  // the READs and atomics that the sender takes at a time
    std::uint8_t initiator_depth = 0;      // and those that it may have outstanding itself
    std::uint8_t transport_retries = kMostQpRetries;  // of a REQ, for both QPs
    std::uint8_t rnr_retries = kMostQpRetries;        // for the receiver's QP
    std::uint8_t ack_delay = 0;                       // of a REP's sender
    // Of a REQ that was read. A REQ that is built takes them from its path.
    std::uint8_t traffic_class = 0;
    std::uint8_t service_level = 0;

    std::uint32_t mtu() const { return 128U << mtu_code; }
    bool is_request() const { return kind == CmKind::req || kind == CmKind::sidr_req; }
    /// Linux finds the connection of such a REJ by the sender's GUID and ID alone.
    bool is_cancellation() const { return kind == CmKind::rej && reason == kRejectTimeout; }
};

/// The port, if the service ID is one of RDMA-CM's.
std::optional<std::uint16_t> port_of_service(std::uint64_t service);

/// The service ID under which RDMA-CM listens on a port.
std::uint64_t rdma_cm_service(std::uint16_t port, bool datagram);

/// Reads the message in a frame to QP 1. Empty unless the frame has the form of one.
std::optional<CmMessage> parse_cm(const Frame& frame);

/// Whether a frame to QP 1 is a MAD of neither the CM nor a subnet manager. NICs probe for
/// congestion with such MADs, and some are shorter than the 256 bytes of the standard.
bool is_other_mad(const Frame& frame);

/// Says why a frame to QP 1 is neither a CM message nor another MAD that may pass.
std::string why_not_cm(const Frame& frame);

/// Whether the path that a message names agrees with the frame that brought it. Linux trusts the
/// message, so a mismatch would let the sender open a connection in another host's name.
bool agrees_with_frame(const CmMessage& message, const Frame& frame);

/// The private data of a REJ or a SIDR_REP, up to its first zero.
std::string text_of_refusal(const Frame& frame, const CmMessage& message);

/// Builds a whole frame. `text` becomes the private data of a request, a REJ or a SIDR_REP.
std::vector<std::uint8_t> build_cm(const Path& path, const CmMessage& message,
                                   std::string_view text = {}, PKey bth_key = kDefaultPKey);

}  // namespace rocegate::wire
