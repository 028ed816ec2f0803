#pragma once

#include "control/offline.hpp"
#include "mgmt/diagnosis/question.hpp"
#include "runtime/gateway.hpp"

namespace rocegate::mgmt {

/// What becomes of the frame that a question is about.
struct ProbeResult {
    /// The first refusal on the frame's way.
    Verdict verdict() const;

    // How the frame was taken to come. The port is empty if it makes no difference.
    std::string port;
    std::uint16_t vlan = 0;
    std::optional<wire::Mac> mac;
    const policy::Endpoint* tunnel_end = nullptr;
    const policy::Endpoint* far_end = nullptr;

    datapath::Admission admission;
    wire::NetworkId network{};
    datapath::Result result;
    bool has_rates = true;
    std::optional<datapath::EntrySummary> entry;
    std::optional<datapath::Egress> egress;
};

/// Builds the frame and runs it through the real pipeline. What the question leaves open is taken
/// from the sender's binding, and where that leaves a choice, the one that gets furthest counts.
///
/// With a gateway it also goes by that gateway's ports, QP table and forwarding, and changes none
/// of them. Throws InputError.
ProbeResult probe(const std::shared_ptr<const policy::Policy>& policy, const Question& question,
                  runtime::Gateway* gateway);

}  // namespace rocegate::mgmt
