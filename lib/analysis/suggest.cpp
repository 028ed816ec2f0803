#include "analysis/suggest.hpp"

#include <fmt/format.h>

#include <map>

#include "analysis/draft.hpp"
#include "base/error.hpp"

namespace rocegate::analysis {

using wire::IpAddress;

namespace {

constexpr const char* kIntroduction =
    "# Suggested by rocegate from the traffic that it saw. Hosts that were silent then are\n"
    "# missing, and anyone who was talking is let in, so review it before you enforce it.\n"
    "#\n"
    "# What the traffic cannot tell is left open. So no endpoint is bound to a port, VLAN or MAC,\n"
    "# and any host can use another's address until you bind it. The comments have what was seen,\n"
    "# but a mirror may change tags, and the MAC may be that of a router or of one side of a "
    "bond.\n";
constexpr const char* kNoHandshakeSeen =
    "a connection older than the capture does not show its own";

/// What two hosts do with each other under the default key, either way.
struct PairUsage {
    wire::OperationSet operations = 0;
    bool needs_learning = false;
    bool has_handshake = false;
};

/// Empty if a client that has asked for this service will not ask for another in its place.
std::string why_service_may_change(std::uint64_t service) {
    constexpr std::uint16_t kNvmeDiscovery = 8009;
    constexpr std::uint16_t kFirstEphemeral = 32768;  // in Linux's ip_local_port_range
    const std::uint16_t port = wire::port_of_service(service).value_or(0);
    if (port == 0) return fmt::format("the service ID {:#x} has no port", service);
    if (port == kNvmeDiscovery) return "NVMe's discovery sends its clients on to other ports";
    if (port < kFirstEphemeral) return {};
    return fmt::format("port {} may have been chosen at random", port);
}

class Drafter {
public:
    Drafter(const Analyser::Conversations& conversations,
            const OtherTraffic::Conversations& others) {
        for (const auto& [key, conversation] : conversations)
            add(key.first, wire::PKey(key.second), conversation);
        for (auto& [server, draft] : served_) {
            for (const IpAddress& client : draft.limited)
                draft.operations |= usages_[server][client].operations;
            drafts_.push_back(std::move(draft));
        }
        add_learning_partitions();
        for (auto& entry : groups_) drafts_.push_back(std::move(entry.second));
        add_chosen_partitions();
        add_partitions_without_rdma(others);
    }

    /// The endpoints and the partitions.
    std::string text(bool has_link_headers) const {
        std::string text;
        if (std::ranges::any_of(hosts_, [](const auto& each) { return each.second.is_tunnelled; }))
            text +=
                "# Some hosts were inside VXLAN. In line, they need a [[network]] with its VNI.\n";
        std::map<wire::Guid, unsigned> addresses_of;
        for (const auto& [address, host] : hosts_) {
            if (host.guid) ++addresses_of[*host.guid];
        }
        for (const auto& [address, host] : hosts_) {
            const bool has_aliases = host.guid && addresses_of[*host.guid] > 1;
            text += to_toml(address, host,
                            has_aliases ? std::optional(host.guid->to_string()) : std::nullopt,
                            has_link_headers);
        }
        std::uint16_t free_number = 0;
        for (const DraftPartition& draft : drafts_) {
            while (draft.number == 0 && chosen_.contains(++free_number)) continue;
            if (free_number >= wire::PKey::kDefaultPartition)
                throw InputError("this traffic needs more partitions than there are P_Keys");
            text += to_toml(draft, draft.number != 0 ? draft.number : free_number);
        }
        return text;
    }

private:
    DraftEndpoint& add_sender(const Hosts& hosts, const std::vector<wire::Mac>& macs) {
        DraftEndpoint& host = hosts_[hosts.source];
        host.is_tunnelled |= (hosts.scope & wire::Digest::kVni) != 0;
        host.vlans.insert(hosts.scope);
        for (const wire::Mac& mac : macs) host.macs.insert(mac.to_string());
        return host;
    }

    void add(const Hosts& hosts, wire::PKey key, const Conversation& conversation) {
        const auto& [source, destination, scope] = hosts;
        if (conversation.macs.empty() || source.is_multicast())
            return;  // it has had no sound frame
        DraftEndpoint& host = add_sender(hosts, conversation.macs);
        if (conversation.guid) host.guid = conversation.guid;
        host.sends_requests |= (conversation.operations & kRequestOperations) != 0;
        if (!destination.is_multicast()) hosts_[destination];

        if (key.is_chosen()) return add_chosen(hosts, key, conversation);
        if (destination.is_multicast()) {
            DraftPartition& draft = groups_[destination];
            draft.name = "group-" + destination.to_string();
            draft.comment =
                "These hosts sent to a multicast group. Add those that only listen to it.";
            draft.why_services_are_open = "its members are not all known";
            draft.groups = {destination};
            draft.full.insert(source);
            draft.operations |= conversation.operations;
            return;
        }
        for (PairUsage* usage : {&usages_[source][destination], &usages_[destination][source]}) {
            usage->operations |= conversation.operations;
            usage->needs_learning |= conversation.needs_learning;
            usage->has_handshake |= !conversation.services.empty();
        }
        if (conversation.services.empty()) return;
        DraftPartition& draft = served_[destination];
        draft.name = "server-" + destination.to_string();
        draft.comment = "A server, and the clients that connected to it by handshake.";
        draft.full = {destination};
        draft.learns = false;
        draft.limited.insert(source);
        for (const std::uint64_t service : conversation.services) {
            draft.services.insert(wire::port_of_service(service).value_or(0));
            // The greatest is kept, so that the text does not depend on the order of the hosts.
            draft.why_services_are_open =
                std::max(draft.why_services_are_open, why_service_may_change(service));
        }
    }

    void add_chosen(const Hosts& hosts, wire::PKey key, const Conversation& conversation) {
        DraftPartition& draft = chosen_[key.partition()];
        draft.name = fmt::format("key-{:#06x}", key.partition());
        draft.comment =
            "These hosts chose this key. Those that only received are left as full members.";
        draft.number = key.partition();
        draft.why_services_are_open = kNoHandshakeSeen;
        draft.operations |= conversation.operations;
        (key.is_full() ? draft.full : draft.limited).insert(hosts.source);
        if (hosts.destination.is_multicast()) {
            draft.groups.insert(hosts.destination);
        } else {
            (key.is_full() ? receivers_[key.partition()] : draft.full).insert(hosts.destination);
        }
    }

    /// A host that was not seen to send may hold either key, and a full member may send both.
    void add_chosen_partitions() {
        for (auto& [number, draft] : chosen_) {
            for (const IpAddress& host : receivers_[number]) {
                if (!draft.limited.contains(host)) draft.full.insert(host);
            }
            drafts_.push_back(draft);
        }
    }

    std::vector<IpAddress> by_most_peers(const std::map<IpAddress, HostSet>& peers) {
        std::vector<IpAddress> order;
        order.reserve(peers.size());
        for (const auto& entry : peers) order.push_back(entry.first);
        std::ranges::stable_sort(order, std::greater(), [&](const IpAddress& host) {
            return std::pair(peers.at(host).size(), !hosts_[host].sends_requests);
        });
        return order;
    }

    /// Other IP passes only inside a partition. One with no services lets no RDMA pass with it.
    void add_partitions_without_rdma(const OtherTraffic::Conversations& others) {
        std::map<IpAddress, HostSet> peers;
        std::map<IpAddress, HostSet> groups_of;
        for (const auto& [hosts, macs] : others) {
            add_sender(hosts, macs);
            if (hosts.destination.is_multicast()) {
                groups_of[hosts.source].insert(hosts.destination);
                continue;
            }
            hosts_[hosts.destination];
            if (usages_[hosts.source].contains(hosts.destination)) continue;
            peers[hosts.source].insert(hosts.destination);
            peers[hosts.destination].insert(hosts.source);
        }
        for (const IpAddress& host : by_most_peers(peers)) {
            const HostSet own = std::move(peers[host]);
            if (own.empty()) continue;
            drafts_.push_back({.name = "ip-" + host.to_string(),
                               .comment = "One host, and those that had only other IP with it.",
                               .full = {host},
                               .limited = own,
                               .learns = false});
            for (const IpAddress& peer : own) peers[peer].erase(host);
        }
        // Members of one partition reach each other, and mDNS alone would join all the tenants.
        for (const auto& [sender, groups] : groups_of) {
            drafts_.push_back({.name = "ip-multicast-" + sender.to_string(),
                               .comment = "This host sent other IP to multicast groups. If you "
                                          "bind ports, add the listeners.",
                               .full = {sender},
                               .learns = false,
                               .groups = groups});
        }
    }

    /// Takes the host with the most peers first. If those all talk to each other, they share one
    /// partition as equals. Otherwise that host is their server.
    void add_learning_partitions() {
        std::map<IpAddress, HostSet> peers;
        for (const auto& [host, ties] : usages_) {
            for (const auto& [peer, usage] : ties) {
                if (usage.needs_learning || !usage.has_handshake) peers[host].insert(peer);
            }
        }
        for (const IpAddress& host : by_most_peers(peers)) {
            HostSet members = peers[host];
            if (members.empty()) continue;
            members.insert(host);
            const bool are_equals = std::ranges::all_of(members, [&](const IpAddress& one) {
                return hosts_[one].sends_requests &&
                       std::ranges::all_of(members, [&](const IpAddress& other) {
                           return one == other || peers[one].contains(other);
                       });
            });
            DraftPartition draft{
                (are_equals ? "peers-" : "around-") + host.to_string(),
                are_equals ? "These hosts all talked to each other, with no handshake seen."
                           : "One host, and those that talked to it with no handshake seen.",
                are_equals ? members : HostSet{host}, are_equals ? HostSet{} : peers[host]};
            draft.why_services_are_open = kNoHandshakeSeen;
            for (const IpAddress& one : draft.full) {
                for (const IpAddress& other : members) {
                    if (peers[one].erase(other) > 0)
                        draft.operations |= usages_[one][other].operations;
                    peers[other].erase(one);
                }
            }
            drafts_.push_back(std::move(draft));
        }
    }

    std::map<IpAddress, DraftEndpoint> hosts_;
    std::map<IpAddress, std::map<IpAddress, PairUsage>> usages_;
    std::map<IpAddress, DraftPartition> served_;
    std::map<IpAddress, DraftPartition> groups_;
    std::map<std::uint16_t, DraftPartition> chosen_;
    std::map<std::uint16_t, HostSet> receivers_;  // of each chosen partition's full key
    std::vector<DraftPartition> drafts_;
};

}  // namespace

std::string suggest_policy(const Analyser::Conversations& conversations, const OtherTraffic& others,
                           const Coverage& coverage) {
    if (std::ranges::all_of(conversations,
                            [](const auto& each) { return each.second.macs.empty(); }))
        throw InputError("there was no sound RoCEv2 frame to make a policy from");
    std::string text = kIntroduction;
    if (coverage.unread_frames > 0) {
        text += fmt::format(
            "#\n# Frames that could not be read as RoCEv2: {}. Hosts in them may be missing, and "
            "no\n"
            "# policy passes RoCEv1.\n",
            coverage.unread_frames);
    }
    return text + "\n" + others.top_keys() +
           Drafter(conversations, others.conversations()).text(coverage.has_link_headers) +
           others.exceptions();
}

}  // namespace rocegate::analysis
