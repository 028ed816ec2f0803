#include "mgmt/event_log.hpp"

#include <absl/strings/escaping.h>

#include "base/wall_time.hpp"
#include "mgmt/describe.hpp"

namespace rocegate::mgmt {

using namespace std::chrono_literals;

namespace {

constexpr std::size_t kLongestFeed = 4096;

std::chrono::system_clock::time_point wall_time(Time time) {
    return std::chrono::system_clock::now() - (steady_now() - time);
}

Json event(std::string_view name, const Json& details, Time time = steady_now()) {
    Json json{{"time", to_text(std::chrono::floor<WallTime::duration>(wall_time(time)))},
              {"event", name}};
    json.update(details);
    return json;
}

/// Null for a change that is not worth an event.
const char* event_name_of(const conntrack::Change& change) {
    using Kind = conntrack::Change::Kind;
    const auto is_up = [](cm::State state) { return has_qps(state) && !is_ending(state); };
    switch (change.kind) {
    case Kind::revoked: return "revoked";
    case Kind::evicted: return "evicted";
    case Kind::dreq_unanswered: return "disconnect_unanswered";
    case Kind::moved: break;
    }
    if (is_up(change.connection.state) == is_up(change.before)) return nullptr;
    return is_up(change.before) ? "disconnected" : "connected";
}

}  // namespace

void Feed::push(const Json& event) {
    const std::lock_guard lock(mutex_);
    if (events_.size() < kLongestFeed) {
        events_.push_back(event);
    } else {
        ++lost_;
        lost_in_all_.add();
    }
    has_events_.notify_one();
}

std::deque<Json> Feed::take() {
    std::unique_lock lock(mutex_);
    has_events_.wait_for(lock, 100ms, [&] { return !events_.empty(); });
    if (lost_ > 0) events_.push_back(event("suppressed", {{"count", std::exchange(lost_, 0)}}));
    return std::exchange(events_, {});
}

conntrack::ChangeLog::Listener EventLog::listener() {
    return [this](const conntrack::Change& change) {
        if (!is_wanted_.get()) return;
        if (const char* name = event_name_of(change)) note(change, name);
    };
}

void EventLog::note(const conntrack::Change& change, const char* name) {
    // A revoked connection's requester may no longer be in the policy.
    const std::size_t share = change.tenant == policy::kNoEndpoint
                                  ? policy::kMaxEndpoints
                                  : datapath::share_of(change.tenant);
    Note next{change.connection, name};
    change.part.copy(next.tenant.data(), policy::kMaxPartNameBytes);
    if (!buckets_[share].take(steady_now(), kConnectionEventsPerSecond) || !notes_.push(next))
        suppressed_.add();
}

std::jthread EventLog::follow(runtime::Gateway& gateway) {
    return std::jthread([this, &gateway](const std::stop_token& stop) {
        for (bool is_last = false; !is_last;) {
            is_last = stop.stop_requested();
            if (is_last) next_report_ = {};
            gather(gateway);
            if (!is_last) std::this_thread::sleep_for(50ms);
        }
    });
}

void EventLog::gather(runtime::Gateway& gateway) {
    const auto policy = gateway.policy();
    is_wanted_.set(has_readers(Feed::Kind::events));
    Note next;
    for (std::size_t taken = 0; taken < kLongestFeed && notes_.pop(next); ++taken) {
        Json details = describe(next.connection, *policy);
        if (next.tenant[0] != '\0') details["tenant"] = next.tenant.data();
        publish(next.name, details);
    }
    gather_drops(gateway, *policy);
    if (const std::uint64_t total = suppressed_.get();
        total != reported_suppressed_ && steady_now() >= next_report_) {
        publish("suppressed", {{"count", total - std::exchange(reported_suppressed_, total)}});
        next_report_ = steady_now() + 1s;
    }
}

void EventLog::gather_drops(runtime::Gateway& gateway, const policy::Policy& policy) {
    const bool captures = has_readers(Feed::Kind::frames);
    datapath::DropSample drop;
    for (runtime::Worker& worker : gateway.workers()) {
        worker.drops().set_capturing(captures);
        for (std::size_t taken = 0; taken < kLongestFeed && worker.drops().pop(drop); ++taken) {
            Json details = describe(drop, policy, gateway.ports().name_of(drop.port));
            const bool is_request =
                details.contains("cm") && (details["cm"] == "REQ" || details["cm"] == "SIDR_REQ");
            details = event(drop.was_forwarded ? "would_drop"
                            : is_request       ? "refused"
                                               : "dropped",
                            details, drop.time);
            if (drop.is_for_log) log_drop(details);
            if (!captures) continue;
            details["nanoseconds"] = wall_time(drop.time).time_since_epoch() / 1ns;
            details["frame"] = absl::Base64Escape(
                {reinterpret_cast<const char*>(drop.bytes.data()), drop.kept().size()});
            push(Feed::Kind::frames, details);
        }
    }
}

void EventLog::log_drop(const Json& event) {
    constexpr std::size_t kMostKept = 50;
    push(Feed::Kind::events, event);
    const std::lock_guard lock(drops_mutex_);
    recent_drops_.push_front(event);
    if (recent_drops_.size() > kMostKept) recent_drops_.pop_back();
}

Json EventLog::recent_drops() {
    const std::lock_guard lock(drops_mutex_);
    return recent_drops_;
}

void EventLog::publish(std::string_view name, const Json& details) {
    push(Feed::Kind::events, event(name, details));
}

std::shared_ptr<Feed> EventLog::subscribe(Feed::Kind kind) {
    auto feed = std::make_shared<Feed>(kind);
    const std::lock_guard lock(feeds_mutex_);
    feeds_.push_back(feed);
    if (kind == Feed::Kind::events) is_wanted_.set(true);
    return feed;
}

void EventLog::push(Feed::Kind kind, const Json& event) {
    const std::lock_guard lock(feeds_mutex_);
    for (const auto& each : feeds_) {
        if (const auto feed = each.lock(); feed && feed->kind() == kind) feed->push(event);
    }
}

bool EventLog::has_readers(Feed::Kind kind) {
    const std::lock_guard lock(feeds_mutex_);
    feeds_.remove_if([](const auto& each) { return each.expired(); });
    return std::any_of(feeds_.begin(), feeds_.end(), [&](const auto& each) {
        const auto feed = each.lock();
        return feed && feed->kind() == kind;
    });
}

}  // namespace rocegate::mgmt
