#include "wire/cm_message.hpp"

#include <fmt/core.h>
#include <infiniband/umad_types.h>
#include <rdma/rdma_cma.h>

#include <algorithm>
#include <utility>

#include "wire/cm_layout.hpp"
#include "wire/refusal.hpp"

namespace rocegate::wire {

namespace {

constexpr unsigned kTimeoutShift = 3;
constexpr unsigned kSubjectShift = 6;
constexpr unsigned kRepRnrShift = 5;

std::uint8_t byte(unsigned value) {
    return static_cast<std::uint8_t>(value);
}

/// Recognises the sender of a request by what follows RDMA-CM's own private data.
void read_application(const std::uint8_t* private_data, CmMessage& message) {
    constexpr std::uint8_t kLibfabricXrcVersion = 2;
    if (!port_of_service(message.service)) return;
    const std::uint8_t* data = private_data + sizeof(mad::IpHeader);
    const auto& xrc = view<mad::LibfabricXrc>(data);
    const auto& nvme = view<mad::NvmeConnect>(data);
    if (std::equal(kOwnRequestData.begin(), kOwnRequestData.end(), data)) {
        message.application = Application::rocegate;
    } else if (xrc.version == kLibfabricXrcVersion && xrc.is_reciprocal <= 1 &&
               xrc.port.get() != 0 && xrc.target_qpn.get() < number(Qpn::multicast)) {
        message.application = Application::libfabric_xrc;
        if (message.kind == CmKind::sidr_req) message.xrc_qpn = Qpn{xrc.target_qpn.get()};
    } else if (nvme.format == mad::Unused<2>{} && nvme.receive_queue_size != mad::Unused<2>{} &&
               nvme.send_queue_size != mad::Unused<2>{} && nvme.reserved == mad::Unused<22>{}) {
        message.application = Application::nvme;
    }
}

void read_req(const mad::Req& req, CmMessage& message) {
    message.receiver_id = 0;
    message.service = req.service.get();
    message.guid = {req.guid.get()};
    message.qpn = Qpn{req.qpn.get()};
    message.psn = req.psn.get();
    message.pkey = PKey(req.pkey.get());
    message.transport = CmTransport{byte(req.remote_timeout_transport >> 1U & 3U)};
    message.remote_timeout = req.remote_timeout_transport >> kTimeoutShift;
    message.local_timeout = req.local_timeout_retries >> kTimeoutShift;
    message.ack_timeout = req.ack_timeout >> kTimeoutShift;
    message.mtu_code = req.mtu_rnr_retries >> 4U;
    message.responder_resources = req.responder_resources;
    message.initiator_depth = req.initiator_depth;
    message.transport_retries = req.local_timeout_retries & kMostQpRetries;
    message.rnr_retries = req.mtu_rnr_retries & kMostQpRetries;
    message.traffic_class = req.traffic_class;
    message.service_level = req.service_level >> 4U;
    message.retries = req.cm_retries_extended_transport >> 4U;
}

void read_body(const std::uint8_t* body, CmMessage& message) {
    message.sender_id = view<mad::Ids>(body).sender.get();
    message.receiver_id = view<mad::Ids>(body).receiver.get();
    switch (message.kind) {
    case CmKind::req:
        read_req(view<mad::Req>(body), message);
        read_application(body + sizeof(mad::Req), message);
        break;
    case CmKind::mra:
        message.subject = CmSubject{byte(view<mad::Mra>(body).subject >> kSubjectShift)};
        message.remote_timeout = view<mad::Mra>(body).service_timeout >> kTimeoutShift;
        break;
    case CmKind::rej: {
        const auto& rej = view<mad::Rej>(body);
        message.subject = CmSubject{byte(rej.subject >> kSubjectShift)};
        message.reason = rej.reason.get();
        if (message.reason == kRejectTimeout) message.guid = {rej.info_guid.get()};
        break;
    }
    case CmKind::rep: {
        const auto& rep = view<mad::Rep>(body);
        message.qpn = Qpn{rep.qpn.get()};
        message.xrc_qpn = Qpn{rep.eecn.get()};
        message.psn = rep.psn.get();
        message.guid = {rep.guid.get()};
        message.responder_resources = rep.responder_resources;
        message.initiator_depth = rep.initiator_depth;
        message.rnr_retries = rep.rnr_retries >> kRepRnrShift;
        message.ack_delay = rep.ack_delay >> kTimeoutShift;
        break;
    }
    case CmKind::dreq: message.qpn = Qpn{view<mad::Dreq>(body).receiver_qpn.get()}; break;
    case CmKind::lap: message.qpn = Qpn{view<mad::Lap>(body).receiver_qpn.get()}; break;
    case CmKind::sidr_req:
        message.receiver_id = 0;
        message.pkey = PKey(view<mad::SidrReq>(body).pkey.get());
        message.service = view<mad::SidrReq>(body).service.get();
        read_application(body + sizeof(mad::SidrReq), message);
        break;
    case CmKind::sidr_rep: {
        const auto& rep = view<mad::SidrRep>(body);
        message.receiver_id = std::exchange(message.sender_id, 0);
        message.reason = rep.status;
        message.qpn = Qpn{rep.qpn.get()};
        message.service = rep.service.get();
        message.qkey = rep.qkey.get();
        break;
    }
    default: break;
    }
}

void write_private_data(std::uint8_t* data, const Path& path, std::string_view text) {
    constexpr std::size_t kRoomInReq = 56;
    text.copy(reinterpret_cast<char*>(data + sizeof(mad::IpHeader)), kRoomInReq);
    auto& header = edit<mad::IpHeader>(data);
    header.ip_version = path.source.is_v4() ? 0x40 : 0x60;
    header.source_port.set(path.udp_source_port);
    header.addresses = {path.source.bytes(), path.destination.bytes()};
    if (path.source.is_v4()) {  // zero-prefixed here, unlike a GID
        std::fill_n(header.addresses.sender.begin(), 12, 0);
        std::fill_n(header.addresses.receiver.begin(), 12, 0);
    }
}

void write_req(mad::Req& req, const CmMessage& message, const Path& path) {
    constexpr unsigned kExtendedXrc = 1;
    req.service.set(message.service);
    req.guid.set(message.guid.value);
    req.qpn.set(number(message.qpn));
    req.psn.set(message.psn);
    req.pkey.set(message.pkey.value());
    req.remote_timeout_transport = byte(message.remote_timeout << kTimeoutShift |
                                        static_cast<unsigned>(message.transport) << 1U);
    req.local_timeout_retries =
        byte(message.local_timeout << kTimeoutShift | message.transport_retries);
    req.mtu_rnr_retries = byte(message.mtu_code << 4U | message.rnr_retries);
    req.responder_resources = message.responder_resources;
    req.initiator_depth = message.initiator_depth;
    // RoCE's service level is the VLAN priority.
    if (path.link.tag_count > 0)
        req.service_level = byte((path.link.tags[0].get() >> 13U & 7U) << 4U);
    req.traffic_class = path.traffic_class;
    req.hop_limit = kHopLimit;
    req.cm_retries_extended_transport = byte(
        message.retries << 4U | (message.transport == CmTransport::extended ? kExtendedXrc : 0));
    req.lids.fill(0xff);  // permissive: RoCE has none
    req.primary = {path.source.bytes(), path.destination.bytes()};
    req.ack_timeout = byte(message.ack_timeout << kTimeoutShift);
}

/// Leaves the last byte zero, so that a reader finds a C string.
template <std::size_t Size>
void write_text(std::array<char, Size>& field, std::string_view text) {
    text.copy(field.data(), Size - 1);
}

void write_body(std::uint8_t* body, const CmMessage& message, const Path& path,
                std::string_view text) {
    const auto subject = byte(static_cast<unsigned>(message.subject) << kSubjectShift);
    edit<mad::Ids>(body).sender.set(message.sender_id);
    edit<mad::Ids>(body).receiver.set(message.receiver_id);
    switch (message.kind) {
    case CmKind::req:
        write_req(edit<mad::Req>(body), message, path);
        write_private_data(body + sizeof(mad::Req), path, text);
        break;
    case CmKind::mra:
        edit<mad::Mra>(body).subject = subject;
        edit<mad::Mra>(body).service_timeout = byte(message.remote_timeout << kTimeoutShift);
        break;
    case CmKind::rej: {
        auto& rej = edit<mad::Rej>(body);
        rej.subject = subject;
        rej.reason.set(message.reason);
        if (message.reason == kRejectTimeout) {
            rej.info_length = sizeof rej.info_guid << 1U;
            rej.info_guid.set(message.guid.value);
        }
        write_text(rej.private_data, text);
        break;
    }
    case CmKind::rep: {
        auto& rep = edit<mad::Rep>(body);
        rep.qpn.set(number(message.qpn));
        rep.eecn.set(number(message.xrc_qpn));
        rep.psn.set(message.psn);
        rep.guid.set(message.guid.value);
        rep.responder_resources = message.responder_resources;
        rep.initiator_depth = message.initiator_depth;
        rep.ack_delay = byte(message.ack_delay << kTimeoutShift);
        rep.rnr_retries = byte(message.rnr_retries << kRepRnrShift);
        break;
    }
    case CmKind::dreq: edit<mad::Dreq>(body).receiver_qpn.set(number(message.qpn)); break;
    case CmKind::lap: edit<mad::Lap>(body).receiver_qpn.set(number(message.qpn)); break;
    case CmKind::sidr_req:
        edit<mad::SidrReq>(body).pkey.set(message.pkey.value());
        edit<mad::SidrReq>(body).service.set(message.service);
        write_private_data(body + sizeof(mad::SidrReq), path, text);
        break;
    case CmKind::sidr_rep: {
        auto& rep = edit<mad::SidrRep>(body) = {.status = byte(message.reason)};
        rep.request.set(message.receiver_id);
        rep.qpn.set(number(message.qpn));
        rep.service.set(message.service);
        rep.qkey.set(message.qkey);
        write_text(rep.private_data, text);
        break;
    }
    default: break;
    }
}

std::optional<std::uint8_t> management_class_of(const Frame& frame) {
    constexpr std::size_t kOffset = offsetof(mad::Header, management_class);
    const auto bytes = frame.payload();
    if (!is_datagram(frame.bth().opcode) || bytes.size() <= kOffset || bytes.size() > kMadBytes)
        return std::nullopt;
    return bytes[kOffset];
}

bool names_ends_of(const mad::GidPair& gids, const Frame& frame) {
    return gids.sender == frame.source().bytes() && gids.receiver == frame.destination().bytes();
}

bool is_absent_or_names_ends_of(const mad::GidPair& gids, const Frame& frame) {
    return (gids.sender == mad::Gid{} && gids.receiver == mad::Gid{}) || names_ends_of(gids, frame);
}

}  // namespace

std::string_view name_of(CmKind kind) {
    constexpr std::array kNames{"REQ",  "MRA",      "REJ",      "REP", "RTU", "DREQ",
                                "DREP", "SIDR_REQ", "SIDR_REP", "LAP", "APR"};
    return kNames.at(static_cast<std::size_t>(kind) - UMAD_CM_ATTR_REQ);
}

std::optional<std::uint16_t> port_of_service(std::uint64_t service) {
    const std::uint64_t space = service >> 16U;
    if (space != RDMA_PS_TCP && space != RDMA_PS_UDP && space != RDMA_PS_IB) return std::nullopt;
    return static_cast<std::uint16_t>(service);
}

std::uint64_t rdma_cm_service(std::uint16_t port, bool datagram) {
    return (datagram ? RDMA_IB_IP_PS_UDP : RDMA_IB_IP_PS_TCP) | port;
}

std::optional<CmMessage> parse_cm(const Frame& frame) {
    if (frame.bth().opcode != IBV_OPCODE_UD_SEND_ONLY || frame.deth().qkey.get() != UMAD_QKEY ||
        frame.bth().pad_count() != 0 || frame.payload().size() != kMadBytes) {
        return std::nullopt;
    }
    const auto& header = view<mad::Header>(frame.payload().data());
    const std::uint16_t attribute = header.attribute.get();
    if (header.base_version != UMAD_BASE_VERSION || header.management_class != UMAD_CLASS_CM ||
        header.class_version != mad::kCmClassVersion || header.method != UMAD_METHOD_SEND ||
        attribute < UMAD_CM_ATTR_REQ || attribute > UMAD_CM_ATTR_APR) {
        return std::nullopt;
    }
    CmMessage message{CmKind{byte(attribute)}, header.transaction.get()};
    read_body(frame.payload().data() + sizeof header, message);
    return message;
}

bool is_other_mad(const Frame& frame) {
    const auto kind = management_class_of(frame);
    return kind && *kind != UMAD_CLASS_CM && *kind != UMAD_CLASS_SUBN_LID_ROUTED &&
           *kind != UMAD_CLASS_SUBN_DIRECTED_ROUTE;
}

std::string why_not_cm(const Frame& frame) {
    const auto kind = management_class_of(frame);
    if (!kind) return "it is not a MAD, which is one datagram of at most 256 bytes";
    if (*kind != UMAD_CLASS_CM)
        return fmt::format("it is a MAD of class {:#04x}, which is a subnet manager's", *kind);
    if (frame.bth().opcode != IBV_OPCODE_UD_SEND_ONLY || frame.payload().size() != kMadBytes)
        return "a CM message is one datagram of 256 bytes, with no immediate data";
    if (frame.deth().qkey.get() != UMAD_QKEY) return "it does not have QP 1's Q_Key";
    const auto& header = view<mad::Header>(frame.payload().data());
    return fmt::format("CM has no message of version {}.{}, method {:#04x} and attribute {:#06x}",
                       header.base_version, header.class_version, header.method,
                       header.attribute.get());
}

bool agrees_with_frame(const CmMessage& message, const Frame& frame) {
    const std::uint8_t* body = frame.payload().data() + sizeof(mad::Header);
    if (message.is_request() && message.pkey.partition() != frame.pkey().partition()) return false;
    switch (message.kind) {
    case CmKind::req:
        return is_ordinary(message.qpn) && names_ends_of(view<mad::Req>(body).primary, frame) &&
               is_absent_or_names_ends_of(view<mad::Req>(body).alternate, frame);
    case CmKind::lap: return is_absent_or_names_ends_of(view<mad::Lap>(body).alternate, frame);
    default: return true;
    }
}

std::string text_of_refusal(const Frame& frame, const CmMessage& message) {
    const std::uint8_t* body = frame.payload().data() + sizeof(mad::Header);
    const auto text = [](const auto& field) {
        return std::string(field.data(), strnlen(field.data(), field.size()));
    };
    return message.kind == CmKind::rej ? text(view<mad::Rej>(body).private_data)
                                       : text(view<mad::SidrRep>(body).private_data);
}

std::vector<std::uint8_t> build_cm(const Path& path, const CmMessage& message,
                                   std::string_view text, PKey bth_key) {
    std::array<std::uint8_t, kMadBytes> bytes{};
    auto& header = edit<mad::Header>(bytes.data());
    header = {UMAD_BASE_VERSION, UMAD_CLASS_CM, mad::kCmClassVersion, UMAD_METHOD_SEND};
    header.transaction.set(message.transaction);
    header.attribute.set(static_cast<std::uint16_t>(message.kind));
    write_body(bytes.data() + sizeof header, message, path, text);

    Deth deth{};
    deth.qkey.set(UMAD_QKEY);
    deth.source_qp.set(number(Qpn::cm));
    return build(path, {.opcode = IBV_OPCODE_UD_SEND_ONLY,
                        .qpn = Qpn::cm,
                        .pkey = bth_key,
                        .extension = bytes_of(deth),
                        .payload = bytes});
}

}  // namespace rocegate::wire
