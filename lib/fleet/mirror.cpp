#include "fleet/mirror.hpp"

#include <thread>

#include "base/text.hpp"
#include "fleet/bundle.hpp"

namespace rocegate::fleet {

// The marker is the folder's own key, with no name behind it. It is written with each change of a
// part, so that a removal too gives the policy a higher revision. A full etcd refuses to write it.

void Mirror::refresh(Etcd& etcd, bool needs_parts) {
    etcd.choose_member(key_);
    Etcd::Item item = etcd.get(key_);
    const Revision since =
        std::exchange(is_whole_, false) && item.as_of >= base_.as_of ? base_.as_of : 0;
    const bool is_same = item.value == base_.value;
    base_ = std::move(item);
    base_read_.reset();
    if (!is_same) {
        has_grants_ = false;
        try {
            has_grants_ = !base_read_.emplace(base()).grants.empty();
        } catch (const InputError&) {
            // base() says so again to whoever needs the policy.
        }
    }
    if (since == 0) {
        parts_.clear();
        has_marker_ = false;
        version_ = {};
    }
    version_.base = base_.revision;
    if (needs_parts || has_grants_) {
        refresh_parts(etcd, since);
        is_whole_ = true;
    } else {
        parts_.clear();
        version_ = {base_.revision};
    }
}

void Mirror::refresh_parts(Etcd& etcd, Revision since) {
    Etcd::Listing changed = etcd.list(folder_, {.as_of = base_.as_of, .changed_after = since});
    for (auto& [name, item] : changed.items) {
        version_.newest_part = std::max(version_.newest_part, item.revision);
        has_marker_ |= name.empty();
        if (!name.empty()) parts_[name] = {std::move(item.value), item.revision};
    }
    version_.part_keys = changed.count;
    if (since == 0 || changed.count == parts_.size() + (has_marker_ ? 1 : 0)) return;

    policy::PartInputs kept;
    has_marker_ = false;
    version_.newest_part = 0;
    for (const auto& [name, item] :
         etcd.list(folder_, {.as_of = base_.as_of, .wants_values = false}).items) {
        version_.newest_part = std::max(version_.newest_part, item.revision);
        has_marker_ |= name.empty();
        kept.insert(kept.end(), parts_.extract(name));
    }
    parts_ = std::move(kept);
}

policy::Base Mirror::base() {
    if (base_read_) return *std::exchange(base_read_, std::nullopt);
    return base_in(base_, key_);
}

policy::Base base_in(const Etcd::Item& item, const std::string& key) {
    if (item.revision == 0)
        throw InputError("etcd has no key {}; publish one with rocegate push", quote(key));
    return unpack(item.value, fmt::format("{}@{}", key, item.revision));
}

LatestRevision latest_revision_of(Etcd& etcd, const std::string& key, bool counts_parts) {
    etcd.choose_member(key);
    const Etcd::Item base = etcd.get(key, Etcd::Wanted::revision);
    const std::string folder = Mirror::folder_of(key);
    Mirror::Version version{base.revision};
    try {
        version.newest_part = etcd.get(folder + '/', Etcd::Wanted::revision).revision;
        if (counts_parts)
            version.part_keys = etcd.list(folder, {base.as_of, base.as_of, false}).count;
    } catch (const EtcdDenied&) {
        etcd.choose_member(key);
    }
    return {version.revision(), std::max(base.as_of, version.revision()), version.part_keys};
}

void retry_while_unavailable(const std::function<void()>& job) {
    // An election takes a second or two with etcd's default timers.
    constexpr std::chrono::seconds kTimeout(10);
    for (std::optional<Time> end;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
        try {
            return job();
        } catch (const EtcdUnavailable&) {
            if (!end) end = steady_now() + kTimeout;
            if (steady_now() >= *end) throw;
        }
    }
}

}  // namespace rocegate::fleet
