#pragma once

#include "datapath/cache/flow_cache.hpp"
#include "datapath/stages/charge.hpp"
#include "datapath/stages/classify.hpp"
#include "datapath/stages/flow_lookup.hpp"
#include "datapath/stages/icrc.hpp"
#include "datapath/stages/parse.hpp"
#include "datapath/stages/punt.hpp"

namespace rocegate::datapath {

/// The stages that decide on a frame. A worker puts its I/O stages around them, and `audit` and
/// `explain` use them alone. They take no lock and allocate nothing.
class Pipeline {
public:
    /// `wait` is called over and over while a replay waits for the control core.
    Pipeline(Shared& shared, unsigned worker, Counters& counters, std::function<void()> wait);

    /// Gives each frame its result. Frames that have to wait leave the burst, and come back by
    /// punt().resume().
    void run(Burst& burst) {
        classify(burst);
        consult_control_core(burst);
    }
    // The two halves of run(). The first leaves every frame in its place.
    void classify(Burst& burst);
    void consult_control_core(Burst& burst) {
        if (punt_.has_work(burst)) run_punt_stage(burst);
    }

    /// Gives frames that have waited for a rate the results that they would get now. Their ICRCs
    /// have been checked, and the control core has had what it needs of them.
    void judge_again(Burst& burst);
    /// Finds the accounts of frames that have come back from the punt stage.
    void charge(Burst& burst) { charge_.run(burst, burst.all()); }

    /// Fills the flow cache, once the forward stage has had the burst that run() was given.
    void remember(Burst& burst) { flow_cache_.fill(burst); }

    const FlowCache& flow_cache() const { return flow_cache_; }
    PuntStage& punt() { return punt_; }
    /// It must be online while frames are being decided on.
    flow::Rcu::Reader& reader() { return reader_; }

private:
    void run_punt_stage(Burst& burst);

    Shared& shared_;
    flow::Rcu::Reader reader_;
    EndpointCache endpoints_;
    FlowCache flow_cache_;
    ParseStage parse_;
    IcrcStage icrc_;
    FlowLookupStage flow_lookup_;
    ClassifyStage classify_;
    ChargeStage charge_;
    PuntStage punt_;
};

}  // namespace rocegate::datapath
