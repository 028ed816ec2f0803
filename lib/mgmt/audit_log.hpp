#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "base/descriptor.hpp"
#include "base/json.hpp"
#include "base/relaxed.hpp"
#include "mgmt/event_log.hpp"

namespace rocegate::mgmt {

/// Appends a feed's events to a file or a FIFO, a line of JSON each, on a thread of its own.
class AuditLog {
public:
    /// Throws InputError.
    AuditLog(std::string path, EventLog& event_log);

    /// The events that found no room in the feed, or that the file refused.
    std::uint64_t lost() const { return feed_->lost_in_all() + refused_.get(); }

    /// Has the log end with `stopped` when it is destroyed. A run that fails does not call this.
    void note_orderly_stop(Json details) { stop_details_ = std::move(details); }

private:
    void open_if_moved();
    void write(const std::deque<Json>& events);

    std::string path_;
    std::optional<Descriptor> file_;
    std::optional<Json> stop_details_;  // the thread reads it only once it is asked to stop
    bool is_failing_ = false;
    Counter refused_;
    std::shared_ptr<Feed> feed_;
    std::jthread thread_;
};

}  // namespace rocegate::mgmt
