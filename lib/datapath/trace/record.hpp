#pragma once

#include "base/port_index.hpp"
#include "base/time.hpp"
#include "datapath/result.hpp"
#include "flow/table.hpp"

namespace rocegate::datapath {

/// The entry that bears on a frame's QP: its own, or else that of another sender.
struct EntrySummary {
    /// Empty if there is neither.
    static std::optional<EntrySummary> find(const flow::Table& table, const flow::Key& key);

    wire::IpAddress source;
    flow::Kind kind{};
    flow::Claim claim{};
    std::uint16_t partition = 0;
};

/// How a frame reached the forward stage.
enum class TracePath : std::uint8_t {
    refused_on_arrival,
    cache_hit,
    cache_miss,
    cache_bypassed,
    after_control_core,
    after_rate,
    unknown,  // it began to wait for a neighbour before the trace began
};

/// What the stages did with one frame.
struct TraceRecord {
    Time time;
    std::uint32_t ruleset = 0;  // its serial number
    std::uint32_t size = 0;
    std::uint32_t mirrored_bytes = 0;  // if a mirror has cut the frame, and a tap has filled it up
    PortIndex port = 0;
    TracePath path = TracePath::unknown;
    Result judged;                       // before the forward stage
    Verdict verdict = Verdict::forward;  // after it
    bool is_forwarded = false;
    bool checks_every_icrc = false;
    bool has_rates = false;
    bool wants_ecn_mark = false;
    bool has_waited_for_neighbour = false;
    std::optional<EntrySummary> entry;
    PortMask egress;
    // As the frame leaves.
    wire::Mac next_mac{};
    std::uint16_t next_vlan = 0;

    /// How many of the frame's bytes come with the record.
    std::size_t kept() const { return std::min<std::size_t>(size, wire::kMaxFrameBytes); }
};

}  // namespace rocegate::datapath
