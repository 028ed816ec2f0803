#include "control/policy_reload.hpp"

#include "conntrack/replica.hpp"

namespace rocegate::control {

PolicyReload::PolicyReload(datapath::Shared& shared, conntrack::Tables& tables, Rules old,
                           Rules next)
    : shared_(shared), old_(std::move(old)), next_(std::move(next)), passes_(tables, *next_) {
    next_->generation = old_->generation + 1;
}

PolicyReload::Phase PolicyReload::step(conntrack::Replica* replica) {
    if (phase_ == Phase::revoking && passes_.prepare(replica)) {
        shared_.rules.store(next_.get(), std::memory_order_release);
        shared_.rcu.synchronize();
        passes_.adopt();
        phase_ = Phase::renewing;
    } else if (phase_ == Phase::renewing && passes_.finish()) {
        if (replica != nullptr) replica->after_reload();
        phase_ = Phase::done;
    }
    return phase_;
}

}  // namespace rocegate::control
