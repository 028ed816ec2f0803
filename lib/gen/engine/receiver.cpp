#include "gen/engine/receiver.hpp"

#include <linux/if_ether.h>

#include "wire/checksum.hpp"
#include "wire/icrc.hpp"
#include "wire/parser.hpp"
#include "wire/rewrite.hpp"

namespace rocegate::gen {

namespace {

FrameClass class_of(std::uint8_t opcode) {
    if (opcode == wire::kOpcodeCnp) return kCnp;
    return wire::is_acknowledge(opcode) || opcode == IBV_OPCODE_RC_ATOMIC_ACKNOWLEDGE ? kAck
                                                                                      : kData;
}

}  // namespace

void Receiver::receive(std::uint8_t port, std::span<std::uint8_t> bytes, Time now) {
    wire::Frame frame;
    const bool is_well_formed = wire::parse(bytes, frame) == Verdict::forward;
    const std::uint16_t meant_as =
        frame.is_roce() && flows_.profile().is_local() ? frame.udp().source_port.get() : 0;
    if (meant_as == kFloodPort) return;  // the gateway may pass it, answer it or drop it
    if (meant_as == kFaultPort) {
        ++arrivals_.leaked;
    } else if (is_well_formed && !frame.is_roce()) {
        receive_other(port, bytes);
    } else if (!is_well_formed || !has_good_icrc(frame)) {
        ++arrivals_.damaged;
    } else if (frame.qpn() == wire::Qpn::cm || meant_as == kLearningPort) {
        signalling_.on_handshake(port, frame);
    } else {
        receive_data(port, bytes.data(), frame, now);
    }
}

void Receiver::receive_other(std::uint8_t port, std::span<const std::uint8_t> bytes) {
    if (const auto message = wire::parse_discovery(bytes))
        return signalling_.on_discovery(port, *message);
    const bool is_pause = bytes.size() >= sizeof(wire::Ethernet) &&
                          wire::view<wire::Ethernet>(bytes.data()).type.get() == ETH_P_PAUSE;
    ++(is_pause ? arrivals_.pauses : arrivals_.stray);
}

void Receiver::receive_data(std::uint8_t port, std::uint8_t* bytes, const wire::Frame& frame,
                            Time now) {
    const auto [index, sender] = flows_.owner_of(frame.qpn());
    if (index >= flows_.size()) {
        ++arrivals_.stray;
        return;
    }
    const Flow& flow = flows_[index];
    const Flows::Hosts& hosts = flows_.hosts_of(flow);
    const wire::Path& path = hosts.pair.paths[sender];
    const bool has_source = frame.source() == path.source;
    const bool has_destination = frame.destination() == path.destination;
    if (!has_source || !has_destination ||
        frame.ethernet().destination != hosts.pair.paths[other(sender)].link.source) {
        // Other people's traffic may have the same QP number.
        const bool is_own = has_source || has_destination ||
                            frame.udp().source_port.get() == flow.qp_fields[sender].udp_source_port;
        ++(is_own ? arrivals_.misaddressed : arrivals_.stray);
    } else if (port != hosts.pair.ports[other(sender)]) {
        ++arrivals_.wrong_port;
    } else if (!frame.ipv6 && wire::ones_sum({frame.ip(), sizeof(wire::Ipv4)}) != 0xffff) {
        ++arrivals_.bad_checksum;
    } else if (frame.pkey() != wire::kDefaultPKey && frame.pkey() != hosts.pair.real_keys[sender]) {
        ++arrivals_.altered;
    } else {
        if (frame.pkey() != wire::kDefaultPKey) restamp(bytes, frame, wire::kDefaultPKey);
        if (engine_.receive(index, sender, frame, now)) count_marks(hosts, sender, frame);
    }
}

void Receiver::count_marks(const Flows::Hosts& hosts, Side sender, const wire::Frame& frame) {
    ++arrivals_.good;
    const unsigned sent = hosts.headers[sender][class_of(frame.bth().opcode)].traffic_class();
    const bool is_marked = frame.ecn() == wire::kCongestionExperienced;
    if (!is_marked && (frame.dscp() << 2U | frame.ecn()) == sent) return;
    arrivals_.marked += is_marked ? 1 : 0;
    if (!flows_.profile().is_local()) return;  // what the peer has sent is not known
    arrivals_.ecn_cleared += !is_marked && frame.ecn() != (sent & 3U) ? 1 : 0;
    arrivals_.remarked += frame.dscp() != sent >> 2U ? 1 : 0;
}

}  // namespace rocegate::gen
