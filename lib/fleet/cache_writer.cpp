#include "fleet/cache_writer.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <filesystem>
#include <system_error>
#include <utility>

namespace rocegate::fleet {

CacheWriter::CacheWriter(Cache cache)
    : cache_(std::move(cache)), job_("policy-cache", [this] {
          write();
          return std::chrono::seconds(1);
      }) {}

void CacheWriter::save(const Etcd::Item& item) {
    {
        const std::lock_guard lock(mutex_);
        latest_ = std::make_shared<const Etcd::Item>(item);
    }
    if (!job_.run_now()) spdlog::error("{}", error());
}

void CacheWriter::note_cached(const Etcd::Item& item) {
    const std::lock_guard lock(mutex_);
    written_ = latest_ = std::make_shared<const Etcd::Item>(item);
}

void CacheWriter::write() {
    std::unique_lock lock(mutex_);
    const auto item = latest_;
    const bool was_written = item == written_;
    lock.unlock();
    std::error_code absent;
    if (!item || (was_written && std::filesystem::exists(cache_.path(), absent))) return;
    std::string failure;
    try {
        cache_.save(*item);
    } catch (const std::system_error& cause) {
        failure = fmt::format("cannot cache the policy: {}", cause.what());
    }
    lock.lock();
    written_ = failure.empty() ? item : nullptr;
    if (std::exchange(error_, failure) != failure && !failure.empty()) spdlog::error("{}", failure);
}

std::string CacheWriter::error() const {
    if (job_.is_stuck()) {
        return fmt::format("cannot cache the policy: {}: the disk has not answered for {} s",
                           cache_.path().string(), kDiskTimeout.count());
    }
    const std::lock_guard lock(mutex_);
    return error_;
}

}  // namespace rocegate::fleet
