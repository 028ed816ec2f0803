#pragma once

#include <atomic>
#include <deque>

#include "base/doorbell.hpp"
#include "base/vector_width.hpp"
#include "datapath/cache/mode.hpp"
#include "datapath/icrc/mode.hpp"
#include "datapath/impairment.hpp"
#include "datapath/rate/meter.hpp"
#include "datapath/ruleset.hpp"
#include "datapath/trace/trace.hpp"
#include "flow/table.hpp"

namespace rocegate::datapath {

/// What the control core writes and all workers read.
struct Shared {
    explicit Shared(std::size_t table_capacity, IcrcMode icrc_mode = {},
                    FlowCacheMode cache_mode = {})
        : table(table_capacity, rcu), icrc(icrc_mode), flow_cache(cache_mode) {}

    flow::Rcu rcu;
    alignas(kCacheLine) std::atomic<const Ruleset*> rules{nullptr};
    TraceList traces;
    flow::Table table;
    PagedArray<Meter> meters{kLimitPlaces, kSparse};
    /// By account. The ledger fills one in before any ruleset has that account.
    PagedArray<AccountHolder> account_holders{kMaxAccounts, kSparse};
    Doorbell control_bell;
    IcrcMode icrc;
    VectorWidth vector_width = widest_vectors();  // fixed before the workers are made
    FlowCacheMode flow_cache;
    std::deque<ActiveImpairment> impairments;  // fixed before the workers are made
};

}  // namespace rocegate::datapath
