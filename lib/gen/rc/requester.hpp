#pragma once

#include "base/random.hpp"
#include "base/relaxed.hpp"
#include "gen/engine/tally.hpp"
#include "gen/frames/messages.hpp"

namespace rocegate::gen::rc {

/// A QP's messages are a function of their numbers, so none has to be kept for retransmission.
struct SendQueue {
    const std::vector<const Message*>& mix;
    std::uint64_t seed;

    const Message& operator[](std::uint64_t number) const {
        return *Random(seed + number).pick(mix);
    }
};

/// The requester of a reliable connection (IBTA volume 1, 9.7), with go-back-N.
class Requester {
public:
    static constexpr std::uint32_t kTimedMessages = 16;

    struct Context {
        SendQueue queue;
        const Settings& settings;
        std::uint32_t read_depth;
        /// One message in this many is timed, so that a window holds at most kTimedMessages timed
        /// ones.
        std::uint32_t timing_stride;
        Tally& tally;
        Time now;
        std::uint8_t rnr_retries = kEndlessRnrRetries;
    };
    struct Request {
        const Message& message;
        std::uint32_t segment;  // for a READ, the first of the responses that it asks for
        std::uint32_t psn;
        bool wants_ack;
    };

    void start(std::uint32_t psn);
    /// Allows the messages below this number to be sent. One that has begun is never withdrawn.
    void post_up_to(std::uint64_t number) { posted_ = std::max(number, begun_); }

    std::optional<Request> next(const Context& context);
    /// Takes an ACK or a NAK.
    void on_acknowledge(const Context& context, std::uint32_t psn, std::uint8_t syndrome);
    /// Takes a packet that answers a READ or an atomic.
    void on_response(const Context& context, std::uint32_t psn);
    /// Returns whether a timer has run out, so that there is something to send.
    bool run_timer(const Context& context);
    void fail(const Context& context, const char* cause);
    /// Fails if it is waiting after an RNR NAK.
    void stop_waiting(const Context& context);

    std::uint64_t begun() const { return begun_; }
    std::uint64_t completed() const { return oldest_.number; }
    bool has_failed() const { return failure_ != nullptr; }

    /// The payload bytes so far. Any thread may call this.
    std::uint64_t bytes() const { return bytes_.get(); }
    void add_to(QpTally& tally) const;
    void reset_counts();

private:
    struct Position {
        std::uint64_t number = 0;  // of a message
        std::uint32_t first_psn = 0;
    };

    /// Extends a 24-bit PSN to 32 bits, if that packet has been sent and is not yet acknowledged.
    std::optional<std::uint32_t> outstanding(std::uint32_t psn) const;
    bool acknowledge(const Context& context, std::uint32_t end);
    void advance(const Context& context, const Message& oldest, std::uint32_t psns);
    void rewind();
    void on_rnr_nak(const Context& context, std::uint8_t syndrome);
    bool go_back(const Context& context, const char* cause_of_failure);
    void recover(const Context& context);

    // These PSNs have 32 bits, of which the wire has 24.
    std::uint32_t acknowledged_ = 0;  // the oldest unacknowledged PSN
    std::uint32_t next_psn_ = 0;
    std::uint32_t awaited_ = 0;  // one past the last PSN sent with AckReq
    std::uint32_t highest_ = 0;  // one past the highest PSN sent
    Position oldest_;
    Position next_;
    std::uint64_t begun_ = 0;
    std::uint64_t posted_ = 0;
    Time deadline_;
    const char* failure_ = nullptr;
    std::uint16_t retries_ = 0;
    std::uint8_t rnr_retries_ = 0;
    bool is_recovering_ = false;
    bool awaits_receiver_ = false;

    std::uint32_t retransmitted_ = 0;
    std::uint64_t frames_ = 0;
    std::uint64_t messages_ = 0;
    Counter bytes_;
    std::array<std::uint32_t, kTimedMessages> start_ticks_{};
};

}  // namespace rocegate::gen::rc
