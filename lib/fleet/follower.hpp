#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>

#include "fleet/cache.hpp"
#include "fleet/cache_writer.hpp"
#include "fleet/mirror.hpp"
#include "fleet/policy_status.hpp"
#include "policy/source.hpp"

namespace rocegate::fleet {

/// The policy under a key in etcd, with any parts that it has.
class Follower : public policy::Source {
public:
    Follower(const Location& location, const std::optional<std::string>& state_directory);

    /// Falls back to the cached copy if etcd is unreachable or slow, or has no valid policy.
    void load_first(const Apply& apply) override;
    void load(const Apply& apply, bool is_forced) override;
    std::string save_error() const override { return cache_writer_ ? cache_writer_->error() : ""; }

    /// A thread that calls `reload` whenever the key differs from what load() has last seen.
    /// Stopping it also cancels any load() from then on.
    std::jthread watch(std::function<void()> reload);

    /// For one thread. Returns false if it is to stop, and early after each load().
    bool await_load(Duration longest, const std::stop_token& stop);

    std::int64_t revision() const override { return policy_status().revision; }
    PolicyStatus policy_status() const;
    const Location& location() const { return location_; }

private:
    /// Returns the cached copy, whose parts become the last good forms. Throws InputError.
    Etcd::Item restore_copy();
    void start_from(const Etcd::Item& copy, const Apply& apply);
    void require_prompt_answer();
    void take(const Apply& apply, bool is_forced);
    /// Returns whether the policy may differ from what load() has last seen.
    bool await_change(Etcd& etcd) const;
    void note_outage(const std::string& outage);

    Location location_;
    std::stop_source stopping_;
    Etcd etcd_;
    Mirror mirror_;
    std::optional<Cache> cache_;
    std::optional<CacheWriter> cache_writer_;
    mutable std::mutex mutex_;
    std::condition_variable_any loaded_;
    bool has_loaded_ = false;
    PolicyStatus policy_status_;
    struct Seen {
        Mirror::Version version;
        Revision as_of;
        bool has_parts;
    };
    std::optional<Seen> seen_;
};

}  // namespace rocegate::fleet
