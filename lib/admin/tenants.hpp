#pragma once

// Changes of a whole part, or of the base. Each throws InputError.

#include "admin/store.hpp"
#include "fleet/bundle.hpp"

namespace rocegate::admin {

/// A part that the policy has no place for.
class Refused : public InputError {
public:
    using InputError::InputError;
};

enum class Effect : std::uint8_t { added, replaced, removed, unchanged, exists, absent };

inline bool has_written(Effect effect) {
    return effect <= Effect::removed;
}

struct Outcome {
    Effect effect{};
    Revision revision = 0;
    std::vector<std::string> warnings;
};

/// Throws Refused.
policy::Part parse_or_refuse(const std::string& name, const std::string& text,
                             const std::string& place);

/// What a gateway would make of the parts that the store has read.
policy::PartSet parts_in_force(Store& store);

/// The set that follows `before` with this base, and with these parts in place of the stored ones.
/// Throws Refused if one of these is refused, or one that was good.
policy::PartSet judge(const Store& store, const policy::PartSet& before, const policy::Base& base,
                      const std::map<std::string, Text>& parts);

/// Takes expired members out of the stored parts, so that no gateway's clock decides whether a
/// newcomer is in conflict. Returns whether there were any, and the store must then be read again.
bool remove_expired(Store& store, const policy::PartSet& parts);

Outcome add_tenant(Store& store, const std::string& name, const std::string& text, bool replaces);
Outcome remove_tenant(Store& store, const std::string& name);

struct Pushed {
    bool is_written = false;
    Revision revision = 0;
    std::shared_ptr<const policy::Policy> policy;
    std::vector<std::string> warnings;
};
Pushed push(Store& store, const fleet::Bundle& bundle, const std::string& file,
            std::optional<Revision> expected);

}  // namespace rocegate::admin
