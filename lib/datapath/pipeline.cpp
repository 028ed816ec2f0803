#include "datapath/pipeline.hpp"

namespace rocegate::datapath {

Pipeline::Pipeline(Shared& shared, unsigned worker, Counters& counters, std::function<void()> wait)
    : shared_(shared),
      reader_(shared.rcu, worker),
      flow_cache_(shared.table, shared.flow_cache, counters.flow_cache),
      parse_(shared.table),
      icrc_(shared.icrc, shared.vector_width),
      flow_lookup_(shared.table, endpoints_),
      classify_(shared.table, endpoints_, counters),
      punt_(shared, reader_, icrc_, classify_, std::move(wait)) {}

// Each stage goes over the whole burst, and starts the memory accesses that a later one needs.
void Pipeline::run(Burst& burst) {
    burst.rules = shared_.rules.load(std::memory_order_acquire);
    flow_cache_.run(burst);
    if (burst.cached == burst.all_bits()) {
        icrc_.run(burst);
    } else {
        parse_.run(burst);
        flow_lookup_.prefetch(burst);
        icrc_.run(burst);
        flow_lookup_.run(burst);
        classify_.run(burst);
        flow_cache_.fill(burst);
    }
    if (!punt_.has_work(burst)) return;
    if (burst.cached != 0) parse_cached(burst);
    punt_.run(burst);
}

/// The punt stage needs the whole context of each frame, since it may classify any again.
void Pipeline::parse_cached(Burst& burst) {
    std::array<Result, kBurst> results;
    std::ranges::transform(burst.packets(), results.begin(), &Packet::result);
    burst.cached = ~burst.cached;
    parse_.run(burst);
    burst.cached = 0;
    for (std::size_t i = 0; i < burst.size; ++i) burst.slots[i].result = results[i];
}

}  // namespace rocegate::datapath
