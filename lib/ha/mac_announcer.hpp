#pragma once

#include "ha/attachment.hpp"
#include "ha/mac_table.hpp"

namespace rocegate::ha {

/// Sends a frame from each host's MAC after a takeover, so that the switches learn the new path.
class MacAnnouncer {
public:
    MacAnnouncer(const Attachment& gateway, const MacTable& hosts)
        : gateway_(gateway), hosts_(hosts), has_pairs_(gateway.forwarder.peer_of(0).has_value()) {}

    void begin(Time now);
    /// Sends the next frames. Returns whether more are due at once.
    bool send_due(Time now);

private:
    void send_for(const MacEntry& host, Time expires);

    const Attachment& gateway_;
    const MacTable& hosts_;
    bool has_pairs_;
    std::vector<Time> due_;  // the earliest is last
    std::uint64_t position_ = 0;
    std::optional<std::vector<datapath::PortMac>> own_macs_;  // yet to be sent in this turn
};

}  // namespace rocegate::ha
