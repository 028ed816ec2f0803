#pragma once

#include <map>
#include <string>

#include "analysis/analyser.hpp"

namespace rocegate::analysis {

/// A conclusion, with the evidence for it.
struct Finding {
    std::string_view kind;
    std::string evidence;
    std::uint64_t weight = 0;  // how often it was seen, by which the worst flow is chosen
    /// The kinds of the other causes that the evidence does not rule out.
    std::vector<std::string_view> alternatives;
    bool is_between_points = false;

    void or_else(std::string_view other_kind, std::string_view sentence) {
        if (std::ranges::count(alternatives, other_kind) > 0) return;
        alternatives.push_back(other_kind);
        evidence.append(" ").append(sentence);
    }
};

class Conclusions;

/// Draws conclusions about the settled directions of one point, each in the light of the others.
class Findings {
public:
    /// The directions must not change while this exists.
    Findings(std::span<const Direction> directions, const Pauses& pauses, Time latest,
             Time latest_miss);

    std::vector<Finding> of(const Direction& direction) const;
    /// The pauses that no direction's conclusions have.
    std::vector<Finding> of_links() const;

private:
    using Host = std::pair<wire::IpAddress, std::uint32_t>;  // with its scope

    /// Of all QPs from one host to another.
    struct HostPairTotals {
        std::uint64_t cnps = 0;
        std::uint64_t access_errors = 0;
        std::uint64_t unpaired_rnr_naks = 0;
        std::uint64_t placed_losses = 0;
        std::uint64_t marks = 0;
        std::uint64_t damaged = 0;
        std::uint64_t sequence_naks = 0;
        std::uint64_t unpaired_sequence_naks = 0;
        bool has_copies = false;
        bool has_reordering = false;
        bool has_early_timer = false;
        bool has_rnr_naks = false;
        bool has_capture_gaps = false;
        bool is_slowed = false;
        bool is_limited = false;
        Time last_seen;

        void add(const Direction& direction);
    };
    /// How many of the directions to or from a host carry data with each DSCP.
    struct ClassUsers {
        std::map<unsigned, unsigned> bulk;
        std::map<unsigned, unsigned> all;
    };
    struct Pauser {
        Pauses::Sender sender;
        std::set<wire::IpAddress> addresses;  // that send from its MAC
        bool is_of_link = false;              // and of no flow
    };

    void place_pauses();
    /// Null if no frame goes that way.
    const HostPairTotals* reverse_of(const Direction& direction) const;
    // In loss_findings.cpp.
    void name_copies(const Direction& direction, Finding& finding) const;
    void name_rivals(const Direction& direction, Finding& finding) const;
    void add_loss_before(const Direction& direction, Conclusions& out) const;
    void add_loss_after(const Direction& direction, Conclusions& out) const;
    void add_unplaced_loss(const Direction& direction, Conclusions& out) const;
    void add_repeats(const Direction& direction, bool has_stalled, Conclusions& out) const;
    void add_order(const Direction& direction, Conclusions& out) const;
    bool add_stall(const Direction& direction, Conclusions& out) const;

    void add_errors(const Direction& direction, Conclusions& out) const;
    void add_congestion(const Direction& direction, Conclusions& out) const;
    void add_pauses(const Direction& direction, Conclusions& out) const;
    static void add_pause(const Pauser& pauser, Conclusions& out);
    void add_class(const Direction& direction, Conclusions& out) const;
    void add_mtu(const Direction& direction, Conclusions& out) const;
    void add_handshakes(const Direction& direction, Conclusions& out) const;

    Time latest_;
    Time latest_miss_;
    absl::flat_hash_map<Hosts, HostPairTotals> between_;
    absl::flat_hash_map<Host, ClassUsers> classes_;
    std::vector<Pauser> pausers_;
};

}  // namespace rocegate::analysis
