#include "base/error.hpp"
#include "drivers/capture/format.hpp"
#include "drivers/capture/link_types.hpp"
#include "drivers/netlink/netlink_messages.hpp"
#include "targets.hpp"
#include "wire/other_flow.hpp"
#include "wire/other_transport.hpp"
#include "wire/time_stamp.hpp"

namespace rocegate::test {

namespace {

void read_record(const drivers::CaptureFormat::Record& record) {
    require(record.fraction >= Duration::zero() && record.fraction <= std::chrono::seconds(1),
            "a time's fraction is within a second");
    // Each copy has no room to spare, so that the sanitizer sees a read past its end.
    const Bytes captured(record.bytes.begin(), record.bytes.end());
    Bytes converted;
    drivers::to_ethernet(record.link_type, captured, converted);
    drivers::is_infiniband(record.link_type, captured);
    Bytes stamped = converted;
    const bool has_stamp = wire::has_time_stamp(stamped);
    const Input frame = Input(stamped).subspan(wire::strip_time_stamps(stamped));
    require(has_stamp == (frame.size() < stamped.size()), "just a time stamp is stripped");
    require(!has_stamp || std::ranges::equal(frame.first(12), Input(converted).first(12)),
            "the MACs are kept");
    wire::other_transport_of(frame);
    wire::other_flow_of(frame);
}

void check_prefix(const wire::Prefix& prefix) {
    require(prefix.length <= 128 && (!prefix.address.is_v4() || prefix.length >= 96),
            "a prefix's length suits its family");
    require(prefix.contains(prefix.address), "a prefix has its own address");
}

}  // namespace

/// A file, and the link headers of its frames.
void fuzz_pcapng(Input input) {
    if (input.empty()) return;
    Bytes content(input.begin(), input.end());
    try {
        const auto format = drivers::open_pcapng(fmemopen(content.data(), content.size(), "r"));
        std::size_t bytes = 0;
        while (const auto record = format->next()) {
            require((bytes += record->bytes.size()) < input.size(), "the frames fit the file");
            read_record(*record);
        }
    } catch (const InputError& error) {
        require(*error.what() != '\0', "a refusal has a reason");
    }
}

/// One datagram from the kernel.
void fuzz_netlink(Input input) {
    namespace netlink = drivers::netlink;
    const std::vector<char> datagram(input.begin(), input.end());
    const auto error = netlink::parse_datagram(datagram, [](netlink::Message&& message) {
        if (const auto* route = std::get_if<netlink::Route>(&message.subject))
            check_prefix(route->prefix);
        if (const auto* address = std::get_if<netlink::Address>(&message.subject))
            check_prefix(address->prefix);
        if (const auto* neighbour = std::get_if<netlink::Neighbour>(&message.subject))
            require(!neighbour->state_name().empty(), "each state has a name");
    });
    require(error.value_or(0) >= 0, "an answer ends with 0 or an errno");
}

}  // namespace rocegate::test
