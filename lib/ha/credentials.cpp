#include "ha/credentials.hpp"

#include <random>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ha/key_file.hpp"

namespace rocegate::ha {

namespace {

ha::Rank rank_in(const Options& options) {
    if (!options.guid || !options.key_file || !options.listen)
        throw InputError("a member of a group needs --ha-guid, --ha-key and --ha-listen");
    const auto guid = wire::Guid::parse(*options.guid);
    if (!guid) {
        throw InputError("--ha-guid: {} is not a GUID such as 0x0002c90300001234",
                         quote(*options.guid));
    }
    std::random_device random;
    return {static_cast<std::uint8_t>(options.priority.value_or(0)), *guid,
            std::uniform_int_distribution<Run>(1)(random)};
}

}  // namespace

std::optional<fleet::Location> etcd_of(const Options& options, const std::string& policy,
                                       const fleet::Credentials& access) {
    if (options.peers.empty()) {
        if (options.etcd)
            throw InputError("--ha-etcd goes with --ha-peer; a group with standbys needs no etcd");
        return std::nullopt;
    }
    if (!options.etcd && !fleet::Location::is_url(policy)) {
        throw InputError(
            "--ha-peer needs an etcd, which decides who is the master: add --ha-etcd "
            "etcd://HOST:PORT/KEY, the same on every member, or follow a policy in etcd. To "
            "upgrade a group, stop all members but the master, restart the master with that option "
            "and its saved state, and then start the others");
    }
    try {
        return fleet::Location(options.etcd.value_or(policy), access);
    } catch (const InputError& error) {
        throw InputError("--ha-etcd: {}", error.what());
    }
}

Credentials::Credentials(const Options& options, std::optional<fleet::Location> record)
    : rank(rank_in(options)),
      key(read_key_file(*options.key_file)),
      listener(listen_on(*options.listen)),
      address(address_of(listener)),
      vlan(options.vlan.value_or(0)),
      peers(record ? std::make_unique<Peers>(address, options.peers) : nullptr),
      etcd(std::move(record)) {}

}  // namespace rocegate::ha
