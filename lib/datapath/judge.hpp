#pragma once

// The rules from unknown_source on, for a frame whose form and ICRC are good. This is the only
// place where they are written; the fast path merely remembers its answers.

#include "datapath/ruleset.hpp"
#include "qp/table.hpp"

namespace rocegate::datapath {

/// What only the control core can do for a frame.
enum class Errand : std::uint8_t {
    none,
    track,     // a CM message, whose verdict is the control core's to give
    learn,     // a new QP
    way_back,  // a datagram that opens the way to its source QP
    refuse,    // a refused request, whose sender should be told
};

struct Judgement : policy::Access {
    Errand errand = Errand::none;
    policy::EndpointId sender = policy::kNoEndpoint;
    policy::EndpointId receiver = policy::kNoEndpoint;
    const qp::Entry* entry = nullptr;  // the one that let the frame through
};

/// Changes nothing. `size` is the length of the whole frame.
Judgement judge(const Ruleset& rules, const qp::Table& table, const wire::Frame& frame,
                std::size_t size, Origin origin);

/// The entry that answers to a datagram would use.
inline qp::Key way_back_of(const wire::Frame& datagram) {
    return {datagram.destination(), datagram.source(), wire::Qpn{datagram.deth().source_qp.get()}};
}

}  // namespace rocegate::datapath
