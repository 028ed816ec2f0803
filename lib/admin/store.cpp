#include "admin/store.hpp"

#include <random>
#include <thread>

#include "fleet/mirror.hpp"
#include "policy/toml_policy.hpp"

namespace rocegate::admin {

std::unique_ptr<Store> Store::open(const std::string& name, const fleet::Credentials& credentials,
                                   bool to_write) {
    return fleet::Location::is_url(name) ? open_etcd_store({name, credentials})
                                         : open_directory_store(name, to_write);
}

const policy::PartInput* Store::part(const std::string& name) const {
    const auto found = parts_.find(name);
    return found == parts_.end() ? nullptr : &found->second;
}

bool Store::set_part(const std::string& name, std::optional<policy::PartInput> input) {
    if (!input) return parts_.erase(name) > 0;
    const bool is_same = parts_.contains(name) && parts_[name].written == input->written;
    parts_[name] = std::move(*input);
    return !is_same;
}

const char* Store::name_of(Folder folder) {
    constexpr std::array kNames{"history", "texts", "index"};
    return kNames.at(static_cast<std::size_t>(folder));
}

void Store::retry(absl::FunctionRef<bool()> attempt) {
    constexpr std::chrono::seconds kLongest(60);
    constexpr unsigned kMostRounds = 8;
    std::minstd_rand random(std::random_device{}());
    unsigned rounds = 1;
    for (const Time end = steady_now() + kLongest; steady_now() < end;) {
        const Time start = steady_now();
        if (attempt()) return;
        // Writers that pause for different times do not meet again.
        std::this_thread::sleep_for((steady_now() - start) *
                                    static_cast<int>(random() % (16UL * rounds)) / 8);
        rounds = std::min(2 * rounds, kMostRounds);
    }
    throw InputError("other writers came first for {} s; nothing was changed", kLongest.count());
}

std::shared_ptr<const policy::Policy> load_policy(const std::string& name,
                                                  const fleet::Credentials& credentials) {
    if (!fleet::Location::is_url(name)) return policy::load_policy(name);
    const auto store = open_etcd_store({name, credentials});
    store->read_all(false);
    return policy::compose_all(store->base(), store->no_parts(), store->parts());
}

}  // namespace rocegate::admin
