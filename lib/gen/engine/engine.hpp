#pragma once

#include <algorithm>
#include <span>

#include "gen/engine/tally.hpp"
#include "gen/frames/flows.hpp"
#include "wire/cm_message.hpp"

namespace rocegate::gen {

/// When a trial's traffic ends, as far as one engine is concerned.
struct Quota {
    std::optional<std::uint64_t> messages;  // of all engines together
    Duration stagger{};                     // between the starts of two flows

    /// The messages are dealt out evenly.
    std::uint64_t of_flow(std::uint32_t flow, std::uint32_t flows) const {
        return *messages / flows + (flow < *messages % flows ? 1 : 0);
    }
};

/// Makes and takes one worker's data frames. It does no I/O, and is told the time.
class Engine {
public:
    virtual ~Engine() = default;

    virtual void begin(const Quota& quota, Time now) = 0;
    /// Begins no more messages.
    virtual void stop() = 0;
    /// Whether all its messages are done, or cannot be.
    virtual bool is_spent() const = 0;
    /// Whether it is spent only because none of its connections is up. An engine that counts
    /// failed QPs need not say.
    virtual bool is_disconnected() const { return false; }

    /// Writes frames into the first of `buffers`, and returns how many. Only responses may go
    /// beyond the `allowance`.
    virtual unsigned write(std::span<const Buffer> buffers, unsigned allowance,
                           FrameDescriptor* frames, Time now) = 0;
    /// Takes a frame whose ICRC, addresses and port are right. Returns whether it is good.
    virtual bool receive(std::uint32_t flow, Side sender, const wire::Frame& frame, Time now) = 0;

    /// Any thread may ask.
    virtual std::uint64_t bytes_of(std::uint32_t flow) const = 0;
    virtual void add_to(QpTally& tally, std::uint32_t flow) const = 0;
};

/// The most that an engine or the signalling writes, for any profile and for a given one.
inline constexpr std::uint32_t kMostRoom = 4096 + wire::kMaxCmFrameBytes;
inline std::uint32_t room_for(const Profile& profile) {
    const std::uint32_t largest =
        profile.is_local() ? std::ranges::max(profile.sizes) : profile.mtu;
    return std::min(largest, profile.mtu) + std::uint32_t{wire::kMaxCmFrameBytes};
}

}  // namespace rocegate::gen
