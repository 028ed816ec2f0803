#pragma once

#include <absl/container/flat_hash_map.h>

#include "analysis/shares.hpp"

namespace rocegate::analysis {

/// Pairs the two directions of connections that had no handshake. An answer does not name the QP
/// that sends it, so this goes by PSNs. Where several QPs have similar PSNs, as when all begin at
/// 0, it waits for more evidence, and may never pair them.
class Pairing {
public:
    void note_time(Time now) {
        if (!start_) start_ = now;
        now_ = now;
    }
    /// Takes a direction that has had the first request of a connection.
    void offer(Direction& requesting);
    /// To be called before the response is followed.
    void on_response(Direction& answering, const wire::Digest& response, Shares& shares) {
        if (answering.partner == nullptr) return search(answering, response, shares);
        if (answering.pairing.is_on_trial) check(answering, response, shares);
    }
    void forget(Direction& direction);

private:
    static constexpr Duration kUsualRoundTrip = std::chrono::milliseconds(1);
    static constexpr Duration kLongestRoundTrip = std::chrono::milliseconds(100);

    using Requesters = std::vector<Direction*>;

    /// How an answer fits the unpaired requesters.
    struct Fit {
        unsigned count = 0;
        Direction* last = nullptr;
        Direction* by_port = nullptr;
        bool is_crowded = false;  // the PSNs of one that does not fit are near
    };

    Fit fit_of(const Requesters& requesters, const Direction& answering,
               const wire::Digest& response) const;
    void search(Direction& answering, const wire::Digest& response, Shares& shares);
    void check(Direction& answering, const wire::Digest& response, Shares& shares);
    bool can_go_by_psn(const Requesters& requesters, std::uint32_t psn) const;
    bool is_near_start() const;
    bool may_be_from_before_start(std::uint32_t psn, const Direction& requesting) const;

    /// The latest few.
    absl::flat_hash_map<Hosts, Requesters> requesters_;
    std::optional<Time> start_;
    std::optional<Time> first_answer_;
    Time now_;
    bool has_begun_midway_ = false;  // one of the first answers has fitted no request
};

}  // namespace rocegate::analysis
