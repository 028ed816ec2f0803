#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/pages.hpp"
#include "base/prefetch.hpp"

namespace rocegate::conntrack {

/// A hash set of numbers whose keys lie elsewhere. Each is kept with its hash, so that a search
/// costs one cache miss and growth reads no key. With absl::flat_hash_set, which keeps no hash, a
/// handshake among a million connections took half as long again.
class HashIndex {
public:
    /// A search often runs on into the next cache line.
    void prefetch(std::uint32_t hash) const {
        prefetch_line(&cell(home_of(hash)));
        prefetch_line(&cell(std::min(home_of(hash) + 8, size_ - 1)));
    }

    /// Where the first value that `matches` is kept, or null.
    template <typename Matches>
    std::uint32_t* find(std::uint32_t hash, Matches matches) const {
        for (std::size_t i = home_of(hash); cell(i).hash != 0; i = after(i)) {
            if (cell(i).hash == (hash | 1U) && matches(cell(i).value)) return &cell(i).value;
        }
        return nullptr;
    }

    void insert(std::uint32_t hash, std::uint32_t value) {
        if (++count_ > size_ / 4 * 3) resize(size_ + size_ / 2);
        put({hash | 1U, value});
    }

    void erase(std::uint32_t hash, std::uint32_t value) {
        std::size_t gap = home_of(hash);
        for (; cell(gap).hash != (hash | 1U) || cell(gap).value != value; gap = after(gap)) {
            if (cell(gap).hash == 0) return;
        }
        // Later cells move up, unless that would put one in front of its home.
        for (std::size_t i = after(gap); cell(i).hash != 0; i = after(i)) {
            if (distance(home_of(cell(i).hash), i) >= distance(gap, i))
                cell(std::exchange(gap, i)) = cell(i);
        }
        cell(gap) = {};
        --count_;
    }

    void reserve(std::size_t count) {
        if (count > size_ / 4 * 3) resize(count + count / 2);
    }

private:
    struct Cell {
        std::uint32_t hash;  // odd, or 0 if the cell is free
        std::uint32_t value;
    };

    Cell& cell(std::size_t i) const { return (*cells_)[i]; }
    std::size_t home_of(std::uint32_t hash) const {
        return (hash | 1U) * std::uint64_t{size_} >> 32U;
    }
    std::size_t after(std::size_t i) const { return i + 1 == size_ ? 0 : i + 1; }
    std::size_t distance(std::size_t from, std::size_t to) const {
        return to >= from ? to - from : to + size_ - from;
    }

    void put(Cell fresh) {
        std::size_t i = home_of(fresh.hash);
        while (cell(i).hash != 0) i = after(i);
        cell(i) = fresh;
    }

    void resize(std::size_t size) {
        const std::size_t old_size = std::exchange(size_, size);
        const auto old = std::exchange(cells_, std::make_unique<PagedArray<Cell>>(size_));
        for (std::size_t i = 0; i < old_size; ++i) {
            if ((*old)[i].hash != 0) put((*old)[i]);
        }
    }

    std::size_t size_ = 1024;
    std::size_t count_ = 0;
    std::unique_ptr<PagedArray<Cell>> cells_ = std::make_unique<PagedArray<Cell>>(size_);
};

}  // namespace rocegate::conntrack
