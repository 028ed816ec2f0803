#pragma once

#include <optional>

#include "base/relaxed.hpp"
#include "gen/engine/tally.hpp"
#include "gen/rc/dcqcn.hpp"
#include "wire/frame.hpp"

namespace rocegate::gen::rc {

/// What a responder sends.
struct Reply {
    enum class Kind : std::uint8_t { acknowledge, read, atomic, cnp };

    Kind kind = Kind::acknowledge;
    std::uint8_t syndrome = wire::Aeth::kAck;
    std::uint32_t psn = 0;
    std::uint32_t msn = 0;
    std::uint32_t read_bytes = 0;
};

/// The responder of a reliable connection. It always has room, and keeps no memory: what is
/// written is discarded, and a READ gets the generator's usual payload.
class Responder {
public:
    void start(std::uint32_t psn);
    std::optional<Reply> on_request(const wire::Frame& frame, std::uint32_t mtu, Transport& counts);
    /// Whether a congestion mark now draws a CNP.
    bool should_notify(Duration interval, Time now) {
        return notifier_.should_notify(interval, now);
    }

    std::uint64_t delivered() const { return delivered_; }
    /// The payload bytes of the messages delivered. Any thread may call this.
    std::uint64_t bytes() const { return bytes_.get(); }

private:
    Reply reply(std::uint32_t psn, std::uint8_t syndrome = wire::Aeth::kAck) const;
    std::optional<Reply> answer(const wire::Frame& frame, std::uint32_t psn_to_acknowledge) const;
    bool is_valid(const wire::Frame& frame, std::uint32_t mtu) const;

    std::uint32_t expected_ = 0;
    std::uint32_t message_bytes_ = 0;
    std::optional<wire::Operation> under_way_;
    bool has_sent_nak_ = false;
    std::uint64_t delivered_ = 0;
    Counter bytes_;
    NotificationPoint notifier_;
};

}  // namespace rocegate::gen::rc
