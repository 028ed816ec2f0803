#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <memory>

#include "base/pages.hpp"
#include "base/prefetch.hpp"
#include "flow/entry.hpp"
#include "flow/rcu.hpp"

namespace rocegate::flow {

/// A hash index of slots, for one writer and readers that never wait. It holds no keys, and nothing
/// in it ever moves, so a reader cannot miss an entry that stays. rte_hash is not used, because its
/// lock-free lookup is slower (test/bench/micro.cpp) and its size is fixed.
class Index {
    static constexpr unsigned kWays = 6;
    static constexpr std::uint64_t kOneOverflow = std::uint64_t{1} << (8 * kWays);

    struct alignas(32) Bucket {
        /// A tag byte for each way, zero if it is free, and above them the number of entries that
        /// found this bucket full and went on to a later one.
        std::atomic<std::uint64_t> tags;
        std::array<std::atomic<Slot>, kWays> slots;
    };

public:
    /// The index as it is now. A reader may keep it until its next quiescent state.
    class View {
    public:
        View(const Bucket* buckets, std::size_t mask) : buckets_(buckets), mask_(mask) {}

        void prefetch(std::uint64_t hash) const { prefetch_line(&buckets_[hash & mask_]); }

        /// The slot that most likely has this hash, or kNoSlot. It may miss one that find() sees.
        Slot guess(std::uint64_t hash) const {
            const Bucket& bucket = buckets_[hash & mask_];
            const auto ways = ways_with(bucket.tags.load(std::memory_order_acquire), tag_of(hash));
            return ways == 0 ? kNoSlot
                             : bucket.slots[first_of(ways)].load(std::memory_order_acquire);
        }

        template <typename Matches>
        Slot find(std::uint64_t hash, Matches matches) const {
            for (std::size_t step = 0; step <= mask_; ++step) {
                const Bucket& bucket = buckets_[(hash + step) & mask_];
                const std::uint64_t tags = bucket.tags.load(std::memory_order_acquire);
                for (auto ways = ways_with(tags, tag_of(hash)); ways != 0; ways &= ways - 1) {
                    const Slot slot = bucket.slots[first_of(ways)].load(std::memory_order_acquire);
                    if (matches(slot)) return slot;
                }
                if (tags < kOneOverflow) break;
            }
            return kNoSlot;
        }

    private:
        const Bucket* buckets_;
        std::size_t mask_;
    };

    explicit Index(Rcu& rcu);

    View view() const {
        const Array* array = published_.load(std::memory_order_acquire);
        return {&array->buckets[0], array->mask};
    }

    // For the writer. `hash_of` is needed when the index grows.
    void insert(std::uint64_t hash, Slot slot, absl::FunctionRef<std::uint64_t(Slot)> hash_of);
    void reserve(std::size_t size, absl::FunctionRef<std::uint64_t(Slot)> hash_of);
    void replace(std::uint64_t hash, Slot slot, Slot replacement);
    void erase(std::uint64_t hash, Slot slot);
    std::size_t memory_bytes() const { return (array_->mask + 1) * sizeof(Bucket); }

private:
    struct Array {
        explicit Array(std::size_t size) : buckets(size), mask(size - 1) {}
        void put(std::uint64_t hash, Slot slot);

        PagedArray<Bucket> buckets;
        std::size_t mask;
    };

    struct Position {
        std::size_t steps;  // from the hash's own bucket
        unsigned way;
    };

    static std::uint8_t tag_of(std::uint64_t hash) {
        return std::max<std::uint8_t>(1, static_cast<std::uint8_t>(hash >> 56U));
    }
    /// The top bit of each way's byte that equals the tag.
    static std::uint64_t ways_with(std::uint64_t tags, std::uint8_t tag) {
        constexpr std::uint64_t kEachWay = 0x0101'0101'0101;
        constexpr std::uint64_t kLowBits = 0x7f * kEachWay;
        const std::uint64_t difference = tags ^ tag * kEachWay;
        return ~(((difference & kLowBits) + kLowBits) | difference) & 0x80 * kEachWay;
    }
    static unsigned first_of(std::uint64_t ways) { return std::countr_zero(ways) / 8U; }

    Position locate(std::uint64_t hash, Slot slot) const;

    alignas(kCacheLine) std::atomic<const Array*> published_;
    alignas(kCacheLine) Rcu& rcu_;
    std::unique_ptr<Array> array_;
    std::size_t size_ = 0;
};

}  // namespace rocegate::flow
