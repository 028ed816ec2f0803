#pragma once

#include <atomic>

#include "base/random.hpp"
#include "base/relaxed.hpp"
#include "gen/frames/descriptor.hpp"
#include "gen/frames/messages.hpp"
#include "gen/plan/plan.hpp"
#include "wire/psn.hpp"

namespace rocegate::gen {

using wire::kPsnMask;

/// One connection, or one datagram QP with its client. Only the worker that sends on the flow
/// updates its counters. The connection manager changes the other fields while the flow is down.
struct alignas(kCacheLine) Flow {
    std::array<QpFields, 2> qp_fields;  // by sender
    const std::vector<const Message*>* messages = nullptr;
    std::uint32_t pair = 0;
    std::uint32_t incarnation = 0;
    std::array<std::uint32_t, 2> first_psns{};  // by sender
    // These count from the start of the run, and only in open loop.
    std::uint32_t psns_used = 0;
    std::uint32_t cnps_sent = 0;
    // The handshake sets these.
    std::uint16_t mtu = 0;
    std::uint8_t read_depth = 0;  // how many READs the responder takes at a time
    std::uint8_t rnr_retries = 0;

    std::atomic<bool> is_up{false};

    bool is_datagram() const { return messages->front()->is_datagram; }
    std::uint32_t psn() const { return (first_psns[kClient] + psns_used) & kPsnMask; }
};

static_assert(sizeof(Flow) == kCacheLine);

/// All of the generator's QPs. Each has a unique number, from which its flow can be computed.
class Flows {
public:
    static constexpr std::uint8_t kReadDepth = 16;

    /// What the flows with the same pair and classes share.
    struct Hosts {
        Hosts(const Pair& hosts, const QpClasses& qp_classes);

        std::array<std::array<HeaderTemplate, kFrameClasses>, 2> headers;  // by sender
        QpClasses classes;
        Pair pair;
    };

    /// The plan must outlive it. Throws InputError.
    explicit Flows(const Plan& plan);

    const Plan& plan() const { return plan_; }
    const Profile& profile() const { return plan_.profile; }
    const Messages& messages() const { return messages_; }
    std::uint32_t size() const { return static_cast<std::uint32_t>(flows_.size()); }
    Flow& operator[](std::uint32_t index) { return flows_[index]; }
    const Flow& operator[](std::uint32_t index) const { return flows_[index]; }
    const Hosts& hosts_of(const Flow& flow) const { return hosts_[flow.pair]; }
    const std::vector<Hosts>& hosts() const { return hosts_; }
    void set_hosts(std::uint32_t place, const Hosts& hosts) { hosts_[place] = hosts; }

    /// The path of a flow's frames, for those that are built without a template.
    wire::Path path_of(const Flow& flow, Side sender, FrameClass kind) const;
    /// The fields of a flow's frames to this QP number, which may be that of an earlier connection.
    QpFields qp_fields_for(const Flow& flow, Side sender, wire::Qpn qpn) const;
    /// Gives a flow new QP numbers, for a new connection.
    void renew(std::uint32_t index);
    /// Records the QP number from a peer's REQ or REP as the destination of `sender`'s frames.
    void set_peer_qpn(Flow& flow, Side sender, wire::Qpn qpn) const;

    /// The flow that has or had this QP number, and the side that sends to it. The index is size()
    /// or more if the number is no flow's.
    std::pair<std::uint32_t, Side> owner_of(wire::Qpn qpn) const {
        const std::uint32_t offset = number(qpn) - kFirstQpn;
        return {offset < 2 * kQpnsPerSide ? offset & index_mask_ : size(),
                offset < kQpnsPerSide ? kServer : kClient};
    }
    /// A number that no flow ever has.
    static wire::Qpn unused_qpn(std::uint32_t any) {
        return wire::Qpn{kFirstQpn + 2 * kQpnsPerSide + any % kQpnsPerSide};
    }

private:
    static constexpr std::uint32_t kFirstQpn = 0x100;
    static constexpr std::uint32_t kQpnsPerSide = 2 * kMaxConnections;

    void assign_qpns(std::uint32_t index);

    const Plan& plan_;
    Messages messages_;
    std::vector<Hosts> hosts_;
    std::vector<Flow> flows_;
    std::uint32_t index_mask_;
};

}  // namespace rocegate::gen
