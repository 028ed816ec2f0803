#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <thread>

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

private:
    void open_if_moved();
    void write(const std::deque<Json>& events);

    std::string path_;
    std::optional<Descriptor> file_;
    bool has_written_ = false;
    bool is_failing_ = false;
    Counter refused_;
    std::shared_ptr<Feed> feed_;
    std::jthread thread_;
};

}  // namespace rocegate::mgmt
