#include "control/offline.hpp"

#include "datapath/forwarded.hpp"

namespace rocegate::control {

Offline::Offline(std::shared_ptr<const policy::Policy> policy, datapath::Site site,
                 const datapath::Forwarder* forwarder, std::size_t table_capacity)
    : shared_(table_capacity, {}, datapath::FlowCacheMode::off),
      site_(std::move(site)),
      controller_(shared_, std::make_unique<datapath::Ruleset>(std::move(policy), site_),
                  forwarder),
      pipeline_(shared_, 0, counters_, [this] { controller_.serve(pipeline_.punt().queue()); }) {
    burst_.is_replay = true;
}

datapath::Result Offline::process(std::span<const std::uint8_t> frame, Time now, PortIndex port) {
    controller_.advance(now);
    datapath::Packet& packet = burst_.slots[0];
    packet.frame.data = frame.data();
    packet.size = static_cast<std::uint32_t>(frame.size());
    burst_.reset(port, port);
    burst_.size = 1;
    pipeline_.reader().online();
    pipeline_.run(burst_);
    count_.run(burst_);
    if (packet.result.is_permitted()) count_forwarded(counters_, burst_, 1);
    pipeline_.punt().resume(burst_);  // nothing is held, but this empties the punt queue
    pipeline_.reader().offline();
    return packet.result;
}

void Offline::ignore_link_bindings() {
    if (std::exchange(site_.has_link_headers, false)) reload(controller_.rules().shared_policy());
}

void Offline::reload(std::shared_ptr<const policy::Policy> policy) {
    controller_.begin_reload(std::make_unique<datapath::Ruleset>(
        std::move(policy), site_, &controller_.rules().identities()));
    while (!controller_.continue_reload()) continue;
}

}  // namespace rocegate::control
