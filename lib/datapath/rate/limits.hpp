#pragma once

// Which limits a frame has to pass, and their rates.

#include <array>
#include <vector>

#include "datapath/accounts.hpp"

namespace rocegate::datapath {

/// A partition's number, or beyond those one direction of an endpoint or a part. It goes by
/// identity, so that a reload leaves each meter as full as it was.
using LimitId = std::uint32_t;
inline constexpr LimitId kNoLimit = 0;
inline constexpr LimitId kFirstOwnLimit = wire::PKey::kPartitionNumbers;

/// A policy's rates in bytes a second. Each is 0 where the policy sets none.
class Rates {
public:
    Rates() = default;
    Rates(const policy::Policy& policy, const Identities& identities);

    bool empty() const { return rates_.empty(); }
    double of(LimitId limit) const {
        const std::size_t index = limit < kFirstOwnLimit ? limit : (limit + kFirstOwnLimit) / 2;
        return index < rates_.size() ? rates_[index] : 0;
    }

    // These are quicker, and only for a table that is not empty.
    bool limits_partition(std::uint16_t number) const { return rates_[number] != 0; }
    bool limits_any_partition() const { return limits_any_partition_; }
    /// Whether the endpoint or its part has a rate.
    bool limits_endpoint(Identity endpoint) const { return is_limited_[endpoint] != 0; }

private:
    std::vector<double> rates_;             // by partition, and then by identity
    std::vector<std::uint8_t> is_limited_;  // by identity
    bool limits_any_partition_ = false;
};

/// The limits between a sender and a receiver, in the order in which a frame passes them. That
/// order never depends on which have rates, so a change of rates lets no frame overtake another.
struct LimitChain {
    static constexpr AccountHolder kNobody{policy::kNoEndpoint, policy::kNoEndpoint, kNoAccount};

    LimitChain() = default;
    LimitChain(AccountHolder sender, AccountHolder receiver, std::uint16_t partition)
        : limits{limit_of(sender.endpoint, 0), limit_of(part_of(sender), 0),
                 limit_of(receiver.endpoint, 1), limit_of(part_of(receiver), 1), partition},
          sending_tenant(sender.tenant),
          receiving_tenant(receiver.tenant),
          payer(is_part(receiver) && !is_part(sender) ? receiver.tenant : sender.tenant) {}

    std::uint16_t partition() const { return static_cast<std::uint16_t>(limits.back()); }

    /// Who has a turn of its own at a limit. At an endpoint's or a part's, that is each tenant at
    /// the other end. At a partition's it is the payer, or more peers would bring more turns.
    std::uint64_t contender_at(std::size_t step) const {
        return step == kPartitionStep ? payer
                                      : std::uint64_t{sending_tenant} << 32U | receiving_tenant;
    }
    /// The tenant whose limit it is. A partition has none, so the payer stands in.
    Identity owner_at(std::size_t step) const {
        if (step == kPartitionStep) return payer;
        return step < kFirstStepOfReceiver ? sending_tenant : receiving_tenant;
    }

    std::array<LimitId, 5> limits{};
    Identity sending_tenant = 0;
    Identity receiving_tenant = 0;
    /// The tenant that answers for the frame, which is usually its sender. But a part pays for both
    /// directions of its traffic with the base, so it cannot use up a shared server's share by
    /// reading.
    Identity payer = 0;

private:
    static constexpr std::size_t kFirstStepOfReceiver = 2;
    static constexpr std::size_t kPartitionStep = 4;

    static bool is_part(AccountHolder holder) { return holder.tenant != holder.endpoint; }
    static Identity part_of(AccountHolder holder) {
        return is_part(holder) ? holder.tenant : policy::kNoEndpoint;
    }
    static LimitId limit_of(Identity holder, unsigned direction) {
        return holder == policy::kNoEndpoint ? kNoLimit : kFirstOwnLimit + 2 * holder + direction;
    }
};

/// Arrays by limit have this size. Two limits share a place only beyond a million identities.
inline constexpr std::size_t kLimitPlaces = std::size_t{1} << 21U;
static_assert(kLimitPlaces > kFirstOwnLimit + 2 * policy::kMaxEndpoints);

inline std::size_t place_of_limit(LimitId limit) {
    return limit % kLimitPlaces;
}

}  // namespace rocegate::datapath
