#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/port_index.hpp"
#include "base/time.hpp"
#include "flow/entry.hpp"
#include "wire/verdict.hpp"

namespace rocegate::datapath {

class ForwardStage;
class RoundClock;
class Ruleset;
struct Packet;

/// A MAC as the network beyond a port sees it.
struct PortMac {
    PortIndex port = 0;
    std::uint16_t vlan = 0;  // of its tag, or 0 for none
    std::optional<wire::Mac> mac;
};

/// What a port does with a frame as it enters, for `explain`.
struct Admission {
    std::uint16_t vlan = 0;  // that the frame is in from then on
    Verdict verdict = Verdict::forward;
    std::string why;  // if it is refused
};

/// Where a frame would leave, for `explain`.
struct Egress {
    struct Adjacency : PortMac {
        std::optional<wire::IpAddress> via;
    };

    std::string why;
    Verdict verdict = Verdict::forward;
    std::vector<Adjacency> hops;
    bool is_for_machine = false;  // so partitions have no say
};

/// A port that joins a running gateway.
struct NewPort {
    std::string name;
    wire::Mac mac{};  // for a router's twin
    std::uint32_t mtu = 0;
    std::optional<std::string> access;  // a bridge's VLANs, as the operator wrote them
    std::optional<std::string> vlans;
};

/// A mode of forwarding. It chooses the ports by which permitted frames leave, and has no say in
/// whether a frame is permitted.
class Forwarder {
public:
    virtual ~Forwarder() = default;

    /// Makes one worker's forward stage. It also finds the way for the gateway's own frames.
    virtual std::unique_ptr<ForwardStage> make_stage(RoundClock& clock) const = 0;

    /// Ports have lower numbers than this.
    virtual std::size_t port_count() const = 0;
    /// The port by which all frames from `ingress` leave, if there is one. The two ports' links
    /// then go down together.
    virtual std::optional<PortIndex> peer_of(PortIndex /*ingress*/) const { return std::nullopt; }
    virtual bool ever_sends() const { return true; }
    /// Whether a frame goes by every port if the policy does not know its receiver.
    virtual bool floods() const { return false; }
    /// The MACs that the gateway itself answers to. Any thread may ask.
    virtual std::vector<PortMac> own_macs() const { return {}; }

    /// What the forward stage's admit() would do. Any thread may ask.
    virtual Admission explain_admission(PortIndex /*port*/, std::uint16_t vlan) const {
        return {vlan};
    }

    /// For the thread that watches the links.
    virtual void note_link(PortIndex /*port*/, bool /*is_up*/) {}

    // For one thread at a time, which may wait.
    /// Throws InputError.
    virtual void add_port(PortIndex /*port*/, const NewPort& /*about*/) {}
    /// Once it returns, no worker chooses the port any more.
    virtual void remove_port(PortIndex /*port*/) {}
    /// Throws std::system_error.
    virtual void note_mtu(PortIndex /*port*/, std::uint32_t /*mtu*/) {}
    /// Makes again what it needs of the machine and has lost. To be called several times a second.
    virtual void repair() {}

    // For the control core.
    virtual void maintain(const Ruleset& /*rules*/, Time /*now*/) {}
    /// What the forward stage would do with a RoCE packet from this port. It changes nothing. A
    /// destination MAC of zero stands for one that is not known.
    virtual Egress explain_egress(const Ruleset& /*rules*/, PortIndex /*port*/,
                                  const Packet& /*packet*/) const {
        return {"it is counted, and goes nowhere"};
    }
};

}  // namespace rocegate::datapath
