#include "datapath/cache/flow_cache.hpp"
#include "datapath/stages/flow_lookup.hpp"

namespace rocegate::datapath {

void FlowCache::draft(Burst& burst) {
    if (!is_in_use_) return;
    const auto port = static_cast<std::uint8_t>(burst.port);
    for (const std::size_t i : burst.uncached()) {
        Packet& packet = burst.slots[i];
        if (!packet.frame.is_roce() || !has_common_layout(packet.frame)) continue;
        const auto line = line_for(*burst.rules, packet);
        if (!line) continue;
        // Refusals displace no flow that passes, so a flood of them is no reason for a bypass.
        if (line->verdict == Verdict::forward) --hits_less_misses_;
        const std::uint8_t layout = packet.frame.bth_offset;
        *std::ranges::find_if(layouts_[port], [&](std::uint8_t seen) {
            return seen == layout || seen == 0;
        }) = layout;

        const std::size_t number = kLines + draft_count_;
        packet.cache_line = static_cast<CacheLine>(number);
        lines_[number] = *line;
        lines_[number].port_and_layout = port_and_layout(port, layout);
        adjacencies_[number] = {};
        charges_[number] = burst.charges[i];
        refused_senders_[number] = packet.result.sender;
        wire::visit_layout(layout, [&]<typename Layout>(Layout) {
            const std::uint8_t* frame = packet.frame.data;
            for (std::size_t block = 0; block < Layout::kBlocks; ++block)
                header_block(number, block) = Layout::key_block(frame, block);
            drafts_[draft_count_++] = {Layout::hash(hash_, frame, port), Layout::kBlocks};
        });
    }
}

/// Empty if another frame with the same headers might get another answer.
std::optional<FlowCache::Line> FlowCache::line_for(const Ruleset& rules,
                                                   const Packet& packet) const {
    const flow::Generations& generations = table_.generations();
    const Result& result = packet.result;
    Line line{.verdict = result.verdict,
              .operations = packet.operation,
              .key = result.key,
              .counter = packet.entry != flow::kNoSlot ? flow::Generations::of_entry(packet.entry)
                                                       : flow::Generations::of_target(packet.qpn()),
              .entry = packet.entry};
    line.generation = generations[line.counter];
    if (packet.entry != flow::kNoSlot) {
        // The entry is looked for once more, since it may have gone before its counter was read.
        const flow::Entry& entry = table_[packet.entry];
        if (table_.by_key().guess(packet.hash) != packet.entry ||
            !permits(entry, packet, rules.generation))
            return std::nullopt;
        entry.mark_used();
        line.operations = entry.cached.operations;
        return line;
    }
    // The rules look deeper into CM messages, multicast, MRC and the frames of some entries.
    if (!is_by_policy(result.verdict) || result.punt != PuntReason::none ||
        (packet.operation == wire::kCongestion && packet.frame.pkey() != wire::kDefaultPKey) ||
        !is_ordinary(packet.qpn()) || packet.frame.destination().is_multicast() ||
        table_.find(packet.key(), packet.hash) != flow::kNoSlot ||
        generations.total() != changes_before_) {
        return std::nullopt;
    }
    return line;
}

void FlowCache::store(Burst& burst) {
    for (const auto& [line, adjacency] : std::span(burst.found).first(burst.found_count))
        adjacencies_[line] = adjacency;
    for (std::size_t i = 0; i < draft_count_; ++i) store_draft(kLines + i, drafts_[i]);
    draft_count_ = burst.found_count = 0;
}

void FlowCache::store_draft(std::size_t from, Draft draft) {
    // What it costs to take a place of the index.
    enum Loss : std::uint8_t { kOwnLine, kNothing, kRefusal, kPermission };
    const auto loss_at = [&](CacheLine number) {
        const Line& old = lines_[number];
        std::size_t same = 0;
        while (same < draft.blocks &&
               is_zero(header_block(number, same) ^ header_block(from, same)))
            ++same;
        if (same == draft.blocks && old.port_and_layout == lines_[from].port_and_layout)
            return kOwnLine;
        if (number == kNoCacheLine || table_.generations()[old.counter] != old.generation)
            return kNothing;
        return old.verdict == Verdict::forward ? kPermission : kRefusal;
    };
    const std::array places{&index_[place_of(draft.hash, 0)], &index_[place_of(draft.hash, 1)]};
    const std::array losses{loss_at(*places[0]), loss_at(*places[1])};
    const bool is_tied = losses[0] == losses[1] && losses[0] > kNothing;
    const std::size_t choice = *places[0] == kNoCacheLine ? 0
                               : is_tied                  ? (next_line_ + next_refusal_) % 2
                                                          : std::size_t{losses[1] < losses[0]};
    const bool passes = lines_[from].verdict == Verdict::forward;
    if (!passes && losses[choice] == kPermission) return;

    std::size_t number = *places[choice];
    if (losses[choice] != kOwnLine || passes != (number < kFirstRefusal))
        number = passes ? 1 + next_line_++ % (kFirstRefusal - 1)
                        : kFirstRefusal + next_refusal_++ % kRefusalLines;
    lines_[number] = lines_[from];
    if (draft.blocks > 3) long_headers_[number] = long_headers_[from];
    adjacencies_[number] = adjacencies_[from];
    charges_[number] = charges_[from];
    if (!passes) refused_senders_[number] = refused_senders_[from];
    *places[choice] = static_cast<CacheLine>(number);
}

}  // namespace rocegate::datapath
