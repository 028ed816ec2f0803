#pragma once

#include <filesystem>
#include <stop_token>

#include "fleet/cache_writer.hpp"
#include "fleet/directory_registry.hpp"
#include "policy/policy_directory.hpp"
#include "policy/source.hpp"

namespace rocegate::mgmt {

/// A policy file or directory whose disk may hang. A reload gives up on it, so that a later one can
/// succeed.
class PolicyFile : public policy::Source {
public:
    /// A reload also gives up when `stop` is requested.
    PolicyFile(std::filesystem::path file, const std::optional<std::string>& state_directory,
               std::stop_token stop);

    /// At the start there is nothing else to do, so it waits as long as it takes.
    void load_first(const Apply& apply) override;
    void load(const Apply& apply, bool is_forced) override;
    std::string save_error() const override { return cache_writer_ ? cache_writer_->error() : ""; }
    std::int64_t revision() const override { return revision_; }

    /// A thread that calls `reload` whenever a command asks the directory's gateways for that.
    /// There is none for a file.
    std::jthread watch(std::function<void()> reload) const;

private:
    void take(const policy::PolicyFiles& files, const policy::ReadConf& read_conf,
              const Apply& apply, bool is_forced);
    /// Tells the commands that wait for this gateway what is in force.
    void report(std::int64_t request);
    void watch_directory();
    void restore_parts();
    void save_parts();

    std::filesystem::path file_;
    std::stop_token stop_;
    bool is_directory_ = false;
    std::atomic<std::int64_t> revision_ = 0;
    std::atomic<bool> has_timed_out_ = false;
    std::optional<Descriptor> changes_;  // from inotify
    std::optional<fleet::DirectoryReport> report_;
    std::optional<fleet::DirectoryReport> failure_;
    // For the last good forms of a directory's parts.
    std::optional<fleet::Cache> cache_;
    std::optional<fleet::CacheWriter> cache_writer_;
};

}  // namespace rocegate::mgmt
