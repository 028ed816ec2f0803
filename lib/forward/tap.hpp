#pragma once

#include "datapath/forwarder.hpp"
#include "datapath/stages/forward.hpp"

namespace rocegate::forward {

/// A switch's mirror port. Frames are taken out of the mirror's wrapper, counted, and go nowhere.
class Tap final : public datapath::Forwarder {
public:
    explicit Tap(bool strips_tunnels) : strips_tunnels_(strips_tunnels) {}

    std::unique_ptr<datapath::ForwardStage> make_stage(datapath::RoundClock& clock) const override;
    std::size_t port_count() const override { return kAbsentPort + 1; }
    bool ever_sends() const override { return false; }
    datapath::Egress explain_egress(const datapath::Ruleset&, PortIndex,
                                    const datapath::Packet&) const override {
        return {"a tap sends nothing"};
    }

private:
    bool strips_tunnels_;
};

}  // namespace rocegate::forward
