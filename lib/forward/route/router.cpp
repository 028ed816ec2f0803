#include "forward/route/router.hpp"

#include <fmt/core.h>
#include <net/if.h>
#include <spdlog/spdlog.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "forward/route/explain.hpp"
#include "forward/route/stage.hpp"

namespace rocegate::forward {

Router::Router(const std::vector<datapath::NewPort>& first, std::vector<datapath::Port*> ports,
               rte_mempool* pool, datapath::FrameBudget& budget, flow::Rcu& rcu)
    : twins_(ports.size()), ports_(ports.size()) {
    for (std::size_t port = 0; port < first.size(); ++port) {
        ports_[port].settings = {first[port].name, first[port].mac, first[port].mtu};
        twins_[port] = std::make_shared<drivers::Twin>(ports_[port].settings);
    }
    follower_ = std::make_unique<NetlinkFollower>(rcu, ports);
    kernel_path_ = std::make_unique<KernelPath>(std::move(ports), pool, budget, *follower_);
    publish_twins();
}

void Router::note_link(PortIndex port, bool is_up) {
    const std::lock_guard lock(mutex_);
    ports_[port].is_link_up = is_up;
    if (twins_[port]) twins_[port]->set_carrier(is_up);
}

void Router::add_port(PortIndex port, const datapath::NewPort& about) {
    ports_[port].settings = {about.name, about.mac, about.mtu};
    set_twin(port, std::make_shared<drivers::Twin>(ports_[port].settings));
}

void Router::remove_port(PortIndex port) {
    set_twin(port, nullptr);
}

void Router::note_mtu(PortIndex port, std::uint32_t mtu) {
    const std::uint32_t old = std::exchange(ports_[port].settings.mtu, mtu);
    if (old != mtu && twins_[port]) twins_[port]->change_mtu(old, mtu);
}

void Router::repair() {
    // An operator who has deleted a twin may be about to make one of their own.
    constexpr Duration kOperatorsTurn = std::chrono::milliseconds(500);
    for (PortIndex port = 0; port < static_cast<PortIndex>(twins_.size()); ++port) {
        if (!twins_[port] || !twins_[port]->is_gone()) continue;
        PortState& state = ports_[port];
        const std::string name = drivers::Twin::name_for(state.settings.port_name);
        const std::string subject = "port " + quote(state.settings.port_name);
        if (!state.twin_gone_since) {
            state.twin_gone_since = steady_now();
            spdlog::error("{}: its twin {} was deleted", subject, name);
        }
        if (steady_now() < *state.twin_gone_since + kOperatorsTurn &&
            if_nametoindex(name.c_str()) == 0)
            continue;
        try {
            set_twin(port, std::make_shared<drivers::Twin>(state.settings));
            spdlog::warn("{}: its twin {} is back, and needs its addresses again", subject, name);
        } catch (const InputError& error) {
            if (std::exchange(state.problem, error.what()) != error.what())
                spdlog::error("{}: {}", subject, error.what());
        }
    }
}

void Router::set_twin(PortIndex port, std::shared_ptr<const drivers::Twin> twin) {
    ports_[port].twin_gone_since.reset();
    ports_[port].problem.clear();
    {
        const std::lock_guard lock(mutex_);
        if (twin) twin->set_carrier(ports_[port].is_link_up);
        twins_[port].swap(twin);
    }
    publish_twins();
}

/// The workers stop giving frames to an old twin before its rings are emptied.
void Router::publish_twins() {
    std::vector<int> indices(twins_.size());
    std::ranges::transform(twins_, indices.begin(),
                           [](const auto& twin) { return twin ? twin->index() : 0; });
    follower_->set_twins(indices);
    kernel_path_->set_twins(twins_);
}

std::unique_ptr<datapath::ForwardStage> Router::make_stage(datapath::RoundClock& clock) const {
    const ControlPlane& kernel = *this;
    return std::make_unique<RouteStage>(kernel, clock, ecmp_hash_);
}

std::vector<datapath::PortMac> Router::own_macs() const {
    std::vector<datapath::PortMac> macs;
    const auto tables = follower_->shared_tables();
    for (const auto& [index, interface] : tables->interfaces())
        macs.push_back({interface.port, interface.vlan, interface.mac});
    return macs;
}

datapath::Admission Router::explain_admission(PortIndex port, std::uint16_t vlan) const {
    if (follower_->shared_tables()->interface_at(port, vlan) != nullptr) return {vlan};
    return {vlan, Verdict::wrong_vlan,
            vlan == 0
                ? "the port's twin is down"
                : fmt::format("the port's twin has no subinterface for VLAN {} that is up", vlan)};
}

datapath::Egress Router::explain_egress(const datapath::Ruleset& rules, PortIndex port,
                                        const datapath::Packet& packet) const {
    return explain_route(*follower_->shared_tables(), rules, port, packet);
}

}  // namespace rocegate::forward
