#pragma once

// Each target feeds one parser, and what lies behind it. Besides the sanitizers' findings, a
// broken `require` is a failure.

#include <fmt/core.h>
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <filesystem>
#include <span>

#include "control/offline.hpp"
#include "test/unit/support/hosts.hpp"

namespace rocegate::test {

using Input = std::span<const std::uint8_t>;

void fuzz_frames(Input input);
void fuzz_handshakes(Input input);
void fuzz_partitions(Input input);
void fuzz_policy(Input input);
void fuzz_state(Input input);
void fuzz_announcements(Input input);
void fuzz_sync(Input input);
void fuzz_requests(Input input);
void fuzz_pcapng(Input input);
void fuzz_netlink(Input input);

inline void require(bool holds, const char* what) {
    if (holds) return;
    fmt::print(stderr, "it does not hold that {}\n", what);
    std::abort();
}

inline std::string_view as_text(Input input) {
    return {reinterpret_cast<const char*>(input.data()), input.size()};
}

/// A folder that goes with the process.
const std::filesystem::path& scratch();

/// The star, with partitions that shake hands or that learn.
const std::shared_ptr<const policy::Policy>& star(bool learns);

/// A gateway on the star with a small table. Making one takes a hundred times as long as most runs,
/// so all runs share it, and each ends with check_and_clear().
control::Offline& shared_gateway();
Time& shared_clock();

/// The clients share no entry, and removing everything leaves nothing on the accounts.
void check_and_clear(control::Offline& gateway);

}  // namespace rocegate::test
