#include "policy/toml_value.hpp"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::policy {

namespace {

std::string place_of(const toml::source_region& source) {
    return fmt::format("{}:{}", source.path ? *source.path : "", source.begin.line);
}

/// The position of a string's last character. toml++ reports one that is not closed.
std::size_t end_of_string(std::string_view text, std::size_t start) {
    const char mark = text[start];
    const bool is_multiline = text.substr(start, 3) == std::string(3, mark);
    const std::string_view closing = text.substr(start, is_multiline ? 3 : 1);
    std::size_t i = start + closing.size();
    while (i < text.size() && !text.substr(i).starts_with(closing))
        i += mark == '"' && text[i] == '\\' ? 2 : 1;
    // A multi-line string may end in quotes of its own.
    return is_multiline ? std::min(text.find_first_not_of(mark, i), text.size()) - 1 : i;
}

/// Refuses input that would overwhelm toml++. It limits the nesting of values but not of dotted
/// keys, and frees tables recursively. It needs some hundred bytes for each value, and time that is
/// quadratic in the number of dotted keys.
void refuse_excess(std::string_view text, const std::string& file_name) {
    constexpr std::size_t kDeepestKey = 8;
    constexpr std::size_t kMostDots = 50'000;
    constexpr std::size_t kMostValues = 10'000'000;
    std::size_t depth = 1;
    std::size_t dots = 0;
    std::size_t values = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const auto limit = [&](std::size_t count, std::size_t most, std::string_view what) {
            if (count <= most) return;
            throw InputError("{}:{}: more than the limit of {} {}", file_name,
                             1 + std::count(text.begin(), text.begin() + i, '\n'), most, what);
        };
        const char c = text[i];
        if (c == '"' || c == '\'') {
            i = end_of_string(text, i);
        } else if (c == '#') {
            i = std::min(text.find('\n', i), text.size());
        } else if (c == '.') {
            limit(++depth, kDeepestKey, "nested keys");
            limit(++dots, kMostDots, "dots outside strings");
        } else if (c == ',' || c == '=' || c == '[' || c == '{') {
            depth = 1;
            limit(++values, kMostValues, "values");
        }
    }
}

}  // namespace

toml::table parse_toml(std::string_view text, const std::string& file_name) {
    refuse_excess(text, file_name);
    try {
        return toml::parse(text, file_name);
    } catch (const toml::parse_error& error) {
        // UTF-16 without a byte order mark is valid UTF-8, and fails at its first NUL instead.
        const bool is_encoding = error.description().find("utf-8") != std::string_view::npos ||
                                 text.find('\0') != std::string_view::npos;
        throw InputError("{}:{}: {}{}", file_name, error.source().begin.line, error.description(),
                         is_encoding ? "; save it as UTF-8" : "");
    }
}

std::string TomlValue::place() const {
    return place_of(node_->source());
}

void TomlValue::fail(std::string_view complaint) const {
    throw InputError("{}: {}", place(), complaint);
}

void TomlValue::fail_as_not(std::string_view what) const {
    fail(fmt::format("{}: {} is not {}", key_, quote(text()), what));
}

const std::string& TomlValue::text() const {
    if (!node_->is_string()) fail(fmt::format("{} must be text in quotes", key_));
    return node_->as_string()->get();
}

bool TomlValue::boolean() const {
    if (!node_->is_boolean()) fail(fmt::format("{} must be true or false", key_));
    return node_->as_boolean()->get();
}

double TomlValue::number(double least, double most) const {
    const auto value = node_->value<double>();
    if (!value || !(*value >= least && *value <= most)) {
        fail(fmt::format("{} must be a number from {} to {}", key_, least, most));
    }
    return *value;
}

std::int64_t TomlValue::integer(std::int64_t least, std::int64_t most) const {
    const auto value = node_->value_exact<std::int64_t>();
    if (!value || *value < least || *value > most) {
        fail(fmt::format("{} must be a whole number from {} to {}, without quotes", key_, least,
                         most));
    }
    return *value;
}

WallTime TomlValue::time() const {
    using namespace std::chrono;
    const auto value = node_->value_exact<toml::date_time>();
    // A local time would mean another moment on each gateway.
    if (!value || !value->offset)
        fail(fmt::format(
            "{} must be a time with its zone and without quotes, such as 2030-01-31T18:00:00Z",
            quote(key_)));
    const auto& [date, clock, offset] = *value;
    return sys_days(year(date.year) / date.month / date.day) + hours(clock.hour) +
           minutes(clock.minute - offset->minutes) + seconds(clock.second) +
           floor<milliseconds>(nanoseconds(clock.nanosecond));
}

std::vector<TomlValue> TomlValue::list() const {
    if (node_->is_table()) fail(fmt::format("write [[{0}]], not [{0}]", key_));
    if (!node_->is_array()) fail(fmt::format("{} must be a list in square brackets", key_));
    std::vector<TomlValue> elements;
    for (const toml::node& element : *node_->as_array()) elements.emplace_back(element, key_);
    return elements;
}

std::vector<TomlValue> TomlValue::one_or_more(std::size_t most) const {
    if (!node_->is_array()) return {*this};
    // An empty list could mean "any" or "none", and the first guess would widen access.
    if (node_->as_array()->empty()) fail(fmt::format("{} is an empty list", key_));
    if (node_->as_array()->size() > most)
        fail(fmt::format("{} has more than the limit of {} values", key_, most));
    return list();
}

std::size_t TomlValue::index_among(const std::vector<std::string_view>& words) const {
    const auto word = std::find(words.begin(), words.end(), absl::AsciiStrToLower(text()));
    if (word == words.end()) fail_as_not(fmt::format("one of {:?}", fmt::join(words, ", ")));
    return word - words.begin();
}

const toml::table& TomlValue::table() const {
    if (!node_->is_table()) fail(fmt::format("{} must be a table", key_));
    return *node_->as_table();
}

void TomlValue::allow_keys(std::initializer_list<std::string_view> known) const {
    for (const auto& [key, value] : table()) {
        if (std::find(known.begin(), known.end(), key.str()) != known.end()) continue;
        std::string hint = suggestion(key.str(), known);
        if (hint.empty()) hint = fmt::format("; it takes {}", fmt::join(known, ", "));
        throw InputError("{}: unknown key {} in {}{}", place_of(key.source()), quote(key.str()),
                         key_, hint);
    }
}

std::optional<TomlValue> TomlValue::find(std::string_view key) const {
    const auto found = table().find(key);
    if (found == table().end()) return std::nullopt;
    return TomlValue(found->second, found->first.str());
}

std::vector<std::pair<std::string_view, TomlValue>> TomlValue::entries() const {
    std::vector<std::pair<std::string_view, TomlValue>> all;
    for (const auto& [key, value] : table())
        all.emplace_back(key.str(), TomlValue(value, key.str()));
    return all;
}

TomlValue TomlValue::require(std::string_view key) const {
    const auto value = find(key);
    if (!value) fail(fmt::format("{} has no {}", key_, key));
    return *value;
}

std::vector<TomlValue> TomlValue::each(std::string_view key) const {
    const auto value = find(key);
    return value ? value->list() : std::vector<TomlValue>{};
}

}  // namespace rocegate::policy
