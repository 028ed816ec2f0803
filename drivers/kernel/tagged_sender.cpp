#include "drivers/kernel/tagged_sender.hpp"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <rte_mbuf.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "drivers/kernel/offload.hpp"
#include "drivers/kernel/socket_option.hpp"
#include "wire/headers.hpp"

namespace rocegate::drivers {

namespace {

constexpr unsigned kRingBytes = 128U << 10U;
constexpr unsigned kDataAt = TPACKET_ALIGN(sizeof(tpacket2_hdr));
constexpr unsigned kSlotSize = TPACKET_ALIGN(kDataAt + sizeof(Offload) + wire::kMaxFrameBytes);
constexpr unsigned kSlotCount = kRingBytes / kSlotSize;

}  // namespace

/// With protocol 0 it receives nothing.
TaggedSender::TaggedSender(int interface)
    : socket_(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), "a packet socket") {
    const int own = socket_.get();
    set_option(own, SOL_PACKET, PACKET_VERSION, int{TPACKET_V2}, "choosing its ring");
    set_option(own, SOL_PACKET, PACKET_VNET_HDR, 1, "asking for offloads");
    set_option(own, SOL_PACKET, PACKET_TX_RING, tpacket_req{kRingBytes, 1, kSlotSize, kSlotCount},
               "making its ring");
    const sockaddr_ll address{.sll_family = AF_PACKET, .sll_ifindex = interface};
    if (bind(own, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
        throw std::system_error(errno, std::generic_category(), "binding its socket");
    void* memory = mmap(nullptr, kRingBytes, PROT_READ | PROT_WRITE, MAP_SHARED, own, 0);
    if (memory == MAP_FAILED)
        throw std::system_error(errno, std::generic_category(), "mapping its ring");
    memory_ = static_cast<std::uint8_t*>(memory);
}

TaggedSender::~TaggedSender() {
    munmap(memory_, kRingBytes);
}

bool TaggedSender::is_for(const rte_mbuf& frame, unsigned mtu) {
    return frame.data_len >= ETH_HLEN && frame.pkt_len <= wire::kMaxFrameBytes &&
           frame.pkt_len <= mtu + ETH_HLEN + sizeof(wire::VlanTag) &&
           rte_pktmbuf_mtod(&frame, const wire::Ethernet*)->type.get() == ETH_P_8021AD;
}

int TaggedSender::send(const rte_mbuf& frame) {
    std::uint8_t* const slot = memory_ + std::size_t{next_slot_} * kSlotSize;
    auto& header = *reinterpret_cast<tpacket2_hdr*>(slot);
    const std::atomic_ref status(header.tp_status);
    if ((status.load(std::memory_order_acquire) & TP_STATUS_SENDING) != 0) return EAGAIN;
    // Linux copies what this calls the header, and so keeps no reference to the slot.
    const Offload offload{.header_length = static_cast<std::uint16_t>(frame.pkt_len)};
    std::memcpy(slot + kDataAt, &offload, sizeof offload);
    std::uint8_t* end = slot + kDataAt + sizeof offload;
    for (const rte_mbuf* part = &frame; part != nullptr; part = part->next)
        end = std::copy_n(rte_pktmbuf_mtod(part, const std::uint8_t*), part->data_len, end);
    header.tp_len = static_cast<std::uint32_t>(sizeof offload + frame.pkt_len);
    status.store(TP_STATUS_SEND_REQUEST, std::memory_order_release);
    const int error = ::send(socket_.get(), nullptr, 0, MSG_DONTWAIT) < 0 ? errno : EAGAIN;
    // Linux stays at a slot that it has refused, and would try that frame for ever.
    if ((status.load(std::memory_order_acquire) &
         (TP_STATUS_SEND_REQUEST | TP_STATUS_WRONG_FORMAT)) != 0) {
        status.store(TP_STATUS_AVAILABLE, std::memory_order_release);
        return error;
    }
    next_slot_ = (next_slot_ + 1) % kSlotCount;
    return 0;
}

}  // namespace rocegate::drivers
