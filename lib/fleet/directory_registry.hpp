#pragma once

// Gateways tell commands which revision of a directory they have by read locks on it. That needs no
// right to write there, and a lock ends with its process.

#include <filesystem>
#include <map>
#include <span>

#include "base/descriptor.hpp"
#include "policy/refusal.hpp"

namespace rocegate::fleet {

/// One gateway's locks. Each call throws std::system_error.
class DirectoryReport {
public:
    explicit DirectoryReport(const std::filesystem::path& directory);

    /// Each of these may be called once. A gateway that has yet to read the policy has revision -1.
    void set_revision(std::int64_t revision) const;
    void set_refused_parts(std::span<const policy::Refusal> refusals) const;
    void set_refused_revision(std::int64_t revision) const;

private:
    Descriptor directory_;
};

struct DirectorySurvey {
    /// Each gateway's revision, by a number that it has chosen.
    std::map<std::uint32_t, std::int64_t> gateways;
    bool is_policy_refused = false;
    bool is_part_refused = false;
};

/// Throws std::system_error.
DirectorySurvey survey_directory(const std::filesystem::path& directory, std::int64_t revision,
                                 const std::string& part);

}  // namespace rocegate::fleet
