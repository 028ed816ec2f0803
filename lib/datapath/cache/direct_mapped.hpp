#pragma once

#include "base/keyed_hash.hpp"
#include "base/pages.hpp"
#include "base/prefetch.hpp"
#include "datapath/cache/epoch.hpp"

namespace rocegate::datapath {

/// One thread's cache, in which each key has one place. It serves the frames that the flow cache
/// does not know.
template <std::size_t KeyWords, typename Value, std::size_t Lines>
class DirectMappedCache {
public:
    using Key = std::array<std::uint64_t, KeyWords>;
    /// Any place gives right answers, but only a key's own gives hits.
    using Place = std::uint16_t;
    static_assert(Lines - 1 <= UINT16_MAX);

    Place place_of(const Key& key) const { return static_cast<Place>(hash_(key) % Lines); }
    void prefetch(Place place) const {
        prefetch_line(&lines_[place]);
        prefetch_line(reinterpret_cast<const char*>(&lines_[place + 1]) - 1);
    }

    /// Null if it is not there. The value lasts until the next put().
    const Value* find(Epoch epoch, const Key& key, Place place) const {
        const Line& line = lines_[place];
        // One branch for all the words, since they nearly always agree.
        std::uint64_t difference = line.epoch != epoch;
#pragma GCC unroll 8
        for (std::size_t i = 0; i < KeyWords; ++i) difference |= line.key[i] ^ key[i];
        return difference == 0 ? &line.value : nullptr;
    }
    bool is_taken(Epoch epoch, Place place) const {
        return lines_[place].epoch == epoch;
    }
    const Value& put(Epoch epoch, const Key& key, Place place, const Value& value) {
        return (lines_[place] = {key, epoch, value}).value;
    }

    template <typename Compute>
    const Value& get(Epoch epoch, const Key& key, Place place, Compute compute) {
        if (const Value* value = find(epoch, key, place)) [[likely]] {
            return *value;
        }
        return put(epoch, key, place, compute());
    }

private:
    struct Line {
        Key key;
        Epoch epoch;
        Value value;
    };

    KeyedHash hash_;
    PagedArray<Line> lines_{Lines};
};

}  // namespace rocegate::datapath
