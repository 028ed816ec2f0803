#include "datapath/icrc/mode.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

namespace rocegate::datapath {

std::optional<IcrcMode> IcrcMode::parse(std::string_view text) {
    std::string word = absl::AsciiStrToLower(std::string(text));
    std::erase(word, ' ');
    if (word == "all") return IcrcMode{1};
    if (word == "first") return IcrcMode{0};
    std::uint32_t count = 0;
    if (!word.starts_with("1/") || !absl::SimpleAtoi(word.substr(2), &count) || count == 0 ||
        count > kRarest)
        return std::nullopt;
    return IcrcMode{count};
}

std::string IcrcMode::to_string() const {
    return one_in == 0 ? "first" : is_all() ? "all" : "1/" + std::to_string(one_in);
}

}  // namespace rocegate::datapath
