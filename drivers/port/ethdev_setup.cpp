// How an EthdevPort is opened, configured and started.

#include <rte_bus_vdev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/eal/eal.hpp"
#include "drivers/port/driver_traits.hpp"
#include "drivers/port/ethdev_port.hpp"
#include "drivers/port/unix_socket.hpp"

namespace rocegate::drivers {

namespace {

// The UDP source port is what spreads one pair's QPs, here as in the switches.
constexpr std::uint64_t kRssFields = RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP;

/// In Mb/s. The link may not be up yet, so its own speed is no guide.
std::uint32_t top_speed(const rte_eth_dev_info& info) {
    for (const std::uint32_t gigabits : {800, 400, 200, 100, 56, 50, 40, 25, 20, 10, 5}) {
        if ((info.speed_capa & rte_eth_speed_bitflag(gigabits * 1000, RTE_ETH_LINK_FULL_DUPLEX)) !=
            0)
            return gigabits * 1000;
    }
    return 0;
}

std::optional<std::uint16_t> find_port(const PortSpec& spec) {
    std::uint16_t id = 0;
    if (!spec.representor.empty()) {
        const std::string devargs = spec.device + ",representor=" + spec.representor;
        rte_dev_iterator matches{};
        if (rte_eth_iterator_init(&matches, devargs.c_str()) != 0) return std::nullopt;
        id = rte_eth_iterator_next(&matches);
        if (id == RTE_MAX_ETHPORTS) return std::nullopt;
        rte_eth_iterator_cleanup(&matches);
        return id;
    }
    if (rte_eth_dev_get_port_by_name(spec.device.c_str(), &id) == 0) return id;
    // Some drivers give the port another name than the device.
    rte_eth_dev_info info{};
    for (id = 0; id < RTE_MAX_ETHPORTS; ++id) {
        if (rte_eth_dev_is_valid_port(id) != 0 && rte_eth_dev_info_get(id, &info) == 0 &&
            spec.device == rte_dev_name(info.device) &&
            (*info.dev_flags & RTE_ETH_DEV_REPRESENTOR) == 0)
            return id;
    }
    return std::nullopt;
}

/// DPDK's own error would be EPERM.
void require_driver(const PortSpec& spec) {
    rte_devargs parsed{};
    const bool is_known = rte_devargs_parse(&parsed, spec.device.c_str()) == 0;
    // rte_devargs_reset() does only this, and is experimental in DPDK 22.11.
    const std::unique_ptr<char, void (*)(void*)> text(parsed.data, &std::free);
    if (is_known) return;
    const std::string other = driver_suggestion(spec);
    throw InputError("port {}: DPDK has no driver for {}{}", quote(spec.given), quote(spec.device),
                     other.empty() ? "; is its librte-net package installed?" : other);
}

void prepare_socket(const PortSpec& spec) {
    try {
        if (spec.has_private_socket) make_private_folder();
        if (!spec.listens_at.empty()) remove_stale_socket(spec.listens_at);
        // DPDK would fail, and then remove the file. The ports of memif can share one.
        if (uses_driver(spec, "vhost") && std::filesystem::exists(spec.listens_at))
            throw InputError(
                "another program listens at {}; stop that, or give client=1 to connect to it",
                quote(spec.listens_at));
    } catch (const std::runtime_error& error) {
        throw InputError("port {}: {}", quote(spec.given), error.what());
    }
}

/// The likely cause when a kernel interface does not open.
std::string interface_hint(const PortSpec& spec) {
    if (spec.interface.empty()) return "";
    const auto mtu = mtu_of_interface(spec.interface);
    if (uses_driver(spec, "af_xdp") && mtu > kAfXdpMtu) {
        return fmt::format("; {}; leave out --af-xdp, or run: ip link set {} mtu {}",
                           af_xdp_limit(mtu.value_or(0)), spec.interface, kAfXdpMtu);
    }
    return geteuid() == 0 ? "" : "; kernel interfaces need root, or CAP_NET_RAW and CAP_NET_ADMIN";
}

}  // namespace

EthdevPort::EthdevPort(PortSpec spec, const PortNeeds& needs, IngressFilter& filter)
    : Port(std::move(spec), needs, filter) {
    attach();
    rte_eth_dev_info info{};
    try {
        // A bond takes in its members when it is first configured, and only then has their limits.
        if (const rte_eth_conf plain{}; spec_.device.starts_with("net_bonding"))
            check(rte_eth_dev_configure(id_, 1, 1, &plain), "adding its members");
        check(rte_eth_dev_info_get(id_, &info), "reading its capabilities");
        capabilities_.driver = info.driver_name;
        if (const int node = rte_eth_dev_socket_id(id_); spec_.is_nic() && node >= 0)
            capabilities_.numa_node = node;
        configure(info, needs);
        size_rings(info, needs);
    } catch (...) {
        close();
        throw;
    }
}

void EthdevPort::check(int result, std::string_view doing) const {
    if (result >= 0) return;
    throw InputError("port {}: {} failed: {}{}", quote(spec_.given), doing, Eal::explain(result),
                     interface_hint(spec_));
}

void EthdevPort::attach() {
    auto id = find_port(spec_);
    if (!id && spec_.bus == Bus::none) {
        require_driver(spec_);
        prepare_socket(spec_);
        // rte_dev_probe() takes only 127 characters in DPDK 25.11, too few for the paths of files.
        const char* const arguments = spec_.arguments.c_str() + (spec_.arguments.empty() ? 0 : 1);
        check(rte_vdev_init(spec_.device.c_str(), arguments), "opening it");
        id = find_port(spec_);
    } else if (!id) {
        std::string devargs = bus_prefix(spec_.bus) + spec_.device + spec_.arguments;
        if (!spec_.representor.empty()) devargs += ",representor=" + spec_.representor;
        check(rte_dev_probe(devargs.c_str()), "opening it");
        id = find_port(spec_);
    }
    if (!id) {
        throw InputError("port {}: {}", quote(spec_.given),
                         spec_.representor.empty()
                             ? "DPDK has no Ethernet driver for it"
                             : "the NIC has no such representor; is it in switchdev mode?");
    }
    id_ = *id;
}

void EthdevPort::configure(const rte_eth_dev_info& info, const PortNeeds& needs) {
    const std::uint64_t rss = info.flow_type_rss_offloads & kRssFields;
    const unsigned wanted = spec_.has_fixed_queues
                                ? UINT16_MAX
                                : needs.options.queues.value_or(rss != 0 ? needs.workers : 1);
    PortCapabilities& can = capabilities_;
    can.rx_queues = static_cast<std::uint16_t>(std::min<unsigned>(wanted, info.max_rx_queues));
    can.tx_queues = static_cast<std::uint16_t>(std::min<unsigned>(wanted, info.max_tx_queues));
    can.rss = rss != 0;
    can.scatter = (info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER) != 0;

    // No VLAN stripping and no checksum offload: frames must leave as they came.
    rte_eth_conf conf{};
    if (can.rss && can.rx_queues > 1) {
        conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        conf.rx_adv_conf.rss_conf.rss_hf = rss;
    }
    const std::uint16_t mtu = choose_mtu(info, needs.options.mtu);
    conf.rxmode.mtu = mtu;
    if (can.scatter && spec_.mbuf_room < spec_.max_frame)
        conf.rxmode.offloads = RTE_ETH_RX_OFFLOAD_SCATTER;
    // Only on request, since chains cost some drivers their fastest path.
    if (needs.options.mbuf_size) {
        conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
        if (spec_.is_nic()) require_chains(info);
    }
    check(rte_eth_dev_configure(id_, can.rx_queues, can.tx_queues, &conf), "configuring it");
    if (!traits_of(can.driver).has_kernel_mtu) return;
    if (const int result = rte_eth_dev_set_mtu(id_, mtu); result != 0) {
        // A VF or a representor may be held to a lower one. Longer frames are then lost uncounted.
        spdlog::warn(
            "port {} keeps its kernel interface's MTU, since {} was refused: {}; give "
            "that MTU with --port-mtu",
            quote(spec_.name), mtu, Eal::explain(result));
    }
}

/// Returns 0 for a port that is to be given none. Most virtual drivers claim 1,518 bytes and carry
/// any size.
std::uint16_t EthdevPort::choose_mtu(const rte_eth_dev_info& info, std::optional<unsigned> wanted) {
    if (spec_.has_fixed_queues || info.max_rx_pktlen <= RTE_ETHER_MAX_LEN) return 0;
    const std::uint32_t mtu = std::min({wanted.value_or(kJumboMtu), std::uint32_t{info.max_mtu},
                                        info.max_rx_pktlen - kFrameOverhead});
    spec_.max_frame = mtu + kFrameOverhead;
    return static_cast<std::uint16_t>(mtu);
}

/// A NIC that cannot follow a chain sends its first mbuf alone, or hangs its queue.
void EthdevPort::require_chains(const rte_eth_dev_info& info) const {
    const bool has_chains = (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0;
    const std::uint32_t longest_chain =
        has_chains ? std::max<std::uint32_t>(1, info.tx_desc_lim.nb_mtu_seg_max) : 1;
    const std::uint32_t least_room = (spec_.max_frame + longest_chain - 1) / longest_chain;
    if (spec_.mbuf_room >= least_room) return;
    throw InputError("port {} sends a frame from at most {} mbufs; --mbuf-size must be {} or more",
                     quote(spec_.given), longest_chain, least_room + RTE_PKTMBUF_HEADROOM);
}

void EthdevPort::size_rings(const rte_eth_dev_info& info, const PortNeeds& needs) {
    PortCapabilities& can = capabilities_;
    Rings& rings = rings_ = rings_for(needs, spec_.is_nic() ? top_speed(info) : 0, can.rx_queues);
    const DriverTraits& traits = traits_of(can.driver);
    if (!needs.options.rx_descriptors)
        rings.rx_descriptors = std::min(rings.rx_descriptors, traits.most_rx_descriptors);
    if (traits.has_aggregation_ring && spec_.mbuf_room < spec_.max_frame)
        rings.mbufs_per_descriptor = kMostMbufsPerDescriptor;
    can.rx_descriptors = static_cast<std::uint16_t>(rings.rx_descriptors);
    can.tx_descriptors = static_cast<std::uint16_t>(rings.tx_descriptors);
    check(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &can.rx_descriptors, &can.tx_descriptors),
          "sizing its rings");
    // Some drivers round a ring up to a power of two, and fill all of it.
    rings.rx_descriptors = rte_align32pow2(can.rx_descriptors);
    rings.tx_descriptors = std::max(rings.tx_descriptors, rte_align32pow2(can.tx_descriptors));
}

bool EthdevPort::shorten_rings(const PortNeeds& needs) {
    PortCapabilities& can = capabilities_;
    if (needs.options.rx_descriptors || can.rx_descriptors <= kUsualDescriptors) return false;
    spdlog::warn(
        "port {} has memory for only {} of {} receive descriptors, so it may miss "
        "frames while a worker sleeps; reserve more hugepages, or give --spin",
        quote(spec_.name), kUsualDescriptors, can.rx_descriptors);
    rings_.rx_descriptors = can.rx_descriptors = kUsualDescriptors;
    return true;
}

void EthdevPort::start_queues(const PortNeeds& needs) {
    const PortCapabilities& can = capabilities_;
    const int socket = can.numa_node.value_or(SOCKET_ID_ANY);
    for (std::uint16_t queue = 0; queue < can.rx_queues; ++queue) {
        check(rte_eth_rx_queue_setup(id_, queue, can.rx_descriptors, socket, nullptr, pool().get()),
              "setting up a receive queue");
    }
    for (std::uint16_t queue = 0; queue < can.tx_queues; ++queue) {
        check(rte_eth_tx_queue_setup(id_, queue, can.tx_descriptors, socket, nullptr),
              "setting up a transmit queue");
    }
    const int result = rte_eth_dev_start(id_);
    if (result < 0 && uses_driver(spec_, "memif") && !spec_.socket.empty() &&
        spec_.listens_at.empty()) {
        throw InputError(
            "port {}: no memif server answers at {}; start that first, with role=server",
            quote(spec_.name), spec_.socket.string());
    }
    check(result, "starting it");
    stopped_ = is_unplugged_ = false;
    if (rte_eth_promiscuous_enable(id_) != 0 && spec_.is_nic()) {
        spdlog::warn("port {} cannot be promiscuous, so it may see only its own frames",
                     quote(spec_.name));
    }
    // Some drivers filter multicast even then, and neighbour discovery and the election need it.
    rte_eth_allmulticast_enable(id_);
    enable_pfc(needs.options.pfc_priorities);
    find_capabilities();
}

void EthdevPort::find_capabilities() {
    const DriverTraits& traits = traits_of(capabilities_.driver);
    // DPDK has no way to ask but to try, and a port that has just started is meant to be up.
    capabilities_.sets_link = !spec_.interface.empty() || rte_eth_dev_set_link_up(id_) == 0;
    capabilities_.queue_depth = !traits.has_costly_depth && capabilities_.rx_queues > 0 &&
                                rte_eth_rx_descriptor_status(id_, 0, 0) >= 0;
    losses_ = LossCounters(id_, traits);
}

/// A refusal never stops the start, since the NIC may have been made lossless from outside.
void EthdevPort::enable_pfc(const std::vector<unsigned>& priorities) {
    constexpr std::uint16_t kLongestPause = 0xffff;
    if (priorities.empty()) return;
    // The driver's own water marks are kept.
    rte_eth_pfc_conf conf{};
    int result = rte_eth_dev_flow_ctrl_get(id_, &conf.fc);
    conf.fc.mode = RTE_ETH_FC_FULL;
    if (conf.fc.pause_time == 0) conf.fc.pause_time = kLongestPause;
    for (const unsigned priority : priorities) {
        conf.priority = static_cast<std::uint8_t>(priority);
        if (result == 0) result = rte_eth_dev_priority_flow_ctrl_set(id_, &conf);
    }
    capabilities_.pfc = result == 0;
    const std::string_view advice = traits_of(capabilities_.driver).pfc_advice;
    std::string outcome = "has PFC on";
    if (result == -ENOTSUP || result == -ENOSYS) {  // i40e gives the second
        outcome = "has no PFC that DPDK can set, so --pfc has no effect";
    } else if (result != 0) {
        outcome = fmt::format("refused PFC ({}), so --pfc has no effect", Eal::explain(result));
    }
    spdlog::log(result == 0 && advice.empty() ? spdlog::level::info : spdlog::level::warn,
                "port {} {}{}{}", quote(spec_.name), outcome, advice.empty() ? "" : "; ", advice);
}

}  // namespace rocegate::drivers
