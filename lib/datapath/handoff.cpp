#include "datapath/handoff.hpp"

#include <algorithm>

namespace rocegate::datapath {

Ticket* Handoff::issue(Ticket::Kind kind, const wire::Frame& frame, std::uint32_t size,
                       Origin origin, policy::EndpointId sender, void* owner) {
    // A sender may hold no more tickets than are left, so that several floods still leave room.
    // A lost note costs nothing, so notes give way much sooner.
    const std::uint64_t left = kCapacity - (issued_ - retired_);
    const std::uint64_t share = kind == Ticket::Kind::note ? left / 16 : left;
    if (out_by_sender_[sender] >= share) return nullptr;
    ++out_by_sender_[sender];

    Ticket& ticket = tickets_[issued_++ % kCapacity];
    ticket.kind = kind;
    ticket.answered.store(kind == Ticket::Kind::parked, std::memory_order_relaxed);
    ticket.sender = sender;
    ticket.size = size;
    ticket.origin = origin;
    ticket.owner = owner;
    std::memcpy(ticket.head.data(), frame.data, std::min<std::size_t>(size, ticket.head.size()));
    ticket.frame = frame;
    ticket.frame.data = ticket.head.data();
    if (kind != Ticket::Kind::parked) ring_.push(&ticket);
    return &ticket;
}

}  // namespace rocegate::datapath
