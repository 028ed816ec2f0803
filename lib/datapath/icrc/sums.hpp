#pragma once

// The loops that XOR long packets into the two sums that batch.hpp describes.

#include "base/vector_width.hpp"
#include "datapath/icrc/masks.hpp"

namespace rocegate::datapath {

/// A packet of more than 128 bytes. It begins up to a vector before its IP header, so that its
/// vectors are aligned as its frame is.
struct IcrcTerm {
    const std::uint8_t* bytes;
    const std::uint8_t* keep;  // its mask, from its first byte
    std::uint32_t length;
    std::uint8_t index;  // in its burst
};

template <std::size_t Width>
class IcrcSums {
    using Word = Vector<Width>;
    using Bits = typename Word::Bits;

public:
    /// The terms are in rising order of length. Term i goes into P from its start, and into Q from
    /// its vector i.
    static void add(std::span<const IcrcTerm> terms, std::uint8_t* p, std::uint8_t* q) {
        // A group is quick only as far as its shortest term, so much longer ones begin another.
        for (std::size_t first = 0, end = 0; first < terms.size(); first = end) {
            end = terms.size();
            while (terms[end - 1].length > 2 * terms[first].length) --end;
            add_in_groups<kLargestGroup>(terms.subspan(first, end - first), Word::at(p),
                                         Word::at(q) + first);
        }
        add_ends(terms, p, q);
    }

private:
    /// Reading so many at once saves most accesses to the sums, and hides the latency of memory.
    static constexpr std::size_t kLargestGroup = 8;
    /// The vectors that can hold variant bytes.
    static constexpr std::size_t kMaskedWords =
        (Width - 1 + wire::kIpv6Variants.back().offset) / Width + 1;
    static_assert(kMaskedWords * Width <= IcrcMask::kLength - IcrcMask::kStart);

    /// Adds what lies behind each term's whole vectors. It reads the vector that ends with the
    /// packet, so that it reads nothing beyond that.
    static void add_ends(std::span<const IcrcTerm> terms, std::uint8_t* p, std::uint8_t* q) {
        alignas(Width) static constexpr auto kLastBytes = [] {
            std::array<std::uint8_t, 2 * Width> keep{};
            std::fill(keep.begin() + Width, keep.end(), 0xff);
            return keep;
        }();
        Bits sum{};
        std::size_t place = 0;
        for (const IcrcTerm& term : terms) {
            // Terms of one length are added up in a register.
            if (place != term.length - Width) {
                Word::at(p + place)->bits ^= sum;
                sum = Bits{};
                place = term.length - Width;
            }
            const Bits end = (Word::at(term.bytes + place)->bits &
                              Word::at(&kLastBytes[term.length % Width])->bits) ^
                             Word::at(&kIcrcInversion[kIcrcInversion.size() - Width])->bits;
            sum ^= end;
            Word::at(q + place)->bits ^= end;
            q += Width;
        }
        Word::at(p + place)->bits ^= sum;
    }

    template <std::size_t Count>
    static void add_in_groups(std::span<const IcrcTerm> terms, Word* p, Word* q) {
        for (; terms.size() >= Count; terms = terms.subspan(Count), q += Count)
            add_group(terms.first<Count>(), p, q);
        if constexpr (Count > 1) add_in_groups<Count / 2>(terms, p, q);
    }

    template <std::size_t Count>
    static void add_group(std::span<const IcrcTerm, Count> terms, Word* p, Word* q) {
        std::array<const Word*, Count> words;
        const std::size_t shortest = terms.front().length / Width;
        const std::size_t longest = terms.back().length / Width;
#pragma GCC unroll 8
        for (std::size_t i = 0; i < Count; ++i) words[i] = Word::at(terms[i].bytes);
        // What the columns so far have for the next vectors of Q.
        Bits carried[Count]{};  // NOLINT(*-avoid-c-arrays): a template would lose its attribute
        const auto add_column = [&](std::size_t column, auto is_masked) {
            Bits sum = p[column].bits;
#pragma GCC unroll 8
            for (std::size_t i = 0; i < Count; ++i) {
                Bits word = words[i][column].bits;
                if (is_masked) {
                    word = (word & Word::at(terms[i].keep)[column].bits) ^
                           Word::at(terms[i].keep + offsetof(IcrcMask, flip))[column].bits;
                }
                sum ^= word;
                if (i == 0) {
                    q[column].bits ^= carried[0] ^ word;
                } else {
                    carried[i - 1] = carried[i] ^ word;
                }
            }
            p[column].bits = sum;
        };
        std::size_t column = 0;
#pragma GCC unroll 1
        for (; column < kMaskedWords; ++column) add_column(column, std::true_type());
#pragma GCC unroll 2
        for (; column < shortest; ++column) add_column(column, std::false_type());
#pragma GCC unroll 8
        for (std::size_t i = 0; i + 1 < Count; ++i) q[column + i].bits ^= carried[i];

        for (std::size_t i = 0; longest > shortest && i < Count; ++i) {
            const Word* rest = Word::at(terms[i].bytes);
            const std::size_t end = terms[i].length / Width;
            for (column = shortest; column < end; ++column) {
                const Bits word = rest[column].bits;
                p[column].bits ^= word;
                q[column + i].bits ^= word;
            }
        }
    }
};

}  // namespace rocegate::datapath
