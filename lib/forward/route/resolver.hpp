#pragma once

#include <absl/functional/function_ref.h>

#include "forward/route/sender.hpp"

namespace rocegate::forward {

/// Passes the workers' requests for neighbours on to Linux. The machine has one neighbour table,
/// and cannot reclaim an entry that is incomplete or in use. So each sender may cause only its
/// share of incomplete entries, and each tenant's hosts may have only their share of the others.
class NeighbourResolver {
public:
    struct Request {
        NeighbourKey key;
        SenderId sender = kGatewayItself;
        SenderId owner = kGatewayItself;     // of the neighbour's address
        bool is_notice = false;              // Linux will add the entry by itself
        std::optional<wire::Mac> forbidden;  // what Linux has for it, against the policy

        bool operator==(const Request&) const = default;
        template <typename Hash>
        friend Hash AbslHashValue(Hash hash, const Request& request) {
            return Hash::combine(std::move(hash), request.key, request.sender);
        }
    };
    /// Asks Linux to resolve a neighbour. It returns 0 or an errno.
    using Ask = absl::FunctionRef<int(const NeighbourKey&)>;
    using IsResolved = absl::FunctionRef<bool(const NeighbourKey&)>;

    void add(const Request& request, Time now);
    /// Linux has resolved the neighbour, or has given up.
    void finish(const NeighbourKey& key);
    /// Asks for those that wait and whose senders have room. `table_size` is gc_thresh3.
    void serve(Time now, std::uint32_t table_size, IsResolved is_resolved, Ask ask);
    /// Whether an entry has lately been refused for want of room.
    bool is_table_full(Time now) const { return now < full_until_.get(); }
    /// Whether the owner's hosts may have another entry. Any thread may ask. A refusal counts as a
    /// full table.
    bool admits(SenderId owner, std::uint32_t table_size, Time now);

private:
    struct Waiting {
        Time expires;  // when its frames are dropped
        Time next_attempt;
    };
    struct Incomplete {
        SenderId sender;
        SenderId owner;
        Time expires;
    };
    struct Owned {
        SenderId owner;
        Time expires;  // unless it is resolved by then
    };

    void charge(const NeighbourKey& key, SenderId owner, Time now);
    void release_removed(Time now, IsResolved is_resolved);

    absl::flat_hash_map<Request, Waiting> waiting_;
    absl::flat_hash_map<NeighbourKey, Incomplete> incomplete_;
    absl::flat_hash_map<SenderId, std::size_t> incomplete_by_sender_;
    absl::flat_hash_map<NeighbourKey, Owned> owned_;
    std::vector<Relaxed<std::uint32_t>> owned_by_{kSenderIds};
    Relaxed<std::uint32_t> owned_count_;
    Time next_release_;
    Relaxed<Time> full_until_;
};

}  // namespace rocegate::forward
