#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "base/json.hpp"
#include "policy/parts.hpp"
#include "runtime/gateway.hpp"

namespace rocegate::mgmt {

std::chrono::system_clock::time_point wall_time_of(Time time);
Json make_event(std::string_view name, const Json& details, Time time = steady_now());
/// The event of a frame that has been dropped, consumed or forwarded. `size` is its whole length.
Json frame_event(const datapath::Drop& outcome, std::span<const std::uint8_t> bytes,
                 std::uint32_t size, const policy::Policy& policy, const std::string& port);

/// Events on their way to one reader. When it falls behind, it loses events and is told how many.
class Feed {
public:
    void push(const Json& event);
    /// Waits a little if there is nothing.
    std::deque<Json> take();
    std::uint64_t lost_in_all() const { return lost_in_all_.get(); }

private:
    std::mutex mutex_;
    std::condition_variable has_events_;
    std::deque<Json> events_;
    std::uint64_t lost_ = 0;
    Counter lost_in_all_;
};

/// Gathers what happens in the gateway, and hands it to the feeds. Neither the workers nor the
/// control core ever wait for it.
class EventLog {
public:
    static constexpr std::uint32_t kConnectionEventsPerSecond = 100;  // for each tenant

    /// The listener to give to the gateway's constructor. This object must outlive the gateway.
    conntrack::ChangeLog::Listener listener();

    /// Runs until the thread that it returns is destroyed, which must be before the gateway is.
    std::jthread follow(runtime::Gateway& gateway);

    /// Any management thread may call this.
    void publish(std::string_view name, const Json& details);

    /// The latest drop events, newest first.
    Json recent_drops();
    /// Those of them that have come since note_new_policy().
    Json drops_under_present_policy();
    void note_new_policy();

    /// The subscription ends when the caller releases the feed.
    std::shared_ptr<Feed> subscribe();

private:
    struct Note {
        cm::Connection connection;
        const char* name;
        std::array<char, policy::kMaxPartNameBytes + 1>
            tenant{};  // copied, since it may be leaving the policy
    };

    void note(const conntrack::Change& change, const char* name);
    void gather(runtime::Gateway& gateway);
    void gather_drops(runtime::Gateway& gateway, const policy::Policy& policy);
    void log_drop(const Json& event);
    void push(const Json& event);
    bool has_readers();

    // The control core's side.
    Relaxed<bool> is_wanted_;
    PagedArray<TokenBucket> buckets_{policy::kMaxEndpoints + 1};
    datapath::Ring<Note> notes_{16383};
    Counter suppressed_;

    std::uint64_t reported_suppressed_ = 0;
    Time next_report_;
    std::mutex feeds_mutex_;
    std::list<std::weak_ptr<Feed>> feeds_;
    std::mutex drops_mutex_;
    std::deque<Json> recent_drops_;
    std::size_t drops_under_present_policy_ = 0;  // at the front of those
};

}  // namespace rocegate::mgmt
