#pragma once

#include <linux/if_packet.h>

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "base/pages.hpp"
#include "base/relaxed.hpp"
#include "drivers/kernel/interface.hpp"
#include "drivers/kernel/offload.hpp"
#include "drivers/kernel/ring_watch.hpp"
#include "drivers/kernel/tagged_sender.hpp"
#include "drivers/port/port_losses.hpp"
#include "wire/verdict.hpp"

struct rte_mbuf;
struct rte_mempool;

namespace rocegate::drivers {

/// The size of a receive ring.
struct PacketRing {
    /// A multiple of every page size.
    static constexpr unsigned kBlockBytes = 64U << 10U;

    /// A slot holds any RoCE frame that the MTU allows. Without `slots` the ring takes 3.5 MiB.
    static PacketRing for_mtu(unsigned mtu, std::optional<unsigned> slots);

    unsigned slots_per_block() const { return kBlockBytes / slot_bytes; }
    unsigned slots() const { return blocks * slots_per_block(); }

    unsigned slot_bytes;
    unsigned blocks;
};

/// One packet socket, as a receive queue and a transmit queue. Frames arrive in a ring that it
/// shares with Linux, and the few that are too long for a slot wait in the socket. It gives them
/// out as the wire would have carried them. If the ring gets stuck, all frames come by the socket.
class PacketQueue {
public:
    /// It receives nothing before start(). Throws std::system_error.
    PacketQueue(const KernelInterface& interface, PacketRing ring);
    ~PacketQueue();
    PacketQueue(const PacketQueue&) = delete;
    PacketQueue& operator=(const PacketQueue&) = delete;

    /// Throws std::system_error.
    void start(rte_mempool* pool);
    /// Starts it as one of several that share the interface's flows. The first is given no group.
    /// Returns the group.
    std::uint16_t start_in_group(rte_mempool* pool, std::optional<std::uint16_t> group);

    // Each of these two is for one worker.
    std::size_t receive(std::span<rte_mbuf*> frames);
    std::size_t transmit(std::span<rte_mbuf*> frames);
    /// Why the latest transmit() stopped, or `forward` if it only lacked room. It answers once.
    Verdict refusal() { return std::exchange(refusal_, Verdict::forward); }

    /// Starts to close what it sends with. Linux takes a while, and the result waits for that.
    std::jthread close_sender() {
        return std::jthread([own = std::move(tagged_sender_)]() mutable { own.reset(); });
    }

    // For other threads.
    PortLosses losses();
    /// To be called several times a second. Returns whether it has just given up its ring. Throws
    /// std::system_error.
    bool keep_up();

private:
    /// The worker lets go of the ring before another thread unmaps it.
    enum class Source : std::uint8_t { ring, stuck_ring, none, socket };

    tpacket2_hdr& slot_at(unsigned block, unsigned slot_in_block) const;
    std::size_t receive_without_ring(std::span<rte_mbuf*> frames);
    std::optional<rte_mbuf*> take_from_socket();
    rte_mbuf* take_segment();
    rte_mbuf* finish(std::span<std::uint8_t> frame, const Offload& offload);
    /// Returns 0 or an errno.
    int send_tagged(const rte_mbuf& frame);
    void read_statistics();
    void unmap_ring();
    rte_mbuf* take(tpacket2_hdr& header, std::uint32_t status);
    std::span<std::uint8_t> read_long_frame();
    rte_mbuf* copy_to_mbuf(std::span<const std::uint8_t> frame);

    const KernelInterface& interface_;
    int socket_;
    PacketRing ring_;
    std::uint8_t* memory_ = nullptr;
    rte_mempool* pool_ = nullptr;
    std::atomic<Source> source_{Source::ring};
    unsigned block_ = 0;
    unsigned slot_in_block_ = 0;
    /// Linux takes the outer tag out of a frame.
    std::optional<std::uint32_t> tag_;
    std::optional<Segmenter> segmenter_;
    PagedArray<std::uint8_t> long_frame_;
    PagedArray<std::uint8_t> segment_;
    Counter missed_;
    Counter unusable_;
    std::mutex ring_watch_mutex_;  // for the next two
    RingWatch::Reading by_kernel_;
    RingWatch ring_watch_;
    alignas(kCacheLine) Verdict refusal_ = Verdict::forward;
    Relaxed<unsigned> mtu_;
    std::unique_ptr<TaggedSender> tagged_sender_;
};

}  // namespace rocegate::drivers
