#pragma once

#include <vector>

#include "ha/announcement.hpp"

namespace rocegate::ha {

/// Names one connection to another member. It is never 0, and never used again.
using LinkId = std::uint64_t;

/// Connections that carry whole messages in order, as the protocol sees them. No call waits.
class Links {
public:
    virtual ~Links() = default;

    virtual LinkId connect(const SyncAddress& address) = 0;
    virtual void send(LinkId link, std::vector<std::uint8_t> message) = 0;
    /// Messages that have come by the link may still be delivered.
    virtual void close(LinkId link) = 0;
};

}  // namespace rocegate::ha
