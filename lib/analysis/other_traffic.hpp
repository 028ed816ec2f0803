#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <set>
#include <string>

#include "analysis/direction.hpp"
#include "wire/other_flow.hpp"

namespace rocegate::analysis {

/// Gathers what a policy has to allow for the frames that are not RoCE, in bounded memory.
class OtherTraffic {
public:
    /// The source MACs of the IP that a partition can pass, to a host or to a group.
    using Conversations = absl::flat_hash_map<Hosts, std::vector<wire::Mac>>;

    void add(const wire::OtherFlow& flow);

    const Conversations& conversations() const { return conversations_; }
    /// The policy's top-level keys, as commented TOML.
    std::string top_keys() const;
    /// Its [[exception]] tables.
    std::string exceptions() const;

private:
    /// Each may need a partition, and RoCE needs P_Keys too.
    static constexpr std::size_t kMostConversations = 16384;

    void add_conversation(const wire::OtherFlow& flow);
    void add_control(const wire::OtherFlow& flow);
    void needs_forward(std::string traffic);

    Conversations conversations_;
    /// The addresses that each protocol's exception has to list.
    std::map<wire::ControlProtocol, std::set<wire::IpAddress>> control_;
    std::size_t listed_ = 0;  // in all of them
    /// Examples of what only `other = "forward"` passes.
    std::set<std::string> beyond_members_;
    bool has_tunnelled_roce_ = false;
};

}  // namespace rocegate::analysis
