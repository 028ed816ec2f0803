#pragma once

#include "base/keyed_hash.hpp"
#include "datapath/forwarder.hpp"
#include "forward/route/control_plane.hpp"

namespace rocegate::forward {

/// An IPv4 and IPv6 router whose control plane is Linux.
class Router final : public datapath::Forwarder, private ControlPlane {
public:
    /// Makes the twins of the first ports. `pool` and `budget` are for the kernel's frames. It
    /// needs the EAL. Throws InputError.
    Router(const std::vector<datapath::NewPort>& first, std::vector<datapath::Port*> ports,
           rte_mempool* pool, datapath::FrameBudget& budget, flow::Rcu& rcu);

    const NetlinkFollower& follower() const { return *follower_; }
    const KernelPath& kernel_path() const { return *kernel_path_; }

    std::unique_ptr<datapath::ForwardStage> make_stage(datapath::RoundClock& clock) const override;
    std::size_t port_count() const override { return kAbsentPort + 1; }
    std::vector<datapath::PortMac> own_macs() const override;
    void note_link(PortIndex port, bool is_up) override;
    void add_port(PortIndex port, const datapath::NewPort& about) override;
    void remove_port(PortIndex port) override;
    void note_mtu(PortIndex port, std::uint32_t mtu) override;
    void repair() override;
    datapath::Admission explain_admission(PortIndex port, std::uint16_t vlan) const override;
    datapath::Egress explain_egress(const datapath::Ruleset& rules, PortIndex port,
                                    const datapath::Packet& packet) const override;

private:
    struct PortState {
        drivers::Twin::Settings settings;
        bool is_link_up = true;
        std::optional<Time> twin_gone_since;
        std::string problem;  // that has been logged
    };

    const RouteTables& tables() const override { return follower_->tables(); }
    void resolve(const NeighbourKey& key, SenderId sender, SenderId owner,
                 std::optional<wire::Mac> forbidden) const override {
        follower_->resolve(key, sender, owner, forbidden);
    }
    bool admit_neighbour(const NeighbourKey& key, SenderId sender, Time now) const override {
        return follower_->admit_neighbour(key, sender, now);
    }
    bool deliver(PortIndex port, KernelPath::Class kind, SenderId sender,
                 const rte_mbuf* mbuf) const override {
        return kernel_path_->give(port, kind, sender, mbuf);
    }
    void send_icmp_error(PortIndex port, SenderId sender,
                         std::span<const std::uint8_t> frame) const override {
        kernel_path_->send_icmp_error(port, sender, frame);
    }

    void set_twin(PortIndex port, std::shared_ptr<const drivers::Twin> twin);
    void publish_twins();

    std::mutex mutex_;  // for writing the twins, and for the links
    KernelPath::Twins twins_;
    std::vector<PortState> ports_;
    KeyedHash ecmp_hash_;  // all workers must choose alike
    std::unique_ptr<NetlinkFollower> follower_;
    std::unique_ptr<KernelPath> kernel_path_;
};

}  // namespace rocegate::forward
