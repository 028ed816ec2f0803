#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <stop_token>

#include "base/error.hpp"
#include "base/time.hpp"
#include "fleet/location.hpp"

namespace rocegate::fleet {

using Revision = std::int64_t;
using Lease = std::int64_t;

/// etcd cannot be reached, or refuses a request.
class EtcdError : public InputError {
public:
    using InputError::InputError;
};

/// A member is silent, or the cluster has no leader. A later call may succeed, and a write that
/// failed in this way may still take effect.
class EtcdUnavailable : public EtcdError {
public:
    using EtcdError::EtcdError;
};

/// etcd is at its space quota. It still serves reads and watches, logs users in, renews and revokes
/// leases, and takes erase(). The write that reaches the quota may have taken effect.
class EtcdFull : public EtcdError {
public:
    using EtcdError::EtcdError;
};

/// The user's roles do not cover a key.
class EtcdDenied : public EtcdError {
public:
    using EtcdError::EtcdError;
};

inline constexpr std::string_view kCureForFullEtcd =
    "etcd is at its space quota: run etcdctl compact, defrag and alarm disarm, or raise its "
    "--quota-backend-bytes and disarm the alarm";

/// A client of etcd's v3 API, through the JSON gateway that every server has. It is for one thread
/// at a time. Each call throws EtcdError, and the next one then tries another member.
class Etcd {
public:
    struct Item {
        std::string value;
        Revision revision = 0;  // of its last change; 0 if there is no such key
        Revision as_of = 0;     // the cluster's revision when it was read
    };
    struct Outcome {
        bool is_written;
        Revision revision;  // the key's revision, whether or not it was written
    };
    /// The keys under a folder. Their names lack the folder's.
    struct Listing {
        std::vector<std::pair<std::string, Item>> items;
        std::size_t count = 0;  // with those that were not asked for
    };
    struct Filter {
        Revision as_of = 0;          // 0 for now
        Revision changed_after = 0;  // leaves out older keys
        bool wants_values = true;
        std::size_t most = 0;  // 0 for all
    };
    /// Writes that are made together, and only if all conditions hold.
    struct Transaction {
        /// etcd takes 128 operations by default, in a transaction and in one within it together.
        static constexpr std::size_t kMostInOne = 64;
        static constexpr std::size_t kMostWrites = kMostInOne * kMostInOne;

        std::vector<std::pair<std::string, Revision>> keys_at;
        std::vector<std::pair<std::string, Revision>> keys_not_written_after;
        std::vector<std::pair<std::string, Revision>> folders_not_written_after;
        std::vector<std::pair<std::string, std::optional<std::string>>> writes;  // or deletions
        Lease lease = 0;
    };
    enum class WatchResult : std::uint8_t { none, change, doubt };
    enum class Wanted : std::uint8_t { value, revision };

    explicit Etcd(Location location);

    /// Makes calls end early once a stop is requested.
    void stop_with(std::stop_token stop) { stop_ = std::move(stop); }

    /// Sets the time limit of each later call. An empty value restores the default.
    void set_time_limit(std::optional<Duration> limit) { time_limit_ = limit; }

    /// Moves on to a member that reads this key promptly, if there is one, so that a frozen member
    /// does not cost the next call its whole time limit.
    void choose_member(const std::string& key);

    Item get(const std::string& key, Wanted wanted = Wanted::value);
    Listing list(const std::string& folder, const Filter& filter);
    std::size_t count(const std::string& folder);

    /// If it fails, the revision is that of the first key in `keys_at`.
    Outcome commit(const Transaction& transaction);
    /// One transaction, which writes only if the key is at `expected`, where that is given.
    Outcome put(const std::string& key, const std::string& value,
                std::optional<Revision> expected = std::nullopt, Lease lease = 0);

    /// Deletes a key with no transaction, since some releases of etcd refuse all of those when
    /// full. The revision is the cluster's afterwards.
    Outcome erase(const std::string& key);

    /// Whether the alarm for the space quota is up.
    bool is_full();

    /// Returns when the key or the folder may have changed since that revision, or after some
    /// seconds.
    WatchResult await_change(const std::string& key, const std::optional<std::string>& folder,
                             Revision since);

    Lease grant(std::chrono::seconds life);
    /// Renews a lease. Returns false if it has expired.
    bool keep_alive(Lease lease);
    void revoke(Lease lease);

private:
    struct Reply;

    nlohmann::ordered_json call(const char* method, const nlohmann::ordered_json& request);
    /// Logs in if that is needed, and again if etcd has forgotten the token.
    nlohmann::ordered_json call(const char* method, const std::string& request, Reply& reply);
    nlohmann::ordered_json ask(const char* method, const std::string& request, Reply& reply);
    void log_in();
    void set_token(const std::string& token);
    /// Returns libcurl's result.
    int post(const std::string& url, const std::string& request, Reply& reply);
    int perform();

    Location location_;
    std::size_t member_ = 0;
    std::stop_token stop_;
    std::optional<Duration> time_limit_;
    bool has_logged_in_ = false;
    std::shared_ptr<void> headers_;
    std::unique_ptr<void, void (*)(void*)> multi_;
    std::unique_ptr<void, void (*)(void*)> curl_;
    std::string curl_error_;
};

}  // namespace rocegate::fleet
