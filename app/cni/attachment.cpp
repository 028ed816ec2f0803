#include "app/cni/attachment.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sodium.h>

#include "app/cni/config.hpp"
#include "app/cni/error.hpp"
#include "app/cni/parameters.hpp"
#include "base/text.hpp"
#include "wire/address.hpp"

namespace rocegate::cni {

namespace {

constexpr std::size_t kLongestTenant = 64;

std::string tenant_for(const Config& config) {
    if (config.tenant) return *config.tenant;
    const auto pod_namespace = argument("K8S_POD_NAMESPACE");
    if (!pod_namespace) {
        throw Error(Code::invalid_config,
                    "the network names no \"tenant\", and CNI_ARGS has no K8S_POD_NAMESPACE");
    }
    if (!is_identifier(*pod_namespace) || pod_namespace->find('.') != std::string::npos) {
        throw Error(Code::invalid_environment, "K8S_POD_NAMESPACE in CNI_ARGS is no namespace: {}",
                    quote(*pod_namespace));
    }
    std::string name = config.tenant_prefix + *pod_namespace;
    if (name.size() <= kLongestTenant) return name;
    // No namespace has a dot, so none can pass for the short form of another.
    const std::string end = '.' + digest(name);
    return name.substr(0, kLongestTenant - end.size()) + end;
}

/// What an operator knows the container by.
std::string label() {
    const std::string pod = argument("K8S_POD_NAME").value_or("");
    return is_identifier(pod) ? pod.substr(0, 63) : container_id().substr(0, 12);
}

}  // namespace

Attachment plan_attachment(const Json& config) {
    // Machines that share a policy must not choose the same names, even for equal container IDs.
    std::array<std::uint8_t, 6> serial{};
    randombytes_buf(serial.data(), serial.size());
    const std::string port = fmt::format("rgc{:02x}", fmt::join(serial, ""));
    wire::Mac mac{};
    randombytes_buf(mac.bytes.data(), mac.bytes.size());
    mac.bytes[0] = (mac.bytes[0] & 0xfcU) | 0x02U;  // unicast, and locally administered
    return {config, tenant_for(read_config(config)), label() + '.' + port, port, mac.to_string()};
}

std::string digest(std::string_view text) {
    std::array<std::uint8_t, crypto_generichash_BYTES_MIN> hash{};
    crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const std::uint8_t*>(text.data()),
                       text.size(), nullptr, 0);
    return fmt::format("{:02x}", fmt::join(hash, ""));
}

}  // namespace rocegate::cni
