#include "mgmt/audit_log.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/error.hpp"
#include "base/same_file.hpp"
#include "mgmt/write_all.hpp"

namespace rocegate::mgmt {

AuditLog::AuditLog(std::string path, EventLog& event_log)
    : path_(std::move(path)), feed_(event_log.subscribe()) {
    try {
        // Opening a FIFO waits for its reader, so that is left to the thread.
        if (std::error_code absent; !std::filesystem::is_fifo(path_, absent)) open_if_moved();
    } catch (const std::system_error& error) {
        throw InputError("{}: cannot write: {}", path_, error.code().message());
    }
    thread_ = std::jthread([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) write(feed_->take());
        write(feed_->take());
        // The event is made here, so that no other thread's can follow it.
        if (stop_details_ && file_) write({make_event("stopped", *stop_details_)});
    });
}

/// Reopens the file only if its path leads elsewhere. It can thus be rotated by renaming it, and a
/// FIFO's reader sees no end of file between events.
void AuditLog::open_if_moved() {
    if (file_ && is_same_file(*file_, path_)) return;
    file_.emplace(open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666), "open");
}

void AuditLog::write(const std::deque<Json>& events) {
    if (events.empty()) return;
    std::size_t written = 0;
    try {
        open_if_moved();
        for (; written < events.size(); ++written) {
            if (!write_all(file_->get(), to_line(events[written]) + '\n'))
                throw std::system_error(errno, std::generic_category());
        }
        is_failing_ = false;
    } catch (const std::system_error& error) {
        file_.reset();
        refused_.add(events.size() - written);
        if (!std::exchange(is_failing_, true))
            spdlog::error("{}: events are being lost: {}", path_, error.code().message());
    }
}

}  // namespace rocegate::mgmt
