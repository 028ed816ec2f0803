#pragma once

#include "base/keyed_hash.hpp"
#include "base/pages.hpp"
#include "datapath/judge.hpp"

namespace rocegate::datapath {

/// One thread's memory of identify(). Refused frames have no table entry, and without this a
/// flood of them would cost more than twice what good traffic does.
class PartiesCache {
public:
    /// Returns the place for get().
    std::uint16_t prefetch(const wire::Frame& frame, Origin origin) const {
        const wire::IpAddress source = frame.source();
        const wire::IpAddress destination = frame.destination();
        const std::uint64_t addresses =
            source.low() + source.high() + std::rotl(destination.low() + destination.high(), 29);
        const auto place = static_cast<std::uint16_t>(
            hash_(addresses, origin.word() + frame.pkey().value()) % kLines);
        __builtin_prefetch(&lines_[place].source);
        __builtin_prefetch(&lines_[place].parties.receiver);
        return place;
    }

    /// The answer lasts until the next call. Any place gives the right one.
    const Parties& get(const Ruleset& rules, const wire::Frame& frame, Origin origin,
                       std::uint16_t place) {
        const wire::IpAddress source = frame.source();
        const wire::IpAddress destination = frame.destination();
        const std::uint64_t rest = std::uint64_t{rules.generation} << 32U |
                                   std::uint64_t{frame.ipv6} << 16U | frame.pkey().value();
        Line& line = lines_[place];
        if (((line.rest ^ rest) | (line.origin ^ origin.word()) |
             line.source.difference_from(source) | line.destination.difference_from(destination)) !=
            0) [[unlikely]] {
            line = {source, destination, origin.word(), rest, identify(rules, frame, origin)};
        }
        return line.parties;
    }
    const Parties& get(const Ruleset& rules, const wire::Frame& frame, Origin origin) {
        return get(rules, frame, origin, prefetch(frame, origin));
    }

private:
    static constexpr std::size_t kLines = 16384;

    struct Line {
        wire::IpAddress source;
        wire::IpAddress destination;
        std::uint64_t origin;
        std::uint64_t rest;
        Parties parties;
    };

    KeyedHash hash_;
    PagedArray<Line> lines_{kLines};
};

}  // namespace rocegate::datapath
