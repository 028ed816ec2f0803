#include <absl/strings/numbers.h>

#include <set>
#include <thread>

#include "admin/history.hpp"
#include "base/durable.hpp"
#include "base/text.hpp"
#include "fleet/directory_registry.hpp"
#include "policy/policy_directory.hpp"

namespace rocegate::admin {

namespace fs = std::filesystem;

namespace {

class DirectoryStore : public Store {
public:
    DirectoryStore(fs::path directory, bool to_write)
        : directory_(std::move(directory)), to_write_(to_write) {}

    void read_all(bool /*needs_parts*/) override {
        // Files get their times from a clock that lags by a few milliseconds.
        mark_ = wall_now() - std::chrono::milliseconds(50);
        read_base();
        set_parts(listing().read_all());
    }
    bool read_changed(std::int64_t mark, std::size_t most) override {
        const WallTime time{WallTime::duration(mark)};
        // After the clock was set back, new files would seem old.
        if (time > wall_now()) return false;
        const auto names = listing().changed_since(time);
        if (names.size() > most) return false;
        read_base();
        set_parts({});
        for (const std::string& name : names) read_part(name);
        return true;
    }
    void read_none() override {
        listing().base_file();
        set_parts({});
    }
    bool read_part(const std::string& name) override {
        return set_part(name, listing().read(name));
    }

    policy::Base base() override { return policy::parse_base(base_, listing().base_file()); }
    Text base_text() const override { return base_; }
    policy::PartSet no_parts() const override { return policy::parts_in(directory_); }
    std::int64_t mark() const override { return mark_.time_since_epoch().count(); }
    Revision revision() override { return policy::revision_of(directory_); }

    std::optional<Revision> commit(const Change& change) override;
    void release() override {
        listing_.reset();
        lock_.reset();
    }
    Enforcement await(Revision revision, const std::string& part, const Wait& wait) override;

    Text load(Folder folder, const std::string& name) override {
        return policy::read_if_present(path_of(folder) / name);
    }
    void save(Folder folder, const std::string& name, const Text& text) override;
    std::map<Revision, std::string> records() override;
    bool is_directory() const override { return true; }

private:
    policy::DirectoryListing& listing() {
        if (!lock_) lock_ = policy::lock_directory(directory_, to_write_);
        return listing_ ? *listing_ : listing_.emplace(directory_);
    }
    void read_base() { base_ = read_text_file(listing().base_file()); }
    fs::path path_of(Folder folder) const {
        return directory_ / policy::kChangesFolder / name_of(folder);
    }
    /// Returns false if a removal has to do without.
    bool record(const Change& change, Revision next);
    void trim(Revision newest) const;
    void ask_for_reload();

    fs::path directory_;
    bool to_write_;
    std::optional<Descriptor> lock_;
    std::optional<policy::DirectoryListing> listing_;
    std::string base_;
    WallTime mark_;
    /// The number of this command's last request for a reload, or why it has none.
    std::int64_t request_ = 0;
    std::string request_error_;
};

void DirectoryStore::save(Folder folder, const std::string& name, const Text& text) try {
    // Whoever may change the policy may also add to its history.
    for (const fs::path& path : {path_of(folder).parent_path(), path_of(folder)}) {
        if (create_directory(path)) copy_access(directory_, path);
    }
    if (text)
        return replace_file(path_of(folder) / name, path_of(folder).parent_path() / "draft", *text,
                            listing().base_file());
    fs::remove(path_of(folder) / name);
} catch (const std::system_error& error) {
    throw InputError("{}: cannot write: {}", path_of(folder).string(), error.code().message());
}

bool DirectoryStore::record(const Change& change, Revision next) try {
    const Record record(change, *this, std::nullopt);
    for (const auto& [name, text] : record.long_texts) save(Folder::texts, name, text);
    save(Folder::history, std::to_string(next), record.text);
    return true;
} catch (const InputError& error) {
    if (!change.is_removal) throw;
    warn(fmt::format("the removal is not in the history: {}", error.what()));
    return false;
}

std::optional<Revision> DirectoryStore::commit(const Change& change) {
    // The record comes first, so that a rollback can undo whatever a crash leaves.
    const Revision next = revision() + 1;
    const bool is_recorded = record(change, next);

    bool has_written = false;
    try {
        for (const bool is_kept : {false, true}) {
            for (const auto& [name, text] : change.parts) {
                if (text.has_value() != is_kept) continue;
                listing().write(name, text);
                has_written = true;
                read_part(name);
            }
        }
    } catch (const InputError&) {
        if (is_recorded && !has_written) save(Folder::history, std::to_string(next), std::nullopt);
        throw;
    }
    if (change.asks_for_reload) ask_for_reload();
    trim(next);
    return is_recorded ? next : next - 1;
}

void DirectoryStore::trim(Revision newest) const {
    std::error_code ignored;
    fs::remove(path_of(Folder::history) / std::to_string(newest - Revision{kRecordsKept}), ignored);
    std::set<std::pair<fs::file_time_type, fs::path>> texts;
    for (const auto& entry : fs::directory_iterator(path_of(Folder::texts), ignored))
        texts.emplace(entry.last_write_time(ignored), entry.path());
    for (; texts.size() > kLongTextsKept; texts.erase(texts.begin()))
        fs::remove(texts.begin()->second, ignored);
}

void DirectoryStore::ask_for_reload() try {
    const fs::path& base = listing().base_file();
    // The file may have been lost, so the number must also be above any that a gateway has.
    request_ = policy::last_reload_request(directory_) + 1;
    for (const auto& [gateway, held] : fleet::survey_directory(directory_, 0, "").gateways)
        request_ = std::max(request_, held + 1);
    // Gateways look for its creation, which works even if the disk has no room for the number.
    const fs::path path = directory_ / policy::kReloadFile;
    fs::remove(path);
    if (!(std::ofstream(path) << request_ << '\n' << std::flush))
        throw std::system_error(errno, std::generic_category());
    copy_access(base, path);
} catch (const std::system_error& error) {
    request_error_ =
        fmt::format("cannot write {}: {}; reload each gateway",
                    (directory_ / policy::kReloadFile).string(), error.code().message());
    warn(request_error_);
}

std::map<Revision, std::string> DirectoryStore::records() {
    listing();
    std::map<Revision, std::string> all;
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(path_of(Folder::history), absent)) {
        if (Revision number = 0; absl::SimpleAtoi(entry.path().filename().string(), &number))
            all[number] = read_text_file(entry.path());
    }
    return all;
}

Enforcement DirectoryStore::await(Revision /*revision*/, const std::string& part,
                                  const Wait& wait) {
    using State = Enforcement::State;
    // The part may have been changed by hand, or by a command that asks for no reload.
    if (request_ == 0) ask_for_reload();
    if (!request_error_.empty()) return {State::unconfirmed, request_error_};
    release();
    for (const Time end = steady_now() + from_seconds(wait.timeout);;
         std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
        const fleet::DirectorySurvey survey = fleet::survey_directory(directory_, request_, part);
        const std::size_t done = std::ranges::count_if(
            survey.gateways, [&](const auto& each) { return each.second >= request_; });
        const std::size_t all = std::max(survey.gateways.size(), wait.expected);
        if (done == all && survey.is_part_refused)
            return {State::refused,
                    "a gateway refuses the part, or cannot read it; its log says why"};
        if (done == all) return {};
        if (survey.is_policy_refused)
            return {State::unconfirmed, "a gateway refuses the whole policy; its log says why"};
        if (steady_now() >= end)
            return {State::unconfirmed,
                    fmt::format("after {} s, only {} of {} gateways on this machine have it",
                                wait.timeout, done, all)};
    }
}

}  // namespace

std::unique_ptr<Store> open_directory_store(const std::string& directory, bool to_write) {
    return std::make_unique<DirectoryStore>(directory, to_write);
}

}  // namespace rocegate::admin
