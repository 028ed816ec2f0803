#pragma once

#include <span>
#include <string>
#include <vector>

namespace rocegate::drivers {

enum class LinkHeader : std::uint8_t { ethernet, made_up, unknown };

/// Copies a captured frame as Ethernet, or as it is if its link type is unknown. It comes out empty
/// if it ends within its link header.
LinkHeader to_ethernet(int link_type, std::span<const std::uint8_t> bytes,
                       std::vector<std::uint8_t>& frame);

/// Whether a record is of an InfiniBand link, which has neither Ethernet nor IP.
bool is_infiniband(int link_type, std::span<const std::uint8_t> bytes);

std::string name_of_link_type(int link_type);

}  // namespace rocegate::drivers
