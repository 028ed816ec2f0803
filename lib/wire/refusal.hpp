#pragma once

#include <string_view>

namespace rocegate::wire {

/// Begins the private data of every REJ and SIDR_REP that the gateway sends. The cause follows.
inline constexpr std::string_view kRefusalPrefix = "rocegate: ";

}  // namespace rocegate::wire
