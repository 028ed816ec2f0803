#include "fleet/survey.hpp"

#include <algorithm>

namespace rocegate::fleet {

/// A removal from a full etcd leaves the revision as it was. A gateway has it if it read the
/// policy later, or found no more parts than there are now.
bool Survey::has_wanted(const Report& gateway) const {
    if (!head) return std::max(gateway.revision, gateway.as_of) >= wanted;
    // With no `as_of`, the gateway runs from its cache and has not counted the parts.
    return gateway.as_of >= head->as_of || (gateway.as_of != 0 && gateway.revision >= wanted &&
                                            gateway.part_keys <= head->part_keys);
}

bool Survey::refuses_wanted_part(const Report& gateway) const {
    return wanted != 0 && std::ranges::any_of(gateway.refused_parts, [&](const auto& part) {
               return part.second == wanted;
           });
}

bool Survey::refuses_policy(const Report& gateway) const {
    return !has_wanted(gateway) && latest >= wanted && latest != 0 &&
           gateway.refused_revision == latest;
}

std::size_t Survey::applied() const {
    return std::ranges::count_if(gateways, [&](const Report& each) {
        return wanted != 0 && has_wanted(each) && !refuses_wanted_part(each);
    });
}

bool Survey::is_refused() const {
    return std::ranges::any_of(gateways, [&](const Report& each) {
        return refuses_policy(each) || refuses_wanted_part(each);
    });
}

bool Survey::is_done(std::size_t expected) const {
    return !is_etcd_full && applied() >= std::max(gateways.size(), expected);
}

void Survey::update(Etcd& etcd, const std::string& key) {
    const LatestRevision now = latest_revision_of(etcd, key, wanted == 0);
    latest = now.revision;
    if (wanted == 0 && latest != 0) wanted = head.emplace(now).revision;
    gateways = read_registry(etcd, key);
}

}  // namespace rocegate::fleet
