#include "drivers/port/port_needs.hpp"

#include <algorithm>
#include <bit>

#include "drivers/eal/pool.hpp"

namespace rocegate::drivers {

Rings rings_for(const PortNeeds& needs, std::uint32_t megabits, unsigned queues) {
    constexpr std::uint64_t kShortestFrameBits = 672;  // with the preamble and the gap
    constexpr std::chrono::microseconds kTimerSlack{50};
    // No worker keeps up with more, so a longer ring would only overflow later.
    constexpr std::uint64_t kMostFramesPerMicrosecond = 32;
    const std::uint64_t pause = needs.naps ? (kLongestNap + kTimerSlack).count() : 0;
    const auto arrivals = static_cast<unsigned>(
        std::min(pause * megabits / kShortestFrameBits, pause * kMostFramesPerMicrosecond));
    const unsigned enough = std::max(kUsualDescriptors, std::bit_ceil(arrivals));
    return {queues, needs.options.rx_descriptors.value_or(enough),
            needs.options.tx_descriptors.value_or(kUsualDescriptors)};
}

std::uint64_t mbufs_for(const PortSpec& spec, const PortNeeds& needs, const Rings& rings) {
    // A receive ring, and the transmit ring of the port that the frames go to.
    const std::uint64_t per_queue =
        std::max(rings.rx_descriptors, kUsualDescriptors) * rings.mbufs_per_descriptor +
        std::max(rings.tx_descriptors, kUsualDescriptors);
    const std::uint64_t in_rings = spec.mbufs_kept + per_queue * rings.queues;
    if (!shares_pool(spec, needs)) return in_rings + shared_mbufs_for(needs);
    return spec.copies ? 0 : in_rings;
}

std::uint64_t shared_mbufs_for(const PortNeeds& needs) {
    const SharedPoolNeeds shared = needs.options.shared_pool.value_or(SharedPoolNeeds{});
    return std::uint64_t{needs.workers} *
               (needs.mbufs_held + shared.per_worker + 2 * Pool::kCacheSize) +
           shared.between_threads + (needs.workers > 1 ? shared.between_workers : 0);
}

std::uint64_t own_mbufs_for(const std::vector<PortSpec>& ports, const PortNeeds& needs) {
    // They wait only in transmit rings, and a port that copies has none.
    const std::size_t rings = needs.options.shared_pool
                                  ? 1 + std::ranges::count(ports, false, &PortSpec::copies)
                                  : ports.size();
    return needs.options.own_pool.per_port * rings;
}

}  // namespace rocegate::drivers
