#include "ha/stations.hpp"

namespace rocegate::ha {

void Stations::note(const Station& station, Time now) {
    const std::lock_guard lock(mutex_);
    while (!by_position_.empty() && now - by_position_.begin()->second.second > kMemory) {
        positions_.erase(name_of(by_position_.begin()->second.first));
        by_position_.erase(by_position_.begin());
    }
    // A flood of new addresses must not push out the hosts that are known.
    if (positions_.size() == kMost && !positions_.contains(name_of(station))) return;
    by_position_.erase(std::exchange(positions_[name_of(station)], ++last_position_));
    by_position_.try_emplace(last_position_, station, now);
}

std::vector<Station> Stations::since(std::uint64_t& position, std::size_t most) const {
    const std::lock_guard lock(mutex_);
    std::vector<Station> stations;
    for (auto next = by_position_.upper_bound(position);
         next != by_position_.end() && stations.size() < most; ++next) {
        position = next->first;
        stations.push_back(next->second.first);
    }
    return stations;
}

}  // namespace rocegate::ha
