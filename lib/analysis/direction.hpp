#pragma once

#include "analysis/counts.hpp"
#include "analysis/hosts.hpp"
#include "analysis/sequence.hpp"

namespace rocegate::analysis {

/// The least, the sum and the most of some values.
struct Spread {
    std::uint64_t count = 0;
    std::uint64_t sum = 0;
    std::uint64_t least = UINT64_MAX;
    std::uint64_t most = 0;

    void add(std::uint64_t value) {
        ++count;
        sum += value;
        least = std::min(least, value);
        most = std::max(most, value);
    }
};

struct Volume {
    std::uint64_t frames = 0;
    std::uint64_t bytes = 0;

    void add(const wire::Digest& digest) {
        ++frames;
        bytes += digest.size;
    }
};

/// A frame of data with ECN's congestion mark.
struct Mark {
    Time time;
    std::uint32_t psn;
    bool is_request;
    bool is_acknowledged = false;
};

/// How the search for the requests that a direction answers stands.
struct PairingState {
    std::uint32_t answers = 0;    // since it was last paired or parted
    wire::Qpn favourite{};        // the only QP that the latest answers have fitted
    std::uint32_t first_psn = 0;  // of the answer that it was paired by
    std::uint8_t votes = 0;
    bool is_on_trial = false;  // it was paired by one answer
};

/// The CM requests that one host has sent another.
struct Requests {
    std::uint32_t sent = 0;
    std::uint32_t answered = 0;
    std::uint32_t overdue = 0;  // repeated, and still not answered
    std::uint32_t rejected = 0;
    std::uint16_t reason = 0;  // of the latest rejection
    std::uint64_t service = 0;
    Time latest;
};

/// The DSCPs that data has had, a bit for each. Programs may give their small control messages a
/// class of their own, so those are kept apart.
struct DataClasses {
    static constexpr std::uint32_t kLargestControl = 512;

    std::uint64_t bulk = 0;
    std::uint64_t small = 0;

    std::uint64_t main() const { return bulk != 0 ? bulk : small; }
};

/// Whose traffic it is on a running gateway.
using Owner = std::uint64_t;

/// What has gone one way to one QP.
struct Direction {
    enum NakKind : std::uint8_t { kSequence, kInvalidRequest, kAccess, kOperation };

    Hosts hosts;
    wire::Qpn qpn{};
    std::uint32_t epoch = 0;
    std::uint32_t source = 0;      // the capture that it was first seen in
    Direction* partner = nullptr;  // the other direction of its connection
    Counts counts;
    Time first_seen;
    Time last_seen;
    std::uint64_t classes = 0;  // a bit for each DSCP
    DataClasses data_classes;
    std::uint32_t segment_size = 0;  // of the packets that do not end their message
    std::uint32_t agreed_mtu = 0;    // in the handshake
    std::uint32_t likely_mtu = 0;    // of responses that may be its own
    wire::Mac source_mac{};
    wire::PKey pkey;
    std::uint16_t udp_source_port = 0;
    wire::OperationSet noted_operations = 0;  // that the record of its two hosts has
    std::uint8_t transport = 0;               // the class of its latest opcode
    std::uint8_t hop_limit = 0;
    std::uint8_t lost_dscp = 0;  // of its data, if a tunnel's outer header had none
    bool has_handshake = false;  // its present connection
    bool has_ended = false;      // by a DREQ
    bool is_listed_as_ended = false;
    bool has_own_ids = false;
    Sequence sequence;

    std::uint64_t messages = 0;
    std::uint64_t message_bytes = 0;
    Spread message_sizes;  // of those that were seen whole
    std::optional<std::uint64_t> message_so_far;
    Spread answer_times;              // in nanoseconds
    std::uint64_t first_asks = 0;     // requests that want an answer, each counted once
    std::uint64_t repeated_asks = 0;  // those of them that were sent again
    Volume repeated;
    std::uint64_t policed_bytes = 0;
    std::uint64_t slowed = 0;  // frames that a rate has delayed or marked
    std::uint32_t connections = 0;
    PairingState pairing;
    Signs signs;
    std::optional<Stall> stall;  // in which a connection has ended, once it is settled
    std::optional<Mark> first_mark;
    std::optional<std::pair<std::uint32_t, std::uint16_t>> latest_response;  // its PSN and IP ID
    std::array<std::uint32_t, 4> nak_kinds{};
    Duration longest_rnr_wait{};
    Requests requests;
    Owner owner = 0;
    std::uint32_t place_in_share = 0;

    /// Counts a frame here and in the totals, and follows it.
    void add(const wire::Digest& digest, Counts& totals);
    /// Takes a digest that stands for a copy, or for what a rate has done to a frame.
    void amend(const wire::Digest& digest, Counts& totals);
    void pair_with(Direction* other);
    void begin_connection(bool is_by_handshake, Counts& totals);
    /// Judges all that is still open, as if no more frames would come.
    void settle(Counts& totals);
    /// 0 if it is not known.
    std::uint32_t mtu() const;
    /// Each frame once, and none that a rate has dropped for good.
    Volume delivered() const;
    bool is_limited() const { return counts.policed + slowed > 0; }

private:
    void count(std::uint64_t Counts::*which, Counts& totals, std::uint64_t amount = 1) {
        counts.*which += amount;
        totals.*which += amount;
    }
    auto noting(Counts& totals) {
        return [this, &totals](Sign sign, std::uint32_t times) { note(sign, times, totals); };
    }
    void note(Sign sign, std::int64_t times, Counts& totals);
    void settle_sequence(Counts& totals);
    void count_faults(const wire::Digest& digest, Counts& totals);
    void note_discarded(const wire::Digest& digest);
    void note_damaged(const wire::Digest& digest);
    void add_class(const wire::Digest& digest);
    void add_request(const wire::Digest& request, Counts& totals);
    void note_if_late(const wire::Digest& response, Counts& totals);
    void add_response(const wire::Digest& response, Counts& totals);
    void add_to_message(const wire::Digest& request, bool is_in_order);
};

inline constexpr wire::OperationSet kRequestOperations =
    wire::kSend | wire::kWrite | wire::kRead | wire::kAtomic | wire::kFlush;

}  // namespace rocegate::analysis
