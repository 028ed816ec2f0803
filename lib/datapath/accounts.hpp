#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "datapath/identities.hpp"

namespace rocegate::datapath {

/// An account counts the bytes of one endpoint, in one partition, under one tenant. It keeps its
/// number through reloads for as long as those three stay the same.
using AccountId = std::uint32_t;
inline constexpr AccountId kNoAccount = 0;
inline constexpr std::size_t kMaxAccounts = 1U << 22U;

/// The two accounts that a frame is charged to.
struct alignas(8) Charge {
    AccountId sender = kNoAccount;
    AccountId receiver = kNoAccount;
};

/// Whose account it is. The two identities are the same for an endpoint of the base that is not
/// lent.
struct AccountHolder {
    Identity endpoint;
    Identity tenant;
    /// The endpoint's first account under this tenant. Identities go to others after one reload,
    /// but this number does not while a frame can still be waiting.
    AccountId first;

    bool operator==(const AccountHolder&) const = default;
};

/// The accounts of one policy. Each endpoint's first is for its frames outside any partition.
struct Accounts {
    struct Entry {
        std::uint16_t partition;
        AccountId account;
    };

    std::span<const Entry> of(policy::EndpointId endpoint) const {
        return {entries.data() + starts[endpoint], entries.data() + starts[endpoint + 1]};
    }

    /// The endpoint's first account stands in for one that it lacks.
    AccountId find(policy::EndpointId endpoint, std::uint16_t partition) const {
        if (endpoint == policy::kNoEndpoint) return kNoAccount;
        const auto own = of(endpoint);
        const auto found = std::ranges::lower_bound(own, partition, {}, &Entry::partition);
        return (found != own.end() && found->partition == partition ? *found : own.front()).account;
    }

    std::vector<Entry> entries;         // by endpoint, then by partition
    std::vector<std::uint32_t> starts;  // by endpoint, and one more for the end
};

}  // namespace rocegate::datapath
