#include "mgmt/describe.hpp"

#include "conntrack/guards.hpp"
#include "datapath/trace/decoded_frame.hpp"
#include "wire/link_protocol.hpp"
#include "wire/parser.hpp"

namespace rocegate::mgmt {

namespace {

Json ends(const policy::Policy& policy, const wire::IpAddress& source,
          const wire::IpAddress& destination, wire::NetworkId network) {
    const auto name_at = [&](const wire::IpAddress& address) {
        const policy::EndpointId id = policy.endpoint_at(address, network);
        return id != policy::kNoEndpoint ? Json(policy.endpoint(id).name) : Json();
    };
    return with_network({{"source", source.to_string()},
                         {"destination", destination.to_string()},
                         {"source_endpoint", name_at(source)},
                         {"destination_endpoint", name_at(destination)}},
                        policy, network);
}

}  // namespace

Json partition_name(const policy::Policy& policy, std::uint16_t number) {
    const policy::Partition* partition = policy.partition(number);
    return partition != nullptr ? Json(partition->name) : Json();
}

Json with_network(Json json, const policy::Policy& policy, wire::NetworkId network) {
    if (policy.networks().empty()) return json;
    const std::string_view name = policy.networks().name_of(network);
    json["network"] = name.empty() ? Json() : Json(name);
    return json;
}

Json describe(const QpRow& row, const policy::Policy& policy) {
    Json json = ends(policy, row.key.source, row.key.destination, row.key.network);
    json.update({{"qpn", number(row.key.qpn)},
                 {"partition", partition_name(policy, row.partition)},
                 {"kind", name_of(row.kind)},
                 {"claims", row.claim == flow::Claim::peer},
                 {"claim", name_of(row.claim)}});
    return json;
}

Json describe(const cm::Connection& connection, const policy::Policy& policy) {
    const auto& [requester, responder] = connection.ends;
    const auto port = wire::port_of_service(connection.service);
    Json json = ends(policy, requester.address, responder.address, connection.network);
    if (connection.vni != 0) json["vni"] = connection.vni;
    json.update({{"source_qpn", number(requester.qpn)},
                 {"qpn", number(responder.qpn)},
                 {"service", port ? Json(*port) : Json()},
                 {"partition", partition_name(policy, connection.partition)},
                 {"state", name_of(connection.state)}});
    return json;
}

Json describe(const datapath::Drop& drop, std::span<const std::uint8_t> bytes, std::uint32_t size,
              const policy::Policy& policy, const std::string& port) {
    Json json{{"reason", drop.result.is_permitted() ? Json() : Json(name_of(drop.result.verdict))},
              {"forwarded", drop.was_forwarded},
              {"port", port},
              {"bytes", size},
              {"partition", partition_name(policy, drop.result.key.partition())}};
    const datapath::DecodedFrame decoded(policy, bytes);
    const wire::Frame& frame = decoded.frame;
    const wire::NetworkId network = decoded.network;
    if (decoded.vni)
        json.update({{"vni", *decoded.vni},
                     {"tunnel_source", decoded.tunnel_ends[0].to_string()},
                     {"tunnel_destination", decoded.tunnel_ends[1].to_string()}});
    if (frame.kind != wire::Frame::Kind::not_ip)
        json.update(ends(policy, frame.source(), frame.destination(), network));
    if (const auto tag = wire::outer_tag(bytes); tag && tag->vlan() != 0)
        json["vlan"] = tag->vlan();
    if (bytes.size() >= sizeof(wire::Ethernet))
        json["source_mac"] = wire::view<wire::Ethernet>(bytes.data()).source.to_string();
    if (!frame.is_roce()) {
        const auto claim = decoded.is_well_formed ? claim_of(frame, decoded.size) : std::nullopt;
        if (!claim) return json;
        json["claimed"] = claim->subject.to_string();
        return with_network(json, policy, network);
    }
    json["qpn"] = number(frame.qpn());
    const auto message = frame.qpn() == wire::Qpn::cm ? parse_cm(frame) : std::nullopt;
    if (message) json["cm"] = name_of(message->kind);
    if (message && message->is_request()) {
        const auto service = wire::port_of_service(message->service);
        json["service"] = service ? Json(*service) : Json();
        if (!service) json["service_id"] = fmt::format("{:#018x}", message->service);
    }
    if (drop.result.verdict != Verdict::cm_invalid) return json;
    const std::string detail =
        message ? conntrack::why_guid_is_refused(policy, frame, network) : why_not_cm(frame);
    if (!detail.empty()) json["detail"] = detail;
    return json;
}

}  // namespace rocegate::mgmt
