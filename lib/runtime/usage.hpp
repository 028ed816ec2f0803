#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rocegate::runtime {

/// The bytes of forwarded frames.
struct Traffic {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;

    bool any() const { return sent != 0 || received != 0; }
    Traffic& operator+=(const Traffic& more) {
        sent += more.sent;
        received += more.received;
        return *this;
    }
};

/// A part, or an endpoint of the base while it is not lent. The two may have the same name.
struct TenantName {
    bool is_part = false;
    std::string name;

    // NOLINTNEXTLINE(modernize-use-nullptr): it takes the comparison with 0 for a pointer's
    auto operator<=>(const TenantName&) const = default;
};

struct UsageRow {
    TenantName tenant;
    std::string endpoint;   // empty for the sum of former members that no longer have rows
    std::string partition;  // empty for frames outside any
    Traffic traffic;
    bool is_current = false;  // the policy in force still has it
};

/// What the metrics show.
struct TenantUsage {
    /// The bound on their labels.
    static constexpr std::size_t kMostShown = 20'000;

    std::vector<std::pair<TenantName, Traffic>> shown;
    std::size_t left_out = 0;
};

}  // namespace rocegate::runtime
