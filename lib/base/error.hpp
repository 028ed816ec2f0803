#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace rocegate {

/// Something the user gave is unusable. The message names the place and the cause.
class InputError : public std::runtime_error {
public:
    template <typename... Args>
    explicit InputError(fmt::format_string<Args...> format, Args&&... args)
        : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace rocegate
