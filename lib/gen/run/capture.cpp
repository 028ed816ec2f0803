#include "gen/run/capture.hpp"

#include <numeric>

#include "base/error.hpp"
#include "drivers/capture/writer.hpp"
#include "gen/engine/engine.hpp"
#include "gen/open_loop/frame_source.hpp"

namespace rocegate::gen {

Result write_capture(const Plan& plan, const Load& load, const std::string& path,
                     const std::function<bool()>& should_stop) {
    constexpr std::uint64_t kUsualMessages = 1000;
    using Format = drivers::CaptureWriter::Format;
    const Rate rate = load.rate.value_or(Rate{1e6});
    if (plan.profile.is_reliable) throw InputError("reliable mode needs ports, and not --write");
    if (rate.unit == Rate::Unit::percent)
        throw InputError("a file has no speed to take a share of");
    Result result;
    Tally& tally = result.trial.tally;
    Flows flows(plan);
    Signalling signalling(flows, false);
    std::vector<std::uint32_t> all(flows.size());
    std::iota(all.begin(), all.end(), 0);
    FrameSource source(flows, std::move(all), signalling, tally, false);
    source.allow(load.messages.value_or(kUsualMessages));

    drivers::CaptureWriter writer(path, path.ends_with(".pcapng") ? Format::pcapng : Format::pcap);
    Time time;
    const auto write = [&](std::span<const std::uint8_t> frame) {
        if (tally.frames % load.burst == 0) {
            const std::uint64_t bits = 8 * (tally.bytes + kWireOverhead * tally.frames);
            const std::uint64_t spent = rate.unit == Rate::Unit::bits ? bits : tally.frames;
            time = Time(from_seconds(static_cast<double>(spent) / rate.amount));
        }
        writer.write(frame, static_cast<std::uint32_t>(frame.size()), time);
        ++tally.frames;
        tally.bytes += frame.size();
    };
    std::array<std::uint8_t, kMostRoom> frame{};
    for (unsigned turn = 0; !signalling.is_idle() || !source.is_spent(); ++turn) {
        if (turn % 4096 == 0 && should_stop()) {
            result.cut_short = kInterrupted;
            break;
        }
        if (const auto control = signalling.is_idle() ? std::nullopt : signalling.take(0, time)) {
            write(control->bytes);
        } else if (const FrameDescriptor descriptor = source.next({frame.data()});
                   descriptor.size > 0) {
            write(std::span(frame).first(descriptor.size));
            tally.data_frames += descriptor.kind == FrameDescriptor::Kind::data ? 1 : 0;
        }
    }
    writer.flush();
    result.handshakes = signalling.counts();
    return result;
}

}  // namespace rocegate::gen
