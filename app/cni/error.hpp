#pragma once

#include <fmt/core.h>

#include <stdexcept>

namespace rocegate::cni {

/// Those below 100 are from section 5 of the CNI specification.
enum class Code : unsigned {
    incompatible_version = 1,
    unsupported_field = 2,
    unknown_container = 3,
    invalid_environment = 4,
    io_failure = 5,
    undecodable = 6,
    invalid_config = 7,
    try_again_later = 11,
    refused = 100,
    interface_exists = 101,
    check_failed = 102,
};

class Error : public std::runtime_error {
public:
    template <typename... Args>
    Error(Code code, fmt::format_string<Args...> format, Args&&... args)
        : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), code_(code) {}

    Code code() const { return code_; }

private:
    Code code_;
};

}  // namespace rocegate::cni
