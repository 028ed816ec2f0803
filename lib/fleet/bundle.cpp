#include "fleet/bundle.hpp"

#include <zstd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::fleet {

using namespace std::string_view_literals;

namespace {

// No marker is ambiguous: TOML cannot contain a NUL, or begin with Zstandard's magic number.
constexpr auto kSeparator = "\0partitions.conf\n"sv;
constexpr auto kPartMarker = "\0part "sv;
constexpr auto kZstdMagic = "\x28\xb5\x2f\xfd"sv;
/// Values up to this size are not compressed, so that etcdctl can show them. etcd accepts 1.5 MiB
/// by default.
constexpr std::size_t kLongestPlain = std::size_t{256} << 10U;
constexpr std::size_t kLongestText = 2 * kMaxTextFileBytes + kSeparator.size();

constexpr int kLevel = 12;

}  // namespace

std::string compress(const std::string& text, int level) {
    std::string packed(ZSTD_compressBound(text.size()), '\0');
    const std::size_t size =
        ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), level);
    if (ZSTD_isError(size) != 0) throw std::runtime_error(ZSTD_getErrorName(size));
    packed.resize(size);
    return packed;
}

std::string decompress(std::string_view packed, const std::string& name) {
    // Zstandard's codes for "unknown" and "error" are huge numbers, so the limit catches them too.
    const auto declared = ZSTD_getFrameContentSize(packed.data(), packed.size());
    if (declared > kLongestText) {
        throw InputError("{}: the compressed value is damaged, or holds more than {} MiB", name,
                         kLongestText >> 20U);
    }
    std::string text(declared, '\0');
    const std::size_t size =
        ZSTD_decompress(text.data(), text.size(), packed.data(), packed.size());
    if (ZSTD_isError(size) != 0)
        throw InputError("{}: the compressed value is damaged: {}", name, ZSTD_getErrorName(size));
    return text;
}

Bundle pack(const std::filesystem::path& file, bool is_forced) {
    // A gateway cannot tell that a push was forced, so a blank file gains a line that means
    // nothing.
    const auto unless_blank = [&](std::string text, const std::filesystem::path& path,
                                  std::string_view filler) {
        if (!policy::is_blank(text)) return text;
        if (!is_forced)
            throw InputError("{} is empty; if that is meant, give --force", path.string());
        return text.append(filler);
    };
    const std::string text = unless_blank(read_text_file(file), file, policy::kEmptyOnPurpose);
    Bundle bundle{text};
    bundle.base = policy::parse_base(text, file, [&](const std::filesystem::path& path) {
        auto conf = policy::read_if_present(path);
        if (conf) bundle.value.append(kSeparator).append(unless_blank(*conf, path, "\n;\n"));
        return conf;
    });
    if (bundle.value.size() > kLongestPlain) bundle.value = compress(bundle.value, kLevel);
    return bundle;
}

policy::Base unpack(std::string_view value, const std::string& name) {
    std::string plain;
    if (value.starts_with(kZstdMagic)) value = plain = decompress(value, name);
    const std::size_t end = value.find(kSeparator);
    // No release of push writes this, so not even a gateway with no policy yet takes it.
    if (value.find_first_not_of(" \t\r\n") >= end)
        throw InputError("{} is empty; if that is meant, use push --force", name);
    return policy::parse_base(value.substr(0, end), name, [&](const std::filesystem::path&) {
        if (end == std::string_view::npos)
            throw InputError("{} lacks its partitions_conf; publish it with rocegate push", name);
        return std::string(value.substr(end + kSeparator.size()));
    });
}

/// Each part is the marker, its name, a line's end, its text and a NUL. The value comes last.
std::string join_parts(const std::string& value, const policy::PartTexts& parts) {
    std::string text;
    for (const auto& [name, part] : parts)
        text.append(kPartMarker).append(name).append(1, '\n').append(part).append(1, '\0');
    return text += value;
}

policy::PartTexts split_parts(std::string_view& text) {
    policy::PartTexts parts;
    while (text.starts_with(kPartMarker)) {
        text.remove_prefix(kPartMarker.size());
        const std::size_t line = text.find('\n');
        const std::size_t end = text.find('\0');
        if (line >= end || end == std::string_view::npos) throw InputError("a part is damaged");
        parts.emplace_hint(parts.end(), text.substr(0, line),
                           text.substr(line + 1, end - line - 1));
        text.remove_prefix(end + 1);
    }
    return parts;
}

}  // namespace rocegate::fleet
