#include <set>
#include <thread>

#include "admin/history.hpp"
#include "base/text.hpp"
#include "fleet/bundle.hpp"
#include "fleet/confirmation.hpp"
#include "fleet/mirror.hpp"

namespace rocegate::admin {

using fleet::Etcd;

namespace {

/// Two changes that add the same claim write the same one of these keys, so only one of them
/// succeeds. Others seldom meet.
constexpr Fingerprint kGuardKeys = 16'384;

class EtcdStore : public Store {
public:
    explicit EtcdStore(const fleet::Location& location)
        : key_(location.key), user_(location.credentials.user), etcd_(location), mirror_(key_) {}

    void read_all(bool needs_parts) override;
    bool read_changed(std::int64_t mark, std::size_t most) override;
    void read_none() override;
    bool read_part(const std::string& name) override {
        Etcd::Item item = get(part_key(name));
        if (item.revision == 0) return set_part(name, std::nullopt);
        return set_part(name, policy::PartInput{std::move(item.value), item.revision});
    }

    policy::Base base() override { return fleet::base_in(base_, key_); }
    Text base_text() const override {
        return base_.revision != 0 ? Text(base_.value) : std::nullopt;
    }
    policy::PartSet no_parts() const override { return fleet::Mirror::parts_under(key_); }
    std::int64_t mark() const override { return base_.as_of; }
    Revision revision() override;

    std::optional<Revision> commit(const Change& change) override;
    Enforcement await(Revision wanted, const std::string& part, const Wait& wait) override {
        return fleet::await_gateways(etcd_, key_, has_erased_ ? 0 : wanted, part, wait);
    }

    Text load(Folder folder, const std::string& name) override {
        Etcd::Item item = get(key_of(folder, name));
        return item.revision != 0 ? Text(std::move(item.value)) : std::nullopt;
    }
    void save(Folder folder, const std::string& name, const Text& text) override {
        ask([&] { etcd_.commit({.writes = {{key_of(folder, name), text}}}); });
    }
    std::map<Revision, std::string> records() override;
    bool begin_indexing() override;
    void end_indexing() noexcept override try {
        etcd_.revoke(std::exchange(lease_, 0));
    } catch (const std::exception&) {
        // The lease runs out by itself.
    }
    bool is_directory() const override { return false; }

private:
    void ask(absl::FunctionRef<void()> job);
    Etcd::Item get(const std::string& key, Etcd::Wanted wanted = Etcd::Wanted::value) {
        Etcd::Item item;
        ask([&] { item = etcd_.get(key, wanted); });
        return item;
    }
    std::string part_key(const std::string& name) const {
        return fleet::Mirror::folder_of(key_) + '/' + name;
    }
    std::string folder_of(Folder folder) const { return key_ + "/changes/" + name_of(folder); }
    std::string key_of(Folder folder, const std::string& name) const {
        return folder_of(folder) + '/' + name;
    }

    Etcd::Transaction transaction_for(const Change& change, bool may_record) const;
    std::optional<Revision> commit_with_record(const Change& change);
    std::optional<Revision> commit_without_record(const Change& change);
    /// Returns whether some attempt got no answer, and so may have taken effect.
    bool send(const Etcd::Transaction& transaction, Etcd::Outcome& outcome);
    Revision erase_from_full(const Change& change);
    void trim(Folder folder, std::size_t kept);

    std::string key_;
    std::optional<std::string> user_;
    Etcd etcd_;
    fleet::Mirror mirror_;
    Etcd::Item base_;
    std::optional<Revision> whole_revision_;  // if the last read was of everything
    bool has_parts_ = false;
    bool has_member_ = false;
    bool has_erased_ = false;
    bool may_record_ = true;
    fleet::Lease lease_ = 0;
};

void EtcdStore::ask(absl::FunctionRef<void()> job) {
    fleet::retry_while_unavailable([&] {
        if (!std::exchange(has_member_, false)) etcd_.choose_member(key_);
        job();
        has_member_ = true;
    });
}

void EtcdStore::read_all(bool needs_parts) {
    ask([&] { mirror_.refresh(etcd_, needs_parts); });
    base_ = {mirror_.value(), mirror_.version().base, mirror_.as_of()};
    whole_revision_ = mirror_.version().revision();
    has_parts_ = mirror_.has_parts();
    set_parts(mirror_.parts());
}

bool EtcdStore::read_changed(std::int64_t mark, std::size_t most) {
    whole_revision_.reset();
    Etcd::Listing changed;
    ask([&] {
        base_ = etcd_.get(key_);
        // One more is the folder's own key.
        changed = etcd_.list(fleet::Mirror::folder_of(key_), {base_.as_of, mark, true, most + 2});
    });
    policy::PartInputs inputs;
    for (auto& [name, item] : changed.items) {
        if (!name.empty()) inputs[name] = {std::move(item.value), item.revision};
    }
    // A mark may have been copied from another cluster.
    if (inputs.size() > most || mark > base_.as_of) return false;
    has_parts_ = true;
    set_parts(std::move(inputs));
    return true;
}

void EtcdStore::read_none() {
    base_ = get(key_, Etcd::Wanted::revision);
    if (base_.revision == 0) base();  // which says what is missing
    set_parts({});
}

Revision EtcdStore::revision() {
    if (whole_revision_) return *whole_revision_;
    fleet::LatestRevision head;
    ask([&] { head = latest_revision_of(etcd_, key_, false); });
    return head.revision;
}

Etcd::Transaction EtcdStore::transaction_for(const Change& change, bool may_record) const {
    Etcd::Transaction transaction;
    const std::string guards = key_ + "/changes/claims/";
    const bool is_narrow = change.guard == Change::Guard::claims && may_record &&
                           change.claims.size() < Etcd::Transaction::kMostInOne;
    if (change.guard != Change::Guard::own_parts) transaction.keys_at = {{key_, base_.revision}};
    if (is_narrow) {
        transaction.keys_not_written_after = {{guards, base_.as_of}};
        std::set<Fingerprint> numbers;
        for (const Fingerprint claim : change.claims) numbers.insert(claim % kGuardKeys);
        for (const Fingerprint number : numbers) {
            transaction.keys_not_written_after.emplace_back(guards + std::to_string(number),
                                                            base_.as_of);
            transaction.writes.emplace_back(guards + std::to_string(number), "");
        }
    } else if (change.guard != Change::Guard::own_parts) {
        if (has_parts_)
            transaction.folders_not_written_after = {{fleet::Mirror::folder_of(key_), base_.as_of}};
        if (may_record) transaction.writes.emplace_back(guards, "");
    }
    if (change.base) transaction.writes.emplace_back(key_, change.base);
    for (const auto& [name, text] : change.parts) {
        // The folder's condition covers a change of many parts.
        if (change.guard != Change::Guard::everything || change.parts.size() == 1)
            transaction.keys_at.emplace_back(part_key(name),
                                             part(name) != nullptr ? part(name)->written : 0);
        transaction.writes.emplace_back(part_key(name), text);
    }
    // The folder's own key gives a removal a revision too.
    if (!change.parts.empty()) transaction.writes.emplace_back(part_key(""), "");
    if (transaction.writes.size() >= Etcd::Transaction::kMostWrites)
        throw InputError(
            "that would change {} parts, which is more than etcd takes at once; do it in steps",
            change.parts.size());
    return transaction;
}

/// Its conditions let a transaction succeed only once, so it can be sent again.
bool EtcdStore::send(const Etcd::Transaction& transaction, Etcd::Outcome& outcome) {
    int attempts = 0;
    ask([&] {
        ++attempts;
        outcome = etcd_.commit(transaction);
    });
    return attempts > 1;
}

std::optional<Revision> EtcdStore::commit_with_record(const Change& change) {
    const Record record(change, *this, user_);
    for (const auto& [name, text] : record.long_texts) save(Folder::texts, name, text);
    Etcd::Transaction transaction = transaction_for(change, true);
    const std::string record_key = key_of(Folder::history, record.name);
    transaction.keys_at.emplace_back(record_key, 0);
    transaction.writes.emplace_back(record_key, record.text);
    Etcd::Outcome outcome{};
    if (send(transaction, outcome) && !outcome.is_written) {
        outcome.revision = get(record_key, Etcd::Wanted::revision).revision;
        outcome.is_written = outcome.revision != 0;
    }
    if (!outcome.is_written) {
        for (const auto& [name, text] : record.long_texts) save(Folder::texts, name, std::nullopt);
        return std::nullopt;
    }
    trim(Folder::history, kRecordsKept);
    if (!record.long_texts.empty()) trim(Folder::texts, kLongTextsKept);
    return outcome.revision;
}

std::optional<Revision> EtcdStore::commit_without_record(const Change& change) {
    Etcd::Outcome outcome{};
    if (send(transaction_for(change, false), outcome) && !outcome.is_written &&
        !change.is_removal) {
        // The write may have taken effect and been revoked, so it must not be made again.
        throw InputError(
            "etcd did not answer the write, and the policy has changed since; look at the policy, "
            "and repeat the command if it is still needed");
    }
    if (!outcome.is_written) return std::nullopt;
    warn(
        fmt::format("the change is not in the history, since this user may not write the prefix {}",
                    quote(key_ + "/changes/")));
    return outcome.revision;
}

Revision EtcdStore::erase_from_full(const Change& change) {
    Revision last = 0;
    for (const auto& each : change.parts)
        ask([&] { last = etcd_.erase(part_key(each.first)).revision; });
    has_erased_ = true;
    warn(
        fmt::format("gateways apply the removal, but cannot report it until etcd has space, and it "
                    "is not in the history; {}",
                    fleet::kCureForFullEtcd));
    return last;
}

std::optional<Revision> EtcdStore::commit(const Change& change) try {
    std::optional<Revision> written;
    try {
        if (may_record_) written = commit_with_record(change);
    } catch (const fleet::EtcdDenied&) {
        may_record_ = false;
    }
    if (!may_record_) written = commit_without_record(change);
    if (!written) return std::nullopt;
    for (const auto& [name, text] : change.parts)
        set_part(name, text ? std::optional(policy::PartInput{*text, *written}) : std::nullopt);
    return written;
} catch (const fleet::EtcdFull&) {
    if (!change.is_removal ||
        std::ranges::any_of(change.parts, [](const auto& each) { return each.second.has_value(); }))
        throw;
    return erase_from_full(change);
}

/// It deletes in batches, since finding the oldest is work for etcd.
void EtcdStore::trim(Folder folder, std::size_t kept) try {
    if (etcd_.count(folder_of(folder)) <= kept + kept / 50) return;
    auto items = etcd_.list(folder_of(folder), {.wants_values = false}).items;
    std::ranges::sort(items, {}, [](const auto& each) { return each.second.revision; });
    Etcd::Transaction transaction;
    for (std::size_t i = 0; i + kept < items.size() && i < Etcd::Transaction::kMostWrites; ++i)
        transaction.writes.emplace_back(key_of(folder, items[i].first), std::nullopt);
    if (!transaction.writes.empty()) etcd_.commit(transaction);
} catch (const fleet::EtcdError&) {
    // The change is stored, and the next one trims.
}

std::map<Revision, std::string> EtcdStore::records() {
    std::map<Revision, std::string> all;
    ask([&] {
        for (auto& [name, item] : etcd_.list(folder_of(Folder::history), {}).items)
            all[item.revision] = std::move(item.value);
    });
    return all;
}

bool EtcdStore::begin_indexing() {
    constexpr std::chrono::seconds kLongest(10);
    const std::string key = key_of(Folder::index, "lock");
    bool is_own = false;
    ask([&] {
        if (etcd_.get(key, Etcd::Wanted::revision).revision != 0) return;
        if (lease_ == 0 || !etcd_.keep_alive(lease_)) lease_ = etcd_.grant(kLongest);
        is_own = etcd_.put(key, "", 0, lease_).is_written;
    });
    // A key that was copied from elsewhere has no lease, and would stay for ever.
    for (const Time end = steady_now() + kLongest;
         !is_own && get(key, Etcd::Wanted::revision).revision != 0; is_own = steady_now() >= end)
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return is_own;
}

}  // namespace

std::unique_ptr<Store> open_etcd_store(const fleet::Location& location) {
    return std::make_unique<EtcdStore>(location);
}

}  // namespace rocegate::admin
