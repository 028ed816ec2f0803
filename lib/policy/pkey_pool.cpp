#include "policy/pkey_pool.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "policy/part_edit.hpp"

namespace rocegate::policy {

PKeyPool::PKeyPool(const Base& base) : base_(base) {
    for (const Partition& partition : base.model.partitions) taken_.set(partition.number);
}

void PKeyPool::take(const Part& part) {
    for (const Partition& partition : part.model.partitions) taken_.set(partition.number);
}

void PKeyPool::avoid(const Part& part) {
    for (const Partition& partition : part.model.partitions) avoid(partition.number);
}

const std::vector<std::uint16_t>& PKeyPool::keys_of(const Grant& grant) {
    const auto [entry, is_new] = granted_.try_emplace(&grant);
    // The default partition, which is the last, is chosen by nobody.
    for (std::uint16_t number = 1; is_new && wire::PKey(number).is_chosen(); ++number) {
        if (grant.pkeys.contains(number)) entry->second.push_back(number);
    }
    return entry->second;
}

std::uint16_t PKeyPool::choose(const std::string& part, const std::string& partition) {
    const Grant* grant = find_grant(base_.grants, part);
    if (grant == nullptr) return kNoPKey;
    const std::vector<std::uint16_t>& keys = keys_of(*grant);
    // The C++ standard fixes this function's results, unlike those of std::hash.
    const std::string name = part + '/' + partition;
    const std::vector<std::uint8_t> bytes(name.begin(), name.end());
    std::array<std::uint32_t, 1> start{};
    std::seed_seq(bytes.begin(), bytes.end()).generate(start.begin(), start.end());
    // A prime above any count of keys visits each of them once.
    constexpr std::size_t kStep = 40'009;
    for (const bool may_be_avoided : {false, true}) {
        has_run_short_ |= may_be_avoided;
        for (std::size_t turn = 0; turn < keys.size(); ++turn) {
            const std::uint16_t number = keys[(start[0] + turn * kStep) % keys.size()];
            if (taken_[number] || (avoided_[number] && !may_be_avoided)) continue;
            avoid(number);
            return number;
        }
    }
    return kNoPKey;
}

std::string PKeyPool::assign(const Part& part, const Part* earlier) {
    const Grant* grant = find_grant(base_.grants, part.name);
    if (grant == nullptr) return "";
    const Keys taken_by_others = taken_;
    Keys own;
    for (const Partition& partition : part.model.partitions) own.set(partition.number);
    taken_ |= own;
    absl::flat_hash_map<std::string_view, std::uint16_t> kept;
    if (earlier != nullptr) {
        for (const Partition& each : earlier->model.partitions) {
            if (!own[each.number] && grant->pkeys.contains(each.number))
                taken_.set(kept[each.name] = each.number);
        }
    }
    std::string tables;
    for (const Partition& partition : part.model.partitions) {
        if (partition.number != kNoPKey) continue;
        const auto found = kept.find(partition.name);
        const std::uint16_t number =
            found != kept.end() ? found->second : choose(part.name, partition.name);
        if (number == kNoPKey) break;
        taken_.set(number);
        tables += fmt::format("\n[[assigned]]\n{}pkey = {:#06x}\n",
                              to_text(toml::table{{"partition", partition.name}}), number);
    }
    // The part may yet be refused, so its keys are only avoided.
    taken_ = taken_by_others;
    return tables;
}

bool lacks_pkeys(const Part& part) {
    return std::ranges::count(part.model.partitions, kNoPKey, &Partition::number) > 0;
}

}  // namespace rocegate::policy
