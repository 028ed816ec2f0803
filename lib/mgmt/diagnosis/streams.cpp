#include "mgmt/diagnosis/streams.hpp"

#include <absl/functional/function_ref.h>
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
        constexpr std::size_t kMostKept = 4;
        policies_.merge(gateway_.policies_of_workers());
        while (policies_.size() > kMostKept) policies_.erase(policies_.begin());
    }
    /// Null if the reader has fallen too far behind the reloads.
    const policy::Policy* of(const datapath::TraceRecord& record) {
        if (record.ruleset > policies_.rbegin()->first) update();
        const auto found = policies_.find(record.ruleset);
        return found != policies_.end() ? found->second.get() : nullptr;
    }

private:
    const runtime::Gateway& gateway_;
    std::map<std::uint32_t, std::shared_ptr<const policy::Policy>> policies_;
};

/// Writes a trace's frames to a client, and accounts for every frame that has matched.
class FrameStream {
public:
    /// It adds to a frame's event what the command has of its own.
    using Complete =
        absl::FunctionRef<void(const datapath::TracedFrame&, const policy::Policy&, Json&)>;

    FrameStream(runtime::Gateway& gateway, const Json& request, Connection& client)
        : gateway_(gateway),
          client_(client),
          count_(static_cast<std::int64_t>(
              optional_number_in(request, "count", 1, INT64_MAX).value_or(INT64_MAX))),
          trace_(trace_filter_in(request), count_),
          policies_(gateway) {}

    Json run(Complete complete) {
        constexpr Duration kLongestDrain = std::chrono::seconds(1);
        follow(complete);
        const Time deadline = steady_now() + kLongestDrain;
        while (taken_ < count_ && trace_.pop(*frame_)) {
            if (steady_now() < deadline) {
                write_frame(complete);
            } else {
                trace_.miss();
            }
        }
        write_missed();
        return {{"count", written_}};
    }

private:
    void follow(Complete complete) {
        const auto membership = gateway_.start_trace(trace_);
        client_.write(
            {{"item", subscription(trace_.filter(), *gateway_.policy(), gateway_.site())}});
        for (Time next_report; taken_ < count_;) {
            const bool has_frame = trace_.pop(*frame_);
            if (has_frame) write_frame(complete);
            policies_.update();
            if (has_frame && steady_now() < next_report) continue;
            if (client_.is_closed()) throw Hangup();
            if (client_.has_input()) return;
            if (steady_now() >= next_report) {
                next_report = steady_now() + std::chrono::milliseconds(100);
                write_missed();
            }
            if (!has_frame) std::this_thread::sleep_for(std::chrono::milliseconds(2));
        }
    }

    void write_frame(Complete complete) {
        const datapath::TraceRecord& record = frame_->record;
        ++taken_;
        const policy::Policy* policy = policies_.of(record);
        // Another policy's names could be another tenant's.
        if (policy == nullptr) return trace_.miss();
        datapath::Drop drop{record.time, record.judged, record.port, record.is_forwarded};
        drop.result.verdict = record.verdict;
        Json item = frame_event(drop, frame_->kept(), record.size, *policy,
                                gateway_.ports().name_of(record.port));
        complete(*frame_, *policy, item);
        client_.write({{"item", item}});
        ++written_;
    }

    void write_missed() {
        if (const std::uint64_t missed = trace_.take_missed())
            client_.write({{"item", make_event("suppressed", {{"count", missed}})}});
    }

    runtime::Gateway& gateway_;
    Connection& client_;
    std::int64_t count_;
    std::int64_t taken_ = 0;
    std::int64_t written_ = 0;
    datapath::Trace trace_;
    RecentPolicies policies_;
    std::unique_ptr<datapath::TracedFrame> frame_ = std::make_unique<datapath::TracedFrame>();
};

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
    return FrameStream(gateway, request, client)
        .run([&](const datapath::TracedFrame& frame, const policy::Policy& policy, Json& item) {
            add_stages(frame, policy, gateway.ports(), item);
        });
}

Json stream_capture(runtime::Gateway& gateway, Json request, Connection& client) {
    if (!request.contains("verdict")) request["verdict"] = "drop";
    return FrameStream(gateway, request, client)
        .run([](const datapath::TracedFrame& frame, const policy::Policy&, Json& item) {
            item["nanoseconds"] =
                wall_time_of(frame.record.time).time_since_epoch() / std::chrono::nanoseconds(1);
            item["frame"] =
                absl::Base64Escape({reinterpret_cast<const char*>(frame.bytes.data()),
                                    frame.record.mirrored_bytes != 0 ? frame.record.mirrored_bytes
                                                                     : frame.kept().size()});
        });
}

}  // namespace rocegate::mgmt
