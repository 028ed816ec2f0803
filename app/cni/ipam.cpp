#include "app/cni/ipam.hpp"

#include <iostream>

#include "app/cni/error.hpp"
#include "app/cni/parameters.hpp"
#include "app/cni/subprocess.hpp"
#include "base/text.hpp"

namespace rocegate::cni {

namespace {

template <typename Value>
Value parsed(const Json& entry, const char* key) {
    if (const auto value = Value::parse(entry.value(key, ""))) return *value;
    throw Error(Code::undecodable, "\"{}\" is no address in {}", key, to_line(entry));
}

/// A route without a next hop takes the gateway that came with an address of its family.
std::optional<wire::IpAddress> default_gateway(const Json& ips, bool is_v4) {
    for (const Json& ip : ips) {
        if (!ip.contains("gateway")) continue;
        const auto gateway = parsed<wire::IpAddress>(ip, "gateway");
        if (gateway.is_v4() == is_v4) return gateway;
    }
    return std::nullopt;
}

}  // namespace

Addressing addressing_in(const Json& result) {
    Addressing addressing;
    const Json ips = result.value("ips", Json::array());
    for (const Json& ip : ips) addressing.addresses.push_back(parsed<wire::Prefix>(ip, "address"));
    if (ips.empty()) throw Error(Code::invalid_config, "IPAM gave the interface no address");
    for (const Json& route : result.value("routes", Json::array())) {
        const auto destination = parsed<wire::Prefix>(route, "dst");
        addressing.routes.push_back(
            {destination, route.contains("gw")
                              ? parsed<wire::IpAddress>(route, "gw")
                              : default_gateway(ips, destination.address.is_v4())});
    }
    return addressing;
}

Ipam::Ipam(const Json& config) : config_(config.dump()) {
    const Json::json_pointer type("/ipam/type");
    if (config.contains(type) && config.at(type).is_string()) type_ = config.at(type);
    if (!is_identifier(type_)) {
        throw Error(Code::invalid_config,
                    R"("ipam" needs the "type" of an IPAM plugin, such as "host-local")");
    }
    const std::string path = required_variable("CNI_PATH");
    program_ = find_program(type_, path).value_or("");
    if (program_.empty()) {
        throw Error(Code::invalid_config, "there is no IPAM plugin {} in CNI_PATH, which is {}",
                    quote(type_), path);
    }
}

Json Ipam::add() const {
    Json result = delegate("ADD");
    if (result.is_object()) return result;
    throw Error(Code::undecodable, "the result of {} is no JSON object", type_);
}

Json Ipam::delegate(const char* command) const {
    setenv("CNI_COMMAND", command, 1);
    const Outcome outcome = run_program({program_}, config_);
    std::cerr << outcome.log;
    Json answer = Json::parse(outcome.output, nullptr, false);
    if (outcome.status == 0) return answer;
    if (!answer.contains("code") || !answer.contains("msg"))
        throw Error(Code::io_failure, "{} ended with status {}", type_, outcome.status);
    const std::string details = answer.value("details", "");
    throw Error(Code{answer.at("code").get<unsigned>()}, "{}: {}{}{}", type_,
                answer.at("msg").get<std::string>(), details.empty() ? "" : "; ", details);
}

}  // namespace rocegate::cni
