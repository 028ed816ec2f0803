#include "mgmt/saved_twins.hpp"

#include "base/error.hpp"
#include "base/periodic.hpp"
#include "drivers/kernel/twin.hpp"
#include "mgmt/state_file.hpp"

namespace rocegate::mgmt {

namespace {

using TwinEntry = std::pair<std::string, std::vector<wire::Prefix>>;

constexpr Duration kTwinInterval = std::chrono::milliseconds(250);

TwinEntry twin_entry_of(const Json& item) {
    TwinEntry entry{item.at("port").get<std::string>(), {}};
    for (const auto& text : item.at("addresses").get<std::vector<std::string>>()) {
        const auto prefix = wire::Prefix::parse(text);
        if (!prefix) throw InputError("{} is no address", quote(text));
        entry.second.push_back(*prefix);
    }
    return entry;
}

}  // namespace

SavedTwins::SavedTwins(const std::filesystem::path& folder, const runtime::PortTable& ports,
                       persist::Saver& saver)
    : ports_(ports), saver_(saver) {
    for (TwinEntry& entry :
         read_state_file<TwinEntry>(folder / persist::PortFiles::kTwins, twin_entry_of))
        pending_.insert(std::move(entry));
    keep_up();
    thread_ = periodically("state-twins", kTwinInterval, [this] { keep_up(); });
}

SavedTwins::~SavedTwins() {
    thread_ = {};
    try {
        keep_up();
    } catch (const std::exception& error) {
        spdlog::error("the twins' latest addresses are not saved: {}", error.what());
    }
}

void SavedTwins::restore(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
        const auto saved = pending_.extract(name);
        if (!saved) continue;
        try {
            drivers::Twin::restore_addresses(name, saved.mapped());
        } catch (const std::system_error& error) {
            spdlog::error("port {}: its twin lacks saved addresses: {}", quote(name), error.what());
        }
    }
}

void SavedTwins::keep_up() {
    const std::vector<std::string> present = ports_.names();
    const std::vector<std::string> wired = ports_.wired_names();
    std::erase_if(pending_,
                  [&](const auto& each) { return std::ranges::count(present, each.first) == 0; });
    restore(wired);
    ByPort all = pending_;
    try {
        all.merge(drivers::Twin::addresses_of(wired));
    } catch (const std::system_error& error) {
        return spdlog::debug("the twins' addresses are saved next time: {}", error.what());
    }
    Json list = Json::array();
    for (const auto& [port, addresses] : all) {
        std::vector<std::string> texts(addresses.size());
        std::ranges::transform(addresses, texts.begin(), &wire::Prefix::to_string);
        list.push_back({{"port", port}, {"addresses", texts}});
    }
    saver_.save_twins(to_line(list) + "\n");
}

}  // namespace rocegate::mgmt
