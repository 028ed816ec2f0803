#pragma once

#include <map>
#include <tuple>

#include "gen/frames/frame_template.hpp"
#include "gen/plan/pairs.hpp"

namespace rocegate::gen {

inline constexpr std::uint32_t kQkey = 0x01234567;  // RDMA-CM's

/// Every client's datagrams come from the same QP number.
wire::Deth usual_deth();

/// The frames of one message, its responses included.
struct Message {
    struct Step {
        const PayloadTemplate* payload_template;
        Side sender;
        FrameClass kind;
        std::uint32_t psn_offset;
    };

    wire::Operation operation;
    bool is_datagram = false;
    std::vector<Step> steps;
    std::uint32_t psns = 0;  // how many it uses up
    std::uint32_t bytes = 0;

    /// A READ or an atomic is complete when its own response has come, and not by any later ACK.
    bool needs_response() const { return (operation & (wire::kRead | wire::kAtomic)) != 0; }
};

/// The opcodes of a message's packets.
struct Opcodes {
    std::uint8_t first, middle, last, only;

    std::uint8_t at(bool is_first, bool is_last) const {
        return is_first ? (is_last ? only : first) : (is_last ? last : middle);
    }
};

inline constexpr Opcodes kReadResponses{
    IBV_OPCODE_RC_RDMA_READ_RESPONSE_FIRST, IBV_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE,
    IBV_OPCODE_RC_RDMA_READ_RESPONSE_LAST, IBV_OPCODE_RC_RDMA_READ_RESPONSE_ONLY};

/// A message for each verb and size of a profile.
class Messages {
public:
    /// Throws InputError.
    explicit Messages(const Profile& profile);
    Messages(const Messages&) = delete;
    Messages& operator=(const Messages&) = delete;

    /// The messages that one kind of QP can carry in a partition. The list lives as long as this
    /// object.
    const std::vector<const Message*>& for_qp(bool datagram, wire::OperationSet allowed);

    /// The template with this frame's opcode and lengths, or null if no message has such a frame.
    const PayloadTemplate* find(const wire::Frame& frame) const;

private:
    /// The opcode, the payload's length, and the RETH's length if there is a RETH.
    using Key = std::tuple<std::uint8_t, std::size_t, std::uint32_t>;

    const PayloadTemplate* template_for(std::uint8_t opcode, std::uint32_t payload_bytes,
                                        std::uint32_t message_bytes, bool ack_request);
    void add_segments(Message& message, Side sender, const Opcodes& opcodes, std::uint32_t size);
    Message make(Verb verb, std::uint32_t size);

    const Profile& profile_;
    std::map<Key, PayloadTemplate> templates_;
    std::vector<Message> all_;
    std::map<std::pair<bool, wire::OperationSet>, std::vector<const Message*>> lists_;
};

}  // namespace rocegate::gen
