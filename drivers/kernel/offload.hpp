#pragma once

// Linux hands a veth the work that it would leave to a NIC: checksums, and the cutting of long TCP
// and UDP packets. A NIC's GRO makes such packets too. The wire would never show them, so the
// gateway finishes that work before it judges a frame. The sender chooses every number here.
//
// Linux can finish it too, if nftables forwards each frame to a private veth, but that reached only
// 0.76 to 0.93 of this code's rate.

#include <cstdint>
#include <optional>
#include <span>

namespace rocegate::drivers {

/// struct virtio_net_hdr, whose header in Linux is not valid C++. It is in the machine's byte
/// order.
struct Offload {
    static constexpr std::uint8_t kNeedsChecksum = 1;

    std::uint8_t flags;
    std::uint8_t gso_type;
    std::uint16_t header_length;
    std::uint16_t gso_size;
    std::uint16_t checksum_start;
    std::uint16_t checksum_offset;

    bool needs_checksum() const { return (flags & kNeedsChecksum) != 0; }
    bool needs_segments() const { return gso_type != 0; }
};

/// Returns false if the checksum would lie outside the frame.
bool finish_checksum(std::span<std::uint8_t> frame, const Offload& offload);

/// Cuts a long TCP or UDP packet into frames, even inside a tunnel. DPDK's GSO library does no
/// IPv6, makes fragments of UDP, and leaves out the checksums.
class Segmenter {
public:
    /// Empty if the frame is not what `offload` says, or no real host would ask for such segments.
    /// It may move the frame's headers, and the frame must outlive the result.
    static std::optional<Segmenter> of(std::span<std::uint8_t> frame, const Offload& offload);

    bool is_done() const { return next_ >= frame_.size(); }
    /// Writes the next frame into `room`, which must hold wire::kMaxFrameBytes.
    std::span<const std::uint8_t> next(std::span<std::uint8_t> room);

private:
    /// An IP header and the header that it carries.
    struct Layer {
        std::size_t ip = 0;
        std::size_t upper = 0;
        std::uint8_t protocol = 0;
    };

    static std::optional<Layer> layer_at(std::span<const std::uint8_t> frame, std::size_t ip);
    static std::optional<Layer> inner_layer(std::span<const std::uint8_t> frame, const Layer& outer,
                                            std::size_t transport);
    void finish_layer(std::span<std::uint8_t> segment, const Layer& layer, bool is_tunnel) const;

    std::span<const std::uint8_t> frame_;
    std::optional<Layer> tunnel_;
    Layer transport_;
    std::size_t header_bytes_ = 0;
    std::size_t segment_bytes_ = 0;
    std::size_t next_ = 0;
    unsigned count_ = 0;
};

}  // namespace rocegate::drivers
