# The CNI plugin uses this too, and has no DPDK.
sources = files(
    'netlink/netlink.cpp',
    'netlink/netlink_messages.cpp',
)
deps = [declare_dependency(include_directories: '..'), wire, absl, mnl]
netlink = declare_dependency(
    link_with: static_library('netlink', sources, dependencies: deps, override_options: cold),
    dependencies: deps,
)

sources = files(
    'capture/gunzip.cpp',
    'capture/link_types.cpp',
    'capture/merge.cpp',
    'capture/pcap.cpp',
    'capture/pcapng.cpp',
    'capture/reader.cpp',
    'capture/stream.cpp',
    'capture/writer.cpp',
    'checks/checks.cpp',
    'checks/cores.cpp',
    'checks/files.cpp',
    'checks/host.cpp',
    'checks/interfaces.cpp',
    'checks/memory.cpp',
    'checks/nic.cpp',
    'checks/pmd.cpp',
    'checks/routing.cpp',
    'eal/allow_list.cpp',
    'eal/core_plan.cpp',
    'eal/cpu_set.cpp',
    'eal/eal.cpp',
    'eal/eal_arguments.cpp',
    'eal/placement.cpp',
    'eal/pool.cpp',
    'eal/start_plan.cpp',
    'kernel/admin_state.cpp',
    'kernel/ingress_filter.cpp',
    'kernel/interface.cpp',
    'kernel/kernel_port.cpp',
    'kernel/offload.cpp',
    'kernel/own_addresses.cpp',
    'kernel/packet_queue.cpp',
    'kernel/quarantine.cpp',
    'kernel/tagged_sender.cpp',
    'kernel/twin.cpp',
    'port/driver_traits.cpp',
    'port/ethdev_port.cpp',
    'port/ethdev_setup.cpp',
    'port/memif_port.cpp',
    'port/nic_name.cpp',
    'port/port.cpp',
    'port/port_losses.cpp',
    'port/port_needs.cpp',
    'port/port_set.cpp',
    'port/port_spec.cpp',
    'port/unix_socket.cpp',
    'port/vhost_port.cpp',
)
deps = [declare_dependency(include_directories: '..'), wire, absl, dpdk, json, mnl, pcap, spdlog, threads]
deps += [archive, datapath, netlink, zlib]
# DPDK's pkg-config file leaves out the buses and the drivers.
foreach name : ['rte_bus_vdev', 'rte_net_vhost']
    deps += cpp.find_library(name, dirs: dpdk.get_variable('libdir'))
endforeach
drivers = declare_dependency(
    link_with: static_library('drivers', sources, dependencies: deps, override_options: cold),
    dependencies: deps,
)

# For hosts, which have no DPDK.
sources = files(
    'verbs/devices.cpp',
    'verbs/rdma_link.cpp',
)
deps = [declare_dependency(include_directories: '..'), wire, ibverbs, rdmacm]
verbs = declare_dependency(
    link_with: static_library('verbs', sources, dependencies: deps),
    dependencies: deps,
)
