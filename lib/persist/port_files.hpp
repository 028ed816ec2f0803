#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/port_index.hpp"

namespace rocegate::persist {

/// The files about ports in a state directory (doc/dev/formats.md).
struct PortFiles {
    static constexpr const char* kNames = "port-names";
    static constexpr const char* kAdded = "added-ports";
    static constexpr const char* kTwins = "twins";

    std::vector<std::string> names;  // what the records' port numbers stand for
    std::string added;
    std::string twins;  // empty to leave that file alone
};

/// Writes those that have changed. Its functions throw std::system_error.
class PortFileWriter {
public:
    explicit PortFileWriter(std::filesystem::path records) : records_(std::move(records)) {}

    /// Writes all that does not depend on the records, however far behind those are. A number
    /// whose port has changed then stands for none.
    void write_before_records(const PortFiles& files);
    /// Writes them all, for when no record in the file means another port by a number.
    void write_after_records(const PortFiles& files);
    /// For a directory that has been made again.
    void forget_written() { *this = PortFileWriter(records_); }

private:
    void write_names(std::vector<std::string> names);
    void replace(const char* name, const std::string& text) const;

    std::filesystem::path records_;
    std::optional<std::vector<std::string>> names_;
    std::string added_;
    std::string twins_;
};

/// This run's port for each number in the saved records.
struct PortMap {
    std::array<PortIndex, kMaxPorts> ports{};
    /// The state had no names, so each number stands for the port that has it now.
    bool is_guess = false;
};

}  // namespace rocegate::persist
