#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "fleet/etcd.hpp"
#include "ha/group_record.hpp"

namespace rocegate::ha {

/// Finds out whether a member could read and write its record, and changes nothing. Throws
/// fleet::EtcdError.
void check_access_to_records(const fleet::Location& location);

/// The thread that reads and writes a group's record in etcd. The records of all groups lie under
/// KEY/groups/. Each lists its members' addresses, by which a member finds its own.
class RecordStore {
public:
    /// It is called on the store's thread.
    using Deliver = std::function<void(EtcdAnswer)>;

    /// `members` includes this one.
    RecordStore(const fleet::Location& location, const std::vector<SyncAddress>& members,
                Deliver deliver);

    /// The previous request must have been answered. It never waits for etcd.
    void ask(const EtcdRequest& request);
    /// Where the record is, for messages. Any thread may ask.
    std::string key() const;

private:
    void run(const std::stop_token& stop);
    EtcdAnswer read();
    EtcdAnswer write(const GroupRecord& record, fleet::Revision revision);

    fleet::Etcd etcd_;
    std::string folder_;
    std::vector<std::string> members_;  // sorted
    Deliver deliver_;
    /// The newest revision in the folder when it last had no record of this group.
    fleet::Revision folder_revision_ = 0;
    mutable std::mutex mutex_;
    std::string key_;  // only the store's thread changes it
    std::condition_variable_any asked_;
    std::optional<EtcdRequest> request_;
    std::jthread thread_;
};

}  // namespace rocegate::ha
