#include "datapath/stages/flow_cache.hpp"

#include "datapath/stages/flow_lookup.hpp"
#include "wire/flow_layout.hpp"

namespace rocegate::datapath {

namespace {

// With many more flows than lines, trying the cache only costs time. It then rests for a while.
constexpr std::uint32_t kTrialBursts = 1024;
constexpr std::uint32_t kRestingBursts = 64 * kTrialBursts;

/// A flow may be in either of two places of the index, so that two flows do not keep displacing
/// each other.
template <std::size_t IndexSize>
std::size_t place_of(std::uint64_t hash, unsigned choice) {
    return (hash >> (16 * choice)) % IndexSize;
}

}  // namespace

FlowCacheStage::FlowCacheStage(const flow::Table& table, FlowCacheMode mode,
                               FlowCacheCounters& counters)
    : table_(table), mode_(mode), counters_(counters) {
    static_assert(sizeof(Line) == kCacheLine);
}

void FlowCacheStage::run(Burst& burst) {
    burst.cached = 0;
    is_in_use_ =
        mode_ == FlowCacheMode::on || (mode_ == FlowCacheMode::automatic && is_worth_trying());
    if (!is_in_use_) return counters_.bypassed.add(burst.size);
    renew(burst);
    burst.flow_cache = this;
    visit_layout(expected_[burst.port], [&]<typename Layout>(Layout) { look_up<Layout>(burst); });
}

bool FlowCacheStage::is_worth_trying() {
    if (resting_ > 0) {
        --resting_;
        return false;
    }
    // The first half of a trial fills the cache, and the second shows what that gains.
    if (++bursts_ == kTrialBursts) balance_ = 0;
    if (bursts_ < 2 * kTrialBursts) return true;
    bursts_ = 0;
    if (balance_ < 0) resting_ = kRestingBursts;
    return true;
}

void FlowCacheStage::renew(const Burst& burst) {
    constexpr std::uint32_t kEpochsInAnEra = 1U << 30U;
    const std::pair versions(burst.rules->generation, burst.forwarding_version);
    if (std::exchange(versions_, versions) != versions) ++epoch_;
    absence_stamp_ = table_.stamps()[flow::Stamps::kAbsence];
    const std::uint32_t era = table_.stamps().era() + epoch_ / kEpochsInAnEra;
    if (std::exchange(era_, era) == era) return;
    for (std::size_t i = 0; i < kLines; ++i) lines_[i].operations = 0;
}

template <typename Layout>
[[gnu::always_inline]] inline bool FlowCacheStage::has_headers(std::size_t line,
                                                               const std::uint8_t* frame,
                                                               Block origin) const {
    Block difference{};
#pragma GCC unroll 8
    for (std::size_t block = 0; block < Layout::kBlocks; ++block) {
        difference |= Layout::key_block(frame, block, origin) ^
                      (block < 3 ? lines_[line].headers[block] : long_headers_[line][block - 3]);
    }
    return is_zero(difference);
}

template <typename Layout>
[[gnu::noinline]] void FlowCacheStage::look_up(Burst& burst) {
    const auto port = static_cast<std::uint8_t>(burst.port);
    const std::uint16_t* const index = &index_[0];
    const Line* const lines = &lines_[0];
    const auto place_for = [&, hash_of = hash_](const Packet& packet, unsigned choice) {
        const auto [addresses, rest] = Layout::digest(packet.frame.data);
        return static_cast<std::uint16_t>(
            place_of<kIndexSize>(hash_of(addresses, rest + port), choice));
    };
    for (Packet& packet : burst.packets()) {
        packet.cache_line = packet.size >= Layout::kShortestFrame ? place_for(packet, 0) : 0;
        __builtin_prefetch(&index[packet.cache_line]);
    }
    for (Packet& packet : burst.packets())
        __builtin_prefetch(&lines[packet.cache_line = index[packet.cache_line]]);

    const Block origin = Layout::origin(port);
    const flow::Stamps& stamps = table_.stamps();
    const std::uint32_t epoch = epoch_;
    const std::uint32_t longest = burst.max_frame;
    const auto take = [&](Packet & packet) __attribute__((always_inline)) {
        const std::uint8_t* data = packet.frame.data;
        if (packet.size < Layout::kShortestFrame || packet.size > longest) [[unlikely]] {
            return false;
        }
        if (!has_headers<Layout>(packet.cache_line, data, origin)) [[unlikely]] {
            if (!has_headers<Layout>(packet.cache_line = index[place_for(packet, 1)], data, origin))
                return false;
        }
        const Line& line = lines[packet.cache_line];
        const wire::Operation operation = wire::kOpcodes[data[Layout::kBth]].operation;
        const std::size_t length = Layout::sound_length(data, packet.size);
        if (length == 0 || (operation & line.operations) == 0) [[unlikely]] {
            return false;
        }
        Layout::describe(packet.frame, length);
        packet.operation = operation;
        packet.wants_ecn_mark = false;
        packet.way = line.way;
        packet.result = line.result;
        if (line.result.is_permitted()) [[likely]] {
            packet.entry = line.result.sender;
            packet.result.sender = policy::kNoEndpoint;
            return stamps[flow::Stamps::of(packet.entry)] + epoch == line.validity;
        }
        packet.entry = flow::kNoSlot;
        burst.has_exceptions = true;
        return stamps[flow::Stamps::kAbsence] + epoch == line.validity;
    };
    burst.cached = burst.all_bits();
    for (Packet& packet : burst.packets()) {
        if (!take(packet)) [[unlikely]] {
            burst.cached &= ~(1U << (&packet - burst.slots.data()));
        }
    }
    burst.has_tunnels |= Layout::kLink != 0;
    balance_ += std::popcount(burst.cached);
    counters_.hits.add(std::popcount(burst.cached));
    counters_.misses.add(burst.size - std::popcount(burst.cached));
}

void FlowCacheStage::fill(Burst& burst) {
    if (!is_in_use_) return;
    burst.for_each_uncached([&](const Packet& packet) {
        if (!packet.frame.is_roce()) return;
        --balance_;
        const auto line = line_for(*burst.rules, packet);
        if (!line) return;
        visit_layout(packet.frame, [&]<typename Layout>(Layout) {
            expected_[burst.port] = packet.frame;
            remember<Layout>(burst, packet, *line);
        });
    });
}

/// Empty if another frame with the same headers might get another answer.
std::optional<FlowCacheStage::Line> FlowCacheStage::line_for(const Ruleset& rules,
                                                             const Packet& packet) const {
    const Result& result = packet.result;
    if (packet.entry != flow::kNoSlot) {
        // The entry is looked for once more, since it may have gone before its stamp was read.
        const std::uint32_t stamp = table_.stamps()[flow::Stamps::of(packet.entry)];
        const flow::Entry& entry = table_[packet.entry];
        if (table_.by_key().guess(packet.hash) != packet.entry ||
            !permits(entry, packet, rules.generation))
            return std::nullopt;
        entry.mark_used();
        return Line{{.key = result.key, .sender = packet.entry},
                    stamp + epoch_,
                    kNoWay,
                    entry.cached.operations};
    }
    // The rules look deeper into CM messages, multicast, MRC and the frames of some entries.
    if (!is_by_policy(result.verdict) || result.punt != PuntReason::none ||
        (packet.operation == wire::kCongestion && packet.frame.pkey() != wire::kDefaultPKey) ||
        !is_ordinary(packet.qpn()) || packet.frame.destination().is_multicast() ||
        table_.find(packet.key(), packet.hash) != flow::kNoSlot) {
        return std::nullopt;
    }
    return Line{result, absence_stamp_ + epoch_, kNoWay, packet.operation};
}

template <typename Layout>
void FlowCacheStage::remember(Burst& burst, const Packet& packet, Line line) {
    constexpr int kOwn = 0;
    constexpr int kFree = 1;
    constexpr int kPassing = 3;
    const std::uint8_t* data = packet.frame.data;
    const auto port = static_cast<std::uint8_t>(burst.port);
    const Block origin = Layout::origin(port);
    const auto [addresses, rest] = Layout::digest(data);
    const std::uint64_t hash = hash_(addresses, rest + port);
    const std::array places{&index_[place_of<kIndexSize>(hash, 0)],
                            &index_[place_of<kIndexSize>(hash, 1)]};
    const auto value_of = [&](std::uint16_t number) {
        const Line& old = lines_[number];
        if (has_headers<Layout>(number, data, origin)) return kOwn;
        if (old.operations == 0 || table_.stamps()[old.stamp()] + epoch_ != old.validity)
            return kFree;
        return old.result.is_permitted() ? kPassing : kPassing - 1;
    };
    const std::array values{value_of(*places[0]), value_of(*places[1])};
    const bool is_tied = values[0] == values[1] && values[0] > kFree;
    const unsigned choice = is_tied ? bursts_ % 2 : unsigned{values[1] < values[0]};
    const bool passes = line.result.is_permitted();
    if (!passes && values[choice] == kPassing) return;

    // Line 0 stays free, since that is what an unused place of the index names.
    constexpr std::size_t kFirstRefusal = kLines - kRefusalLines;
    std::size_t number = *places[choice];
    if (values[choice] != kOwn || passes != (number < kFirstRefusal))
        number = passes ? 1 + next_line_++ % (kFirstRefusal - 1)
                        : kFirstRefusal + next_refusal_++ % kRefusalLines;
    // The forward stage may still store a way in a line that this burst has used.
    for (std::uint32_t left = burst.cached; left != 0; left &= left - 1) {
        if (burst.slots[std::countr_zero(left)].cache_line == number) return;
    }
    for (std::size_t block = 0; block < Layout::kBlocks; ++block)
        (block < 3 ? line.headers[block] : long_headers_[number][block - 3]) =
            Layout::key_block(data, block, origin);
    lines_[number] = line;
    *places[choice] = static_cast<std::uint16_t>(number);
}

}  // namespace rocegate::datapath
