#pragma once

#include "base/block.hpp"
#include "base/keyed_hash.hpp"
#include "base/vector_width.hpp"
#include "datapath/cache/epoch.hpp"
#include "datapath/cache/mode.hpp"
#include "datapath/counters.hpp"
#include "datapath/packet.hpp"
#include "flow/table.hpp"
#include "wire/flow_layout.hpp"

namespace rocegate::datapath {

/// The fast path. It remembers a flow's verdict, accounts and adjacency under the raw bytes of its
/// headers, so a known frame is neither parsed nor looked up. It holds no rule of its own.
///
/// Its three calls come in their order for each burst. No line changes between the first and the
/// last.
class FlowCache {
public:
    FlowCache(const flow::Table& table, FlowCacheMode mode, VectorWidth width,
              FlowCacheCounters& counters);

    /// Gives the frames that it knows their results and their lines, and notes them in
    /// `burst.cached`.
    void look_up(Burst& burst);
    /// Drafts lines for the other frames, once they are classified. Later stages change both their
    /// headers and their verdicts.
    void draft(Burst& burst);
    /// Stores the drafts, and the adjacencies that the forward stage has found.
    void fill(Burst& burst) {
        if (draft_count_ != 0 || burst.found_count != 0) store(burst);
    }

    /// Whether the latest burst was looked up, and did not bypass it.
    bool is_in_use() const { return is_in_use_; }

private:
    static constexpr std::size_t kLines = 16384;
    /// Refused flows have the last lines to themselves, so a flood cannot displace flows that pass.
    static constexpr std::size_t kRefusalLines = 4096;
    static constexpr std::size_t kFirstRefusal = kLines - kRefusalLines;
    /// A burst's drafts lie behind the lines.
    static constexpr std::size_t kWithDrafts = kLines + kBurst;
    static constexpr unsigned kIndexBits = 15;
    static constexpr std::size_t kIndexSize = 1U << kIndexBits;

    struct alignas(kCacheLine) Line {
        std::array<Block, 3> headers;
        std::uint16_t port_and_layout;  // without which the headers mean nothing
        Verdict verdict;
        wire::OperationSet operations;  // that the verdict is for
        wire::PKey key;
        flow::Generations::Index counter;
        flow::Slot entry;
        std::uint32_t generation;  // the line holds while its counter has this value
    };
    static_assert(sizeof(Line) == kCacheLine);
    /// The rest of the headers, for all but untagged IPv4.
    using LongHeaders = std::array<Block, 4>;

    struct Draft {
        std::uint64_t hash;
        std::size_t blocks;  // of headers
    };

    /// A flow may be in either of two places of the index, so that two flows do not keep displacing
    /// each other.
    static std::size_t place_of(std::uint64_t hash, unsigned choice) {
        return hash << (kIndexBits * choice) >> (64 - kIndexBits);
    }
    static std::uint16_t port_and_layout(std::uint8_t port, std::size_t bth_offset) {
        return static_cast<std::uint16_t>(bth_offset << 8U | port);
    }
    Block& header_block(std::size_t line, std::size_t block) {
        return block < 3 ? lines_[line].headers[block] : long_headers_[line][block - 3];
    }

    // In flow_cache_lookup.cpp.
    bool is_worth_trying();
    template <typename Layout, typename Indices>
    FrameSet find_all(Burst& burst, Indices indices);
    FrameSet find_in_other_layouts(Burst& burst, FrameSet missed);
    void give_result(Burst& burst, Packet& packet, const Line& line) const;

    // In flow_cache_fill.cpp.
    std::optional<Line> line_for(const Ruleset& rules, const Packet& packet) const;
    void store(Burst& burst);
    void store_draft(std::size_t from, Draft draft);

    const flow::Table& table_;
    FlowCacheMode mode_;
    VectorWidth width_;
    FlowCacheCounters& counters_;
    KeyedHash hash_;

    // Lines are handed out in turn, so those in use lie close together. That matters as much as
    // their size, since scattered ones miss the TLB. Line kNoCacheLine stays empty.
    PagedArray<CacheLine> index_{kIndexSize};
    PagedArray<Line> lines_{kWithDrafts};
    PagedArray<LongHeaders> long_headers_{kWithDrafts};
    PagedArray<Adjacency> adjacencies_{kWithDrafts};
    PagedArray<Charge> charges_{kWithDrafts};
    PagedArray<policy::EndpointId> refused_senders_{kWithDrafts};
    std::size_t next_line_ = 0;
    std::size_t next_refusal_ = 0;
    Epoch epoch_{};
    std::uint64_t emptied_at_ = 0;  // the table's total of changes
    /// By port, the layouts that it has seen, as the offsets of their BTHs. The likeliest is first.
    std::array<std::array<std::uint8_t, std::tuple_size_v<wire::FlowLayouts>>, kMaxPorts>
        layouts_{};

    // For the burst in hand.
    bool is_in_use_ = false;
    std::uint64_t changes_before_ = 0;  // the table's total, before the burst was classified
    std::size_t draft_count_ = 0;
    std::array<Draft, kBurst> drafts_{};

    // For FlowCacheMode::automatic.
    std::uint32_t trial_bursts_ = 0;
    std::uint32_t bursts_to_bypass_ = 0;
    std::int64_t hits_less_misses_ = 0;
};

}  // namespace rocegate::datapath
