#include "mgmt/policy_file.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include <chrono>
#include <future>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/time.hpp"
#include "fleet/bundle.hpp"
#include "policy/policy_directory.hpp"

namespace rocegate::mgmt {

namespace {

constexpr std::chrono::seconds kReadTimeout(5);

struct ReadTimedOut : InputError {
    using InputError::InputError;
};

/// A read cannot be cancelled, so it runs on a thread that owns all of its data and can be
/// abandoned.
template <typename Text>
Text read_in_time(Text (*read)(const std::filesystem::path&), const std::filesystem::path& file,
                  const std::stop_token& stop) {
    std::packaged_task<Text()> task([read, file] { return read(file); });
    std::future<Text> text = task.get_future();
    std::thread reader(std::move(task));
    const Time end = steady_now() + kReadTimeout;
    while (text.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
        if (steady_now() < end && !stop.stop_requested()) continue;
        reader.detach();
        if (stop.stop_requested()) throw InputError("the gateway is stopping");
        throw ReadTimedOut("{}: it could not be read in {} s; is its disk hung?", file.string(),
                           kReadTimeout.count());
    }
    reader.join();
    return text.get();
}

/// Takes all the events that inotify has.
bool is_asked_to_reload(int changes) {
    bool is_asked = false;
    alignas(inotify_event) std::array<char, 16384> events{};
    for (ssize_t size = 0; (size = read(changes, events.data(), events.size())) > 0;) {
        for (const char* next = events.data(); next < events.data() + size;) {
            const auto& event = *reinterpret_cast<const inotify_event*>(next);
            is_asked |= (event.mask & IN_Q_OVERFLOW) != 0 ||
                        (event.len > 0 && std::string_view(event.name) == policy::kReloadFile);
            next += sizeof(event) + event.len;
        }
    }
    return is_asked;
}

}  // namespace

PolicyFile::PolicyFile(std::filesystem::path file,
                       const std::optional<std::string>& state_directory, std::stop_token stop)
    : Source(policy::parts_in(file)), file_(std::move(file)), stop_(std::move(stop)) {
    std::error_code absent;
    is_directory_ = is_directory(file_, absent);
    if (!state_directory || !is_directory_) return;
    // The key keeps the parts of another directory from being taken for this one's.
    cache_writer_.emplace(cache_.emplace(std::filesystem::path(*state_directory) / "parts",
                                         (absolute(file_) / "").lexically_normal().string()));
}

void PolicyFile::load_first(const Apply& apply) {
    restore_parts();
    // Before the first read, so that a command cannot miss this gateway, nor it the command.
    if (is_directory_) report(-1);
    take(policy::read_policy_files(file_), policy::read_if_present, apply, false);
}

void PolicyFile::load(const Apply& apply, bool is_forced) try {
    has_timed_out_ = false;
    const auto read_conf = [this](const std::filesystem::path& conf) {
        return read_in_time(policy::read_if_present, conf, stop_);
    };
    take(read_in_time(policy::read_policy_files, file_, stop_), read_conf, apply, is_forced);
} catch (const ReadTimedOut&) {
    has_timed_out_ = true;
    throw;
}

void PolicyFile::take(const policy::PolicyFiles& files, const policy::ReadConf& read_conf,
                      const Apply& apply, bool is_forced) {
    try {
        put_in_force(policy::parse_base(files.base, files.base_file, read_conf), files.parts, apply,
                     is_forced);
    } catch (const InputError&) {
        if (is_directory_) failure_.emplace(file_).set_refused_request(files.reload_request);
        throw;
    }
    revision_ = files.revision;
    save_parts();
    if (is_directory_) report(files.reload_request);
}

/// The directory is opened afresh, since its name may have been given to another.
void PolicyFile::report(std::int64_t request) try {
    fleet::DirectoryReport next(file_);
    next.set_refused_parts(refused_parts());
    next.set_request(request);
    report_ = std::move(next);
    failure_.reset();
    watch_directory();
} catch (const std::system_error& error) {
    spdlog::warn("{}: this gateway may miss the changes of member until it is reloaded: {}",
                 file_.string(), error.what());
}

void PolicyFile::watch_directory() {
    if (!changes_) changes_.emplace(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "inotify_init1");
    if (inotify_add_watch(changes_->get(), file_.c_str(), IN_CREATE) < 0)
        throw std::system_error(errno, std::generic_category(), "inotify_add_watch");
}

std::jthread PolicyFile::watch(std::function<void()> reload) const {
    if (!changes_) return {};
    return std::jthread(
        [this, changes = changes_->get(), reload = std::move(reload)](const std::stop_token& stop) {
            pthread_setname_np(pthread_self(), "policy-watch");
            const Descriptor stopped(eventfd(0, EFD_CLOEXEC), "eventfd");
            const std::stop_callback wake(stop, [&] { eventfd_write(stopped.get(), 1); });
            std::array<pollfd, 2> watched{{{changes, POLLIN, 0}, {stopped.get(), POLLIN, 0}}};
            while (!stop.stop_requested()) {
                // A read that has waited too long for the directory's lock must not lose the
                // request.
                for (bool is_due = is_asked_to_reload(changes); is_due && !stop.stop_requested();
                     is_due = has_timed_out_)
                    reload();
                poll(watched.data(), watched.size(), -1);
            }
        });
}

void PolicyFile::restore_parts() try {
    if (std::error_code absent; !cache_ || !exists(cache_->path(), absent)) return;
    const fleet::Etcd::Item copy = cache_->load();
    std::string_view text = copy.value;
    restore(fleet::split_parts(text), {});
} catch (const InputError& error) {
    spdlog::warn("no part has a last good form: {}", error.what());
}

void PolicyFile::save_parts() {
    if (cache_writer_) cache_writer_->save({fleet::join_parts("", parts_in_force())});
}

}  // namespace rocegate::mgmt
