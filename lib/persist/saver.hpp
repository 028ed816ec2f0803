#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "base/background_job.hpp"
#include "control/subscription.hpp"
#include "persist/group_files.hpp"
#include "persist/port_files.hpp"
#include "persist/save_status.hpp"
#include "persist/store.hpp"

namespace rocegate::persist {

/// Restores the tables from a store, and then keeps the store up to date. A failure is logged
/// and counted, and stops nothing else.
class Saver {
public:
    /// To be made before the workers start.
    Saver(control::ControlThread& core, Store& store, const PortMap& ports, PortFiles files);
    ~Saver();
    Saver(const Saver&) = delete;
    Saver& operator=(const Saver&) = delete;

    /// Returns once all that has happened so far is on the disk, or has failed to get there, or
    /// the disk counts as hung. The result says why saving fails, and is empty if it does not.
    std::string flush();

    /// They are written after the changes that have happened so far. Their `twins` is ignored.
    void save(PortFiles files);
    void save_twins(std::string text);

    SaveStatus status() const;

private:
    void restore(control::Controller& controller, conntrack::ChangeLog::Cursor& cursor,
                 const PortMap& ports);
    /// Returns whether there is a file to write to.
    bool write(bool is_last = false);
    void sync();
    void complain(const std::string& error);

    control::ControlThread& core_;
    Store& store_;
    mutable std::mutex status_mutex_;
    SaveStatus status_;
    PortFiles port_files_;  // also under status_mutex_
    PortFileWriter port_file_writer_;
    std::optional<GroupFiles> group_files_;  // empty outside a group
    std::mutex store_mutex_;
    std::atomic<bool> needs_sync_{false};
    conntrack::ChangeLog::Cursor cursor_;
    control::Subscription subscription_;
    std::optional<BackgroundJob> writer_;
    std::optional<BackgroundJob> syncer_;
};

}  // namespace rocegate::persist
