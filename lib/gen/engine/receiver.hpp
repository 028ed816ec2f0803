#pragma once

#include "gen/engine/engine.hpp"
#include "gen/signalling/signalling.hpp"

namespace rocegate::gen {

/// Classifies a worker's received frames, and checks the fields that a network must not change. A
/// router or a trunk may change the source MAC, the VLAN tags, the hop limit and the DSCP, set
/// ECN's congestion mark, and put in the partition's real key.
class Receiver {
public:
    Receiver(const Flows& flows, Signalling& signalling, Engine& engine, Arrivals& arrivals)
        : flows_(flows), signalling_(signalling), engine_(engine), arrivals_(arrivals) {}

    void receive(std::uint8_t port, std::span<std::uint8_t> bytes, Time now);

private:
    void receive_other(std::uint8_t port, std::span<const std::uint8_t> bytes);
    void receive_data(std::uint8_t port, std::uint8_t* bytes, const wire::Frame& frame, Time now);
    void count_marks(const Flows::Hosts& hosts, Side sender, const wire::Frame& frame);

    const Flows& flows_;
    Signalling& signalling_;
    Engine& engine_;
    Arrivals& arrivals_;
};

}  // namespace rocegate::gen
