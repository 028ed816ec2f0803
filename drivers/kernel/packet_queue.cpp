#include "drivers/kernel/packet_queue.hpp"

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <rte_mbuf.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "datapath/mbuf.hpp"
#include "drivers/kernel/socket_option.hpp"

namespace rocegate::drivers {

namespace {

/// BIG TCP makes packets of up to 512 KiB.
constexpr std::size_t kLongestPacket = 513U << 10U;

/// Only the machine's root may go beyond net.core's limits. A container's gets what they allow.
void set_buffer(int socket, int name, int forced_name, int bytes) {
    if (setsockopt(socket, SOL_SOCKET, forced_name, &bytes, sizeof bytes) != 0)
        set_option(socket, SOL_SOCKET, name, bytes, "sizing its socket");
}

template <typename Header>
std::optional<std::uint32_t> tag_of(const Header& header, std::uint32_t status) {
    if ((status & TP_STATUS_VLAN_VALID) == 0) return std::nullopt;
    return std::uint32_t{header.tp_vlan_tpid} << 16U | header.tp_vlan_tci;
}

Verdict refusal_for(int error) {
    switch (error) {
    case EAGAIN:
    case EINTR:
    case ENOMEM: return Verdict::forward;
    case EMSGSIZE: return Verdict::oversize;
    case ENETDOWN:
    case ENXIO: return Verdict::link_down;
    default: return Verdict::tx_refused;
    }
}

}  // namespace

PacketRing PacketRing::for_mtu(unsigned mtu, std::optional<unsigned> slots) {
    constexpr unsigned kUsualBlocks = 56;
    constexpr unsigned kSlotHeader = 80;
    constexpr unsigned kLongestRoce = 4272;  // 4 KiB of payload, over IPv6, in VXLAN over IPv6
    const unsigned frame = std::clamp(mtu + ETH_HLEN + 4, unsigned{ETH_FRAME_LEN}, kLongestRoce);
    PacketRing ring{RTE_CACHE_LINE_ROUNDUP(kSlotHeader + frame), kUsualBlocks};
    if (slots) ring.blocks = (*slots + ring.slots_per_block() - 1) / ring.slots_per_block();
    return ring;
}

PacketQueue::PacketQueue(const KernelInterface& interface, PacketRing ring)
    : interface_(interface),
      socket_(interface.socket()),
      ring_(ring),
      long_frame_(kLongestPacket),
      segment_(wire::kMaxFrameBytes) {
    // Linux waits for an RCU grace period with each ring, and that time can be shared.
    auto sender = std::async(std::launch::async, [index = interface.index().value_or(-1)] {
        return std::make_unique<TaggedSender>(index);
    });
    constexpr int kOn = 1;
    // A whole TCP window of long packets. It takes memory only while they wait.
    set_buffer(socket_, SO_RCVBUF, SO_RCVBUFFORCE, 4 << 20);
    // Fewer frames than a queueing discipline holds, so that a slow link makes them wait here.
    set_buffer(socket_, SO_SNDBUF, SO_SNDBUFFORCE, 384 << 10);
    set_option(socket_, SOL_PACKET, PACKET_VERSION, int{TPACKET_V2}, "choosing its ring");
    set_option(socket_, SOL_PACKET, PACKET_VNET_HDR, kOn, "asking for offloads");
    set_option(socket_, SOL_PACKET, PACKET_COPY_THRESH, kOn, "asking for long frames");
    set_option(socket_, SOL_PACKET, PACKET_IGNORE_OUTGOING, kOn, "ignoring what is sent");
    set_option(socket_, SOL_PACKET, PACKET_RX_RING,
               tpacket_req{PacketRing::kBlockBytes, ring.blocks, ring.slot_bytes, ring.slots()},
               "making its ring");
    tagged_sender_ = sender.get();
    // The ring is the kernel's memory, which is never swapped, so it needs no lock.
    void* memory = mmap(nullptr, std::size_t{ring.blocks} * PacketRing::kBlockBytes,
                        PROT_READ | PROT_WRITE, MAP_SHARED, socket_, 0);
    if (memory == MAP_FAILED)
        throw std::system_error(errno, std::generic_category(), "mapping its ring");
    memory_ = static_cast<std::uint8_t*>(memory);
}

PacketQueue::~PacketQueue() {
    unmap_ring();
}

void PacketQueue::unmap_ring() {
    if (memory_ == nullptr) return;
    munmap(std::exchange(memory_, nullptr), std::size_t{ring_.blocks} * PacketRing::kBlockBytes);
}

void PacketQueue::start(rte_mempool* pool) {
    pool_ = pool;
    // To bind() the index 0 means every interface.
    const int index = interface_.index().value_or(-1);
    const sockaddr_ll address{AF_PACKET, htobe16(ETH_P_ALL), index};
    if (bind(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
        throw std::system_error(errno, std::generic_category(), "binding its socket");
    // Linux undoes this when the socket closes.
    set_option(socket_, SOL_PACKET, PACKET_ADD_MEMBERSHIP, packet_mreq{index, PACKET_MR_PROMISC},
               "making it promiscuous");
}

std::uint16_t PacketQueue::start_in_group(rte_mempool* pool, std::optional<std::uint16_t> group) {
    // Until it has joined, it would get a copy of the others' frames.
    sock_filter takes_nothing{BPF_RET | BPF_K, 0, 0, 0};
    set_option(socket_, SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{1, &takes_nothing}, "filtering");
    start(pool);
    const unsigned mode = PACKET_FANOUT_HASH | (group ? 0 : PACKET_FANOUT_FLAG_UNIQUEID);
    unsigned fanout = mode << 16U | group.value_or(0);
    set_option(socket_, SOL_PACKET, PACKET_FANOUT, fanout, "spreading it over queues");
    socklen_t size = sizeof fanout;
    getsockopt(socket_, SOL_PACKET, PACKET_FANOUT, &fanout, &size);
    set_option(socket_, SOL_SOCKET, SO_DETACH_FILTER, 0, "filtering");
    return static_cast<std::uint16_t>(fanout);
}

tpacket2_hdr& PacketQueue::slot_at(unsigned block, unsigned slot_in_block) const {
    return *reinterpret_cast<tpacket2_hdr*>(memory_ + std::size_t{block} * PacketRing::kBlockBytes +
                                            std::size_t{slot_in_block} * ring_.slot_bytes);
}

std::size_t PacketQueue::receive(std::span<rte_mbuf*> frames) {
    if (source_.load(std::memory_order_relaxed) != Source::ring) [[unlikely]]
        return receive_without_ring(frames);
    std::size_t count = 0;
    // The turns are counted, so that frames which come to nothing cannot hold the worker here.
    for (std::size_t turn = 0; turn < frames.size(); ++turn) {
        rte_mbuf* mbuf = nullptr;
        if (segmenter_) [[unlikely]] {
            mbuf = take_segment();
        } else {
            tpacket2_hdr& header = slot_at(block_, slot_in_block_);
            const std::atomic_ref status(header.tp_status);
            const std::uint32_t bits = status.load(std::memory_order_acquire);
            if ((bits & TP_STATUS_USER) == 0) break;
            mbuf = take(header, bits);
            status.store(TP_STATUS_KERNEL, std::memory_order_release);
            if (++slot_in_block_ == ring_.slots_per_block()) {
                slot_in_block_ = 0;
                block_ = (block_ + 1) % ring_.blocks;
            }
        }
        if (mbuf != nullptr) frames[count++] = mbuf;
    }
    return count;
}

/// Returns null if the frame is lost, or has gone to the segmenter.
rte_mbuf* PacketQueue::take(tpacket2_hdr& header, std::uint32_t status) {
    auto* start = reinterpret_cast<std::uint8_t*>(&header);
    std::span frame(start + header.tp_mac, header.tp_snaplen);
    const auto offload = wire::load_raw<Offload>(frame.data() - sizeof(Offload));
    if ((status & TP_STATUS_COPY) != 0) frame = read_long_frame();
    // A group of sockets does not heed PACKET_IGNORE_OUTGOING.
    if (wire::load_raw<sockaddr_ll>(start + TPACKET_ALIGN(sizeof header)).sll_pkttype ==
        PACKET_OUTGOING)
        return nullptr;
    if (frame.size() != header.tp_len) [[unlikely]] {
        missed_.add();
        return nullptr;
    }
    tag_ = tag_of(header, status);
    return finish(frame, offload);
}

std::size_t PacketQueue::receive_without_ring(std::span<rte_mbuf*> frames) {
    const Source source = source_.load(std::memory_order_acquire);
    if (source == Source::stuck_ring) source_.store(Source::none, std::memory_order_release);
    std::size_t count = 0;
    for (std::size_t turn = 0; source == Source::socket && turn < frames.size(); ++turn) {
        const auto mbuf = segmenter_ ? take_segment() : take_from_socket();
        if (!mbuf) break;
        if (*mbuf != nullptr) frames[count++] = *mbuf;
    }
    return count;
}

/// Empty if no frame is waiting, and otherwise as take().
std::optional<rte_mbuf*> PacketQueue::take_from_socket() {
    Offload offload{};
    sockaddr_ll from{};
    std::array parts{iovec{&offload, sizeof offload}, iovec{&long_frame_[0], kLongestPacket}};
    alignas(cmsghdr) std::array<std::uint8_t, CMSG_SPACE(sizeof(tpacket_auxdata))> control{};
    msghdr message{&from, sizeof from, parts.data(), parts.size(), control.data(), control.size()};
    const ssize_t size = recvmsg(socket_, &message, MSG_DONTWAIT);
    if (size < 0 && errno != EINVAL) return std::nullopt;
    if (from.sll_pkttype == PACKET_OUTGOING) return nullptr;
    // With EINVAL, Linux has dropped a packet that it cannot describe.
    if (size < static_cast<ssize_t>(sizeof offload) || (message.msg_flags & MSG_TRUNC) != 0) {
        missed_.add();
        return nullptr;
    }
    const auto about = wire::load_raw<tpacket_auxdata>(&control[CMSG_LEN(0)]);
    tag_ = tag_of(about, about.tp_status);
    return finish(std::span(&long_frame_[0], size - sizeof offload), offload);
}

rte_mbuf* PacketQueue::take_segment() {
    Segmenter& segmenter = segmenter_.value();
    rte_mbuf* mbuf = copy_to_mbuf(segmenter.next({&segment_[0], wire::kMaxFrameBytes}));
    if (segmenter.is_done()) segmenter_.reset();
    return mbuf;
}

inline rte_mbuf* PacketQueue::finish(std::span<std::uint8_t> frame, const Offload& offload) {
    if (offload.needs_segments()) [[unlikely]] {
        // The slot goes back to Linux before the last segment is made.
        if (frame.data() != &long_frame_[0])
            std::memmove(&long_frame_[0], frame.data(), frame.size());
        segmenter_ = Segmenter::of({&long_frame_[0], frame.size()}, offload);
        if (!segmenter_) unusable_.add();
        return nullptr;
    }
    if (frame.size() < ETH_HLEN || (offload.needs_checksum() && !finish_checksum(frame, offload))) {
        unusable_.add();
        return nullptr;
    }
    return copy_to_mbuf(frame);
}

std::span<std::uint8_t> PacketQueue::read_long_frame() {
    Offload known{};
    std::array parts{iovec{&known, sizeof known}, iovec{&long_frame_[0], kLongestPacket}};
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    ssize_t size = recvmsg(socket_, &message, MSG_DONTWAIT);
    // The socket reports once that its interface has been down.
    while (size < 0 && errno == ENETDOWN) size = recvmsg(socket_, &message, MSG_DONTWAIT);
    if (size < static_cast<ssize_t>(sizeof known)) return {};
    return {&long_frame_[0], size - sizeof known};
}

rte_mbuf* PacketQueue::copy_to_mbuf(std::span<const std::uint8_t> frame) {
    constexpr std::size_t kMacs = offsetof(wire::Ethernet, type);
    rte_mbuf* mbuf = datapath::mbuf_of(pool_, frame);
    if (mbuf == nullptr) {
        missed_.add();
    } else if (tag_) {
        char* head = rte_pktmbuf_prepend(mbuf, sizeof(wire::VlanTag));
        std::memcpy(head, frame.data(), kMacs);
        wire::edit<wire::Be32>(reinterpret_cast<std::uint8_t*>(head) + kMacs).set(*tag_);
    }
    return mbuf;
}

/// It uses no transmit ring, since one frame that Linux refuses would stop that for good.
std::size_t PacketQueue::transmit(std::span<rte_mbuf*> frames) {
    static Offload nothing_left{};
    std::array<mmsghdr, datapath::kBurst> messages;
    std::array<iovec, 4 * datapath::kBurst> parts;
    refusal_ = Verdict::forward;
    std::size_t count = 0;
    for (std::size_t used = 0; count < std::min(frames.size(), messages.size()) &&
                               used + frames[count]->nb_segs < parts.size();
         ++count) {
        messages[count] = {{.msg_iov = &parts[used], .msg_iovlen = frames[count]->nb_segs + 1U}};
        parts[used++] = {&nothing_left, sizeof nothing_left};
        for (const rte_mbuf* part = frames[count]; part != nullptr; part = part->next)
            parts[used++] = {rte_pktmbuf_mtod(part, void*), part->data_len};
    }
    std::size_t sent = 0;
    for (bool may_be_stale = true; sent < count;) {
        // It gives an error only for its first message.
        const int result =
            sendmmsg(socket_, &messages[sent], static_cast<unsigned>(count - sent), MSG_DONTWAIT);
        if (result > 0) {
            sent += result;
            continue;
        }
        const int error = errno == EMSGSIZE ? send_tagged(*frames[sent]) : errno;
        if (error == 0) {
            ++sent;
        } else if (error != ENETDOWN || !std::exchange(may_be_stale, false)) {
            refusal_ = refusal_for(error);
            break;
        }
    }
    rte_pktmbuf_free_bulk(frames.data(), static_cast<unsigned>(sent));
    return sent;
}

int PacketQueue::send_tagged(const rte_mbuf& frame) {
    return TaggedSender::is_for(frame, mtu_.get()) ? tagged_sender_->send(frame) : EMSGSIZE;
}

void PacketQueue::read_statistics() {
    tpacket_stats since_last{};
    socklen_t size = sizeof since_last;
    getsockopt(socket_, SOL_PACKET, PACKET_STATISTICS, &since_last, &size);
    by_kernel_.stored += since_last.tp_packets - since_last.tp_drops;
    by_kernel_.dropped += since_last.tp_drops;
}

PortLosses PacketQueue::losses() {
    const std::lock_guard lock(ring_watch_mutex_);
    read_statistics();
    return {by_kernel_.dropped + missed_.get(), unusable_.get(), 0};
}

/// A new ring would get stuck at the sender's next such packet, so the queue does without.
bool PacketQueue::keep_up() {
    mtu_.set(interface_.mtu().value_or(0));
    const Source source = source_;
    if (source == Source::none) {
        unmap_ring();
        set_option(socket_, SOL_PACKET, PACKET_AUXDATA, 1, "asking for tags");
        set_option(socket_, SOL_PACKET, PACKET_RX_RING, tpacket_req{}, "giving up its ring");
        source_ = Source::socket;
        return true;
    }
    if (source == Source::ring) {
        const std::lock_guard lock(ring_watch_mutex_);
        const auto next = static_cast<unsigned>(by_kernel_.stored % ring_.slots());
        tpacket2_hdr& header =
            slot_at(next / ring_.slots_per_block(), next % ring_.slots_per_block());
        by_kernel_.has_room = (std::atomic_ref(header.tp_status).load() & TP_STATUS_USER) == 0;
        read_statistics();
        if (ring_watch_.is_stuck(by_kernel_)) source_ = Source::stuck_ring;
    }
    return false;
}

}  // namespace rocegate::drivers
