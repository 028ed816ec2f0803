#pragma once

#include "control/confirmations.hpp"
#include "control/remote_punts.hpp"
#include "control/slow_path.hpp"

namespace rocegate::control {

/// Gives each punted frame its result: at once, or when the master has answered, or when the
/// group's members have what the frame changed.
class PuntHandler {
public:
    using TakeAnswers = std::function<void(std::vector<PuntAnswer>)>;

    PuntHandler(conntrack::Conntrack& conntrack, Outbox& outbox, Confirmations& confirmations)
        : tables_(conntrack.tables()),
          slow_path_(conntrack, outbox),
          confirmations_(confirmations) {}

    void handle(datapath::PuntedPacket& punted);

    // For a member that is not the master.
    /// What has not been sent to the present master.
    std::vector<RemotePunt> take_unsent(std::size_t most);
    bool has_unsent() const { return late_teardowns_.has_unsent() || remote_punts_.has_unsent(); }
    void send_all_again();
    /// A master that is stalled may have been replaced without knowing it.
    void take_answer(const PuntAnswer& answer, bool is_stalled);
    /// Decides on the frames that have waited too long for the master, or have none to wait for.
    void expire_remote_punts();
    Time next_deadline() const { return remote_punts_.next_deadline(); }
    /// For a member that has become the master, and so has nobody to show them to.
    void track_late_teardowns();

    /// As the master, decides on another member's frames. The answers are given once the members
    /// have the changes, and never if this one stops being the master first.
    void handle_remote(std::span<const RemotePunt> punts, TakeAnswers take_answers);

private:
    bool may_open() const { return is_master(tables_.role) && !confirmations_.is_stalled(); }
    void decide_here(datapath::PuntedPacket& punted, const SlowPath::Classified& frame);
    void keep_if_teardown(const datapath::PuntedPacket& punted, const SlowPath::Classified& frame,
                          const datapath::Result& result);
    void release(datapath::PuntedPacket& punted, std::uint16_t partition,
                 Confirmations::Outcome outcome);

    conntrack::Tables& tables_;
    SlowPath slow_path_;
    Confirmations& confirmations_;
    RemotePunts remote_punts_;
    LateTeardowns late_teardowns_;
};

}  // namespace rocegate::control
