#include "control/answers.hpp"

#include <fmt/core.h>

#include "wire/refusal.hpp"

namespace rocegate::control {

using wire::CmKind;
using wire::CmMessage;

namespace {

CmMessage rejection(bool datagram) {
    return {.kind = datagram ? CmKind::sidr_rep : CmKind::rej,
            .reason = datagram ? std::uint16_t{wire::kSidrReject} : wire::kRejectConsumer};
}

}  // namespace

std::vector<std::uint8_t> build_refusal(const wire::Frame& frame, Verdict verdict, wire::PKey key) {
    const CmMessage request = *parse_cm(frame);
    CmMessage answer = rejection(request.kind == CmKind::sidr_req);
    answer.transaction = request.transaction;
    answer.receiver_id = request.sender_id;
    answer.service = request.service;
    const auto text =
        fmt::format("{}{}: {}", wire::kRefusalPrefix, name_of(verdict), meaning_of(verdict));
    return build_cm(wire::Path::of(frame).reversed(), answer, text, key);
}

std::vector<std::uint8_t> build_revocation(const cm::Connection& connection, cm::Role receiver,
                                           wire::PKey key) {
    const cm::End& to = connection.ends[receiver];
    const cm::End& from = connection.ends[other(receiver)];
    CmMessage message = rejection(connection.state == cm::State::resolving);
    message.transaction = connection.transaction;
    message.service = connection.service;
    message.sender_id = from.id;
    message.receiver_id = to.id;
    if (has_qps(connection.state)) {
        // Unlike a DREQ, this makes RDMA-CM put its QP in error, so the application cannot miss it.
        message.subject = wire::CmSubject::other;
    } else if (receiver == cm::kResponder) {
        message.reason = wire::kRejectTimeout;  // the one REJ that needs no ID of the responder's
        message.guid = from.guid;
    }
    const wire::Link link =
        receiver == cm::kResponder ? connection.link : connection.link.reversed();
    const auto text =
        fmt::format("{}revoked: the policy no longer allows this connection", wire::kRefusalPrefix);
    return build_cm({link, from.address, to.address}, message, text, key);
}

}  // namespace rocegate::control
