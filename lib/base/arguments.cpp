#include "base/arguments.hpp"

#include <fmt/core.h>

#include <charconv>

namespace rocegate {

namespace {

std::string_view without_spaces_around(std::string_view text) {
    constexpr std::string_view kSpaces = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
    return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

}  // namespace

std::optional<HostAndPort> HostAndPort::parse(std::string_view text) {
    const std::size_t colon = text.rfind(':');
    std::string_view host = text.substr(0, colon == std::string_view::npos ? 0 : colon);
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    const std::string_view digits = without_spaces_around(text.substr(colon + 1));
    HostAndPort parsed{std::string(host)};
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), parsed.port);
    if (error != std::errc() || end != digits.end() ||
        host.find_first_of("[]/@?# ") != std::string_view::npos)
        return std::nullopt;
    return parsed;
}

std::string HostAndPort::to_string() const {
    return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                               : fmt::format("[{}]:{}", host, port);
}

NamedValue::NamedValue(std::string_view text) {
    if (const std::size_t equals = text.find('='); equals < text.find(',')) {
        name = without_spaces_around(text.substr(0, equals));
        text.remove_prefix(equals + 1);
    }
    value = text;
}

}  // namespace rocegate
