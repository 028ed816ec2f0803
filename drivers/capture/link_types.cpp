#include "drivers/capture/link_types.hpp"

#include <pcap/pcap.h>
#include <pcap/sll.h>

#include <optional>

#include "wire/headers.hpp"

namespace rocegate::drivers {

namespace {

using Captured = std::span<const std::uint8_t>;

constexpr int kLinkTypeRaw = 101;  // in files, where libpcap says DLT_RAW
constexpr std::size_t kErfTypeAt = 8;

/// Where a frame's content begins, and what it is.
struct Content {
    enum class Kind : std::uint8_t { ethernet, ip, typed };

    std::size_t offset = 0;
    Kind kind = Kind::ethernet;
    std::size_t type_at = 0;    // of the Ethertype
    std::size_t source_at = 0;  // of the MAC, if it is not 0
};

std::size_t little_16(Captured bytes, std::size_t offset) {
    return offset + 2 > bytes.size() ? SIZE_MAX / 2 : bytes[offset] | bytes[offset + 1] << 8U;
}

/// Endace's records, which ibdump writes too.
std::optional<Content> inside_erf(Captured bytes) {
    std::size_t offset = 16;
    if (bytes.size() < offset) return Content{offset};
    for (std::size_t flag = kErfTypeAt; flag < bytes.size() && (bytes[flag] & 0x80U) != 0;
         offset += 8)
        flag = offset;
    switch (bytes[kErfTypeAt] & 0x7fU) {
    case 2:
    case 11:
    case 16:
    case 20: return Content{offset + 2};
    case 22:
    case 23: return Content{offset, Content::Kind::ip};
    default: return std::nullopt;
    }
}

/// Netfilter's log is a list of attributes, of which one is the packet.
Content inside_nflog(Captured bytes) {
    constexpr std::size_t kPayload = 9;
    std::size_t at = 4;
    while (at < bytes.size() && little_16(bytes, at + 2) != kPayload)
        at += std::max<std::size_t>(4, (little_16(bytes, at) + 3) / 4 * 4);
    return {at + 4, Content::Kind::ip};
}

std::optional<Content> content_of(int link_type, Captured bytes) {
    using enum Content::Kind;
    switch (link_type) {
    case DLT_EN10MB: return Content{};
    case DLT_NETANALYZER: return Content{4};
    case DLT_ETHERNET_MPACKET: return Content{8};
    case DLT_NETANALYZER_TRANSPARENT: return Content{12};
    case DLT_PPI:
        if (bytes.size() >= 8 && little_16(bytes, 4) != DLT_EN10MB) return std::nullopt;
        return Content{little_16(bytes, 2)};
    case DLT_ERF: return inside_erf(bytes);
    case DLT_RAW:
    case kLinkTypeRaw:
    case DLT_IPV4:
    case DLT_IPV6: return Content{0, ip};
    case DLT_NULL:
    case DLT_LOOP: return Content{4, ip};
    case DLT_NFLOG: return inside_nflog(bytes);
    case DLT_C_HDLC: return Content{4, typed, 2};
    case DLT_LINUX_SLL:
        return Content{sizeof(sll_header), typed, offsetof(sll_header, sll_protocol),
                       offsetof(sll_header, sll_addr)};
    case DLT_LINUX_SLL2:
        return Content{sizeof(sll2_header), typed, offsetof(sll2_header, sll2_protocol),
                       offsetof(sll2_header, sll2_addr)};
    default: return std::nullopt;
    }
}

}  // namespace

LinkHeader to_ethernet(int link_type, Captured bytes, std::vector<std::uint8_t>& frame) {
    const auto content = content_of(link_type, bytes);
    const Content found = content.value_or(Content{});
    frame.clear();
    if (found.offset < bytes.size()) {
        if (found.kind != Content::Kind::ethernet) {
            frame.resize(sizeof(wire::Ethernet));
            auto& header = wire::edit<wire::Ethernet>(frame.data());
            header.type.set(bytes[found.offset] >> 4U == 6 ? wire::kEtherIpv6 : wire::kEtherIpv4);
            if (found.kind == Content::Kind::typed)
                header.type = wire::view<wire::Be16>(&bytes[found.type_at]);
            if (found.source_at != 0)
                header.source = wire::view<wire::Mac>(&bytes[found.source_at]);
        }
        frame.insert(frame.end(), bytes.begin() + static_cast<std::ptrdiff_t>(found.offset),
                     bytes.end());
    }
    if (!content) return LinkHeader::unknown;
    return found.kind == Content::Kind::ethernet ? LinkHeader::ethernet : LinkHeader::made_up;
}

bool is_infiniband(int link_type, Captured bytes) {
    constexpr unsigned kErfPacket = 21;
    constexpr unsigned kErfLinkPacket = 25;
    if (link_type != DLT_ERF || bytes.size() <= kErfTypeAt) return link_type == DLT_INFINIBAND;
    const unsigned type = bytes[kErfTypeAt] & 0x7fU;
    return type == kErfPacket || type == kErfLinkPacket;
}

std::string name_of_link_type(int link_type) {
    return pcap_datalink_val_to_description_or_dlt(link_type);
}

}  // namespace rocegate::drivers
