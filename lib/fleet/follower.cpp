#include "fleet/follower.hpp"

#include <absl/cleanup/cleanup.h>
#include <spdlog/spdlog.h>

#include "base/periodic.hpp"
#include "base/text.hpp"
#include "fleet/bundle.hpp"

namespace rocegate::fleet {

using namespace std::chrono_literals;

Follower::Follower(const Location& location, const std::optional<std::string>& state_directory)
    : Source(Mirror::parts_under(location.key)),
      location_(location),
      etcd_(location),
      mirror_(location.key) {
    etcd_.stop_with(stopping_.get_token());
    if (state_directory) cache_writer_.emplace(cache_.emplace(*state_directory, location.key));
}

void Follower::load_first(const Apply& apply) {
    std::optional<Etcd::Item> copy;
    std::string copy_error;
    try {
        if (cache_) copy = restore_copy();
    } catch (const InputError& error) {
        copy_error = error.what();
    }
    try {
        if (copy) require_prompt_answer();
        load(apply, false);
    } catch (const InputError& error) {
        if (!cache_) throw InputError("{}; with --state, a cached policy would do", error.what());
        try {
            if (!copy) throw InputError("{}", copy_error);
            start_from(*copy, apply);
        } catch (const InputError& other) {
            throw InputError("{}; and there is no cached policy: {}", error.what(), other.what());
        }
        spdlog::warn("starting from the cached revision {}: {}", policy_status_.revision,
                     error.what());
    }
}

Etcd::Item Follower::restore_copy() {
    Etcd::Item copy = cache_->load();
    std::string_view value = copy.value;
    const policy::PartTexts parts = split_parts(value);
    restore(parts, [base = std::string(value), name = cache_->path().string()] {
        return !unpack(base, name).blank_file;
    });
    return copy;
}

void Follower::start_from(const Etcd::Item& copy, const Apply& apply) {
    std::string_view value = copy.value;
    policy::PartInputs parts;
    for (auto& [name, text] : split_parts(value)) parts[name].text = std::move(text);
    put_in_force(unpack(value, cache_->path().string()), parts, apply, false);
    policy_status_.revision = copy.revision;
    cache_writer_->note_cached(copy);
}

/// Throws unless etcd answers quickly, because the hosts' retries run out while the gateway waits
/// to start. It asks only for the revision, since a large value may be slow even from a healthy
/// etcd.
void Follower::require_prompt_answer() {
    constexpr Duration kLongestWait = 300ms;
    const auto members = std::ssize(location_.members);
    // Half of the time is kept for the next member, in case only the first is frozen.
    etcd_.set_time_limit(members > 1 ? kLongestWait / 2 : kLongestWait);
    const Time end = steady_now() + kLongestWait;
    std::string outage;
    for (auto left = members; left > 0 && steady_now() < end; --left) {
        try {
            etcd_.get(location_.key, Etcd::Wanted::revision);
            outage.clear();
            break;
        } catch (const std::exception& error) {
            outage = error.what();
        }
    }
    etcd_.set_time_limit(std::nullopt);
    note_outage(outage);
    if (!outage.empty()) throw EtcdError("{}", outage);
}

void Follower::load(const Apply& apply, bool is_forced) {
    if (const std::lock_guard lock(mutex_); !seen_) mirror_.forget();
    try {
        mirror_.refresh(etcd_);
    } catch (const std::exception& error) {
        if (!stopping_.stop_requested()) note_outage(error.what());
        throw EtcdError("{}", error.what());
    }
    note_outage("");
    const absl::Cleanup announce = [this] {
        const std::lock_guard lock(mutex_);
        has_loaded_ = true;
        loaded_.notify_all();
    };
    try {
        take(apply, is_forced);
    } catch (const std::exception& error) {
        const std::lock_guard lock(mutex_);
        seen_ = {mirror_.version(), mirror_.as_of(), mirror_.has_parts()};
        policy_status_.refused_revision = mirror_.version().revision();
        policy_status_.refusal = error.what();
        throw;
    }
}

void Follower::take(const Apply& apply, bool is_forced) {
    const Revision revision = mirror_.version().revision();
    put_in_force(mirror_.base(), mirror_.parts(), apply, is_forced);
    // The copy is saved before the revision is reported, so that a restart cannot fall back to an
    // older one.
    if (cache_writer_)
        cache_writer_->save({join_parts(mirror_.value(), parts_in_force()), revision});
    spdlog::info("revision {} is in force", revision);
    const std::lock_guard lock(mutex_);
    seen_ = {mirror_.version(), mirror_.as_of(), mirror_.has_parts()};
    policy_status_.revision = revision;
    policy_status_.as_of = mirror_.as_of();
    policy_status_.part_keys = mirror_.version().part_keys;
    policy_status_.refused_revision = 0;
    policy_status_.refusal.clear();
}

bool Follower::await_change(Etcd& etcd) const {
    // Looking at every part is work for etcd, so it is done only after about a minute's silence.
    constexpr int kWatchesBetweenLooks = 12;
    etcd.choose_member(location_.key);
    const Etcd::Item base = etcd.get(location_.key, Etcd::Wanted::revision);
    std::unique_lock lock(mutex_);
    // Any other revision counts, since a cluster that is restored from a snapshot goes back to
    // lower ones.
    if (!seen_ || base.revision != seen_->version.base) return true;
    const Seen seen = *seen_;
    lock.unlock();
    if (!seen.has_parts) {
        etcd.await_change(location_.key, std::nullopt, base.as_of);
        return false;
    }
    if (base.as_of < seen.as_of) return true;
    const std::string folder = Mirror::folder_of(location_.key);
    const Etcd::Listing news = etcd.list(folder, {base.as_of, seen.as_of, false});
    if (!news.items.empty() || news.count != seen.version.part_keys) return true;
    for (int turn = 0; turn < kWatchesBetweenLooks; ++turn) {
        if (const auto what = etcd.await_change(location_.key, folder, base.as_of);
            what != Etcd::WatchResult::none)
            return what == Etcd::WatchResult::change;
        etcd.choose_member(location_.key);
    }
    return false;
}

void Follower::note_outage(const std::string& outage) {
    const std::lock_guard lock(mutex_);
    // A cluster that has been rebuilt meanwhile may have another value at the same revision.
    if (!outage.empty()) seen_.reset();
    if (std::exchange(policy_status_.outage, outage).empty() == outage.empty()) return;
    if (outage.empty()) {
        spdlog::info("etcd is back");
    } else {
        spdlog::error("etcd is away: {}", outage);
    }
}

/// The watch only wakes this thread, which then reads the key afresh. That needs no history, so
/// neither a compaction nor a lost event can leave the gateway behind.
std::jthread Follower::watch(std::function<void()> reload) {
    return std::jthread([this, reload = std::move(reload)](const std::stop_token& stop) {
        pthread_setname_np(pthread_self(), "etcd-watch");
        const std::stop_callback cancel_loads(stop, [this] { stopping_.request_stop(); });
        Etcd etcd(location_);
        etcd.stop_with(stop);
        for (Duration pause = 0ms; pause_for(pause, stop);) {
            try {
                if (await_change(etcd)) reload();
                pause = 10ms;
            } catch (const std::exception& error) {
                if (!stop.stop_requested()) note_outage(error.what());
                pause = 250ms;
            }
        }
    });
}

bool Follower::await_load(Duration longest, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    loaded_.wait_for(lock, stop, longest, [this] { return std::exchange(has_loaded_, false); });
    return !stop.stop_requested();
}

PolicyStatus Follower::policy_status() const {
    const std::lock_guard lock(mutex_);
    PolicyStatus status = policy_status_;
    status.cache_error = save_error();
    return status;
}

}  // namespace rocegate::fleet
