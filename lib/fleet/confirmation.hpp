#pragma once

#include "fleet/etcd.hpp"

namespace rocegate::fleet {

struct Wait {
    std::size_t expected = 1;  // gateways, at least
    double timeout = 30;
};

struct Enforcement {
    enum class State : std::uint8_t { confirmed, unconfirmed, refused };

    State state = State::confirmed;
    std::string reason;
};

/// Waits until every gateway has a revision, or with 0 the policy as it is now. It is refused if
/// some gateway then refuses `part`.
Enforcement await_gateways(Etcd& etcd, const std::string& key, Revision revision,
                           const std::string& part, const Wait& wait);

}  // namespace rocegate::fleet
