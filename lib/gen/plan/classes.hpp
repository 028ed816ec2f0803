#pragma once

// The DSCP, PCP and ECN of each QP's frames.

#include "gen/plan/profile.hpp"
#include "wire/builder.hpp"

namespace rocegate::gen {

struct TrafficClass {
    std::uint8_t dscp = 0;
    std::uint8_t pcp = 0;
    std::uint8_t ecn = static_cast<std::uint8_t>(Ecn::ect0);
};

/// A QP's classes for data, ACKs and CNPs. Both ends use them, as they do under RDMA-CM.
using QpClasses = std::array<TrafficClass, kFrameClasses>;

/// The path with that class. A priority without a VLAN gets a tag of VLAN 0.
wire::Path marked(wire::Path path, const TrafficClass& traffic_class);

/// Gives each QP the classes that a profile has for its sender.
class ClassChooser {
public:
    /// Throws InputError if a sender is neither one of the ports nor an address.
    ClassChooser(const Profile& profile, const std::vector<std::string>& ports);

    /// For the next QP. What the profile leaves open for data comes from `otherwise`.
    QpClasses next(const wire::IpAddress& sender, std::uint8_t port, TrafficClass otherwise = {});
    /// Begins every list at this place, so that a pair's next QP gets the next value.
    void restart_at(std::size_t place);
    /// The number of restarts after which the classes repeat, or `most` if that is less.
    std::size_t period(std::size_t most) const;
    /// Throws InputError if no QP has got one of the values.
    void require_all_used() const;

private:
    /// One option's values for one sender.
    struct List {
        std::string option;
        FrameClass kind;
        std::uint8_t TrafficClass::*field;
        std::string sender;
        std::optional<std::uint8_t> port;
        std::optional<wire::Prefix> prefix;
        std::vector<std::uint8_t> values;
        std::size_t next = 0;
        std::size_t used = 0;  // counted from the start
    };

    void add(const List& blank, const std::vector<ClassRule>& rules,
             const std::vector<std::string>& ports);
    List* find(FrameClass kind, std::uint8_t TrafficClass::*field, const wire::IpAddress& sender,
               std::uint8_t port);

    std::vector<List> lists_;
};

}  // namespace rocegate::gen
