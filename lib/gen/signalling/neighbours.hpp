#pragma once

#include <deque>
#include <map>

#include "base/time.hpp"
#include "gen/frames/descriptor.hpp"
#include "gen/plan/plan.hpp"
#include "wire/discovery.hpp"

namespace rocegate::gen {

/// Asks for the next hops' MACs, and answers for the generator's own addresses. Every host asks
/// for itself, so that a router knows it before its first frame.
class Neighbours {
public:
    explicit Neighbours(const Plan& plan);

    bool is_asking() const { return !waiting_.empty() || !asked_.empty(); }
    bool is_idle() const { return !is_asking() && answers_.empty(); }
    std::optional<ControlFrame> next(Time now);
    void on_arrival(std::uint8_t port, const wire::Discovery& message);

    /// Gives a pair the MACs that it needs. They must all be known.
    Pair complete(Pair pair) const;
    /// Says which next hop has not answered, if any.
    const std::string& failure() const { return failure_; }

private:
    using PortAddress = std::pair<std::uint8_t, wire::IpAddress>;  // a port, and an address there
    using Solicitation = std::pair<PortAddress, wire::IpAddress>;  // who asks, and for whom

    struct Timer {
        Time due;
        unsigned tries = 0;
    };

    const Plan& plan_;
    std::map<PortAddress, wire::Link> own_;
    std::map<PortAddress, wire::Mac> known_;
    std::vector<Solicitation> waiting_;
    std::map<Solicitation, Timer> asked_;
    std::deque<ControlFrame> answers_;
    std::string failure_;
};

}  // namespace rocegate::gen
