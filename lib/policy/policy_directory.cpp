#include "policy/policy_directory.hpp"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/durable.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace rocegate::policy {

namespace fs = std::filesystem;

namespace {

constexpr const char* kSuffix = ".toml";

using Paths = std::vector<fs::path>;  // of one name, so there should be one

const fs::path& only_one_of(const Paths& paths) {
    if (paths.size() > 1)
        throw InputError("{} and {} have the same name", paths[0].string(), paths[1].string());
    return paths.front();
}

/// `room` is the number of bytes that the parts may still have.
PartInput read_part_file(const Paths& paths, std::size_t& room) try {
    const fs::path& path = only_one_of(paths);
    // This fails for a pipe or a device, which would hold up all the other parts.
    const std::size_t bytes = fs::file_size(path);
    if (bytes > kMaxPartBytes)
        throw InputError("{}: larger than the limit of {} MiB", path.string(),
                         kMaxPartBytes >> 20U);
    if (bytes > room) {
        throw InputError("{}: the parts are larger than the limit of {} MiB", path.string(),
                         kMaxTextFileBytes >> 20U);
    }
    room -= bytes;
    return {read_text_file(path), fs::last_write_time(path).time_since_epoch().count()};
} catch (const InputError& error) {
    return {.error = error.what()};
} catch (const fs::filesystem_error& error) {
    const bool is_special = error.code() == std::errc::not_supported;
    return {.error = fmt::format("{}: {}", paths.front().string(),
                                 is_special ? "not a regular file" : error.code().message())};
}

}  // namespace

Descriptor lock_directory(const fs::path& directory, bool to_write) try {
    Descriptor lock(open(directory.c_str(), O_DIRECTORY | O_CLOEXEC), "open");
    if (flock(lock.get(), to_write ? LOCK_EX : LOCK_SH) != 0)
        throw std::system_error(errno, std::generic_category());
    return lock;
} catch (const std::system_error& error) {
    throw InputError("{}: {}", directory.string(), error.code().message());
}

DirectoryListing::DirectoryListing(const fs::path& directory) try : directory_(directory) {
    for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
        const fs::path& path = entry.path();
        const std::string stem = path.stem().string();
        // Editors and sync tools keep their drafts under names that begin with a dot.
        if (stem.starts_with('.') || !absl::EqualsIgnoreCase(path.extension().string(), kSuffix))
            continue;
        (absl::EqualsIgnoreCase(stem, "base") ? base_ : parts_[stem]).push_back(path);
    }
} catch (const fs::filesystem_error& error) {
    throw InputError("{}: {}", directory.string(), error.code().message());
}

const fs::path& DirectoryListing::base_file() const {
    if (base_.empty()) throw InputError("{} is a directory with no base.toml", directory_.string());
    return only_one_of(base_);
}

std::optional<PartInput> DirectoryListing::read(const std::string& name) const {
    const auto found = parts_.find(name);
    if (found == parts_.end()) return std::nullopt;
    std::size_t room = kMaxPartBytes;
    return read_part_file(found->second, room);
}

PartInputs DirectoryListing::read_all() const {
    PartInputs inputs;
    std::size_t room = kMaxTextFileBytes;
    for (const auto& [name, paths] : parts_)
        inputs.emplace_hint(inputs.end(), name, read_part_file(paths, room));
    return inputs;
}

std::vector<std::string> DirectoryListing::changed_since(WallTime time) const {
    const auto is_changed = [&](const fs::path& path) {
        struct stat status {};
        if (lstat(path.c_str(), &status) != 0 || S_ISLNK(status.st_mode)) return true;
        const std::chrono::nanoseconds fraction(status.st_ctim.tv_nsec);
        return std::chrono::system_clock::from_time_t(status.st_ctim.tv_sec) + fraction >= time;
    };
    std::vector<std::string> names;
    for (const auto& [name, paths] : parts_) {
        if (std::ranges::any_of(paths, is_changed)) names.push_back(name);
    }
    return names;
}

void DirectoryListing::write(const std::string& name, const std::optional<std::string>& text) try {
    Paths& paths = parts_[name];
    const bool is_new = paths.empty();
    if (text && is_new) paths.push_back(directory_ / (name + kSuffix));
    if (text)
        replace_file(paths.front(), directory_ / ".draft", *text,
                     is_new ? base_file() : paths.front());
    const std::size_t kept = text ? 1 : 0;
    const bool removes = paths.size() > kept;
    for (; paths.size() > kept; paths.pop_back()) fs::remove(paths.back());
    if (removes) sync_path(directory_);
    if (!text) parts_.erase(name);
} catch (const std::system_error& error) {
    throw InputError("{}: cannot change part {}: {}", directory_.string(), quote(name),
                     error.code().message());
}

std::int64_t last_reload_request(const fs::path& directory) {
    std::uint32_t number = 0;
    if (std::error_code absent; is_regular_file(directory / kReloadFile, absent))
        std::ifstream(directory / kReloadFile) >> number;
    return number;
}

std::int64_t revision_of(const fs::path& directory) {
    std::int64_t newest = 0;
    std::error_code absent;
    for (const auto& entry :
         fs::directory_iterator(directory / kChangesFolder / "history", absent)) {
        if (std::int64_t revision = 0;
            absl::SimpleAtoi(entry.path().filename().string(), &revision))
            newest = std::max(newest, revision);
    }
    return newest;
}

PolicyFiles read_directory(const fs::path& directory) {
    const DirectoryListing listing(directory);
    return {listing.base_file(), read_text_file(listing.base_file()), listing.read_all(),
            revision_of(directory), last_reload_request(directory)};
}

PolicyFiles read_policy_files(const fs::path& path) {
    if (std::error_code absent; !is_directory(path, absent)) return {path, read_text_file(path)};
    const Descriptor lock = lock_directory(path, false);
    return read_directory(path);
}

PartSet parts_in(const fs::path& directory) {
    return {(directory / "").string(), kSuffix};
}

}  // namespace rocegate::policy
