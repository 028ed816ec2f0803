#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>

#include "base/error.hpp"

namespace rocegate {

namespace {

constexpr std::size_t kMaxQuotedBytes = 128;

/// Levenshtein distance, blind to letter case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
    const auto lower = [](unsigned char c) { return std::tolower(c); };
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t j = 1; j < row.size(); ++j) {
            const std::size_t replace = diagonal + (lower(letter) == lower(b[j - 1]) ? 0 : 1);
            diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
        }
    }
    return row.back();
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                               &std::fclose);
    if (!file) throw InputError("{}: {}", path.string(), std::strerror(errno));
    std::string text;
    std::array<char, 65536> chunk{};
    while (const std::size_t size = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
        if (text.size() + size > kMaxTextFileBytes) {
            throw InputError("{}: larger than the limit of {} MiB", path.string(),
                             kMaxTextFileBytes >> 20U);
        }
        text.append(chunk.data(), size);
    }
    if (std::ferror(file.get()) != 0) {
        throw InputError("{}: {}", path.string(), std::strerror(errno));
    }
    return text;
}

std::string quote(std::string_view text) {
    return fmt::format("{:?}{}", text.substr(0, kMaxQuotedBytes),
                       text.size() > kMaxQuotedBytes ? "..." : "");
}

std::string suggestion(std::string_view word, const std::vector<std::string_view>& candidates) {
    if (word.size() > kMaxQuotedBytes) return {};
    std::size_t best_distance = std::min<std::size_t>(3, word.size());
    std::string_view best;
    for (const auto candidate : candidates) {
        const std::size_t distance = edit_distance(word, candidate);
        if (distance < best_distance) {
            best_distance = distance;
            best = candidate;
        }
    }
    return best.empty() ? "" : fmt::format("; did you mean {}?", quote(best));
}

}  // namespace rocegate
