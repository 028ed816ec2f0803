#include "policy/digest.hpp"

#include <bit>
#include <ranges>
#include <string>
#include <type_traits>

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
    void add_one(Duration time) { add(time.count()); }
    template <typename Enum>
    requires std::is_enum_v<Enum>
    void add_one(Enum value) { add(static_cast<std::underlying_type_t<Enum>>(value)); }

    // Each struct is unpacked whole, so that a new field does not compile until it is named here.
    // Only places and warnings are left out, since they depend on the files' layout.
    void add_one(const Quota& quota) {
        const auto& [qps, half_open, cm_rate] = quota;
        add(qps, half_open, cm_rate);
    }
    void add_one(const PartQuota& part) {
        const auto& [name, quota, rate] = part;
        add(name, quota, rate);
    }
    void add_one(const Member& member) {
        const auto& [endpoint, membership, is_joined] = member;
        add(endpoint, membership, is_joined);
    }
    void add_one(const Network& network) {
        const auto& [name, place, id, vlans, vnis, vteps] = network;
        add(name, id, vlans, vnis, vteps);
    }
    void add_one(const Endpoint& endpoint) {
        const auto& [name, place, network, addresses, ports, vlans, macs, guids, has_derived_guids,
                     host, quota, is_lendable, uses_any_port, part, borrower, rate] = endpoint;
        add(name, network, addresses, ports, vlans, macs, guids, has_derived_guids, host, quota,
            is_lendable, uses_any_port, part, borrower, rate);
    }
    void add_one(const Exception& exception) {
        const auto& [place, protocols, addresses, peers] = exception;
        add(protocols, addresses, peers);
    }
    void add_one(const Partition& partition) {
        const auto& [name, place, number, network, everyone, members, learns, first_in_tables,
                     services, allowed, groups, rate, quota] = partition;
        add(name, number, network, everyone, members, learns, first_in_tables, services, allowed,
            groups, rate, quota);
    }
    void add_one(const Model& model) {
        const auto& [other, leaves_tunnelled_roce, monitors, idle_time, guid_guard_time,
                     endpoint_quota, exceptions, networks, endpoints, partitions, parts,
                     granted_vnis, granted_vlans, granted_addresses, granted_ports, warnings] =
            model;
        add(other, leaves_tunnelled_roce, monitors, idle_time, guid_guard_time, endpoint_quota,
            exceptions, networks, endpoints, partitions, parts, granted_vnis,
            granted_vlans.to_string(), granted_addresses, granted_ports);
    }

    template <typename First, typename Second>
    void add_one(const std::pair<First, Second>& pair) {
        add(pair.first, pair.second);
    }
    template <typename T>
    void add_one(const std::optional<T>& value) {
        add(value.has_value());
        if (value) add(*value);
    }
    void add_one(const std::ranges::sized_range auto& values) {
        add(values.size());
        for (const auto& value : values) add(value);
    }

    std::uint32_t crc_ = 0;
    std::uint32_t count_ = 0;
};

}  // namespace

std::uint64_t digest_of(const Model& model) {
    Digest digest;
    digest.add(model);
    return digest.value();
}

}  // namespace rocegate::policy
