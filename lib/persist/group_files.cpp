#include "persist/group_files.hpp"

#include <fmt/core.h>

#include "base/durable.hpp"
#include "conntrack/merge.hpp"
#include "wire/crc32.hpp"

namespace rocegate::persist {

namespace {

namespace fs = std::filesystem;

template <typename Item>
wire::Be32 checksum_of(const std::vector<Item>& items) {
    return wire::big_endian(wire::crc32(
        0, {reinterpret_cast<const std::uint8_t*>(items.data()), std::span(items).size_bytes()}));
}

template <typename Item>
void write_items(const fs::path& path, const std::vector<Item>& items) {
    std::string bytes(reinterpret_cast<const char*>(items.data()), std::span(items).size_bytes());
    std::ranges::copy(checksum_of(items).bytes, std::back_inserter(bytes));
    replace_file(path, path.string() + ".new", bytes);
}

/// A file that is missing has no items. One that is damaged is kept aside, and named in `damage`.
template <typename Item>
std::vector<Item> read_items(const fs::path& path, std::size_t most, std::string& damage) {
    std::error_code error;
    const std::uintmax_t size = file_size(path, error);
    if (error == std::errc::no_such_file_or_directory) return {};
    std::vector<Item> items(error ? 0 : std::min<std::uintmax_t>(size / sizeof(Item), most));
    wire::Be32 checksum{};
    std::ifstream file(path, std::ios::binary);
    file.read(reinterpret_cast<char*>(items.data()),
              static_cast<std::streamsize>(std::span(items).size_bytes()));
    file.read(reinterpret_cast<char*>(&checksum), sizeof checksum);
    if (file && size == std::span(items).size_bytes() + sizeof checksum &&
        checksum.get() == checksum_of(items).get()) {
        return items;
    }
    rename(path, path.string() + ".damaged", error);
    damage += fmt::format("{}{} cannot be read, and is kept as {}.damaged",
                          damage.empty() ? "" : "; ", path.string(), path.filename().string());
    return {};
}

}  // namespace

std::string GroupFiles::load(conntrack::Tables& tables) {
    const fs::path folder = records_.parent_path();
    std::string damage;
    for (const auto& removal : read_items<conntrack::Tombstone>(
             folder / kRemovals, conntrack::Tombstones::kMostInAccount, damage))
        take_tombstone(tables, removal);
    last_removal_ = tables.replication->tombstones.last_of_operator();
    for (const auto& version : read_items<conntrack::PackedVersion>(folder / kVersion, 1, damage))
        tables.replication->adopt(version_ = version.get());
    return damage;
}

GroupFiles::Snapshot GroupFiles::take(const conntrack::Tables& tables) const {
    const conntrack::ReplicationState& state = *tables.replication;
    Snapshot snapshot{state.version, state.tombstones.last_of_operator()};
    if (snapshot.last_removal != last_removal_ && steady_now() >= retry_at_)
        snapshot.removals = state.tombstones.of_operator();
    return snapshot;
}

void GroupFiles::write(const Snapshot& snapshot, bool is_urgent) try {
    const fs::path folder = records_.parent_path();
    if (!snapshot.removals && snapshot.last_removal != last_removal_)
        std::rethrow_exception(failure_);
    if (snapshot.removals) {
        sync_path(records_);
        write_items(folder / kRemovals, *snapshot.removals);
        last_removal_ = snapshot.last_removal;
    }
    if (snapshot.version == version_ || (!is_urgent && steady_now() < next_version_)) return;
    write_items(folder / kVersion, std::vector{conntrack::PackedVersion::of(snapshot.version)});
    version_ = snapshot.version;
    next_version_ = steady_now() + std::chrono::seconds(1);
} catch (const std::system_error&) {
    // Copying all removals again and again would hold up the control core.
    if (snapshot.removals) retry_at_ = steady_now() + std::chrono::seconds(1);
    failure_ = std::current_exception();
    throw;
}

}  // namespace rocegate::persist
