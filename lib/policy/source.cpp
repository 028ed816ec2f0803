#include "policy/source.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "policy/change_summary.hpp"

namespace rocegate::policy {

namespace {

void require_bindings(const Policy& policy, NeededBinding needed) {
    if (policy.model().monitors) return;
    const Endpoint* first = nullptr;
    std::size_t count = 0;
    for (const Endpoint& each : policy.model().endpoints) {
        if (lacks_binding(each, policy.networks().find(each.network), needed) && count++ == 0)
            first = &each;
    }
    if (first == nullptr) return;
    throw InputError("{}{}", ask_for_binding(*first, needed),
                     count == 1 ? "" : fmt::format("; {} more lack it too", count - 1));
}

}  // namespace

std::vector<Refusal> Source::refused_parts() const {
    const std::lock_guard lock(mutex_);
    return parts_.refusals();
}

void Source::restore(const PartTexts& parts, std::function<bool()> has_content) {
    const std::lock_guard lock(mutex_);
    parts_.restore(parts);
    is_restored_ = !parts.empty();
    has_content_ = std::move(has_content);
}

void Source::put_in_force(Base base, const PartInputs& parts, const Apply& apply, bool is_forced) {
    const bool was_blank = base.blank_file.has_value();
    if (base.blank_file && !is_forced && has_content_ && has_content_()) {
        throw InputError("{} is empty; if that is meant, give --force to reload or push",
                         *base.blank_file);
    }
    PartSet next = parts_.after(base, parts, {needs_, is_forced, now()});
    // Members may have expired while the gateway was down, so they are taken as they were.
    if (is_restored_) former_policy_ = parts_.later(base, {.now = WallTime::min()}).compose(base);
    adopt(std::move(base), std::move(next), apply);
    is_restored_ = false;
    has_content_ = [was_blank] { return !was_blank; };
}

void Source::expire(const Apply& apply) {
    if (base_) adopt(*base_, parts_.later(*base_, {.needs = needs_, .now = now()}), apply);
}

void Source::adopt(Base base, PartSet next, const Apply& apply) {
    const WallTime next_expiry = next.next_expiry();
    std::optional<Base> copy;
    if (next_expiry != WallTime::max()) copy = base;
    const std::size_t hash = base.text_hash;
    auto policy = next.compose(std::move(base));
    require_bindings(*policy, needs_.binding);
    apply(std::move(policy));
    summary_ = summarise(parts_, next, std::exchange(base_hash_, hash) != hash);
    base_ = std::move(copy);
    next_expiry_ = next_expiry;
    const std::lock_guard lock(mutex_);
    std::swap(parts_, next);
}

}  // namespace rocegate::policy
