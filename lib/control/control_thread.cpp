#include "control/control_thread.hpp"

#include <algorithm>

#include "base/yielder.hpp"

namespace rocegate::control {

using std::chrono::milliseconds;

namespace {
/// The next message of a handshake is rarely further off, and waking takes longer.
constexpr Duration kSpinTime = std::chrono::microseconds(50);
constexpr Duration kLongestSleep = milliseconds(100);
}  // namespace

ControlThread::ControlThread(datapath::Shared& shared, std::unique_ptr<datapath::Ruleset> rules,
                             datapath::Forwarder& forwarder, Wiring wiring)
    : shared_(shared),
      forwarder_(forwarder),
      wiring_(std::move(wiring)),
      controller_(shared, std::move(rules), forwarder.ever_sends() ? &forwarder : nullptr),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

ControlThread::~ControlThread() {
    thread_.request_stop();
    wake();
}

void ControlThread::post(std::packaged_task<void()> job) {
    {
        const std::lock_guard lock(jobs_mutex_);
        jobs_.push_back(std::move(job));
        has_jobs_ = true;
    }
    wake();
}

void ControlThread::run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "control");
    controller_.tables().log.set_listener(wiring_.listener);
    if (wiring_.role) controller_.set_role(*wiring_.role);
    Time last_work;
    Yielder yielder;
    while (!stop.stop_requested()) {
        const Time now = steady_now();
        controller_.advance(now);
        forwarder_.maintain(controller_.rules(), now);
        bool worked = extension_ != nullptr && extension_->take_input(now);
        worked |= run_jobs();
        for (datapath::PuntQueue* punts : wiring_.punt_queues)
            worked |= controller_.serve(*punts) > 0;
        if (extension_ != nullptr) extension_->send_output(now);
        hand_frames_to_workers();
        if (worked) {
            last_work = now;
        } else if (now - last_work >= kSpinTime || !yielder.try_yield()) {
            sleep(stop);
        }
    }
}

bool ControlThread::run_jobs() {
    if (!has_jobs_) return false;
    std::vector<std::packaged_task<void()>> jobs;
    {
        const std::lock_guard lock(jobs_mutex_);
        jobs.swap(jobs_);
        has_jobs_ = false;
    }
    for (auto& job : jobs) job();
    return true;
}

/// A worker empties its ring even when its port is stuck, so no port holds up another for long.
void ControlThread::hand_frames_to_workers() {
    for (auto& outbox = controller_.outbox(); !outbox.empty(); outbox.pop_front()) {
        const conntrack::OutgoingFrame& frame = outbox.front();
        // A host behind a port that has gone cannot be told, but its peer can.
        const bool is_absent = !wiring_.ports[frame.port]->is_served;
        if (is_absent && frame.source != datapath::Source::relay) continue;
        datapath::Port& port = *wiring_.ports[is_absent ? kAbsentPort : frame.port];
        auto& ring = forwarder_.peer_of(frame.port) ? port.cm_frames : port.unrouted_frames;
        auto own = datapath::OwnFrame::of(frame.bytes, Time::max(), frame.source);
        own.receiver = frame.receiver;
        if (frame.source == datapath::Source::reply) {
            own.receiver.add_port(frame.port);
            own.receiver.add_vlan(wire::outer_tag(frame.bytes).value_or(wire::OuterTag()).vlan());
        }
        if (!ring.push(own)) return;
    }
}

void ControlThread::sleep(const std::stop_token& stop) {
    const Time now = steady_now();
    Time until = controller_.outbox().empty() ? controller_.next_deadline() : now;
    if (extension_ != nullptr) until = std::min(until, extension_->next_deadline());
    const Duration longest = std::clamp<Duration>(until - now, milliseconds(1), kLongestSleep);
    shared_.control_bell.sleep(std::chrono::ceil<milliseconds>(longest), [&] {
        return has_jobs_ || stop.stop_requested() ||
               (extension_ != nullptr && extension_->has_input()) ||
               std::ranges::any_of(wiring_.punt_queues, &datapath::PuntQueue::has_work);
    });
}

}  // namespace rocegate::control
