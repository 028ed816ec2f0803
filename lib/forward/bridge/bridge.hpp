#pragma once

#include <mutex>

#include "datapath/forwarder.hpp"
#include "datapath/packet.hpp"
#include "forward/bridge/fdb.hpp"
#include "forward/bridge/vlans.hpp"

namespace rocegate::forward {

/// A learning bridge with VLANs, in which the policy's bindings outrank what it has learned.
class Bridge final : public datapath::Forwarder {
public:
    /// All that decides where a frame goes.
    struct Query {
        PortMask candidates;  // the ports of its VLAN that it may leave by
        std::uint16_t vlan = 0;
        std::optional<wire::Mac> mac;
        std::optional<wire::IpAddress> receiver;  // of IP, and of unicast ARP
        bool is_among_members = false;            // it is RoCE, or a partition has let it pass
        bool is_discovery = false;                // ND, and so free to flood
        std::uint16_t partition = 0;
    };

    /// `ports` is their number at the start. It needs the EAL. Throws InputError.
    Bridge(std::size_t ports, VlanMap vlans, const BridgeOptions& options, flow::Rcu& rcu);

    /// `is_own` is for a frame that the gateway has made.
    static Query query_for(const VlanMap& vlans, PortIndex port, const datapath::Packet& packet,
                           bool is_own);
    /// The other ports to which the policy binds the frame's source MAC, unless it binds it to this
    /// one.
    static PortMask rightful_ports(const datapath::Ruleset& rules, const wire::Frame& frame,
                                   PortIndex port) {
        return rules.monitors
                   ? PortMask()
                   : rules.egress().rightful_ports(frame.ethernet().source, frame.vlan(), port);
    }
    PortMask ports_for(const datapath::Ruleset& rules, const Query& query) const;
    /// For workers. It lasts until their next quiescent state.
    const VlanMap& vlans() const { return *published_vlans_.load(std::memory_order_acquire); }
    const Fdb& fdb() const { return *fdb_; }

    std::unique_ptr<datapath::ForwardStage> make_stage(datapath::RoundClock& clock) const override;
    std::size_t port_count() const override { return kAbsentPort + 1; }
    bool floods() const override { return true; }
    void add_port(PortIndex port, const datapath::NewPort& about) override;
    void remove_port(PortIndex port) override;
    void note_link(PortIndex port, bool is_up) override;
    void maintain(const datapath::Ruleset& rules, Time now) override;
    datapath::Admission explain_admission(PortIndex port, std::uint16_t vlan) const override;
    datapath::Egress explain_egress(const datapath::Ruleset& rules, PortIndex port,
                                    const datapath::Packet& packet) const override;

private:
    void publish(VlanMap vlans);

    flow::Rcu& rcu_;
    mutable std::mutex vlans_mutex_;  // for threads other than the workers
    std::unique_ptr<const VlanMap> vlans_;
    std::atomic<const VlanMap*> published_vlans_;
    unsigned ageing_;
    std::unique_ptr<Fdb> fdb_;
    std::vector<std::atomic<bool>> went_down_;  // by port, since the last sweep
    std::atomic<bool> has_any_gone_down_{false};
    Time next_sweep_;
    std::uint32_t swept_generation_ = 0;
};

}  // namespace rocegate::forward
