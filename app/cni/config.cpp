#include "app/cni/config.hpp"

#include <algorithm>

#include "app/cni/error.hpp"
#include "app/cni/parameters.hpp"
#include "base/text.hpp"

namespace rocegate::cni {

namespace {

/// Reads keys, and remembers which it was asked for.
class Keys {
public:
    explicit Keys(const Json& json) : json_(json) {}

    std::optional<std::string> text(const char* key) {
        const Json* value = find(key);
        if (value == nullptr) return std::nullopt;
        if (!is_text(*value)) refuse(key, "a string that is not empty");
        return value->get<std::string>();
    }

    std::vector<std::string> texts(const char* key) {
        const Json* value = find(key);
        if (value == nullptr) return {};
        if (!value->is_array() || !std::all_of(value->begin(), value->end(), is_text))
            refuse(key, "a list of strings");
        return value->get<std::vector<std::string>>();
    }

    std::optional<unsigned> number(const char* key, unsigned least, unsigned most) {
        const Json* value = find(key);
        if (value == nullptr) return std::nullopt;
        if (!value->is_number_unsigned() || *value < least || *value > most)
            refuse(key, fmt::format("a number from {} to {}", least, most));
        return value->get<unsigned>();
    }

    /// A misspelt "tenant" or "vlan" would put the container somewhere else than was meant.
    void refuse_the_rest() const {
        for (const auto& [key, value] : json_.items()) {
            if (std::ranges::count(known_, key) != 0 || key.starts_with("cni.dev/")) continue;
            throw Error(Code::unsupported_field, "the key {} with the value {} is not supported{}",
                        quote(key), to_line(value), advice_on(key));
        }
    }

    [[noreturn]] void refuse(const char* key, std::string_view wanted) const {
        throw Error(Code::invalid_config, "\"{}\" must be {}, not {}", key, wanted,
                    to_line(json_.at(key)));
    }

private:
    static bool is_text(const Json& value) {
        const auto* text = value.get_ptr<const std::string*>();
        return text != nullptr && !text->empty() && text->find('\0') == std::string::npos;
    }

    std::string advice_on(const std::string& key) const {
        if (key == "rate") return "; write the rate at the top of the tenant's part of the policy";
        return suggestion(key, known_);
    }

    const Json* find(const char* key) {
        known_.emplace_back(key);
        return json_.contains(key) ? &json_.at(key) : nullptr;
    }

    const Json& json_;
    std::vector<std::string_view> known_{"cniVersion", "name",         "type",
                                         "ipam",       "dns",          "prevResult",
                                         "args",       "capabilities", "runtimeConfig"};
};

}  // namespace

Config read_config(const Json& json) {
    Keys keys(json);
    Config config;
    config.policy = keys.text("policy").value_or("");
    config.control = keys.text("control").value_or(config.control);
    config.tenant = keys.text("tenant");
    config.tenant_prefix = keys.text("tenantPrefix").value_or(config.tenant_prefix);
    config.joins = keys.texts("join");
    config.network = keys.text("network");
    config.uplink = keys.text("uplink");
    config.vlan = keys.number("vlan", 1, 4094);
    config.mtu = keys.number("mtu", 1280, 9216).value_or(config.mtu);
    config.timeout = keys.number("timeout", 1, 600).value_or(config.timeout);
    config.expect = keys.number("expect", 1, 65535).value_or(config.expect);
    for (const auto& [key, option] : {std::pair{"etcdUser", "--etcd-user="},
                                      {"etcdPasswordFile", "--etcd-password-file="},
                                      {"etcdCa", "--etcd-ca="},
                                      {"etcdCert", "--etcd-cert="},
                                      {"etcdKey", "--etcd-key="}}) {
        if (const auto value = keys.text(key)) config.etcd_options.push_back(option + *value);
    }
    keys.refuse_the_rest();

    if (config.policy.empty()) throw Error(Code::invalid_config, "\"policy\" is missing");
    // A runtime's working directory may be anywhere.
    if (!config.policy.starts_with('/') && config.policy.find("://") == std::string::npos)
        keys.refuse("policy", "an etcd URL or the absolute path of a directory");
    if (!config.control.starts_with('/')) keys.refuse("control", "an absolute path");
    if (config.tenant &&
        (!is_identifier(*config.tenant) || config.tenant->size() > 64 || config.tenant == "base"))
        keys.refuse("tenant", R"(up to 64 letters, digits, "-", "_" or ".", other than "base")");
    if (!is_identifier(config.tenant_prefix) || config.tenant_prefix.size() > 24)
        keys.refuse("tenantPrefix", R"(up to 24 letters, digits, "-", "_" or ".")");
    return config;
}

std::string network_name(const Json& json) {
    if (auto name = Keys(json).text("name")) return *name;
    throw Error(Code::invalid_config, "the network has no \"name\"");
}

}  // namespace rocegate::cni
