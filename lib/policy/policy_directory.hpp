#pragma once

// A policy on disk: one file, or a directory with base.toml and a file for each part.

#include "base/descriptor.hpp"
#include "policy/part_set.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::policy {

struct PolicyFiles {
    std::filesystem::path base_file;
    std::string base;
    PartInputs parts;
    std::int64_t revision = 0;
    std::int64_t reload_request = 0;
};

/// Commands keep the history in this folder of a directory.
inline constexpr const char* kChangesFolder = ".changes";
/// Gateways reload whenever a command has written this file of a directory. It holds the number of
/// that request.
inline constexpr const char* kReloadFile = ".reload";

/// 0 if there has been none.
std::int64_t last_reload_request(const std::filesystem::path& directory);

/// The number of the last change that a command has recorded.
std::int64_t revision_of(const std::filesystem::path& directory);

/// Keeps other commands from changing a directory, or with `to_write` from reading it too, for as
/// long as the result lasts. Throws InputError.
Descriptor lock_directory(const std::filesystem::path& directory, bool to_write);

/// The caller must have the directory's lock. Throws InputError, but not for a part's sake.
PolicyFiles read_directory(const std::filesystem::path& directory);

/// The files of a directory. The caller must have the lock.
class DirectoryListing {
public:
    /// Throws InputError.
    explicit DirectoryListing(const std::filesystem::path& directory);

    /// Throws InputError unless there is just one.
    const std::filesystem::path& base_file() const;
    /// Empty if there is no such part.
    std::optional<PartInput> read(const std::string& name) const;
    PartInputs read_all() const;
    /// The parts whose files have changed since then, also if that was by a link or a rename.
    std::vector<std::string> changed_since(WallTime time) const;
    /// Replaces a part's file in one step, or removes it if there is no text. Throws InputError.
    void write(const std::string& name, const std::optional<std::string>& text);

private:
    using Paths = std::vector<std::filesystem::path>;  // of one name, so there should be one

    std::filesystem::path directory_;
    Paths base_;
    std::map<std::string, Paths> parts_;
};

/// Takes a file or a directory. Throws InputError.
PolicyFiles read_policy_files(const std::filesystem::path& path);

/// An empty set, whose messages name the directory's files.
PartSet parts_in(const std::filesystem::path& directory);

}  // namespace rocegate::policy
