#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace rocegate::datapath {

/// With `automatic`, a worker bypasses its flow cache for a while if most frames miss it.
enum class FlowCacheMode : std::uint8_t { automatic, on, off };

inline constexpr std::array<std::string_view, 3> kFlowCacheModeNames{"auto", "on", "off"};

constexpr std::string_view name_of(FlowCacheMode mode) {
    return kFlowCacheModeNames.at(static_cast<std::size_t>(mode));
}

}  // namespace rocegate::datapath
