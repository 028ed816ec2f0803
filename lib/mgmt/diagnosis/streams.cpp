#include "mgmt/diagnosis/streams.hpp"

#include <absl/strings/escaping.h>

#include "mgmt/describe.hpp"
#include "mgmt/diagnosis/stream_filter.hpp"
#include "mgmt/diagnosis/trace_report.hpp"
#include "mgmt/request.hpp"

namespace rocegate::mgmt {

namespace {

/// The latest policies, so that a frame is described by the one that it was judged by.
class RecentPolicies {
public:
    explicit RecentPolicies(const runtime::Gateway& gateway) : gateway_(gateway) { update(); }

    void update() {
        auto newest = gateway_.policy();
        if (newest != policies_[0]) policies_[1] = std::exchange(policies_[0], std::move(newest));
    }
    const policy::Policy& of(const datapath::TraceRecord& record) {
        if (record.policy != policies_[0].get() && record.policy != policies_[1].get()) update();
        return *policies_[record.policy == policies_[1].get() ? 1 : 0];
    }

private:
    const runtime::Gateway& gateway_;
    std::array<std::shared_ptr<const policy::Policy>, 2> policies_;
};

/// `complete(frame, policy, item)` adds what the command has of its own.
template <typename Complete>
Json stream_frames(runtime::Gateway& gateway, const Json& request, Connection& client,
                   Complete complete) {
    const auto count = static_cast<std::int64_t>(
        optional_number_in(request, "count", 1, INT64_MAX).value_or(INT64_MAX));
    RecentPolicies policies(gateway);
    datapath::Trace trace(trace_filter_in(request), count);
    const auto membership = gateway.start_trace(trace);
    client.write({{"item", subscription(trace.filter(), *gateway.policy(), gateway.site())}});
    const auto frame = std::make_unique<datapath::TracedFrame>();
    Time next_report;
    for (std::int64_t written = 0; written < count;) {
        if (steady_now() >= next_report) {
            next_report = steady_now() + std::chrono::milliseconds(100);
            policies.update();
            if (const std::uint64_t missed = trace.take_missed())
                client.write({{"item", make_event("suppressed", {{"count", missed}})}});
        }
        if (!trace.pop(*frame)) {
            if (client.is_closed()) throw Hangup();
            std::this_thread::sleep_for(std::chrono::milliseconds(2));
            continue;
        }
        const datapath::TraceRecord& record = frame->record;
        const policy::Policy& policy = policies.of(record);
        datapath::Drop drop{record.time, record.judged, record.port, record.is_forwarded};
        drop.result.verdict = record.verdict;
        Json item = frame_event(drop, frame->kept(), record.size, policy,
                                gateway.ports().name_of(record.port));
        complete(*frame, policy, item);
        client.write({{"item", item}});
        ++written;
    }
    if (const std::uint64_t missed = trace.take_missed())
        client.write({{"item", make_event("suppressed", {{"count", missed}})}});
    return {{"count", count}};
}

}  // namespace

void stream_events(runtime::Gateway& gateway, EventLog& event_log, const Json& request,
                   Connection& client) {
    const datapath::TraceFilter filter = trace_filter_in(request);
    const auto feed = event_log.subscribe();
    client.write({{"item", subscription(filter, *gateway.policy(), gateway.site())}});
    while (!client.is_closed()) {
        for (const Json& event : feed->take()) {
            if (admits_event(filter, event, *gateway.policy())) client.write({{"item", event}});
        }
    }
    throw Hangup();
}

Json stream_trace(runtime::Gateway& gateway, const Json& request, Connection& client) {
    return stream_frames(gateway, request, client,
                         [&](const datapath::TracedFrame& frame, const policy::Policy& policy,
                             Json& item) { add_stages(frame, policy, gateway.ports(), item); });
}

Json stream_capture(runtime::Gateway& gateway, Json request, Connection& client) {
    if (!request.contains("verdict")) request["verdict"] = "drop";
    return stream_frames(
        gateway, request, client,
        [](const datapath::TracedFrame& frame, const policy::Policy&, Json& item) {
            item["nanoseconds"] =
                wall_time_of(frame.record.time).time_since_epoch() / std::chrono::nanoseconds(1);
            item["frame"] = absl::Base64Escape(
                {reinterpret_cast<const char*>(frame.bytes.data()), frame.kept().size()});
        });
}

}  // namespace rocegate::mgmt
