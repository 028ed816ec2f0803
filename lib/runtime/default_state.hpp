#pragma once

#include <filesystem>
#include <optional>

#include "drivers/checks/host.hpp"
#include "runtime/options.hpp"

namespace rocegate::runtime {

/// Where a gateway keeps its state if the operator names no place (doc/state.md).
struct DefaultState {
    /// Empty for a replay, whose result must not depend on an earlier one. `control` tells apart
    /// the gateways that start with no port. Throws InputError if a port is bad.
    static std::optional<DefaultState> of(const Options& options, const std::string& policy,
                                          const std::optional<std::string>& control,
                                          const drivers::Host& host = drivers::Host());

    /// The folder that this gateway had before its `--port` options changed: the latest with the
    /// same policy and one of the same devices. Empty if `folder` exists.
    std::optional<std::filesystem::path> former_folder() const;
    /// Writes what a later former_folder() goes by.
    void record_devices() const;

    /// Empty if the user has no home.
    std::filesystem::path folder;
    /// Whether no other gateway may want it. Virtual devices of two gateways may have one name.
    bool is_exclusive = false;
    /// A hash for each device that only one gateway can have, with the policy's place.
    std::vector<std::string> devices;
};

}  // namespace rocegate::runtime
