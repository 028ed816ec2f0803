#include "drivers/port/port_spec.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <net/if.h>
#include <rte_common.h>
#include <rte_config.h>
#include <sys/un.h>

#include <algorithm>
#include <filesystem>

#include "base/arguments.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/capture/reader.hpp"
#include "drivers/port/unix_socket.hpp"
#include "wire/headers.hpp"

namespace rocegate::drivers {

namespace fs = std::filesystem;

namespace {

// An AF_XDP buffer, with its mbuf, must lie within a page.
constexpr std::uint32_t kAfXdpRoom = 3584;
constexpr std::uint32_t kAfXdpHeadroom = 256;
constexpr std::uint32_t kAfXdpMbufs = 32768;
constexpr std::uint32_t kMemifSlot = RTE_CACHE_LINE_ROUNDUP(wire::kMaxFrameBytes);

std::vector<std::string> values_of(const PortSpec& spec, const std::string& key) {
    std::vector<std::string> values;
    for (const std::string& argument :
         std::vector<std::string>(absl::StrSplit(spec.arguments, ','))) {
        if (argument.starts_with(key + "=")) values.push_back(argument.substr(key.size() + 1));
    }
    return values;
}

std::optional<std::uint32_t> number_of(const PortSpec& spec, const std::string& key) {
    const auto values = values_of(spec, key);
    if (values.empty()) return std::nullopt;
    std::uint32_t number = 0;
    if (!absl::SimpleAtoi(values.back(), &number)) throw InputError("{} must be a number", key);
    return number;
}

/// The same for every way to write it.
fs::path full_path(const std::string& path) {
    std::error_code unknown;
    const fs::path resolved = fs::weakly_canonical(fs::absolute(path, unknown), unknown);
    return unknown ? fs::path(path) : resolved;
}

void find_interface(PortSpec& spec) {
    const auto names = values_of(spec, "iface");
    if (names.empty()) throw InputError("it needs iface=NAME");
    // An interface may have several names, and this finds its main one.
    std::array<char, IF_NAMESIZE> name{};
    if (if_indextoname(if_nametoindex(names.back().c_str()), name.data()) == nullptr)
        throw NoSuchDevice("there is no network interface {}", quote(names.back()));
    spec.interface = name.data();
    spec.has_fixed_queues = true;
}

/// The gateway has a driver of its own, which takes the arguments of DPDK's.
void complete_af_packet(PortSpec& spec) {
    constexpr unsigned kMostQueues = 128;
    constexpr unsigned kMostSlots = 32768;
    find_interface(spec);
    spec.queues = number_of(spec, "qpairs");
    spec.ring_slots = number_of(spec, "framecnt");
    if (spec.queues == 0U || spec.queues > kMostQueues)
        throw InputError("qpairs must be from 1 to {}", kMostQueues);
    if (spec.ring_slots == 0U || spec.ring_slots > kMostSlots)
        throw InputError("framecnt must be from 1 to {}", kMostSlots);
    const std::vector<std::string_view> known{"iface",   "qpairs",  "framecnt",
                                              "framesz", "blocksz", "qdisc_bypass"};
    for (const std::string& argument :
         std::vector<std::string>(absl::StrSplit(spec.arguments, ',', absl::SkipEmpty()))) {
        const std::string key = argument.substr(0, argument.find('='));
        if (std::ranges::count(known, key) == 0)
            throw InputError("{} is no argument of a kernel interface{}", quote(key),
                             suggestion(key, known));
    }
}

void complete_af_xdp(PortSpec& spec) {
    find_interface(spec);
    spec.mbuf_room = kAfXdpRoom;
    spec.max_frame = kAfXdpRoom - kAfXdpHeadroom;
    spec.mbufs_kept = kAfXdpMbufs;
}

/// The peer shares memory with this process, and any local user can connect to an abstract socket,
/// which is DPDK's default.
void choose_memif_socket(PortSpec& spec) {
    if (values_of(spec, "socket-abstract").empty()) spec.arguments += ",socket-abstract=no";
    if (values_of(spec, "socket-abstract").back() != "no") return;
    spec.has_private_socket = values_of(spec, "socket").empty();
    if (spec.has_private_socket)
        spec.arguments += ",socket=" + (private_folder() / "socket").string();
    const std::string path = values_of(spec, "socket").back();
    spec.socket = full_path(path);
    // DPDK refuses a relative path.
    if (constexpr std::string_view kKey = ",socket="; !path.starts_with('/')) {
        spec.arguments.replace(spec.arguments.rfind(kKey) + kKey.size(), path.size(),
                               spec.socket.string());
    }
    if (values_of(spec, "role") == std::vector<std::string>{"server"})
        spec.listens_at = values_of(spec, "socket").back();
}

void complete_vhost(PortSpec& spec) {
    spec.has_fixed_queues = true;  // the VM may send on any of them
    const auto paths = values_of(spec, "iface");
    if (paths.empty() || paths.back().empty())
        throw InputError("it needs iface=PATH, which is its vhost-user socket");
    const std::string& path = paths.back();
    spec.socket = full_path(path);
    if (path.size() >= sizeof(sockaddr_un::sun_path))
        throw InputError("a socket's path has at most {} bytes", sizeof(sockaddr_un::sun_path) - 1);
    std::error_code unknown;
    if (fs::exists(path, unknown) && !fs::is_socket(path, unknown))
        throw InputError("{} is there already, and is no socket; give another path", quote(path));
    if (number_of(spec, "client").value_or(0) != 0) return;
    spec.listens_at = path;
    if (!fs::is_directory(spec.socket.parent_path(), unknown)) {
        throw InputError("there is no directory {} for its socket; make it first",
                         quote(spec.socket.parent_path().string()));
    }
}

/// The driver overruns a nearly full ring if a frame needs several slots, so none may. The client
/// chooses their size, and the server cannot find it out.
void complete_memif(PortSpec& spec) {
    choose_memif_socket(spec);
    if (!values_of(spec, "zero-copy").empty()) return;
    spec.copies = true;
    if (!number_of(spec, "bsize")) spec.arguments += fmt::format(",bsize={}", kMemifSlot);
    spec.max_frame = std::min(spec.max_frame, *number_of(spec, "bsize"));
}

void complete_pcap(PortSpec& spec) {
    spec.is_sink = values_of(spec, "iface").empty() && values_of(spec, "rx_iface").empty() &&
                   values_of(spec, "rx_iface_in").empty();
    spec.has_fixed_queues = true;
    for (const char* key : {"iface", "rx_iface", "rx_iface_in", "tx_iface"}) {
        // libpcap also has devices that are not interfaces, such as "any".
        for (const std::string& name : values_of(spec, key)) {
            if (if_nametoindex(name.c_str()) != 0) spec.pcap_interfaces.push_back(name);
        }
    }
    const bool loops = number_of(spec, "infinite_rx").value_or(0) != 0;
    if (loops) spec.mbuf_room = 0;
    for (const std::string& path : values_of(spec, "rx_pcap")) {
        spec.is_replay = true;
        if (fs::is_fifo(path)) continue;  // it can be read only once
        CaptureReader reader(path);
        if (!reader.is_ethernet())
            throw InputError("{}: a port can replay only Ethernet captures", path);
        // The driver keeps the whole file in mbufs, so these are made no larger than needed.
        while (const auto* record = loops ? reader.next() : nullptr) {
            spec.mbuf_room =
                std::max(spec.mbuf_room, static_cast<std::uint32_t>(record->bytes.size()));
            ++spec.mbufs_kept;
        }
    }
    if (loops && spec.mbufs_kept == 0)
        throw InputError("infinite_rx needs a file with frames in it");
}

/// A representor goes by its NIC with the argument representor=, or by the name that DPDK gives it.
/// With a list there, the port is the NIC's own.
bool name_nic(PortSpec& spec) {
    constexpr std::string_view kInfix = "_representor_";
    std::string function = spec.device;
    std::string representor;
    if (const std::size_t infix = function.find(kInfix); infix != std::string::npos) {
        representor = function.substr(infix + kInfix.size());
        function.resize(infix);
        if (function.starts_with("net_")) function.erase(0, function.find('_') + 1);
    }
    const auto name = parse_nic_name(function);
    if (!name) return false;
    spec.bus = name->bus;
    spec.device = name->device;
    spec.representor = representor;
    for (const std::string& value : values_of(spec, "representor")) {
        if (value.find_first_of("[-") != std::string::npos) continue;
        spec.representor = value;
        const std::string argument = ",representor=" + value;
        spec.arguments.erase(spec.arguments.find(argument), argument.size());
        if (spec.name.empty()) spec.name = fmt::format("{}{}{}", function, kInfix, value);
    }
    return true;
}

/// Turns the short forms into DPDK's.
void name_device(PortSpec& spec, std::size_t index, const PortOptions& options) {
    const std::size_t comma = std::min(spec.given.find(','), spec.given.size());
    const std::string head = spec.device = spec.given.substr(0, comma);
    spec.arguments = spec.given.substr(comma);
    if (name_nic(spec)) return;
    if (if_nametoindex(head.c_str()) != 0) {
        spec.device = fmt::format("net_af_{}_{}", options.af_xdp ? "xdp" : "packet", index);
        spec.arguments += ",iface=" + head;
        if (options.af_xdp && options.queues)
            spec.arguments += fmt::format(",queue_count={}", *options.queues);
    } else if (fs::is_regular_file(head) || head.find_first_of("./") != std::string::npos) {
        spec.device = fmt::format("net_pcap_{}", index);
        spec.arguments += ",rx_pcap=" + head;
        spec.ends_with_file = !number_of(spec, "infinite_rx");
    } else if (!head.starts_with("net_") && !head.starts_with("eth_") &&
               !head.starts_with("virtio_user")) {
        throw NoSuchDevice("it is no network interface, PCI address, capture file or DPDK vdev");
    }
}

PortSpec spec_of(const std::string& text, std::size_t index, const PortOptions& options,
                 const Host& host) {
    const NamedValue given(text);
    PortSpec spec{.given = given.value, .max_frame = wire::kMaxFrameBytes, .mbuf_room = kJumboRoom};
    spec.name = given.name.value_or("");
    name_device(spec, index, options);
    if (spec.name.empty())
        spec.name = fs::path(spec.given.substr(0, spec.given.find(','))).filename();
    if (spec.is_nic() && !host.has(sysfs_path_of(spec.bus, spec.device)))
        throw NoSuchDevice("there is no such {}",
                           spec.bus == Bus::pci ? "PCI device" : "subfunction");
    if (uses_driver(spec, "af_packet")) complete_af_packet(spec);
    if (uses_driver(spec, "af_xdp")) complete_af_xdp(spec);
    if (uses_driver(spec, "pcap")) complete_pcap(spec);
    if (uses_driver(spec, "memif")) complete_memif(spec);
    if (uses_driver(spec, "vhost")) complete_vhost(spec);
    spec.copies |= uses_driver(spec, "pcap") || uses_driver(spec, "af_packet") ||
                   uses_driver(spec, "null") || uses_driver(spec, "vhost");
    spec.is_sink |= uses_driver(spec, "null");
    if (options.mbuf_size) spec.mbuf_room = *options.mbuf_size - RTE_PKTMBUF_HEADROOM;
    if (options.mtu) spec.max_frame = std::min(spec.max_frame, *options.mtu + kFrameOverhead);
    return spec;
}

void refuse_shared_device(const PortSpec& a, const PortSpec& b) {
    const auto refuse = [&](const std::string& what, const char* cure) {
        throw InputError("ports {} and {} are both {}; {}", quote(a.name), quote(b.name), what,
                         cure);
    };
    if (!a.interface.empty() && a.interface == b.interface)
        refuse("the interface " + quote(a.interface), "give it only once");
    if (a.device == b.device && a.representor == b.representor) {
        refuse("the device " + quote(a.device),
               a.is_nic() ? "give it only once"
                          : "give each virtual device its own number after the driver's name");
    }
    // The ports of memif can share one.
    if (!a.socket.empty() && a.socket == b.socket &&
        (uses_driver(a, "vhost") || uses_driver(b, "vhost")))
        refuse("on the socket " + quote(a.socket.string()), "give each its own");
    if (a.name == b.name) {
        throw InputError("{} and {} are both named {}; give one another name, as NAME=DEV",
                         quote(a.given), quote(b.given), quote(a.name));
    }
}

}  // namespace

std::vector<std::string> PortSpec::kernel_interfaces() const {
    return interface.empty() ? pcap_interfaces : std::vector{interface};
}

PortSpec parse_port(const std::string& text, std::size_t index, const PortOptions& options,
                    const Host& host) {
    try {
        return spec_of(text, index, options, host);
    } catch (const NoSuchDevice& error) {
        throw NoSuchDevice("port {}: {}", quote(text), error.what());
    } catch (const std::runtime_error& error) {
        throw InputError("port {}: {}", quote(text), error.what());
    }
}

void refuse_clash(const PortSpec& a, const PortSpec& b) {
    if (&a != &b) refuse_shared_device(a, b);
    for (const std::string& output : values_of(a, "tx_pcap")) {
        for (const std::string& input : values_of(b, "rx_pcap")) {
            std::error_code absent;
            if (fs::equivalent(input, output, absent)) {
                throw InputError("port {}: writing {} would destroy the capture being read",
                                 quote(a.name), output);
            }
        }
    }
}

std::string driver_suggestion(const PortSpec& spec) {
    const std::string driver =
        spec.device.substr(0, spec.device.find_last_not_of("0123456789") + 1);
    const std::vector<std::string_view> usual{"net_af_packet", "net_af_xdp", "net_bonding",
                                              "net_memif",     "net_null",   "net_pcap",
                                              "net_vhost"};
    const auto is_its = [&](std::string_view name) { return driver.starts_with(name); };
    return std::ranges::any_of(usual, is_its) ? "" : suggestion(driver, usual);
}

std::string af_xdp_limit(std::int64_t mtu) {
    return fmt::format("the interface's MTU is {}, and AF_XDP carries frames of at most {} bytes",
                       mtu, kAfXdpRoom - kAfXdpHeadroom);
}

std::vector<PortSpec> parse_ports(const PortOptions& options, const Host& host) {
    std::vector<PortSpec> specs;
    specs.reserve(options.ports.size());
    for (const std::string& text : options.ports)
        specs.push_back(parse_port(text, specs.size(), options, host));
    for (const PortSpec& a : specs) {
        for (const PortSpec& b : specs) refuse_clash(a, b);
    }
    return specs;
}

}  // namespace rocegate::drivers
