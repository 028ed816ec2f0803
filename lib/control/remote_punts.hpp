#pragma once

// In a group whose members all forward, the master alone decides what changes the connection table.
// The other members punt such frames to it, and hold them until it has answered.

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <vector>

#include "datapath/punt_queue.hpp"

namespace rocegate::control {

/// A verdict in a message from another member.
struct PackedVerdict {
    static PackedVerdict of(Verdict verdict) { return {static_cast<std::uint8_t>(verdict)}; }
    /// A number that is no verdict is a drop.
    Verdict get() const { return number < kVerdicts.size() ? Verdict{number} : Verdict::cut_off; }

    std::uint8_t number;
};

/// This is also its form in the channel to the master.
struct RemotePunt {
    wire::Be64 number;
    wire::Be64 network;
    std::uint8_t port;
    std::uint8_t link_offset;
    PackedVerdict refusal;  // by the member's own policy and bindings
    wire::Be16 size;
    decltype(datapath::PuntedPacket::head) head;

    static RemotePunt of(std::uint64_t number, const datapath::PuntedPacket& punted,
                         Verdict refusal);
    /// Empty if it is not the start of a RoCE frame.
    std::optional<datapath::Packet> packet(std::vector<std::uint8_t>& buffer) const;
};

struct PuntAnswer {
    wire::Be64 number;
    PackedVerdict verdict;
    wire::Be16 partition;
};

/// The frames that wait for the master's answer, oldest first.
class RemotePunts {
public:
    /// A member that has no master is cut off sooner than this, and then stops waiting.
    static constexpr Duration kTimeout = std::chrono::seconds(3);

    void add(datapath::PuntedPacket& punted, Verdict refusal, Time now);
    /// The ones that have not been sent to the present master.
    std::vector<RemotePunt> take_unsent(std::size_t most);
    bool has_unsent() const { return std::max(next_unsent_, oldest_) - oldest_ < waiting_.size(); }
    void send_all_again() { next_unsent_ = oldest_; }
    /// Takes out the oldest if it has this number. Otherwise that frame has stopped waiting.
    datapath::PuntedPacket* pop_answered(std::uint64_t number);
    datapath::PuntedPacket* pop_due(Time now);
    Time next_deadline() const {
        return waiting_.empty() ? Time::max() : waiting_.front().deadline;
    }

private:
    struct Waiting {
        datapath::PuntedPacket* punted;
        Verdict refusal;
        Time deadline;
    };

    datapath::PuntedPacket* pop();

    std::deque<Waiting> waiting_;
    std::uint64_t oldest_ = 0;  // the number of the first in `waiting_`
    std::uint64_t next_unsent_ = 0;
};

/// The DREQs and DREPs that a member has let pass without a working master. The next master is
/// shown them, since it may know connections that this member does not.
class LateTeardowns {
public:
    static constexpr std::size_t kCapacity = 16384;

    /// One tenant may fill at most half of the free room, so it cannot starve others.
    void add(const datapath::PuntedPacket& punted, datapath::TenantKey tenant);
    bool has_unsent() const { return sent_ < messages_.size(); }
    std::vector<RemotePunt> take_unsent(std::size_t most);
    void send_all_again() { sent_ = 0; }
    /// Takes out those up to the one with this number.
    void note_answer(std::uint64_t number);

private:
    std::deque<std::pair<RemotePunt, datapath::TenantKey>> messages_;
    absl::flat_hash_map<datapath::TenantKey, std::size_t> shares_;
    std::size_t sent_ = 0;
    std::uint64_t next_number_ = std::uint64_t{1} << 63U;  // which no waiting frame has
};

}  // namespace rocegate::control
