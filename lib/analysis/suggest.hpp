#pragma once

#include <string>

#include "analysis/analyser.hpp"
#include "analysis/other_traffic.hpp"

namespace rocegate::analysis {

/// How well the traffic was seen.
struct Coverage {
    bool has_link_headers = true;
    std::uint64_t unread_frames = 0;
};

/// A policy, as commented TOML, under which this traffic passes, now and when its hosts connect
/// again. What the traffic cannot tell is left open. Throws InputError if there is no RoCE, or more
/// than a policy can tell apart.
std::string suggest_policy(const Analyser::Conversations& conversations, const OtherTraffic& others,
                           const Coverage& coverage);

}  // namespace rocegate::analysis
