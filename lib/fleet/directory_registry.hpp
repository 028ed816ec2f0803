#pragma once

// Gateways tell commands the last request for a reload that they have served by read locks on the
// directory. That needs no right to write there, and a lock ends with its process.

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

    /// Each of these may be called once. A gateway that has yet to read the policy has request -1.
    void set_request(std::int64_t request) const;
    void set_refused_parts(std::span<const policy::Refusal> refusals) const;
    void set_refused_request(std::int64_t request) const;

private:
    Descriptor directory_;
};

struct DirectorySurvey {
    /// Each gateway's request, by a number that it has chosen.
    std::map<std::uint32_t, std::int64_t> gateways;
    bool is_policy_refused = false;
    bool is_part_refused = false;
};

/// Throws std::system_error.
DirectorySurvey survey_directory(const std::filesystem::path& directory, std::int64_t request,
                                 const std::string& part);

}  // namespace rocegate::fleet
