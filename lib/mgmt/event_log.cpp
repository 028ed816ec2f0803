#include "mgmt/event_log.hpp"

#include "base/wall_time.hpp"
#include "mgmt/describe.hpp"

namespace rocegate::mgmt {

using namespace std::chrono_literals;

namespace {

constexpr std::size_t kLongestFeed = 4096;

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

std::chrono::system_clock::time_point wall_time_of(Time time) {
    return std::chrono::system_clock::now() - (steady_now() - time);
}

Json make_event(std::string_view name, const Json& details, Time time) {
    Json json{{"time", to_text(std::chrono::floor<WallTime::duration>(wall_time_of(time)))},
              {"event", name}};
    json.update(details);
    return json;
}

Json frame_event(const datapath::Drop& outcome, std::span<const std::uint8_t> bytes,
                 std::uint32_t size, const policy::Policy& policy, const std::string& port) {
    const Json details = describe(outcome, bytes, size, policy, port);
    const Verdict verdict = outcome.result.verdict;
    const std::string message = details.value("cm", "");
    return make_event(verdict == Verdict::forward                 ? "forwarded"
                      : outcome.was_forwarded                     ? "would_drop"
                      : !is_drop(verdict)                         ? "consumed"
                      : message == "REQ" || message == "SIDR_REQ" ? "refused"
                                                                  : "dropped",
                      details, outcome.time);
}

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
    if (lost_ > 0)
        events_.push_back(make_event("suppressed", {{"count", std::exchange(lost_, 0)}}));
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
    is_wanted_.set(has_readers());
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
    datapath::DropSample drop;
    for (runtime::Worker& worker : gateway.workers()) {
        for (std::size_t taken = 0; taken < kLongestFeed && worker.drops().pop(drop); ++taken)
            log_drop(frame_event(drop, drop.kept(), drop.size, policy,
                                 gateway.ports().name_of(drop.port)));
    }
}

void EventLog::log_drop(const Json& event) {
    constexpr std::size_t kMostKept = 50;
    push(event);
    const std::lock_guard lock(drops_mutex_);
    recent_drops_.push_front(event);
    if (recent_drops_.size() > kMostKept) recent_drops_.pop_back();
    drops_under_present_policy_ = std::min(drops_under_present_policy_ + 1, kMostKept);
}

Json EventLog::recent_drops() {
    const std::lock_guard lock(drops_mutex_);
    return recent_drops_;
}

Json EventLog::drops_under_present_policy() {
    const std::lock_guard lock(drops_mutex_);
    return std::vector(
        recent_drops_.begin(),
        recent_drops_.begin() + static_cast<std::ptrdiff_t>(drops_under_present_policy_));
}

void EventLog::note_new_policy() {
    const std::lock_guard lock(drops_mutex_);
    drops_under_present_policy_ = 0;
}

void EventLog::publish(std::string_view name, const Json& details) {
    push(make_event(name, details));
}

std::shared_ptr<Feed> EventLog::subscribe() {
    auto feed = std::make_shared<Feed>();
    const std::lock_guard lock(feeds_mutex_);
    feeds_.push_back(feed);
    is_wanted_.set(true);
    return feed;
}

void EventLog::push(const Json& event) {
    const std::lock_guard lock(feeds_mutex_);
    for (const auto& each : feeds_) {
        if (const auto feed = each.lock()) feed->push(event);
    }
}

bool EventLog::has_readers() {
    const std::lock_guard lock(feeds_mutex_);
    feeds_.remove_if([](const auto& each) { return each.expired(); });
    return !feeds_.empty();
}

}  // namespace rocegate::mgmt
