#include "app/cni/operations.hpp"

#include "app/cni/error.hpp"
#include "app/cni/gateway.hpp"
#include "app/cni/parameters.hpp"
#include "app/cni/record.hpp"
#include "app/cni/veth.hpp"

namespace rocegate::cni {

namespace {

/// The port goes first, since the gateway takes the loss of a port's interface for a fault. The
/// veth's own filter guards the host meanwhile. The veth goes even if the gateway is away.
void unplug(const Attachment& attachment) {
    try {
        Gateway(attachment).remove_port();
    } catch (const std::exception&) {
        Veth::remove(attachment);
        throw;
    }
    Veth::remove(attachment);
}

/// Every step may be repeated, and none is taken until those before it have succeeded. The lease
/// goes last, so that IPAM hands out no address that a gateway still admits.
void detach(const Record& record, const Json& config) {
    if (const auto attachment = record.load()) {
        try {
            unplug(*attachment);
            Gateway(*attachment).remove_member();
        } catch (const Error& error) {
            // The caller's configuration may name another policy by now.
            throw Error(error.code(), "cannot undo the ADD to the policy {} that {} records: {}",
                        attachment->config.value("policy", ""), record.path().string(),
                        error.what());
        }
    }
    record.erase();
    Ipam(config).del();
}

void advance(const Record& record, Attachment& attachment, Stage stage) {
    attachment.stage = stage;
    record.store(attachment);
}

void admit(const Record& record, Attachment& attachment, const Addressing& addressing) {
    advance(record, attachment, Stage::requested);
    try {
        Gateway(attachment).add_member(addressing.addresses);
    } catch (const Error& error) {
        // A refusal stores nothing, and its cause may make the policy refuse a removal as well.
        if (error.code() == Code::refused) advance(record, attachment, Stage::planned);
        throw;
    }
    advance(record, attachment, Stage::admitted);
}

/// Adds the attachment to the result of any plugins before this one.
Json result_of(const Attachment& attachment, const Json& lease) {
    const Json& config = attachment.config;
    Json result{{"cniVersion", config.at("cniVersion")}};
    result.update(config.value("prevResult", Json::object()));
    Json& interfaces = result["interfaces"];
    const std::size_t container_end = interfaces.size() + 1;
    interfaces.push_back({{"name", attachment.port}});
    interfaces.push_back({{"name", interface_name()},
                          {"mac", attachment.mac},
                          {"sandbox", required_variable("CNI_NETNS")}});
    for (Json ip : lease.at("ips")) {
        ip["interface"] = container_end;
        result["ips"].push_back(ip);
    }
    for (const Json& route : lease.value("routes", Json::array()))
        result["routes"].push_back(route);
    for (const Json* source : {&lease, &config}) {
        if (!source->value("dns", Json()).empty()) result["dns"] = source->at("dns");
    }
    return result;
}

/// The addresses that an earlier result gives the container's interface.
Addressing own_addresses_in(const Json& result) {
    const Json interfaces = result.value("interfaces", Json::array());
    Json own = Json::array();
    for (const Json& ip : result.value("ips", Json::array())) {
        const std::size_t index = ip.value("interface", interfaces.size());
        if (index < interfaces.size() && interfaces[index].value("name", "") == interface_name() &&
            !interfaces[index].value("sandbox", "").empty())
            own.push_back(ip);
    }
    if (own.empty())
        throw Error(Code::check_failed, "prevResult has no address of {}", interface_name());
    return addressing_in({{"ips", own}});
}

}  // namespace

Json add(const Json& config) {
    Attachment attachment = plan_attachment(config);
    const Gateway gateway(attachment);
    const Ipam ipam(config);
    Veth veth;
    const Record record(network_name(config));
    // An ADD that was killed, or a namespace that went without a DEL, has left this.
    if (const auto old = record.load();
        old && !(old->stage == Stage::complete && veth.is_name_taken()))
        detach(record, config);
    if (veth.is_name_taken())
        throw Error(Code::interface_exists, "the container has an {} already", interface_name());
    gateway.require_bridge_and_policy();
    gateway.require_uplink();

    try {
        record.store(attachment);
        const Json lease = ipam.add();
        const Addressing addressing = addressing_in(lease);
        Json result = result_of(attachment, lease);
        veth.create(attachment, read_config(config).mtu);
        gateway.add_port();
        admit(record, attachment, addressing);
        veth.bring_up(addressing);
        gateway.await_link();
        advance(record, attachment, Stage::complete);
        return result;
    } catch (const std::exception&) {
        try {
            detach(record, config);
        } catch (const std::exception& error) {
            fmt::print(stderr, "rocegate-cni: a DEL must undo the rest: {}\n", error.what());
        }
        throw;
    }
}

void del(const Json& config) {
    detach(Record(network_name(config)), config);
}

void check(const Json& config) {
    if (!config.contains("prevResult"))
        throw Error(Code::invalid_config, "CHECK needs \"prevResult\"");
    Veth veth;
    const Record record(network_name(config));
    const auto attachment = record.load();
    if (!attachment || attachment->stage != Stage::complete)
        throw Error(Code::check_failed, "no ADD has succeeded for {}", interface_name());
    const Addressing addressing = own_addresses_in(config.at("prevResult"));
    veth.check(*attachment, addressing);
    const Gateway gateway(*attachment);
    gateway.check_port();
    gateway.check_member(addressing.addresses);
    Ipam(config).check();
}

}  // namespace rocegate::cni
