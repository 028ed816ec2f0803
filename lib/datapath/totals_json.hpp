#pragma once

#include <fmt/core.h>

#include <string>

#include "base/json.hpp"
#include "datapath/totals.hpp"

namespace rocegate::datapath {

inline Json by_reason(const std::array<std::uint64_t, kVerdicts.size()>& counts) {
    Json reasons = Json::object();
    for (const VerdictInfo& info : kVerdicts) {
        const std::uint64_t count = counts[index_of(info.verdict)];
        if (is_drop(info.verdict) && count != 0) reasons[std::string(info.name)] = count;
    }
    return reasons;
}

inline Json to_json(const Totals& totals) {
    return {{"received", totals.received},
            {"forwarded", totals.forwarded()},
            {"consumed", totals.consumed()},
            {"dropped", by_reason(totals.verdicts)},
            {"would_drop", by_reason(totals.tolerated)},
            {"ecn_marks", totals.ecn_marks},
            {"received_bytes", totals.received_bytes}};
}

inline Json to_json(const std::string& name, std::uint16_t number, const PartitionTotals& totals) {
    return {{"name", name},
            {"pkey", fmt::format("{:#06x}", number)},
            {"frames", totals.frames},
            {"bytes", totals.bytes},
            {"refused", totals.refused},
            {"naks", totals.naks},
            {"cnps", totals.cnps},
            {"ecn_marks", totals.ecn_marks},
            {"delayed", totals.delayed},
            {"over_rate", totals.over_rate}};
}

}  // namespace rocegate::datapath
