#pragma once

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
        return status;
    }

    /// So that no crash undoes what an operator has been told is done.
    void save() {
        if (saver) saver->flush();
    }

    gateway::Gateway gateway;
    std::optional<gateway::Saver> saver;
    std::optional<group::Redundancy> redundancy;
};

}  // namespace rocegate::manage
