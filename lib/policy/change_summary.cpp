#include "policy/change_summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace rocegate::policy {

std::string list_briefly(const std::vector<std::string>& names) {
    constexpr std::size_t kMostNamed = 8;
    if (names.size() <= kMostNamed) return fmt::format("{}", fmt::join(names, ", "));
    return fmt::format("{} and {} more", fmt::join(std::span(names).first(kMostNamed), ", "),
                       names.size() - kMostNamed);
}

std::string summarise(const PartSet& before, const PartSet& after, bool has_new_base) {
    enum Kind : std::uint8_t { kAdded, kChanged, kExpired, kRemoved };
    std::array<std::vector<std::string>, 4> names;
    auto old = before.entries().begin();
    const auto pass_removed = [&](const std::string* until) {
        for (; old != before.entries().end() && (until == nullptr || old->stored->name < *until);
             ++old) {
            if (old->in_force) names[kRemoved].push_back(old->stored->name);
        }
    };
    for (const PartSet::Entry& entry : after.entries()) {
        const PartSet::FormPointer& form = entry.in_force;
        if (!form) continue;
        pass_removed(&form->name);
        const bool was_stored = old != before.entries().end() && old->stored->name == form->name;
        const PartSet::Form* earlier = was_stored ? old++->in_force.get() : nullptr;
        if (earlier == form.get()) continue;
        const Kind kind = earlier == nullptr            ? kAdded
                          : earlier->text == form->text ? kExpired
                                                        : kChanged;
        names.at(kind).push_back(form->name);
    }
    pass_removed(nullptr);
    constexpr std::array kVerbs{"added", "changed", "members expired in", "removed"};
    std::vector<std::string> phrases;
    if (has_new_base) phrases.emplace_back("changed the base");
    for (std::size_t kind = 0; kind < names.size(); ++kind) {
        if (!names.at(kind).empty())
            phrases.push_back(fmt::format("{} {}", kVerbs.at(kind), list_briefly(names.at(kind))));
    }
    return phrases.empty() ? "no change" : fmt::format("{}", fmt::join(phrases, "; "));
}

}  // namespace rocegate::policy
