#include "persist/saver.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "base/periodic.hpp"

namespace rocegate::persist {

namespace {

constexpr Duration kInterval = std::chrono::milliseconds(20);
/// The pause after an error, so that retries on a broken disk do not occupy a core.
constexpr Duration kRespite = std::chrono::seconds(1);

std::string hung(const Store& store) {
    return fmt::format("{}: the disk has not answered for {} s", store.path().string(),
                       kDiskTimeout.count());
}

/// A guess is kept only if the requester may be on that port, so no DREQ goes to another tenant.
PortIndex port_of(const SavedConnection& saved, const PortMap& map,
                  const datapath::Ruleset& rules) {
    const cm::Connection& connection = saved.connection;
    const PortIndex port = map.ports.at(connection.port);
    if (!map.is_guess || port >= kAbsentPort) return port;
    const wire::Link& link = saved.tunnel ? saved.tunnel->path.link : connection.link;
    const policy::EndpointId sender =
        saved.tunnel ? rules.policy().endpoint_at(saved.tunnel->path.source,
                                                  rules.network_of_vlan(link.vlan()))
                     : rules.policy().endpoint_at(connection.ends[cm::kRequester].address,
                                                  connection.network);
    if (sender == policy::kNoEndpoint) return kAbsentPort;
    const PortMask bound = rules.bound_ports(sender);
    return bound.none() || bound.test(port) ? port : kAbsentPort;
}

}  // namespace

Saver::Saver(control::ControlThread& core, Store& store, const PortMap& ports, PortFiles files)
    : core_(core),
      store_(store),
      port_files_(std::move(files)),
      port_file_writer_(store.path()),
      subscription_(core, cursor_,
                    [&](auto& controller, auto& cursor) { restore(controller, cursor, ports); }) {
    write();
    writer_.emplace("state", [this] { return write() ? kInterval : kRespite; });
    syncer_.emplace("state-sync", [this] {
        sync();
        return kInterval;
    });
}

Saver::~Saver() {
    writer_.reset();
    syncer_.reset();
    write(true);
    sync();
}

void Saver::restore(control::Controller& controller, conntrack::ChangeLog::Cursor& cursor,
                    const PortMap& ports) {
    const Time start = steady_now();
    conntrack::Tables& tables = controller.tables();
    std::vector<conntrack::RecordId> restored;
    const std::size_t most = store_.records_at_most();
    bool has_renumbered = false;
    std::vector<SavedConnection> records;
    // Clearing the tables' pages would take a fifth of the time, so another core does it.
    constexpr std::size_t kAhead = 32768;
    std::atomic<std::size_t> progress = 0;
    std::jthread populator;
    const std::string group_damage =
        tables.replication ? group_files_.emplace(store_.path()).load(tables) : "";
    std::string damage = store_.load([&](auto saved, auto ids) {
        if (restored.empty() && !saved.empty()) reserve(tables, most);
        progress = restored.size();
        if (!populator.joinable() && restored.size() > kAhead) {
            populator = periodically("state-memory", std::chrono::milliseconds(2),
                                     [&] { populate(tables, std::min(progress + kAhead, most)); });
        }
        records.assign(saved.begin(), saved.end());
        for (SavedConnection& record : records) {
            if (record.kind == SavedConnection::Kind::connection)
                record.connection.port = port_of(record, ports, *tables.rules);
        }
        const auto results = conntrack::restore(tables, records);
        for (std::size_t i = 0; i < results.size(); ++i) {
            ids[i] = results[i].id;
            if (ids[i] != kNoRecord && records[i].connection.port != saved[i].connection.port) {
                cursor.mark(ids[i]);
                has_renumbered = true;
            }
            if (results[i].is_accepted && ids[i] != conntrack::kNoRecord)
                restored.push_back(ids[i]);
            if (results[i].is_accepted) continue;
            ++status_.refused;
            if (ids[i] != conntrack::kNoRecord) cursor.mark(ids[i]);
            const cm::Connection& connection = records[i].connection;
            if (records[i].kind == conntrack::SavedConnection::Kind::connection)
                tables.log.report({conntrack::Change::Kind::revoked, connection, connection.state});
        }
    });
    populator = {};
    damage += (damage.empty() || group_damage.empty() ? "" : "; ") + group_damage;
    for (const conntrack::RecordId id : restored) {
        if (!has_record(tables, id)) cursor.mark(id);  // a later record displaced it
    }
    // Until every record has its new number, no number may stand for a port. Emptying the file
    // needs no room on the disk.
    if (const auto names = store_.path().parent_path() / PortFiles::kNames; has_renumbered) {
        const int file =
            open(names.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (file >= 0) fsync(Descriptor(file, "open").get());
    }
    status_.restored = restored.size();
    status_.damage = damage;
    if (!damage.empty()) spdlog::error("damaged state: {}", damage);
    spdlog::info("restored {} connections and QPs in {:.3f} s", status_.restored,
                 to_seconds(steady_now() - start));
    if (status_.refused > 0)
        spdlog::warn("{} more are against the policy, or over --max-qps", status_.refused);
}

bool Saver::write(bool is_last) {
    // Under constant churn there is always more, and a caller of flush() must not wait for ever.
    const Time end = steady_now() + kRespite;
    const std::lock_guard lock(store_mutex_);
    try {
        const bool had_file = store_.file() != nullptr;
        store_.check_in_place();
        if (had_file && !store_.file())
            spdlog::warn("{} was deleted or replaced, and is written afresh",
                         store_.path().string());
    } catch (const std::system_error& error) {
        complain(error.what());
        return false;
    }
    if (store_.has_started_afresh()) {
        subscription_.resend_all();
        port_file_writer_.forget_written();
        if (group_files_) group_files_->forget_written();
    }
    std::unique_lock status_lock(status_mutex_);
    const PortFiles port_files = port_files_;
    status_lock.unlock();
    std::string port_failure;
    try {
        // On a disk that is nearly full, the records' file comes first.
        if (store_.file()) port_file_writer_.write_before_records(port_files);
    } catch (const std::system_error& error) {
        port_failure = error.what();  // which must not hold up the records' removals
    }
    std::optional<GroupFiles::Snapshot> group;
    if (group_files_)
        group =
            core_.call([&](auto& controller) { return group_files_->take(controller.tables()); });
    std::string failure;
    std::vector<conntrack::Update> updates;
    for (bool is_all = false; !is_all && steady_now() < end;) {
        is_all = subscription_.take(updates);
        store_.stage(updates);
        const bool is_due = store_.has_staged() || !store_.file();
        try {
            store_.write();
            if (is_all) port_file_writer_.write_after_records(port_files);
            if (is_all && group) group_files_->write(*group, is_last);
            failure.clear();
        } catch (const std::system_error& error) {
            failure = error.what();
            if (!store_.file()) break;
        }
        if (is_due) needs_sync_ = true;
    }
    complain(failure.empty() ? port_failure : failure);
    return store_.file() != nullptr;
}

void Saver::save(PortFiles files) {
    const std::lock_guard lock(status_mutex_);
    port_files_.names = std::move(files.names);
    port_files_.added = std::move(files.added);
}

void Saver::save_twins(std::string text) {
    const std::lock_guard lock(status_mutex_);
    port_files_.twins = std::move(text);
}

void Saver::sync() {
    if (!needs_sync_.exchange(false)) return;
    std::unique_lock lock(store_mutex_);
    const auto file = store_.file();
    lock.unlock();
    if (!file || fdatasync(file->get()) == 0) return;
    complain(std::system_error(errno, std::generic_category(), store_.path().string()).what());
    lock.lock();
    store_.discard();
}

std::string Saver::flush() {
    if (writer_->run_now() && syncer_->run_now()) return status().error;
    std::string error = hung(store_);
    spdlog::error("cannot save the state: {}", error);
    return error;
}

void Saver::complain(const std::string& error) {
    const std::lock_guard lock(status_mutex_);
    if (std::exchange(status_.error, error) == error) return;
    if (error.empty()) {
        spdlog::info("the state is being saved again");
    } else {
        spdlog::error("cannot save the state, so a restart would lose connections: {}", error);
    }
}

SaveStatus Saver::status() const {
    const bool is_stuck = writer_->is_stuck() || syncer_->is_stuck();
    const std::lock_guard lock(status_mutex_);
    SaveStatus saving = status_;
    if (is_stuck) saving.error = hung(store_);
    return saving;
}

}  // namespace rocegate::persist
