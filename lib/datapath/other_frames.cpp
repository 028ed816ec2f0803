#include "datapath/other_frames.hpp"

#include <absl/hash/hash.h>

#include "wire/digest.hpp"

namespace rocegate::datapath {

void OtherFrames::take(const Packet& packet) {
    if (packet.size > wire::kMaxFrameBytes) return;
    const auto bytes = packet.bytes().subspan(packet.frame.link_offset);
    auto flow = wire::other_flow_of(bytes);
    const wire::OtherTransport transport = flow && flow->has_tunnelled_roce
                                               ? wire::OtherTransport::tunnelled_roce
                                               : wire::other_transport_of(bytes);
    by_transport.at(static_cast<std::size_t>(transport)).add();
    if (!flow) return;
    if (packet.frame.is_tunnelled())
        flow->scope = wire::Digest::kVni | wire::vni_before(bytes.data());
    wire::OtherFlow& reported =
        reported_.at(absl::HashOf(flow->source, flow->destination) % reported_.size());
    if (reported == *flow) return;
    if (flows.push(*flow)) {
        reported = *flow;
    } else {
        missed.add();
    }
}

}  // namespace rocegate::datapath
