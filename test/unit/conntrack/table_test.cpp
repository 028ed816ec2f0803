#include <map>
#include <random>
#include <thread>

#include "test/unit/support/fabric.hpp"

namespace rocegate::test {
namespace {

flow::Key key_of(std::uint32_t number) {
    return {ip("10.0.0.0") + number % 7, ip(kServer), Qpn{2 + number / 7}};
}

TEST(Table, AgreesWithAMapThroughGrowthAndChurn) {
    constexpr std::uint32_t kKeys = 20000;
    flow::Rcu rcu;
    flow::Table table(kKeys, rcu);
    std::map<std::uint32_t, std::pair<flow::Slot, flow::Claim>> model;
    std::mt19937 random(1);
    for (int step = 0; step < 200000; ++step) {
        const auto number = static_cast<std::uint32_t>(random() % kKeys);
        const auto claim = static_cast<flow::Claim>(random() % 3 == 0 ? random() % 4 : 0);
        const auto known = model.find(number);
        ASSERT_EQ(table.find(key_of(number)),
                  known == model.end() ? flow::kNoSlot : known->second.first);
        if (known == model.end()) {
            model[number] = {table.insert({.key = key_of(number), .claim = claim}), claim};
        } else if (random() % 2 == 0) {
            table.set_claim(known->second.first, known->second.second = claim);
        } else {
            table.erase(known->second.first);
            model.erase(known);
        }
        const auto first = model.lower_bound(number / 7 * 7);
        const auto last = model.lower_bound(number / 7 * 7 + 7);
        const flow::Slot holder = table.first_on_target(key_of(number));
        ASSERT_EQ(holder != flow::kNoSlot, first != last);
        if (first == last) continue;
        flow::Claim strongest = flow::Claim::none;
        std::size_t alike = 0;
        for (auto each = first; each != last; ++each) {
            strongest = std::max(strongest, each->second.second);
            alike += each->second.second == claim ? 1 : 0;
        }
        ASSERT_EQ(table[holder].claim.get(), strongest);
        std::vector<flow::Slot> listed;
        table.list_on_target(key_of(number), claim, listed);
        ASSERT_EQ(listed.size(), alike);
    }
    EXPECT_EQ(table.size(), model.size());
}

TEST(HashIndex, AgreeWithASetThoughHashesCollideAndWrapRound) {
    const auto hash_of = [](std::uint32_t value) { return ~(value / 3 * 0x9e3779b9U); };
    conntrack::HashIndex listings;
    std::vector<bool> model(5000);
    std::mt19937 random(1);
    for (int step = 0; step < 100000; ++step) {
        const auto value = static_cast<std::uint32_t>(random() % model.size());
        ASSERT_EQ(listings.find(hash_of(value),
                                [&](std::uint32_t each) { return each == value; }) != nullptr,
                  model[value]);
        model[value].flip();
        if (model[value]) {
            listings.insert(hash_of(value), value);
        } else {
            listings.erase(hash_of(value), value);
        }
    }
}

TEST(Table, ASlotIsNotReusedWhileAReaderMayHoldIt) {
    flow::Rcu rcu;
    flow::Table table(16, rcu);
    flow::Rcu::Reader reader(rcu, 0);
    reader.online();
    const flow::Slot first = table.insert({key_of(1)});
    table.erase(first);
    table.reclaim();
    EXPECT_NE(table.insert({key_of(2)}), first);
    reader.quiescent();
    table.reclaim();
    EXPECT_EQ(table.insert({key_of(3)}), first);
}

TEST(Table, AReaderNeverMissesAnEntryThatStays) {
    flow::Rcu rcu;
    flow::Table table(100000, rcu);
    for (std::uint32_t i = 0; i < 100; ++i) table.insert({key_of(i)});
    std::atomic<bool> done{false};
    std::atomic<int> rounds{0};
    int misses = 0;
    std::thread worker([&] {
        flow::Rcu::Reader reader(rcu, 0);
        reader.online();
        for (; !done; ++rounds, reader.quiescent()) {
            for (std::uint32_t i = 0; i < 100; ++i)
                misses += table.find(key_of(i)) == flow::kNoSlot ? 1 : 0;
        }
    });
    while (rounds == 0) std::this_thread::yield();
    for (std::uint32_t i = 100; i < 150000; ++i) {
        const flow::Slot slot = table.insert({key_of(i)});
        if (i % 2 == 0) table.erase(slot);
        table.reclaim();
    }
    done = true;
    worker.join();
    EXPECT_EQ(misses, 0);
}

}  // namespace
}  // namespace rocegate::test
