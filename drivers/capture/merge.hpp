#pragma once

#include <map>

#include "drivers/capture/reader.hpp"

namespace rocegate::drivers {

/// Several captures as one, in the order of their time stamps. A file is kept open only during its
/// own stretch of time, so any number of rotated files will do. A damaged file hides no other.
class MergedCaptures {
public:
    /// Throws InputError if a file cannot be opened, or if damage leaves no frame to read.
    explicit MergedCaptures(const std::vector<std::string>& paths);

    /// Null at the end. The record lasts until the next read.
    const CaptureReader::Record* next();
    /// The file of the latest record.
    const CaptureReader& current() const { return *current_.mapped().reader; }
    /// From 0 to 1, if all the sizes are known.
    std::optional<double> progress() const;
    /// A message for each file that has been found damaged so far.
    const std::vector<std::string>& damage() const { return damage_; }
    /// Throws InputError with all those messages.
    void throw_if_damaged() const;
    /// A message for each.
    const std::vector<std::string>& empty_files() const { return empty_files_; }

private:
    struct Source {
        std::string path;
        std::unique_ptr<CaptureReader> reader;          // null until its time has come
        const CaptureReader::Record* record = nullptr;  // within the reader
    };
    /// By the time of their next records, and then by their place on the command line.
    using Sources = std::map<std::pair<Time, std::size_t>, Source>;

    void add(Source source);
    /// Reads the next record, and opens the file if need be. False at its end or at damage.
    bool advance(Source& source);

    Sources waiting_;
    Sources::node_type current_;
    std::optional<std::uint64_t> total_bytes_ = 0;
    std::uint64_t finished_bytes_ = 0;
    std::size_t opened_ = 0;
    std::vector<std::string> damage_;
    std::vector<std::string> empty_files_;
};

}  // namespace rocegate::drivers
