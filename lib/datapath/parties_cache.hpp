#pragma once

#include "base/keyed_hash.hpp"
#include "base/pages.hpp"
#include "datapath/judge.hpp"

namespace rocegate::datapath {

/// One thread's memory of identify(). Refused frames have no table entry, and without this a
/// flood of them would cost more than twice what good traffic does.
class PartiesCache {
public:
    /// The answer lasts until the next call.
    const Parties& get(const Ruleset& rules, const wire::Frame& frame, Origin origin) {
        const wire::IpAddress source = frame.source();
        const wire::IpAddress destination = frame.destination();
        const std::uint64_t rest = std::uint64_t{rules.generation} << 32U |
                                   std::uint64_t{frame.ipv6} << 16U | frame.pkey().value();
        Line& line = lines_[hash_(source.low() + source.high(),
                                  destination.low() + destination.high(), origin.word() ^ rest) %
                            kLines];
        if (line.rest != rest || line.origin != origin.word() || line.source != source ||
            line.destination != destination) [[unlikely]] {
            line = {source, destination, origin.word(), rest, identify(rules, frame, origin)};
        }
        return line.parties;
    }

private:
    static constexpr std::size_t kLines = 4096;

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
