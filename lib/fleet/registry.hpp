#pragma once

// The status reports of the gateways that follow one key. They are stored under KEY/gateways/.

#include <functional>
#include <map>
#include <thread>

#include "fleet/etcd.hpp"

namespace rocegate::fleet {

class Follower;

struct Report {
    std::string name;
    std::string release;
    std::string commit;
    std::string role;
    std::string mode;
    Revision revision = 0;
    Revision refused_revision = 0;
    std::vector<std::string> problems;
    /// The revision at which each was written, by its name.
    std::map<std::string, Revision> refused_parts;
    /// As in PolicyStatus.
    Revision as_of = 0;
    std::size_t part_keys = 0;
};

nlohmann::ordered_json to_json(const Report& report);

/// Returns the reports, sorted by name.
std::vector<Report> read_registry(Etcd& etcd, const std::string& key);

/// A thread that keeps this gateway's report up to date, under a lease that ends with it. It
/// reports at once when the follower has loaded, since a job may be waiting for that.
std::jthread keep_reporting(Follower& follower, std::function<Report()> read);

}  // namespace rocegate::fleet
