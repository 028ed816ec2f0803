#include "policy/digest.hpp"

#include <bit>
#include <string>

#include "wire/crc32.hpp"

namespace rocegate::policy {

namespace {

class Digest {
public:
    template <typename... Values>
    void add(const Values&... values) {
        (add_one(values), ...);
    }
    std::uint64_t value() const { return std::uint64_t{count_ | 1U} << 32U | crc_; }

private:
    void add_bytes(std::span<const std::uint8_t> bytes) {
        crc_ = wire::crc32(crc_, bytes);
        count_ += 2;
    }
    void add_one(std::integral auto number) {
        add_bytes(wire::big_endian(static_cast<std::uint64_t>(number)).bytes);
    }
    void add_one(double number) { add(std::bit_cast<std::uint64_t>(number)); }
    void add_one(const std::string& text) {
        add_bytes({reinterpret_cast<const std::uint8_t*>(text.c_str()), text.size() + 1});
    }
    void add_one(const wire::IpAddress& address) { add_bytes(address.bytes()); }
    void add_one(const wire::Mac& mac) { add_bytes(mac.bytes); }
    void add_one(const wire::Guid& guid) { add(guid.value); }
    void add_one(const wire::Prefix& prefix) { add(prefix.address, prefix.length); }
    void add_one(const Quota& quota) { add(quota.qps, quota.half_open, quota.cm_rate); }
    void add_one(const Member& member) { add(member.endpoint, int{member.membership}); }
    void add_one(const Endpoint& each) {
        add(each.name, each.addresses, each.ports, each.vlans, each.macs, each.guids, each.quota);
    }
    void add_one(wire::ControlProtocol protocol) { add(static_cast<int>(protocol)); }
    void add_one(const Exception& each) { add(each.protocols, each.addresses, each.peers); }
    void add_one(const Partition& each) {
        add(each.name, each.number, int{each.everyone}, each.members, each.learns,
            each.first_in_tables, each.services, each.allowed, each.groups, each.rate, each.quota);
    }
    template <typename T>
    void add_one(const std::optional<T>& value) {
        add(value.has_value());
        if (value) add(*value);
    }
    /// A list of one value or none gives the same bytes as an optional value does.
    template <typename T>
    void add_one(const std::vector<T>& values) {
        add(values.size());
        for (const T& value : values) add(value);
    }

    std::uint32_t crc_ = 0;
    std::uint32_t count_ = 0;
};

}  // namespace

std::uint64_t digest_of(const Model& model) {
    using namespace std::string_literals;
    Digest digest;
    digest.add(static_cast<int>(model.other), model.monitors, model.idle_time.count(),
               model.endpoints, model.partitions);
    // Gateways of different releases compare digests, so a key that the first release lacked
    // counts only where it is used.
    if (model.guid_guard_time != kDefaultGuidGuardTime)
        digest.add("guid_guard_seconds"s, model.guid_guard_time.count());
    if (!model.exceptions.empty()) digest.add("exception"s, model.exceptions);
    for (const Endpoint& endpoint : model.endpoints) {
        if (!endpoint.host.empty()) digest.add("host"s, endpoint.name, endpoint.host);
    }
    if (model.leaves_tunnelled_roce) digest.add("tunnelled_roce"s);
    for (const PartQuota& part : model.parts) digest.add("part"s, part.name, part.quota);
    for (const auto& [first, last] : model.granted_vnis) digest.add("vnis"s, first, last);
    if (model.granted_vlans.any()) digest.add("vlans"s, model.granted_vlans.to_string());
    if (!model.granted_ports.empty()) digest.add("ports"s, model.granted_ports);
    for (const auto& [network, prefixes] : model.granted_addresses)
        digest.add("addresses"s, network, prefixes);
    if (model.networks.empty()) return digest.value();
    for (const Network& each : model.networks)
        digest.add(each.name, each.vlans, each.vnis, each.vteps);
    for (const Endpoint& each : model.endpoints) digest.add(number(each.network));
    for (const Partition& each : model.partitions) digest.add(number(each.network));
    return digest.value();
}

}  // namespace rocegate::policy
