#pragma once

#include <span>

#include "gen/plan/profile.hpp"

namespace rocegate::gen {

/// The number of hosts, where no list of addresses gives it.
std::size_t host_count(const Profile& profile, std::size_t ports);

/// The port of a host that no binding or address assigns to one. An incast's receiver has the last
/// port to itself.
std::uint8_t port_for(Pattern pattern, std::size_t host, std::size_t hosts, std::size_t ports);

/// The client and the server of each pair, given each host's port. An incast's receiver is the
/// last host. In a ring, each pair's server is the next pair's client.
std::vector<std::pair<std::size_t, std::size_t>> pairs_in(Pattern pattern,
                                                          std::span<const std::uint8_t> ports);

}  // namespace rocegate::gen
