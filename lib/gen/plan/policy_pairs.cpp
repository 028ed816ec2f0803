// Pairs of a policy's endpoints.

#include <algorithm>

#include "base/error.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "gen/plan/pairs.hpp"
#include "gen/plan/patterns.hpp"
#include "policy/access.hpp"
#include "policy/lint.hpp"

namespace rocegate::gen {

using policy::EndpointId;
using policy::kNoEndpoint;
using policy::Partition;
using wire::IpAddress;

namespace {

constexpr std::size_t kUsualPairs = 100;
constexpr unsigned kTries = 64;

wire::Operation operation_of(Verb verb) {
    constexpr std::array kOperations{wire::kSend,   wire::kWrite,      wire::kRead,
                                     wire::kSend,   wire::kCongestion, wire::kWrite,
                                     wire::kAtomic, wire::kAtomic,     wire::kSend};
    static_assert(kOperations.size() == kVerbNames.size());
    return kOperations.at(static_cast<std::size_t>(verb));
}

class PairFinder {
public:
    PairFinder(const policy::Policy& policy, const Profile& profile,
               const std::vector<std::string>& ports)
        : policy_(policy),
          profile_(profile),
          ports_(ports),
          random_(profile.seed),
          member_lists_(policy.model().partitions.size()) {}

    /// Makes one attempt to find a pair in the partition, with the given client or with any.
    std::optional<Pair> match(std::size_t partition_index, EndpointId client = kNoEndpoint) {
        const Partition& partition = policy_.model().partitions[partition_index];
        auto& list = member_lists_[partition_index];
        if (!list) list = usable_members(partition);
        if (list->full.empty()) return std::nullopt;
        const std::size_t members = list->full.size() + list->limited.size();
        const EndpointId server = random_.pick(list->full);
        if (client == kNoEndpoint) {
            do {
                const std::size_t place = random_.below(members);
                client = place < list->full.size() ? list->full[place]
                                                   : list->limited[place - list->full.size()];
            } while (client == server && members > 1);
        }
        return between(client, server, service_of(partition));
    }

    /// The pairs of the profile's pattern, or none if the partition has too few hosts for it.
    std::vector<Pair> arrange(const Partition& partition) {
        const std::size_t ports = std::max<std::size_t>(ports_.size(), 1);
        const std::size_t count = host_count(profile_, ports);
        const std::vector<Host> hosts = find_hosts(partition, count);
        if (hosts.size() < count) return {};
        std::vector<std::uint8_t> places;
        places.reserve(hosts.size());
        for (const Host& host : hosts)
            places.push_back(
                port_of(host.id, port_for(profile_.pattern, places.size(), count, ports)));
        std::vector<Pair> pairs;
        for (const auto& [client, server] : pairs_in(profile_.pattern, places)) {
            auto pair = permission(hosts[client].id, hosts[server].id, service_of(partition));
            if (!pair) return {};
            add_paths(*pair, hosts[client], hosts[server]);
            pair->ports = {places[client], places[server]};
            pairs.push_back(*pair);
        }
        return pairs;
    }

private:
    struct Host {
        EndpointId id;
        IpAddress address;
    };

    std::uint16_t service_of(const Partition& partition) const {
        return profile_.service.value_or(partition.services && !partition.services->empty()
                                             ? partition.services->front()
                                             : kDefaultService);
    }

    /// Every receiver is a full member. An incast's senders may be limited ones.
    std::vector<Host> find_hosts(const Partition& partition, std::size_t count) {
        const policy::MemberList list = usable_members(partition);
        std::vector<EndpointId> members = list.full;
        if (profile_.pattern == Pattern::incast)
            members.insert(members.end(), list.limited.begin(), list.limited.end());
        std::vector<Host> hosts;
        const bool v4 = !profile_.ipv6 && !list.full.empty() && has_family(members.front(), true);
        for (std::size_t turn = 0;
             !list.full.empty() && hosts.size() < count && turn < kTries * count + members.size();
             ++turn) {
            const EndpointId id = members[turn % members.size()];
            const auto address = address_in(id, v4);
            if (address && std::ranges::find(hosts, *address, &Host::address) == hosts.end())
                hosts.insert(hosts.begin(), {id, *address});
        }
        return hosts;
    }

    policy::MemberList usable_members(const Partition& partition) const {
        policy::MemberList list = members_of(policy_, partition);
        const auto is_unusable = [&](EndpointId id) {
            const auto& endpoint = policy_.endpoint(id);
            // The generator makes no tunnels.
            const policy::Network* network = policy_.networks().find(endpoint.network);
            return (network != nullptr && network->vlans.empty()) ||
                   endpoint.name == profile_.flooder || (profile_.ipv6 && !has_family(id, false));
        };
        std::erase_if(list.full, is_unusable);
        std::erase_if(list.limited, is_unusable);
        return list;
    }

    bool has_family(EndpointId id, bool v4) const {
        const auto& prefixes = policy_.endpoint(id).addresses;
        return std::any_of(prefixes.begin(), prefixes.end(),
                           [&](const auto& each) { return each.address.is_v4() == v4; });
    }

    std::optional<IpAddress> address_in(EndpointId id, bool v4) {
        for (unsigned tries = 0; tries < kTries; ++tries) {
            const wire::Prefix& prefix = random_.pick(policy_.endpoint(id).addresses);
            const std::size_t size = std::size_t{1} << std::min(128 - prefix.length, 16U);
            // Neither the network's own address nor its broadcast address.
            const IpAddress address =
                prefix.address + (size > 2 ? 1 + random_.below(size - 2) : random_.below(size));
            if (address.is_v4() == v4 &&
                policy_.endpoint_at(address, policy_.endpoint(id).network) == id)
                return address;
        }
        return std::nullopt;
    }

    /// An endpoint with lists sends from the first MAC, on the first VLAN.
    wire::Mac mac_of(EndpointId id, const IpAddress& address) const {
        const auto& macs = policy_.endpoint(id).macs;
        return macs.empty() ? mac_for(address) : macs.front();
    }

    wire::Path path(EndpointId from, const IpAddress& source, EndpointId to,
                    const IpAddress& destination) const {
        wire::Path path{{mac_of(from, source), mac_of(to, destination)}, source, destination};
        const policy::Network* network = policy_.networks().find(policy_.endpoint(from).network);
        const auto& bound = policy_.endpoint(from).vlans;
        const auto& vlans = bound.empty() && network != nullptr ? network->vlans : bound;
        const std::uint16_t vlan = vlans.empty() ? profile_.vlan.value_or(0) : vlans.front();
        if (vlan != 0) path.link.add_tag(vlan);
        return path;
    }

    std::uint8_t port_of(EndpointId id, std::size_t otherwise) const {
        for (const std::string& port : policy_.endpoint(id).ports) {
            const auto named = std::find(ports_.begin(), ports_.end(), port);
            if (named != ports_.end()) return static_cast<std::uint8_t>(named - ports_.begin());
        }
        return static_cast<std::uint8_t>(otherwise);
    }

    /// A path that violates the endpoint's binding. If it has no binding, the path has a source
    /// address that belongs to no endpoint.
    std::optional<wire::Path> spoof(EndpointId id, wire::Path path) const {
        const auto& endpoint = policy_.endpoint(id);
        const auto has = [](const auto& list, const auto& value) {
            return std::find(list.begin(), list.end(), value) != list.end();
        };
        if (!endpoint.macs.empty()) {
            path.link.source.bytes[1] ^= 0xffU;
            while (has(endpoint.macs, path.link.source)) ++path.link.source.bytes[1];
        } else if (!endpoint.vlans.empty()) {
            std::uint16_t vlan = 1;
            while (has(endpoint.vlans, vlan)) ++vlan;
            path.link.tag_count = 0;
            path.link.add_tag(vlan);
        } else {
            path.source =
                *IpAddress::parse(path.source.is_v4() ? "203.0.113.254" : "2001:db8:ffff::254");
            if (policy_.endpoint_at(path.source, endpoint.network) != kNoEndpoint)
                return std::nullopt;
        }
        return path;
    }

    /// A pair that has yet to get its paths and ports.
    std::optional<Pair> permission(EndpointId client, EndpointId server, std::uint16_t service) {
        const auto choose = [&](auto admits) {
            return choose_partition(policy_, client, server, wire::kDefaultPKey, admits,
                                    Verdict::denied);
        };
        const auto learning = choose([](const Partition& each) { return each.learns; });
        const auto access =
            profile_.handshakes
                ? choose([&](const Partition& each) { return offers_service(each, service); })
                : learning;
        const auto is_allowed = [&](Verb verb) {
            return (access.partition->allowed & operation_of(verb)) != 0;
        };
        if (!access || std::none_of(profile_.verbs.begin(), profile_.verbs.end(), is_allowed))
            return std::nullopt;
        const auto back =
            access_through(policy_, *access.partition, server, client, wire::kDefaultPKey);
        return Pair{.real_keys = {access.key, back.key},
                    .service = service,
                    .allowed = access.partition->allowed,
                    .learns = static_cast<bool>(learning)};
    }

    void add_paths(Pair& pair, const Host& client, const Host& server) const {
        pair.paths = {path(client.id, client.address, server.id, server.address),
                      path(server.id, server.address, client.id, client.address)};
        pair.spoofed = spoof(client.id, pair.paths[kClient]);
    }

    std::optional<Pair> between(EndpointId client, EndpointId server, std::uint16_t service) {
        auto pair = permission(client, server, service);
        if (!pair) return std::nullopt;
        const bool v4 = !profile_.ipv6 && has_family(client, true) && has_family(server, true);
        const auto from = address_in(client, v4);
        const auto to = address_in(server, v4);
        if (!from || !to || from == to) return std::nullopt;
        add_paths(*pair, {client, *from}, {server, *to});
        const std::size_t last = std::max<std::size_t>(ports_.size(), 1) - 1;
        const std::size_t near = 2 * (made_++ % (last / 2 + 1));
        pair->ports = {port_of(client, near), port_of(server, std::min(near + 1, last))};
        return pair;
    }

    const policy::Policy& policy_;
    const Profile& profile_;
    const std::vector<std::string>& ports_;
    Random random_;
    std::vector<std::optional<policy::MemberList>> member_lists_;
    std::size_t made_ = 0;
};

}  // namespace

std::vector<Pair> choose_pairs(const policy::Policy& policy, const Profile& profile,
                               const std::vector<std::string>& ports) {
    PairFinder finder(policy, profile, ports);
    if (profile.pattern != Pattern::pairs) {
        for (const Partition& partition : policy.model().partitions) {
            if (auto pairs = finder.arrange(partition); !pairs.empty()) return pairs;
        }
        throw InputError(
            "no partition has {} addresses that may exchange this traffic; see --hosts",
            host_count(profile, ports.size()));
    }
    const std::size_t partitions = policy.model().partitions.size();
    const std::size_t wanted = std::min<std::size_t>(
        profile.connections.value_or(kUsualConnections),
        profile.pairs.value_or(std::max(kUsualPairs, policy.model().endpoints.size())));
    std::vector<Pair> pairs;
    for (std::size_t turn = 0, failures = 0;
         pairs.size() < wanted && failures < kTries * partitions; ++turn) {
        const auto pair = finder.match(turn % partitions);
        failures = pair ? 0 : failures + 1;
        if (pair) pairs.push_back(*pair);
    }
    if (pairs.empty()) {
        throw InputError("the policy has no two {}addresses that may exchange this traffic{}",
                         profile.ipv6 ? "IPv6 " : "",
                         profile.handshakes ? "" : " without a handshake");
    }
    return pairs;
}

Pair choose_flooding_pair(const policy::Policy& policy, const Profile& profile,
                          const std::vector<std::string>& ports) {
    const auto& endpoints = policy.model().endpoints;
    const auto& partitions = policy.model().partitions;
    const auto flooder = std::find_if(endpoints.begin(), endpoints.end(), [&](const auto& each) {
        return each.name == profile.flooder;
    });
    PairFinder finder(policy, profile, ports);
    for (std::size_t turn = 0; flooder != endpoints.end() && turn < kTries * partitions.size();
         ++turn) {
        if (auto pair = finder.match(turn % partitions.size(),
                                     static_cast<EndpointId>(flooder - endpoints.begin())))
            return *pair;
    }
    throw InputError("--flood: {} is not an endpoint that can reach another",
                     quote(profile.flooder.value_or("")));
}

wire::PKey foreign_key(const policy::Policy& policy) {
    std::uint16_t number = wire::PKey::kDefaultPartition - 1;
    while (number > 0 && policy.partition(number) != nullptr) --number;
    return wire::PKey::full(number);
}

}  // namespace rocegate::gen
