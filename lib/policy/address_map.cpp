#include "policy/address_map.hpp"

#include <algorithm>

namespace rocegate::policy {

EndpointId AddressMap::insert(const wire::Prefix& prefix, EndpointId endpoint) {
    const wire::IpAddress network = prefix.network().address;
    auto& levels = families_[network.is_v4() ? 0 : 1];
    auto level = std::find_if(levels.begin(), levels.end(),
                              [&](const Level& other) { return other.length <= prefix.length; });
    if (level == levels.end() || level->length != prefix.length) {
        level = levels.insert(level, {prefix.length, prefix.mask(), {}});
    }
    return level->networks.try_emplace(network, endpoint).first->second;
}

}  // namespace rocegate::policy
