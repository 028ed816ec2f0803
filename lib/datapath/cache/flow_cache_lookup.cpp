#include "datapath/cache/flow_cache.hpp"

#include "base/prefetch.hpp"

namespace rocegate::datapath {

namespace {

/// The indices of a whole burst, for which a loop is quicker than over a FrameSet.
struct AllFrames {
    std::size_t value;

    static AllFrames begin() { return {0}; }
    AllFrames end() const { return *this; }
    std::size_t operator*() const { return value; }
    void operator++() { ++value; }
    bool operator==(const AllFrames&) const = default;
};

}  // namespace

FlowCache::FlowCache(const flow::Table& table, FlowCacheMode mode, VectorWidth width,
                     FlowCacheCounters& counters)
    : table_(table), mode_(mode), width_(width), counters_(counters) {}

inline void FlowCache::give_result(Burst& burst, Packet& packet, const Line& line) const {
    packet.wants_ecn_mark = false;
    packet.entry = line.entry;
    if (line.verdict == Verdict::forward) [[likely]] {
        // The compiler would store a new Result field by field.
        wire::store_raw(&packet.result, std::bit_cast<std::uint64_t>(Result()));
        packet.result.key = line.key;
    } else {
        packet.result = {line.verdict, PuntReason::none, line.key,
                         refused_senders_[packet.cache_line]};
        burst.has_exceptions = true;
    }
}

/// Returns the frames that have missed. The first loop starts the memory accesses of the second.
template <typename Layout, typename Indices>
inline FrameSet FlowCache::find_all(Burst& burst, Indices indices) {
    // Copies stay in registers, where members would be read again after each store.
    const auto port = static_cast<std::uint8_t>(burst.port);
    const CacheLine* const index = &index_[0];
    const Line* const lines = &lines_[0];
    const LongHeaders* const long_headers = &long_headers_[0];
    const auto line_at = [=, hash = hash_](const std::uint8_t* frame, unsigned choice) {
        return index[place_of(Layout::hash(hash, frame, port), choice)];
    };
    const std::uint32_t longest = burst.max_frame;
    for (const std::size_t i : indices) {
        Packet& packet = burst.slots[i];
        CacheLine number = kNoCacheLine;
        if (packet.size >= Layout::kShortestFrame && packet.size <= longest) [[likely]] {
            number = line_at(packet.frame.data, 0);
        }
        packet.cache_line = number;
        prefetch_line(&lines[number]);
        if (Layout::kBlocks > 3) prefetch_line(&long_headers[number]);
    }

    const std::uint16_t wanted = port_and_layout(port, Layout::kBth);
    const auto has_headers = [=](std::size_t number, const std::uint8_t* frame) {
        Block difference{};
#pragma GCC unroll 8
        for (std::size_t block = 0; block < Layout::kBlocks; ++block) {
            difference |=
                Layout::key_block(frame, block) ^
                (block < 3 ? lines[number].headers[block] : long_headers[number][block - 3]);
        }
        return is_zero(difference) && lines[number].port_and_layout == wanted;
    };
    const flow::Generations& generations = table_.generations();
    const Charge* const charges = &charges_[0];
    const auto take = [&](Packet& packet, Charge& charge) {
        const std::uint8_t* data = packet.frame.data;
        std::size_t number = packet.cache_line;
        // The second place is used only once the first is taken.
        if (number == kNoCacheLine) [[unlikely]] {
            return false;
        }
        if (!has_headers(number, data)) [[unlikely]] {
            number = packet.cache_line = line_at(data, 1);
            if (!has_headers(number, data)) return false;
        }
        const Line& line = lines[number];
        const wire::Operation operation = wire::kOpcodes[data[Layout::kBth]].operation;
        const std::size_t length = Layout::sound_length(data, packet.size);
        if (length == 0 || (operation & line.operations) == 0 ||
            generations[line.counter] != line.generation) [[unlikely]] {
            return false;
        }
        Layout::describe(packet.frame, length);
        packet.operation = operation;
        charge = charges[number];
        give_result(burst, packet, line);
        return true;
    };
    FrameSet missed;
    for (const std::size_t i : indices) {
        if (!take(burst.slots[i], burst.charges[i])) [[unlikely]] {
            missed.insert(i);
        }
    }
    burst.has_tunnels |= Layout::kLink != 0;
    return missed;
}

void FlowCache::look_up(Burst& burst) {
    // Long before a generation counter can come round to an earlier value.
    constexpr std::uint64_t kMostChanges = 1U << 30U;
    draft_count_ = 0;
    is_in_use_ = mode_ == FlowCacheMode::automatic ? is_worth_trying() : mode_ == FlowCacheMode::on;
    if (!is_in_use_) return counters_.bypassed.add(burst.size);

    changes_before_ = table_.generations().total();
    if (epoch_ != epoch_of(*burst.rules) || changes_before_ - emptied_at_ > kMostChanges)
        [[unlikely]] {
        std::fill_n(&index_[0], kIndexSize, kNoCacheLine);
        epoch_ = epoch_of(*burst.rules);
        emptied_at_ = changes_before_;
    }
    burst.adjacencies = &adjacencies_[0];

    FrameSet missed = burst.all();
    wire::visit_layout(layouts_[burst.port].front(), [&]<typename Layout>(Layout) {
        missed = with_narrow_vectors(
            width_, [&](auto) { return find_all<Layout>(burst, AllFrames{burst.size}); });
    });
    if (!missed.empty()) [[unlikely]] {
        missed = find_in_other_layouts(burst, missed);
    }
    burst.cached = burst.all() - missed;
    counters_.hits.add(burst.cached.size());
    counters_.misses.add(missed.size());
    hits_less_misses_ += std::ssize(burst.cached);
}

FrameSet FlowCache::find_in_other_layouts(Burst& burst, FrameSet missed) {
    auto& layouts = layouts_[burst.port];
    std::size_t most_hits = burst.size - missed.size();
    for (std::size_t i = 1; i < layouts.size() && layouts[i] != 0 && !missed.empty(); ++i) {
        const FrameSet left = missed;
        wire::visit_layout(layouts[i], [&]<typename Layout>(Layout) {
            missed = with_narrow_vectors(VectorWidth::bits128,
                                         [&](auto) { return find_all<Layout>(burst, left); });
        });
        if (const std::size_t hits = left.size() - missed.size(); hits > most_hits) {
            most_hits = hits;
            std::swap(layouts.front(), layouts[i]);
        }
    }
    return missed;
}

/// With many more flows than lines, trying the cache only costs time.
bool FlowCache::is_worth_trying() {
    constexpr std::uint32_t kHalfATrial = 1024;
    constexpr std::uint32_t kBypassedBursts = 65536;
    if (bursts_to_bypass_ > 0) {
        --bursts_to_bypass_;
        return false;
    }
    // The first half of a trial fills the cache, and the second shows what that gains.
    if (++trial_bursts_ == kHalfATrial) hits_less_misses_ = 0;
    if (trial_bursts_ < 2 * kHalfATrial) return true;
    trial_bursts_ = 0;
    if (hits_less_misses_ < 0) bursts_to_bypass_ = kBypassedBursts;
    return true;
}

}  // namespace rocegate::datapath
