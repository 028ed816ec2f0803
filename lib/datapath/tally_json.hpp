#pragma once

#include <fmt/core.h>

#include <string>

#include "base/json.hpp"
#include "datapath/tally.hpp"

namespace rocegate::datapath {

inline Json to_json(const Tally& tally) {
    Json dropped = Json::object();
    for (const VerdictInfo& info : kVerdicts) {
        const std::uint64_t count = tally.verdicts[index_of(info.verdict)];
        if (info.verdict != Verdict::forward && count != 0) dropped[std::string(info.name)] = count;
    }
    // No frame is addressed to the gateway itself.
    return {{"received", tally.received},
            {"forwarded", tally.forwarded()},
            {"consumed", 0},
            {"dropped", dropped},
            {"received_bytes", tally.received_bytes}};
}

inline Json to_json(const std::string& name, std::uint16_t number, const PartitionTally& tally) {
    return {{"name", name},
            {"pkey", fmt::format("{:#06x}", number)},
            {"frames", tally.frames},
            {"bytes", tally.bytes},
            {"refused", tally.refused},
            {"naks", tally.naks},
            {"cnps", tally.cnps}};
}

}  // namespace rocegate::datapath
