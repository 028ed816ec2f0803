#include "fleet/directory_registry.hpp"

#include <fcntl.h>

#include <algorithm>
#include <optional>
#include <random>
#include <vector>

#include "wire/crc32.hpp"

namespace rocegate::fleet {

namespace {

// What a lock says depends on where its one byte is. Below kRefusedRequests, the position is a
// request and then a gateway's number. Positions are even, since the kernel joins adjacent locks.
constexpr int kGatewayBits = 24;
constexpr off_t kRefusedRequests = off_t{1} << 61;
constexpr off_t kRefusedParts = off_t{1} << 62;

Descriptor open_directory(const std::filesystem::path& directory) {
    return {open(directory.c_str(), O_DIRECTORY | O_CLOEXEC), "open"};
}

off_t position_of_part(const std::string& name) {
    return kRefusedParts +
           2 * off_t{wire::crc32(
                   0, {reinterpret_cast<const std::uint8_t*>(name.data()), name.size()})};
}

struct flock control_lock(const Descriptor& directory, int command, struct flock lock) {
    if (fcntl(directory.get(), command, &lock) != 0)
        throw std::system_error(errno, std::generic_category(), "fcntl");
    return lock;
}

void lock_byte(const Descriptor& directory, off_t position) {
    control_lock(directory, F_OFD_SETLK, {.l_type = F_RDLCK, .l_start = position, .l_len = 1});
}

/// The position of any one lock in the range.
std::optional<off_t> find_lock(const Descriptor& directory, off_t begin, off_t end) {
    if (begin >= end) return std::nullopt;
    const auto lock = control_lock(directory, F_OFD_GETLK,
                                   {.l_type = F_WRLCK, .l_start = begin, .l_len = end - begin});
    if (lock.l_type == F_UNLCK || lock.l_len != 1) return std::nullopt;
    return lock.l_start;
}

}  // namespace

DirectoryReport::DirectoryReport(const std::filesystem::path& directory)
    : directory_(open_directory(directory)) {}

void DirectoryReport::set_request(std::int64_t request) const {
    static const off_t own_number = std::random_device()() % (1U << kGatewayBits) & ~1U;
    lock_byte(directory_, (request + 1) << kGatewayBits | own_number);
}

void DirectoryReport::set_refused_parts(std::span<const policy::Refusal> refusals) const {
    // The kernel keeps locks in a list. Commands wait only for parts that they have just written.
    constexpr std::size_t kMostLocks = 1024;
    std::vector<policy::Refusal> newest(std::min(refusals.size(), kMostLocks));
    std::partial_sort_copy(refusals.begin(), refusals.end(), newest.begin(), newest.end(),
                           [](const auto& a, const auto& b) { return a.written > b.written; });
    for (const policy::Refusal& each : newest) lock_byte(directory_, position_of_part(each.part));
}

void DirectoryReport::set_refused_request(std::int64_t request) const {
    lock_byte(directory_, kRefusedRequests + 2 * request);
}

DirectorySurvey survey_directory(const std::filesystem::path& directory, std::int64_t request,
                                 const std::string& part) {
    const Descriptor folder = open_directory(directory);
    DirectorySurvey survey;
    std::vector<std::pair<off_t, off_t>> ranges{{0, kRefusedRequests}};
    while (!ranges.empty()) {
        const auto [begin, end] = ranges.back();
        ranges.pop_back();
        const auto found = find_lock(folder, begin, end);
        if (!found) continue;
        // A gateway takes its new lock before it gives up the old, so lower ranges are searched
        // first, and the older counts.
        const std::int64_t held = (*found >> kGatewayBits) - 1;
        const auto gateway =
            survey.gateways
                .try_emplace(static_cast<std::uint32_t>(*found % (1 << kGatewayBits)), held)
                .first;
        gateway->second = std::min(gateway->second, held);
        ranges.insert(ranges.end(), {{*found + 1, end}, {begin, *found}});
    }
    survey.is_policy_refused =
        find_lock(folder, kRefusedRequests + 2 * request, kRefusedParts).has_value();
    survey.is_part_refused =
        find_lock(folder, position_of_part(part), position_of_part(part) + 1).has_value();
    return survey;
}

}  // namespace rocegate::fleet
