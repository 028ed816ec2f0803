#pragma once

// Forms that the values of several options have.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rocegate {

struct HostAndPort {
    /// Takes HOST:PORT, :PORT or PORT. An IPv6 address may stand in brackets.
    static std::optional<HostAndPort> parse(std::string_view text);
    /// As a URL has it.
    std::string to_string() const;

    std::string host;  // without brackets, and empty if none is given
    std::uint16_t port = 0;
};

/// [NAME=]VALUE, as in PORT=VLAN. An equals sign behind a comma is part of the value, as in a
/// vdev's arguments. Spaces around the name are dropped.
struct NamedValue {
    explicit NamedValue(std::string_view text);

    std::optional<std::string> name;
    std::string value;
};

}  // namespace rocegate
