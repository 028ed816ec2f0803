#pragma once

#include "datapath/forwarder.hpp"

namespace rocegate::forward {

/// A bump in the wire. Ports pair up in order, and one that is left over sends back to itself.
class Pairs final : public datapath::Forwarder {
public:
    explicit Pairs(std::size_t ports) : ports_(ports) {}

    std::unique_ptr<datapath::ForwardStage> make_stage(datapath::RoundClock& clock) const override;
    std::size_t port_count() const override { return ports_; }
    std::optional<PortIndex> peer_of(PortIndex ingress) const override {
        return static_cast<PortIndex>(std::min<std::size_t>(ingress ^ 1U, ports_ - 1));
    }
    datapath::Egress explain_egress(const datapath::Ruleset& rules, PortIndex port,
                                    const datapath::Packet& packet) const override;

private:
    std::size_t ports_;
};

}  // namespace rocegate::forward
