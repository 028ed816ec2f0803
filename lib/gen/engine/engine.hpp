#pragma once

#include <algorithm>
#include <span>

#include "gen/engine/tally.hpp"
#include "gen/frames/flows.hpp"
#include "wire/cm_message.hpp"

namespace rocegate::gen {

/// How many messages a trial sends, and when each flow starts.
struct Quota {
    std::optional<std::uint64_t> messages;  // of all engines together
    Duration stagger{};                     // between the starts of two flows

    /// One flow's part of the messages, which are divided evenly.
    std::uint64_t of_flow(std::uint32_t flow, std::uint32_t flows) const {
        return *messages / flows + (flow < *messages % flows ? 1 : 0);
    }
};

/// Writes and receives one worker's data frames. It does no I/O, and the caller passes in the time.
class Engine {
public:
    virtual ~Engine() = default;

    virtual void begin(const Quota& quota, Time now) = 0;
    /// Begins no more messages.
    virtual void stop() = 0;
    /// Whether the engine has nothing left to send: its messages are complete, or its QPs have
    /// failed.
    virtual bool is_spent() const = 0;
    /// Whether it has stopped because none of its connections is up. Reliable mode counts failed
    /// QPs instead.
    virtual bool is_disconnected() const { return false; }

    /// Writes frames into the first of `buffers`, and returns how many. Only responses may go
    /// beyond the `allowance`.
    virtual unsigned write(std::span<const Buffer> buffers, unsigned allowance,
                           FrameDescriptor* frames, Time now) = 0;
    /// Takes a frame whose ICRC, addresses and port are right. Returns whether it is good.
    virtual bool receive(std::uint32_t flow, Side sender, const wire::Frame& frame, Time now) = 0;

    /// The payload bytes so far. Any thread may call this.
    virtual std::uint64_t bytes_of(std::uint32_t flow) const = 0;
    virtual void add_to(QpTally& tally, std::uint32_t flow) const = 0;
};

/// The buffer size that holds any frame of any profile. room_for gives the size for one profile.
inline constexpr std::uint32_t kMostRoom = 4096 + wire::kMaxCmFrameBytes;
inline std::uint32_t room_for(const Profile& profile) {
    const std::uint32_t largest =
        profile.is_local() ? std::ranges::max(profile.sizes) : profile.mtu;
    return std::min(largest, profile.mtu) + std::uint32_t{wire::kMaxCmFrameBytes};
}

}  // namespace rocegate::gen
