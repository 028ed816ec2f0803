#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "base/prefetch.hpp"
#include "base/token_bucket.hpp"
#include "datapath/ruleset.hpp"

namespace rocegate::conntrack {

/// Who answers for a table entry or a connection: the endpoint that asked for it, in a partition.
struct QuotaOwner {
    datapath::Identity endpoint;
    std::uint16_t partition;
};

/// What each endpoint, part and partition uses, against its quota.
class QuotaUsage {
public:
    /// Whose room has run out.
    enum class Shortage : std::uint8_t { none, endpoint, part, partition, table };

    struct Usage {
        std::uint32_t qps = 0;
        std::uint32_t half_open = 0;
        TokenBucket requests;
        TokenBucket refusals;
    };

    /// An endpoint that a reload has given to another tenant.
    struct Move {
        datapath::Identity endpoint;
        datapath::Identity old_tenant;
    };

    QuotaUsage(const datapath::Ruleset& rules, std::size_t table_capacity);
    /// Takes the quotas of new rules, and keeps what is used.
    std::vector<Move> adopt(const datapath::Ruleset& rules);

    /// It also knows an endpoint that has gone, until the reload is through.
    datapath::Identity tenant_of(datapath::Identity endpoint) const {
        return endpoint < tenants_.size() ? tenants_[endpoint] : policy::kNoEndpoint;
    }

    Shortage shortage(QuotaOwner owner, std::uint32_t qps) const;
    bool fits_table(std::uint32_t qps) const { return qps_ + qps <= capacity_; }
    /// Checks the limits on half-open connections and on their rate.
    bool take_handshake_token(QuotaOwner owner, Time now);
    /// Whether one more request may wait for its room. A tenant may fill at most half of the
    /// places that are free, so it cannot starve others.
    bool may_defer(QuotaOwner owner, std::size_t places) const;
    /// Whether a server's learned entries towards one client fill half of the room that it has.
    bool has_client_used_its_share(QuotaOwner server, datapath::Identity client) const;
    /// Whether a refused endpoint may be told so once more.
    bool admit_refusal(datapath::Identity endpoint, Time now);

    void prefetch(QuotaOwner owner) const {
        if (owner.endpoint < usage_.size()) prefetch_line(&usage_[owner.endpoint]);
    }
    void add_qps(QuotaOwner owner, int change);
    void add_half_open(QuotaOwner owner, int change);
    void add_qps_towards(datapath::Identity server, datapath::Identity client, int change);

    const Usage& of_partition(std::uint16_t number) const { return partitions_[number]; }
    std::size_t half_open() const { return half_open_; }

private:
    const policy::Quota& quota_of(datapath::Identity endpoint) const;
    /// Unlimited for an endpoint of the base.
    policy::Quota quota_of_part(datapath::Identity tenant) const;
    void add(QuotaOwner owner, std::uint32_t Usage::*counter, int change);

    const datapath::Ruleset* rules_ = nullptr;
    std::size_t capacity_;
    std::size_t qps_ = 0;
    std::size_t half_open_ = 0;
    std::vector<Usage> usage_;                 // of endpoints and parts, by identity
    std::vector<datapath::Identity> tenants_;  // by identity
    std::vector<Usage> partitions_;            // by number
    /// By server and client.
    absl::flat_hash_map<std::pair<datapath::Identity, datapath::Identity>, std::uint32_t>
        qps_towards_;
};

}  // namespace rocegate::conntrack
