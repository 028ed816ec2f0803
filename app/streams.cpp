// The commands that follow a running gateway: events, trace and capture.

#include <absl/strings/escaping.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <thread>

#include "app/remote.hpp"
#include "app/rows.hpp"
#include "base/printable.hpp"
#include "base/signals.hpp"
#include "drivers/capture/writer.hpp"
#include "mgmt/connection.hpp"

namespace rocegate::app {

namespace {

/// Passes on a stream's items until there have been enough, the time is up, a signal comes or the
/// gateway stops. `take` returns whether an item counts.
template <typename Take>
std::uint64_t follow(std::string_view command, const RemoteOptions& options, Take take) {
    auto gateway = mgmt::Connection::to(options.control);
    const Signals signals{SIGINT, SIGTERM};
    std::atomic<bool> has_begun{false};
    // The gateway ends a stream of frames itself, after it has told of any that it left out.
    const bool is_ended_here = command == "events";
    const std::jthread timer([&](const std::stop_token& stop) {
        const auto wait_for_end = [&](Time end) {
            while (!stop.stop_requested() && steady_now() < end &&
                   signals.wait(std::chrono::milliseconds(20)) < 0)
                continue;
        };
        wait_for_end(options.duration ? steady_now() + from_seconds(*options.duration)
                                      : Time::max());
        if (!is_ended_here) {
            // A line that came before the request would be taken for one.
            for (const Time end = steady_now() + std::chrono::seconds(10);
                 !has_begun && !stop.stop_requested() && steady_now() < end;)
                std::this_thread::sleep_for(std::chrono::milliseconds(1));
            send(gateway.descriptor(), "\n", 1, MSG_NOSIGNAL);
            wait_for_end(steady_now() + std::chrono::seconds(10));
        }
        shutdown(gateway.descriptor(), SHUT_RDWR);
    });
    Json request = request_for(command, options);
    if (options.count && !is_ended_here) request["count"] = *options.count;
    std::uint64_t count = 0;
    try {
        gateway.call(request, [&](const Json& item) {
            if (take(item) && ++count == options.count && is_ended_here) throw mgmt::Hangup();
            if (item.at("event") != "subscribed") return;
            has_begun = true;
            for (const Json& warning : item.value("warnings", Json()))
                show(stderr, "warning: {}\n", warning.get<std::string>());
            fmt::print(stderr, "listening\n");
        });
    } catch (const mgmt::Hangup&) {
        // A hangup is the normal end of a stream.
    }
    return count;
}

/// Like follow(), but it gives `take` only the frames. `begin` runs once the gateway has accepted.
template <typename Begin, typename Take>
std::uint64_t follow_frames(std::string_view command, const RemoteOptions& options, Begin begin,
                            Take take) {
    std::uint64_t missed = 0;
    const std::uint64_t count = follow(command, options, [&](const Json& item) {
        if (item.at("event") == "subscribed") {
            begin();
        } else if (item.at("event") == "suppressed") {
            missed += item.at("count").get<std::uint64_t>();
        } else {
            take(item);
            return true;
        }
        return false;
    });
    if (missed > 0) {
        fmt::print(stderr, "{} frames that matched were left out, because they came too fast\n",
                   missed);
    }
    return count;
}

void print_stages(const Json& frame) {
    fmt::print("{}\n", event_line(frame));
    for (const Json& stage : frame.at("stages"))
        fmt::print("  {:<12} {}\n", field(stage, "stage"), field(stage, "text"));
    fmt::print("\n");
}

}  // namespace

int follow_events(const RemoteOptions& options) {
    follow("events", options, [&](const Json& event) {
        if (event.at("event") == "subscribed") return false;
        fmt::print("{}\n", options.json ? to_line(event) : event_line(event));
        static_cast<void>(std::fflush(stdout));
        return true;
    });
    return kSuccess;
}

int trace(const RemoteOptions& options) {
    constexpr std::uint64_t kUsualCount = 10;
    RemoteOptions bounded = options;
    if (!options.count && !options.duration) bounded.count = kUsualCount;
    const std::uint64_t count = follow_frames(
        "trace", bounded, [] {},
        [&](const Json& frame) {
            if (options.json) {
                fmt::print("{}\n", to_line(frame));
            } else {
                print_stages(frame);
            }
            static_cast<void>(std::fflush(stdout));
        });
    if (count == 0) fmt::print(stderr, "no frame matched\n");
    return kSuccess;
}

int capture(const RemoteOptions& options) {
    // A request that is refused must not destroy an earlier capture.
    std::optional<drivers::CaptureWriter> writer;
    const auto open = [&] { writer.emplace(options.file, drivers::CaptureWriter::Format::pcapng); };
    const std::uint64_t count = follow_frames("capture", options, open, [&](const Json& frame) {
        std::string bytes;
        absl::Base64Unescape(frame.at("frame").get<std::string>(), &bytes);
        const std::string reason =
            frame.at("reason").is_null() ? "" : field(frame, "reason") + ": ";
        writer.value().write({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()},
                             frame.at("bytes"),
                             Time(Duration(frame.at("nanoseconds").get<std::int64_t>())),
                             fmt::format("{}{} {} port {}", reason, field(frame, "event"),
                                         reason.empty() ? "from" : "on", field(frame, "port")));
        writer.value().flush();
    });
    fmt::print(stderr, "{} frames written\n", count);
    return kSuccess;
}

}  // namespace rocegate::app
