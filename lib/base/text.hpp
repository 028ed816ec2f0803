#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace rocegate {

inline constexpr std::size_t kMaxTextFileBytes = std::size_t{64} << 20U;

/// Reads a whole file of at most kMaxTextFileBytes, or throws InputError.
std::string read_text_file(const std::filesystem::path& path);

/// A user's text in double quotes, shortened, with control characters escaped.
std::string quote(std::string_view text);

/// `; did you mean "x"?` for the candidate closest to a misspelt word, or nothing.
std::string suggestion(std::string_view word, const std::vector<std::string_view>& candidates);

}  // namespace rocegate
