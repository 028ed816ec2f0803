#include "app/cni/record.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include "app/cni/error.hpp"
#include "app/cni/parameters.hpp"
#include "base/durable.hpp"
#include "base/text.hpp"
#include "base/time.hpp"

namespace rocegate::cni {

namespace {

constexpr const char* kRecords = "/var/lib/cni/rocegate";
constexpr std::array<std::string_view, 4> kStages{"planned", "requested", "admitted", "complete"};

/// Children inherit it. If the runtime kills an ADD, the DEL that follows therefore waits for the
/// command which that ADD had started.
Descriptor open_lock_file() {
    std::filesystem::create_directories(kRecords);
    std::filesystem::permissions(kRecords, std::filesystem::perms::owner_all);
    const auto path = std::filesystem::path(kRecords) / "lock";
    return {open(path.c_str(), O_RDWR | O_CREAT, 0600), path.c_str()};
}

/// Each attachment has a byte of one file, so that no lock file ever has to be deleted.
void lock_byte(const Descriptor& file, off_t offset) {
    const Time deadline = steady_now() + std::chrono::seconds(60);
    flock byte{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    while (fcntl(file.get(), F_OFD_SETLK, &byte) != 0) {
        if (errno != EAGAIN) throw std::system_error(errno, std::generic_category(), "locking");
        if (steady_now() > deadline)
            throw Error(Code::try_again_later, "an earlier call for this interface still runs");
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
}

/// Any other text counts as the last stage, whose DEL is the strictest.
Stage stage_named(const std::string& name) {
    return static_cast<Stage>(std::find(kStages.begin(), kStages.end() - 1, name) -
                              kStages.begin());
}

}  // namespace

Record::Record(const std::string& network) : lock_(open_lock_file()) {
    const std::string key = digest(container_id() + '/' + interface_name() + '/' + network);
    path_ = std::filesystem::path(kRecords) / (key + ".json");
    draft_ = std::filesystem::path(kRecords) / (key + ".draft");
    lock_byte(lock_, std::stoll(key.substr(0, 15), nullptr, 16));
}

std::optional<Attachment> Record::load() const try {
    if (!exists(path_)) return std::nullopt;
    const Json json = Json::parse(read_text_file(path_));
    return Attachment{json.at("config"), json.at("tenant"), json.at("member"),
                      json.at("port"),   json.at("mac"),    stage_named(json.value("stage", ""))};
} catch (const Json::exception& error) {
    throw Error(Code::io_failure, "{} is damaged: {}", path_.string(), error.what());
}

void Record::store(const Attachment& attachment) const {
    replace_file(path_, draft_,
                 to_line({{"container", container_id()},
                          {"interface", interface_name()},
                          {"tenant", attachment.tenant},
                          {"member", attachment.member},
                          {"port", attachment.port},
                          {"mac", attachment.mac},
                          {"stage", kStages.at(static_cast<std::size_t>(attachment.stage))},
                          {"config", attachment.config}}) +
                     '\n');
}

void Record::erase() const {
    std::filesystem::remove(draft_);
    std::filesystem::remove(path_);
}

}  // namespace rocegate::cni
