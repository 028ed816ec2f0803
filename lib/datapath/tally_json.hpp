#pragma once

#include <fmt/core.h>

#include <string>

#include "base/json.hpp"
#include "datapath/tally.hpp"

namespace rocegate::datapath {

inline Json by_reason(const std::array<std::uint64_t, kVerdicts.size()>& counts) {
    Json reasons = Json::object();
    for (const VerdictInfo& info : kVerdicts) {
        const std::uint64_t count = counts[index_of(info.verdict)];
        if (is_drop(info.verdict) && count != 0) reasons[std::string(info.name)] = count;
    }
    return reasons;
}

inline Json to_json(const Tally& tally) {
    return {{"received", tally.received},
            {"forwarded", tally.forwarded()},
            {"consumed", tally.consumed()},
            {"dropped", by_reason(tally.verdicts)},
            {"would_drop", by_reason(tally.tolerated)},
            {"ecn_marks", tally.ecn_marks},
            {"received_bytes", tally.received_bytes}};
}

inline Json to_json(const std::string& name, std::uint16_t number, const PartitionTally& tally) {
    return {{"name", name},
            {"pkey", fmt::format("{:#06x}", number)},
            {"frames", tally.frames},
            {"bytes", tally.bytes},
            {"refused", tally.refused},
            {"naks", tally.naks},
            {"cnps", tally.cnps},
            {"ecn_marks", tally.ecn_marks},
            {"over_rate", tally.over_rate}};
}

}  // namespace rocegate::datapath
