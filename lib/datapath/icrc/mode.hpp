#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rocegate::datapath {

/// Whose ICRC is verified. That of a CM message, or of a frame that would make an entry, always is.
struct IcrcMode {
    static constexpr std::uint32_t kRarest = 1'000'000'000;

    std::uint32_t one_in = 1;  // of the other frames; 0 for none

    /// Takes "all", "first" or "1/N".
    static std::optional<IcrcMode> parse(std::string_view text);
    std::string to_string() const;
    bool is_all() const { return one_in == 1; }
};

}  // namespace rocegate::datapath
