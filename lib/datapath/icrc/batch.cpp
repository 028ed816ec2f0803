#include "datapath/icrc/batch.hpp"

namespace rocegate::datapath {

namespace {

FrameSet find_bad_singly(const Burst& burst, FrameSet frames) {
    FrameSet bad;
    for (const std::size_t i : frames) {
        if (!has_good_icrc(burst.slots[i].frame)) bad.insert(i);
    }
    return bad;
}

std::uint32_t remainder_of(const std::uint8_t* bytes, std::size_t length) {
    return wire::crc_register(0, {bytes, length});
}

/// Copies a short packet with its masks applied. Every packet is longer than a vector, and its last
/// vector may overlap the one before it.
template <std::size_t Width>
void copy_masked(const wire::Frame& frame, std::uint8_t* to) {
    using Word = Vector<Width>;
    const IcrcMask& mask = kIcrcMasks[frame.ipv6];
    const std::uint8_t* ip = frame.ip();
    const auto copy = [&](std::size_t offset, bool is_last) {
        auto bits =
            (Word::at(ip + offset)->bits & Word::at(&mask.keep[IcrcMask::kStart + offset])->bits) ^
            Word::at(&mask.flip[IcrcMask::kStart + offset])->bits;
        if (is_last) bits ^= Word::at(&kIcrcInversion[kIcrcInversion.size() - Width])->bits;
        Word::at(to + offset)->bits = bits;
    };
    const std::size_t last = frame.ip_length - Width;
    constexpr std::size_t kInEveryPacket = 32;
    std::size_t offset = 0;
    for (; offset < kInEveryPacket; offset += Width) copy(offset, false);
#pragma GCC unroll 1
    for (; offset < last; offset += Width) copy(offset, false);
    copy(last, true);
}

}  // namespace

FrameSet IcrcBatch::find_bad(const Burst& burst, FrameSet frames) {
    struct Sorted {
        FrameSet longs;
        FrameSet others;
        std::size_t short_bytes = 0;
    };
    const Sorted sorted =
        with_narrow_vectors(width_, [&burst, frames, to = short_packets_.data()](auto width) {
            Sorted found;
            for (const std::size_t i : frames) {
                const wire::Frame& frame = burst.slots[i].frame;
                const std::size_t length = frame.ip_length;
                if (!frame.is_roce()) [[unlikely]] {
                    found.others.insert(i);
                } else if (length > kLongestShort) {
                    found.longs.insert(i);
                } else {
                    copy_masked<width>(frame, to + found.short_bytes);
                    found.short_bytes += length;
                }
            }
            return found;
        });
    FrameSet bad = sorted.longs.empty() ? FrameSet() : find_bad_long(burst, sorted.longs);
    if (sorted.short_bytes != 0 && remainder_of(short_packets_.data(), sorted.short_bytes) != 0)
        [[unlikely]] {
        bad |= find_bad_short(burst, frames - sorted.longs - sorted.others);
    }
    return bad;
}

/// Halves the packets that have failed together, until the bad ones stand alone.
FrameSet IcrcBatch::find_bad_short(const Burst& burst, FrameSet frames) const {
    std::array<std::uint8_t, kBurst> indices;
    std::array<std::size_t, kBurst + 1> starts;
    std::size_t count = starts[0] = 0;
    for (const std::size_t i : frames) {
        starts[count + 1] = starts[count] + burst.slots[i].frame.ip_length;
        indices[count++] = static_cast<std::uint8_t>(i);
    }
    const auto fails = [&](std::size_t first, std::size_t end) {
        return remainder_of(&short_packets_[starts[first]], starts[end] - starts[first]) != 0;
    };
    FrameSet bad;
    std::size_t first = 0;
    do {
        for (std::size_t end = count; end - first > 1;) {
            const std::size_t middle = (first + end) / 2;
            (fails(first, middle) ? end : first) = middle;
        }
        bad.insert(indices[first++]);
    } while (first < count && fails(first, count));
    return bad;
}

FrameSet IcrcBatch::find_bad_long(const Burst& burst, FrameSet frames) {
    // The two sums of fewer cost more than their own CRCs do.
    constexpr std::size_t kFewestInSums = 4;
    if (frames.size() < kFewestInSums) return find_bad_singly(burst, frames);

    const auto width = static_cast<std::size_t>(width_);
    std::array<IcrcTerm, kBurst> all_terms;
    std::size_t count = 0;
    std::size_t longest = 0;
    for (const std::size_t i : frames) {
        const wire::Frame& frame = burst.slots[i].frame;
        const std::size_t lead = frame.ip_offset & (width - 1);
        const auto length = static_cast<std::uint32_t>(lead + frame.ip_length);
        // An insertion sort by length, which has nothing to move in most bursts.
        std::size_t place = count++;
        for (; length < longest && place > 0 && all_terms[place - 1].length > length; --place)
            all_terms[place] = all_terms[place - 1];
        all_terms[place] = {frame.ip() - lead,
                            &kIcrcMasks[frame.ipv6].keep[IcrcMask::kStart - lead], length,
                            static_cast<std::uint8_t>(i)};
        longest = std::max<std::size_t>(longest, length);
    }
    const std::size_t p_length = (longest + kWidest - 1) / kWidest * kWidest;
    if (p_length > p_.size()) return find_bad_singly(burst, frames);

    const std::span terms(all_terms.data(), count);
    const Remainders sums = remainders_of(terms, p_length);
    if ((sums.p | sums.q) == 0) [[likely]] {
        return {};
    }
    const FrameSet lone = find_lone_bad(terms, p_length, sums);
    return lone.empty() ? find_bad_singly(burst, frames) : lone;
}

IcrcBatch::Remainders IcrcBatch::remainders_of(std::span<const IcrcTerm> terms,
                                               std::size_t length) {
    with_vectors(width_, [terms, p = p_.data(), q = q_.data()](auto width) {
        IcrcSums<width>::add(terms, p, q);
    });
    const std::size_t q_length = length + (terms.size() - 1) * static_cast<std::size_t>(width_);
    const Remainders remainders{remainder_of(p_.data(), length), remainder_of(q_.data(), q_length)};
    std::fill_n(p_.begin(), length, 0);
    std::fill_n(q_.begin(), q_length, 0);
    return remainders;
}

/// Empty unless one term alone accounts for both remainders, so that the others pass both sums.
FrameSet IcrcBatch::find_lone_bad(std::span<const IcrcTerm> terms, std::size_t length,
                                  Remainders sums) {
    // A term has one more vector of zeros behind it in Q than the next term has.
    const std::span zeros(p_.data(), static_cast<std::size_t>(width_));
    std::uint32_t moved = sums.p;
    for (std::size_t i = terms.size(); i-- > 0; moved = wire::crc_register(moved, zeros)) {
        if (moved != sums.q) continue;
        FrameSet lone;
        if (remainders_of(terms.subspan(i, 1), length).p == sums.p) lone.insert(terms[i].index);
        return lone;
    }
    return {};
}

}  // namespace rocegate::datapath
