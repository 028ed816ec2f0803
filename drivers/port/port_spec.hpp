#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "drivers/checks/host.hpp"
#include "drivers/port/nic_name.hpp"
#include "wire/headers.hpp"

namespace rocegate::drivers {

inline constexpr std::uint32_t kJumboMtu = 9216;
/// An mbuf with this much room holds any frame.
inline constexpr std::uint32_t kJumboRoom = 10240;
/// The Ethernet header, two VLAN tags and the FCS.
inline constexpr std::uint32_t kFrameOverhead = wire::kMaxFrameBytes - kJumboMtu;
/// The most that fits an AF_XDP buffer behind the Ethernet header and a VLAN tag.
inline constexpr std::uint32_t kAfXdpMtu = 3310;

/// What `--port [NAME=]DEV` means, worked out before the EAL starts.
struct PortSpec {
    std::string name;
    std::string given;      // DEV as the user wrote it
    std::string device;     // DPDK's name for it
    std::string arguments;  // its driver's, each with a comma in front
    std::string interface;  // the kernel's, if there is one beneath
    /// The live interfaces of a pcap port, whose links and MTUs are left alone.
    std::vector<std::string> pcap_interfaces;
    Bus bus = Bus::none;
    std::string representor;        // such as "vf0", if the port is that and not the device's own
    bool copies = false;            // so no device or other process sees the mbufs
    bool is_replay = false;         // it receives from a capture file
    bool is_sink = false;           // nothing that it sends can come back
    bool ends_with_file = false;    // DEV is the file's name
    bool has_fixed_queues = false;  // its arguments say how many
    /// The longest frame that it passes whole.
    std::uint32_t max_frame = 0;
    /// The room that each mbuf needs behind its headroom, and how many the driver keeps for good.
    std::uint32_t mbuf_room = 0;
    std::uint64_t mbufs_kept = 0;
    /// For a kernel interface, if its arguments give them.
    std::optional<unsigned> queues;
    std::optional<unsigned> ring_slots;
    bool brings_interface_up = true;
    std::filesystem::path socket;     // of memif or vhost-user, in full, if it is a file
    std::string listens_at;           // the socket file of a server
    bool has_private_socket = false;  // the operator has named none

    bool is_nic() const { return bus != Bus::none; }
    /// All that it receives from or sends by, with `interface` first.
    std::vector<std::string> kernel_interfaces() const;
};

inline bool uses_driver(const PortSpec& spec, const std::string& driver) {
    return spec.device.starts_with("net_" + driver) || spec.device.starts_with("eth_" + driver);
}

/// Where ports come and go, or a frame may leave by any of them, they share one pool. Its size does
/// not depend on their number, but for the rings of NICs.
struct SharedPoolNeeds {
    unsigned between_threads = 0;  // the mbufs that can wait in rings
    unsigned between_workers = 0;  // and as many more, if there are several workers
    unsigned per_worker = 0;
    bool includes_nics = true;  // or else each has a pool on its own NUMA node
};

/// The pool for the frames that the program makes itself.
struct OwnPoolNeeds {
    std::uint64_t per_port = 2048;
    std::uint32_t room = 512;
};

struct PortOptions {
    std::vector<std::string> ports;
    /// The ports stand between hosts, so the machine's own stack must get nothing from them.
    bool is_in_line = false;
    bool af_xdp = false;  // for kernel interfaces, in place of AF_PACKET
    std::vector<unsigned> pfc_priorities;
    std::optional<unsigned> queues;     // per port
    std::optional<unsigned> mbuf_size;  // with headroom, as testpmd counts it
    std::optional<unsigned> mtu;
    std::optional<unsigned> rx_descriptors;  // per queue
    std::optional<unsigned> tx_descriptors;
    std::optional<SharedPoolNeeds> shared_pool;
    OwnPoolNeeds own_pool;
};

/// A port names something that the machine does not have.
struct NoSuchDevice : InputError {
    using InputError::InputError;
};

// These throw InputError.
std::vector<PortSpec> parse_ports(const PortOptions& options, const Host& host = Host());
/// `index` makes the names of the devices that DPDK is to make differ.
PortSpec parse_port(const std::string& text, std::size_t index, const PortOptions& options,
                    const Host& host = Host());
void refuse_clash(const PortSpec& a, const PortSpec& b);

/// As suggestion(), for a virtual device whose driver's name may be misspelt.
std::string driver_suggestion(const PortSpec& spec);

/// Says why an interface's MTU is too large for AF_XDP.
std::string af_xdp_limit(std::int64_t mtu);

}  // namespace rocegate::drivers
