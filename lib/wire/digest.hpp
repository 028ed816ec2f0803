#pragma once

#include <optional>

#include "base/time.hpp"
#include "wire/vxlan.hpp"

namespace rocegate::wire {

/// What the analysis of flows needs of a RoCE frame.
struct Digest {
    static constexpr std::uint32_t kVni = 1U << 24U;
    /// In a pause's `detail`, above the bits of PFC's eight priorities.
    static constexpr std::uint32_t kWholeLink = 1U << 8U;

    enum Flag : std::uint16_t {
        kHasBadIcrc = 1U << 0U,
        kLacksExtension = 1U << 1U,  // the headers behind the BTH were cut off
        kLacksPayload = 1U << 2U,
        kLacksLink = 1U << 3U,    // its MAC and VLAN are made up
        kHasMessage = 1U << 4U,   // its CM message goes with it
        kFollowsMiss = 1U << 5U,  // frames before it were not analysed
        kHasOwnId = 1U << 6U,     // its sender gives each packet another IP ID
        kLacksCopy = 1U << 7U,    // the frames around it come several times, and it does not
        // A digest with one of these flags stands for no new RoCE frame.
        kIsCopy = 1U << 8U,
        kIsPause = 1U << 9U,
        kDroppedByRate = 1U << 10U,
        kSlowedByRate = 1U << 11U,  // delayed or marked
    };

    IpAddress source;
    IpAddress destination;
    std::uint32_t scope;  // its VLAN, or kVni with its VNI
    Qpn qpn;
    Time time;
    std::uint32_t psn_word;  // with the AckReq bit
    std::uint32_t detail;    // a READ's length, an AETH's syndrome, or what a pause stops
    std::uint16_t size;
    std::uint16_t payload_size;
    std::uint16_t flags;
    std::uint16_t ip_id;  // 0 in IPv6
    std::uint16_t udp_source_port;
    std::uint16_t content;  // a hash of the eight bytes behind the BTH
    Mac source_mac;
    PKey pkey;
    std::uint8_t opcode;
    std::uint8_t traffic_class;  // as the network's queues see it
    std::uint8_t inner_dscp;
    std::uint8_t hop_limit;

    /// Empty unless the frame is a PFC or 802.3x frame that stops some traffic.
    static std::optional<Digest> of_pause(std::span<const std::uint8_t> bytes, Time now);

    [[gnu::always_inline]] void take(const Frame& frame, std::size_t frame_size, Time now) {
        source = frame.source();
        destination = frame.destination();
        scope = frame.vlan();
        qpn = frame.qpn();
        time = now;
        psn_word = view<Be32>(&frame.bth().ack_request).get();
        opcode = frame.bth().opcode;
        detail = *frame.extension();  // at least the ICRC is there
        // XRC has another header in front of the RETH, so the length is found from behind.
        if (frame.operation() == kRead) detail = view<Be32>(frame.payload().data() - 4).get();
        size = static_cast<std::uint16_t>(frame_size);
        payload_size = static_cast<std::uint16_t>(frame.payload().size());
        flags = 0;
        ip_id = frame.ipv6 ? 0 : view<Ipv4>(frame.ip()).id.get();
        hop_limit = frame.ipv6 ? view<Ipv6>(frame.ip()).hop_limit : view<Ipv4>(frame.ip()).ttl;
        udp_source_port = frame.udp().source_port.get();
        content = hash_of_content(frame);
        inner_dscp = static_cast<std::uint8_t>(frame.dscp());
        traffic_class = static_cast<std::uint8_t>(inner_dscp << 2U | frame.ecn());
        source_mac = frame.ethernet().source;
        pkey = frame.pkey();
        if (!frame.is_tunnelled()) [[likely]]
            return;
        scope = kVni | vni_before(frame.link());
        const Frame outer = outer_packet(frame);
        put_in_tunnel(static_cast<std::uint8_t>(outer.dscp() << 2U | outer.ecn()));
    }

    /// Queues go by the outer DSCP, and the tunnel's end passes an outer mark on (RFC 6040).
    void put_in_tunnel(std::uint8_t outer_class) {
        traffic_class = is_marked() ? outer_class | kCongestionExperienced : outer_class;
    }

    bool has(Flag flag) const { return (flags & flag) != 0; }
    bool is_new_frame() const { return flags < kIsCopy; }
    bool is_marked() const { return (traffic_class & 3U) == kCongestionExperienced; }
    unsigned dscp() const { return traffic_class >> 2U; }
    std::uint32_t psn() const { return psn_word & 0xffffffU; }
    bool wants_ack() const { return psn_word >> 31U != 0; }
    /// A READ, an atomic and a FLUSH are answered by responses of their own, and not by later ACKs.
    bool needs_response() const { return (operation() & (kRead | kAtomic | kFlush)) != 0; }
    /// Whether its IP ID shows that, of its sender's frame with this one.
    bool was_sent_before(std::uint16_t other_id) const {
        constexpr std::uint16_t kMostIdsBetween = 4096;
        const auto older_by = static_cast<std::uint16_t>(other_id - ip_id);
        return has(kHasOwnId) && older_by > 0 && older_by < kMostIdsBetween;
    }
    Aeth aeth() const { return {static_cast<std::uint8_t>(detail)}; }
    bool is_nak() const { return is_acknowledge(opcode) && aeth().is_nak(); }
    /// MRC reorders by design and recovers by SACKs, so RC's rules say nothing about it.
    Operation operation() const { return is_mrc(opcode) ? kVendor : kOpcodes[opcode].operation; }

private:
    static std::uint16_t hash_of_content(const Frame& frame) {
        if (frame.icrc() - frame.extension() < 8) return 0;
        const auto bytes = load_raw<std::uint64_t>(frame.extension());
        return static_cast<std::uint16_t>(bytes * 0x9e3779b97f4a7c15U >> 48U);
    }
};

}  // namespace rocegate::wire
