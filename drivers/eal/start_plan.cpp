#include "drivers/eal/start_plan.hpp"

#include <rte_config.h>

#include <algorithm>

#include "drivers/eal/pool.hpp"

namespace rocegate::drivers {

namespace {

/// Room for the rings of the representors that may be added later: one for each VF of the NICs.
std::uint64_t spare_mbufs_for(const Host& host, const StartPlan& plan) {
    constexpr std::int64_t kLeastPerNic = 2;  // subfunctions come without notice
    std::int64_t ports = 0;
    for (const Nic& nic : plan.nics) {
        if (const auto count = host.number(nic.sysfs_path() + "/sriov_numvfs"))
            ports += std::max(*count, kLeastPerNic);
    }
    const PortNeeds& needs = plan.needs;
    const unsigned queues = needs.options.queues.value_or(needs.workers);
    return std::min<std::int64_t>(ports, RTE_MAX_ETHPORTS) *
           mbufs_for({}, needs, rings_for(needs, 0, queues));
}

void plan_memory(const Host& host, StartPlan& plan, const EalOptions& eal) {
    constexpr std::uint64_t kEalOwnBytes = 32U << 20U;
    const PortNeeds& needs = plan.needs;
    const OwnPoolNeeds& own = needs.options.own_pool;
    std::uint64_t shared = eal.memory_bytes + kEalOwnBytes +
                           Pool::memory_needed(own_mbufs_for(plan.ports, needs), own.room);
    if (needs.options.shared_pool) {
        // A port that is added later may need whole frames in one mbuf.
        const auto size = needs.options.mbuf_size;
        plan.shared_room = size ? std::max(own.room, *size - RTE_PKTMBUF_HEADROOM) : kJumboRoom;
        for (const PortSpec& port : plan.ports)
            plan.shared_room = std::max(plan.shared_room, port.mbuf_room);
        shared += Pool::memory_needed(shared_mbufs_for(needs), plan.shared_room);
        plan.spare_mbufs = spare_mbufs_for(host, plan);
    }
    plan.memory[plan.node] = {
        shared, shared + eal.spare_bytes + Pool::memory_needed(plan.spare_mbufs, plan.shared_room)};
    const unsigned queues = needs.options.queues.value_or(needs.workers);
    for (const PortSpec& port : plan.ports) {
        const auto bytes = [&](const Rings& rings) {
            return Pool::memory_needed(mbufs_for(port, needs, rings), shares_pool(port, needs)
                                                                          ? plan.shared_room
                                                                          : port.mbuf_room);
        };
        Rings least = rings_for(needs, 0, queues);
        // A virtual port's own arguments may give it more queues.
        Rings most = rings_for(needs, 0, std::max(queues, 4U));
        int node = plan.node;
        if (port.is_nic()) {
            most = rings_for(needs, UINT32_MAX, queues);
            if (port.mbuf_room < port.max_frame)
                most.mbufs_per_descriptor = kMostMbufsPerDescriptor;
            if (!shares_pool(port, needs))
                node = host.node_of_device(sysfs_path_of(port.bus, port.device));
        }
        plan.memory[node].least += bytes(least);
        plan.memory[node].most += bytes(most);
    }
}

/// The EAL opens every subfunction unless that bus has an allow-list too, and an empty name makes
/// one. The EAL refuses the name if it does not have the bus.
bool must_hide_subfunctions(const Host& host) {
    const auto has_name = [&](const char* directory, std::string_view part) {
        return std::ranges::any_of(host.list(directory), [&](const std::string& name) {
            return name.find(part) != std::string::npos;
        });
    };
    return has_name("/sys/bus/auxiliary/devices", ".sf.") &&
           has_name(RTE_EAL_PMD_PATH, "librte_bus_auxiliary");
}

void add_device_arguments(const Host& host, StartPlan& plan) {
    bool has_pci = false;
    for (const Nic& nic : plan.nics) {
        plan.arguments.insert(plan.arguments.end(),
                              {"-a", bus_prefix(nic.bus) + nic.device + nic.arguments});
        has_pci |= nic.bus == Bus::pci;
    }
    if (must_hide_subfunctions(host))
        plan.arguments.insert(plan.arguments.end(), {"-a", bus_prefix(Bus::auxiliary)});
    if (!has_pci && !plan.own_arguments.has_any({"no-pci"}))
        plan.arguments.emplace_back("--no-pci");
}

void add_memory_arguments(const Host& host, StartPlan& plan) {
    constexpr std::uint64_t kSpareMebibytes = 64;
    const EalArguments& own = plan.own_arguments;
    const auto add = [&](const char* name) {
        if (!own.has_any({name})) plan.arguments.push_back(std::string("--") + name);
    };
    plan.wants_hugepages = !plan.nics.empty() || own.ask_for_hugepages();
    plan.uses_hugepages = plan.wants_hugepages && !own.has_any({"no-huge"}) &&
                          (own.ask_for_hugepages() || host.free_hugepage_bytes(kAnyNode) > 0);
    // Without this a second instance would find the first one's lock.
    if (!own.share_files()) add("no-shconf");
    if (plan.uses_hugepages) {
        if (!own.need_hugepage_files()) add("in-memory");
        return;
    }
    add("no-huge");
    if (own.has_any({"memory-size"})) return;
    std::uint64_t bytes = 0;
    for (const auto& node : plan.memory) bytes += node.second.most;
    plan.arguments.insert(plan.arguments.end(),
                          {"-m", std::to_string((bytes >> 20U) + kSpareMebibytes)});
}

}  // namespace

StartPlan plan_start(const Host& host, const std::vector<PortSpec>& ports,
                     const PortOptions& options, const EalOptions& eal, unsigned mbufs_held) {
    StartPlan plan{.ports = ports, .own_arguments = EalArguments(eal.arguments)};
    const EalArguments& own = plan.own_arguments;
    plan.nics = allow_list(ports, own);
    if (!plan.nics.empty()) plan.node = host.node_of_device(plan.nics.front().sysfs_path());
    if (!own.choose_cores()) {
        plan.cores = choose_cores(host, eal.workers, eal.spins || !plan.nics.empty(), plan.node);
        plan.arguments = {"--lcores", plan.cores.lcore_map()};
    } else if (eal.workers > 0) {
        plan.cores = cores_given(host, own);
    }
    plan.needs = {.options = options,
                  .workers = std::max(1U, static_cast<unsigned>(plan.cores.workers.size())),
                  .mbufs_held = mbufs_held,
                  .naps = eal.workers > 0 && !eal.spins,
                  .all_ports_copy = std::ranges::all_of(ports, &PortSpec::copies)};
    plan_memory(host, plan, eal);
    add_device_arguments(host, plan);
    add_memory_arguments(host, plan);
    // The allow-list has taken in the one kind, and leaves nothing for the other to block.
    for (const std::string& word : own.all_but({"allow", "block"})) plan.arguments.push_back(word);
    return plan;
}

}  // namespace rocegate::drivers
