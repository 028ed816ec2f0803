#pragma once

#include <chrono>
#include <cstdint>

#include "drivers/port/port_spec.hpp"

namespace rocegate::drivers {

/// The longest that an idle worker sleeps.
inline constexpr std::chrono::microseconds kLongestNap{200};

inline constexpr unsigned kUsualDescriptors = 1024;
/// With scatter, bnxt fills an aggregation ring four times the size of each receive ring.
inline constexpr unsigned kMostMbufsPerDescriptor = 5;

/// What the program asks of every port.
struct PortNeeds {
    PortOptions options;
    unsigned workers = 1;
    unsigned mbufs_held = 0;  // the most that each worker keeps at a time
    bool naps = false;
    bool all_ports_copy = false;
};

struct Rings {
    unsigned queues = 1;
    unsigned rx_descriptors = kUsualDescriptors;
    unsigned tx_descriptors = kUsualDescriptors;
    unsigned mbufs_per_descriptor = 1;
};

/// Rings that hold what arrives during a nap, on a link of `megabits` a second.
Rings rings_for(const PortNeeds& needs, std::uint32_t megabits, unsigned queues);
std::uint64_t mbufs_for(const PortSpec& spec, const PortNeeds& needs, const Rings& rings);
/// What a shared pool holds beyond the ports' parts.
std::uint64_t shared_mbufs_for(const PortNeeds& needs);
/// For the frames that the program makes itself.
std::uint64_t own_mbufs_for(const std::vector<PortSpec>& ports, const PortNeeds& needs);
/// Some drivers keep mbufs for good, or need them of a certain size.
inline bool shares_pool(const PortSpec& spec, const PortNeeds& needs) {
    const auto& shared = needs.options.shared_pool;
    const bool is_whole_nic = spec.is_nic() && spec.representor.empty();
    return shared && spec.mbufs_kept == 0 && (shared->includes_nics || !is_whole_nic);
}

}  // namespace rocegate::drivers
