#pragma once

#include "base/block.hpp"
#include "base/keyed_hash.hpp"
#include "datapath/cache/mode.hpp"
#include "datapath/counters.hpp"
#include "datapath/packet.hpp"
#include "flow/table.hpp"

namespace rocegate::datapath {

/// The fastest path. It remembers what the later stages said of a flow, under the raw bytes of the
/// flow's headers, so a known frame is neither parsed nor looked up. It holds no rule of its own.
class FlowCacheStage {
public:
    /// A cache that is off remembers nothing.
    FlowCacheStage(const flow::Table& table, FlowCacheMode mode, FlowCacheCounters& counters);

    /// Gives the frames that it knows their results, and notes them in `burst.cached`.
    void run(Burst& burst);
    /// Remembers the other frames, once they have been classified.
    void fill(Burst& burst);

    /// Keeps the forward stage's own number for the way out of a frame in `burst.cached`.
    void set_way(const Packet& packet, Way way) { lines_[packet.cache_line].way = way; }

private:
    static constexpr std::size_t kLines = 16384;
    /// Refused flows have the last lines to themselves, so a flood cannot displace flows that pass.
    static constexpr std::size_t kRefusalLines = 4096;
    static constexpr std::size_t kIndexSize = 32768;

    struct alignas(kCacheLine) Line {
        Result result;  // if it is permitted, `sender` holds the entry's slot
        /// The stamp and the epoch that it holds under, added up. Both only ever rise.
        std::uint32_t validity;
        Way way;
        wire::OperationSet operations;  // none if the line is free
        std::array<Block, 3> headers;

        flow::Stamps::Index stamp() const {
            return result.is_permitted() ? flow::Stamps::of(result.sender) : flow::Stamps::kAbsence;
        }
    };
    /// The rest of the headers, for all but untagged IPv4.
    using LongHeaders = std::array<Block, 4>;

    bool is_worth_trying();
    void renew(const Burst& burst);
    template <typename Layout>
    void look_up(Burst& burst);
    template <typename Layout>
    void remember(Burst& burst, const Packet& packet, Line line);
    template <typename Layout>
    bool has_headers(std::size_t line, const std::uint8_t* frame, Block origin) const;
    std::optional<Line> line_for(const Ruleset& rules, const Packet& packet) const;

    const flow::Table& table_;
    KeyedHash hash_;
    // Lines are handed out in turn, so those in use lie close together. That matters as much as
    // their size, since scattered ones miss the TLB.
    PagedArray<std::uint16_t> index_{kIndexSize};
    PagedArray<Line> lines_{kLines};
    PagedArray<LongHeaders> long_headers_{kLines};
    std::size_t next_line_ = 0;
    std::size_t next_refusal_ = 0;
    /// It rises when the policy or the forwarding tables change.
    std::uint32_t epoch_ = 0;
    std::pair<std::uint32_t, std::uint32_t> versions_;
    std::uint32_t era_ = 0;
    std::uint32_t absence_stamp_ = 0;  // as it was before the burst in hand was classified
    /// By port: the layout of its latest frame that missed, which the next burst is taken to have.
    std::array<wire::Frame, kMaxPorts> expected_{};

    FlowCacheMode mode_;
    FlowCacheCounters& counters_;
    bool is_in_use_ = false;  // for the burst in hand
    std::uint32_t bursts_ = 0;
    std::uint32_t resting_ = 0;
    std::int64_t balance_ = 0;  // hits less misses
};

}  // namespace rocegate::datapath
