#pragma once

// Strict reading of TOML: every error names the file, the line and the key.

#include <toml++/toml.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/wall_time.hpp"

namespace rocegate::policy {

/// Throws InputError on a syntax error.
toml::table parse_toml(std::string_view text, const std::string& file_name);

/// A value in a document, which must outlive it. Accessors throw InputError on a wrong type.
class TomlValue {
public:
    TomlValue(const toml::node& node, std::string_view key) : node_(&node), key_(key) {}

    std::string place() const;
    [[noreturn]] void fail(std::string_view complaint) const;

    bool is_text() const { return node_->is_string(); }
    const std::string& text() const;
    bool boolean() const;
    double number(double least, double most) const;
    std::int64_t integer(std::int64_t least, std::int64_t most) const;
    WallTime time() const;
    std::vector<TomlValue> list() const;
    /// The elements of a list of 1 to `most` values, or a lone value as a list of one.
    std::vector<TomlValue> one_or_more(std::size_t most) const;

    /// Text that `parse` turns into an optional value; `what` says what it should have been.
    template <typename Parse>
    auto parsed(Parse parse, std::string_view what) const {
        const auto value = parse(text());
        if (!value) fail_as_not(what);
        return *value;
    }

    /// One of some words, in any letter case.
    template <typename T, typename Options = std::initializer_list<std::pair<std::string_view, T>>>
    T choice(const Options& options) const {
        std::vector<std::string_view> words;
        words.reserve(options.size());
        for (const auto& option : options) words.push_back(option.first);
        return std::data(options)[index_among(words)].second;
    }

    // For tables.
    void allow_keys(std::initializer_list<std::string_view> known) const;
    std::optional<TomlValue> find(std::string_view key) const;
    std::vector<std::pair<std::string_view, TomlValue>> entries() const;
    TomlValue require(std::string_view key) const;
    /// The elements of a list that may be absent.
    std::vector<TomlValue> each(std::string_view key) const;

private:
    const toml::table& table() const;
    std::size_t index_among(const std::vector<std::string_view>& words) const;
    [[noreturn]] void fail_as_not(std::string_view what) const;

    const toml::node* node_;
    std::string_view key_;
};

}  // namespace rocegate::policy
