#include "datapath/pipeline.hpp"

namespace rocegate::datapath {

Pipeline::Pipeline(Shared& shared, unsigned worker, Counters& counters, std::function<void()> wait)
    : shared_(shared),
      reader_(shared.rcu, worker),
      flow_cache_(shared.table, shared.flow_cache, shared.vector_width, counters.flow_cache),
      parse_(shared.table),
      icrc_(shared.icrc, shared.vector_width),
      flow_lookup_(shared.table, endpoints_),
      classify_(shared.table, endpoints_, counters),
      punt_(shared, reader_, icrc_, classify_, std::move(wait)) {}

// Each stage goes over the whole burst, and starts the memory accesses that a later one needs.
void Pipeline::classify(Burst& burst) {
    burst.rules = shared_.rules.load(std::memory_order_acquire);
    flow_cache_.look_up(burst);
    if (burst.uncached().empty()) {
        icrc_.run(burst);
    } else {
        parse_.run(burst);
        flow_lookup_.prefetch(burst);
        icrc_.run(burst);
        flow_lookup_.run(burst);
        classify_.run(burst);
        charge_.run(burst, burst.uncached());
        flow_cache_.draft(burst);
    }
}

void Pipeline::run_punt_stage(Burst& burst) {
    // The punt stage may classify any frame again.
    parse_.describe_cached_flows(burst);
    punt_.run(burst);
    charge(burst);
}

void Pipeline::judge_again(Burst& burst) {
    parse_.run(burst);
    flow_lookup_.prefetch(burst);
    flow_lookup_.run(burst);
    classify_.run(burst);
    charge(burst);
}

}  // namespace rocegate::datapath
