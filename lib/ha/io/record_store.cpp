#include "ha/io/record_store.hpp"

#include <absl/strings/numbers.h>

#include "base/json.hpp"
#include "base/text.hpp"
#include "ha/io/sockets.hpp"

namespace rocegate::ha {

namespace {

/// A member of etcd that hangs must leave time to ask another.
constexpr Duration kEtcdTimeout = std::chrono::seconds(1);
constexpr std::size_t kLongestRecord = 16384;

std::string folder_of(const fleet::Location& location) {
    return location.key + "/groups";
}

/// A run has 64 bits, which many readers of JSON would round.
std::string text_of(Run run) {
    return fmt::format("{:016x}", run);
}

Run run_in(const Json& text) {
    Run run = 0;
    if (!absl::SimpleHexAtoi(text.get<std::string>(), &run)) throw InputError("it has a bad run");
    return run;
}

std::string value_of(const GroupRecord& record, const std::vector<std::string>& members) {
    Json in_step = Json::array();
    for (const MemberId& member : record.in_step) {
        in_step.push_back({{"listen", to_string(member.address)},
                           {"guid", member.guid.to_string()},
                           {"run", text_of(member.run)}});
    }
    return to_line({{"term", record.term},
                    {"master", text_of(record.master)},
                    {"in_step", in_step},
                    {"members", members}});
}

GroupRecord record_in(const Json& json) {
    GroupRecord record{json.at("term").get<std::uint64_t>(), run_in(json.at("master"))};
    for (const Json& member : json.at("in_step")) {
        const auto guid = wire::Guid::parse(member.at("guid").get<std::string>());
        if (!guid) throw InputError("it has a bad GUID");
        record.in_step.push_back({run_in(member.at("run")), *guid,
                                  parse_address(member.at("listen").get<std::string>())});
    }
    if (record.term == 0 || std::ranges::count(record.in_step, record.master, &MemberId::run) != 1)
        throw InputError("it has no master");
    return record;
}

}  // namespace

void check_access_to_records(const fleet::Location& location) {
    fleet::Etcd etcd(location);
    etcd.set_time_limit(kEtcdTimeout);
    const std::string folder = folder_of(location);
    etcd.list(folder, {.wants_values = false});
    // etcd checks the rights for a write even if its condition does not hold.
    etcd.put(folder + '/', "", std::numeric_limits<fleet::Revision>::max());
}

RecordStore::RecordStore(const fleet::Location& location, const std::vector<SyncAddress>& members,
                         Deliver deliver)
    : etcd_(location), folder_(folder_of(location)), deliver_(std::move(deliver)) {
    for (const SyncAddress& member : members) members_.push_back(to_string(member));
    std::ranges::sort(members_);
    key_ = folder_ + '/' + members_.front();
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void RecordStore::ask(const EtcdRequest& request) {
    const std::lock_guard lock(mutex_);
    request_ = request;
    asked_.notify_one();
}

std::string RecordStore::key() const {
    const std::lock_guard lock(mutex_);
    return key_;
}

void RecordStore::run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "etcd-group");
    etcd_.stop_with(stop);
    etcd_.set_time_limit(kEtcdTimeout);
    for (std::unique_lock lock(mutex_);
         asked_.wait(lock, stop, [&] { return request_.has_value(); }); lock.lock()) {
        const EtcdRequest request = std::exchange(request_, std::nullopt).value();
        lock.unlock();
        try {
            deliver_(request.write ? write(*request.write, request.revision) : read());
        } catch (const std::exception& error) {
            deliver_({error.what()});
        }
    }
}

/// The list of members may differ between them while it is being changed, so any shared address
/// marks the record as this group's.
EtcdAnswer RecordStore::read() {
    EtcdAnswer answer;
    std::string found;
    fleet::Revision newest = 0;
    for (const auto& [name, item] : etcd_.list(folder_, {}).items) {
        const std::string key = folder_ + '/' + name;
        newest = std::max(newest, item.revision);
        const Json json =
            item.value.size() > kLongestRecord ? Json() : Json::parse(item.value, nullptr, false);
        const Json listed = json.is_object() ? json.value("members", Json()) : Json();
        const bool is_ours = key == key_ || std::ranges::any_of(members_, [&](const auto& member) {
                                 return std::count(listed.begin(), listed.end(), member) > 0;
                             });
        if (!is_ours) continue;
        if (!found.empty()) {
            throw InputError(
                "the keys {} and {} both name members of this group; correct --ha-peer, or delete "
                "the key that is out of date",
                quote(found), quote(key));
        }
        found = key;
        try {
            answer = {{}, record_in(json), item.revision};
        } catch (const std::exception& error) {
            throw InputError("the key {} is not a group's record: {}; delete it", quote(key),
                             error.what());
        }
    }
    folder_revision_ = newest;
    const std::lock_guard lock(mutex_);
    if (!found.empty()) key_ = found;
    return answer;
}

EtcdAnswer RecordStore::write(const GroupRecord& record, fleet::Revision revision) {
    fleet::Etcd::Transaction transaction{.keys_at = {{key_, revision}},
                                         .writes = {{key_, value_of(record, members_)}}};
    // A member with another list might be making the group's record under another key.
    if (revision == 0) transaction.folders_not_written_after = {{folder_, folder_revision_}};
    const fleet::Etcd::Outcome outcome = etcd_.commit(transaction);
    return outcome.is_written ? EtcdAnswer{{}, record, outcome.revision} : read();
}

}  // namespace rocegate::ha
