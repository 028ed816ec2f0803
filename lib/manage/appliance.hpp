#pragma once

#include "fleet/follower.hpp"
#include "gateway/gateway.hpp"
#include "gateway/saver.hpp"
#include "group/redundancy.hpp"

namespace rocegate::manage {

/// A gateway with the parts that it may or may not have.
struct Appliance {
    gateway::Status status() {
        gateway::Status status = gateway.status();
        if (saver) status.saving = saver->status();
        if (redundancy) status.group = redundancy->status();
        if (follower != nullptr) status.etcd = follower->standing();
        return status;
    }

    /// So that no crash undoes what an operator has been told is done.
    void save() {
        if (saver) saver->flush();
    }

    gateway::Gateway gateway;
    const fleet::Follower* follower = nullptr;
    std::optional<gateway::Saver> saver;
    std::optional<group::Redundancy> redundancy;
};

}  // namespace rocegate::manage
