#pragma once

#include "policy/access.hpp"

namespace rocegate::datapath {

/// Why a frame must go to the control core.
enum class PuntReason : std::uint8_t {
    none,
    cm_message,  // connection tracking decides its verdict
    learn,       // it is the first frame of a QP
    way_back,    // it is a datagram whose source QP needs an entry for the answers
    reclaim,     // it is the first frame of an idle QP, whose claim is to come back
    refuse,      // it is a refused request, whose sender should be told
};

/// What has been decided about a frame so far.
struct alignas(8) Result {
    Verdict verdict = Verdict::forward;
    PuntReason punt = PuntReason::none;
    wire::PKey key;  // the real key of its partition; 0 if it has none
    policy::EndpointId sender = policy::kNoEndpoint;  // not set if an entry has permitted the frame

    static Result of(const policy::Access& access, policy::EndpointId sender,
                     PuntReason punt = PuntReason::none) {
        return {access.verdict, punt, access.key, sender};
    }
    bool is_permitted() const { return verdict == Verdict::forward; }
};

}  // namespace rocegate::datapath
