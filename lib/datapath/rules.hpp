#pragma once

// The rules from unknown_tunnel on, for a RoCE frame whose form and ICRC are good. This is the only
// place where they are written. A flow entry's cached verdict merely remembers an answer.

#include "datapath/packet.hpp"
#include "flow/table.hpp"

namespace rocegate::datapath {

/// All that the policy alone says of a frame's addresses, ingress and key.
struct EndpointPair {
    policy::Access shared;                            // the first partition open to the two
    policy::Access learning;                          // the first that also learns
    policy::EndpointId sender = policy::kNoEndpoint;  // not set for a spoofed source
    policy::EndpointId receiver = policy::kNoEndpoint;
    bool is_to_group = false;
    bool is_probe = false;  // for `explain`, whose frames keep no entry alive
};

/// Looks up the two ends of an IP or RoCE frame. The ingress is empty if another member of the
/// group has checked the sender's binding.
EndpointPair identify(const Ruleset& rules, const wire::Frame& frame, wire::NetworkId network,
                      std::optional<Ingress> ingress);

/// Applies the rules to a RoCE frame. All that it changes is the mark of use on an entry that
/// permits the frame.
Result classify_roce(const Ruleset& rules, const flow::Table& table, const Packet& packet,
                     const EndpointPair& pair);

/// The entry that answers to a datagram would use.
inline flow::Key way_back_of(const Packet& datagram) {
    const wire::Frame& frame = datagram.frame;
    return {frame.destination(), frame.source(), wire::Qpn{frame.deth().source_qp.get()},
            datagram.network()};
}

}  // namespace rocegate::datapath
