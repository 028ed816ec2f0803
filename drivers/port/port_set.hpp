#pragma once

#include <map>
#include <memory>
#include <vector>

#include "drivers/eal/eal.hpp"
#include "drivers/eal/start_plan.hpp"
#include "drivers/kernel/quarantine.hpp"
#include "drivers/port/port.hpp"

namespace rocegate::drivers {

/// The EAL with its pools, and the ports that were opened at the start. It must outlive every port
/// that it has opened.
class PortSet {
public:
    using Ports = std::vector<std::unique_ptr<Port>>;

    /// `mbufs_held` is the most that a worker keeps at a time. Throws InputError.
    PortSet(const std::vector<PortSpec>& specs, const PortOptions& options, const EalOptions& eal,
            unsigned mbufs_held);
    ~PortSet();
    PortSet(const PortSet&) = delete;
    PortSet& operator=(const PortSet&) = delete;

    std::size_t size() const { return ports_.size(); }
    Port& operator[](std::size_t index) { return *ports_[index]; }
    const Port& operator[](std::size_t index) const { return *ports_[index]; }
    /// For a caller whose ports come and go.
    Ports take_ports() { return std::exchange(ports_, {}); }

    // For one thread at a time.
    /// Opens and starts one more port, or one again that has been closed. Throws InputError.
    std::unique_ptr<Port> open(const PortSpec& spec);
    void close(std::unique_ptr<Port> port);
    Quarantine& quarantine() { return quarantine_; }
    /// For the end of the program.
    static void close_all(Ports ports);

    /// For frames that the program makes itself.
    const Pool& own_pool() const { return *own_pool_; }
    /// Null unless the options ask for one.
    rte_mempool* shared_pool() const { return shared_pool_ ? shared_pool_->get() : nullptr; }
    /// Any thread may ask.
    std::uint64_t mbufs_in_use() const;

    const StartPlan& plan() const { return plan_; }

private:
    void open_all();
    std::unique_ptr<Port> make_port(const PortSpec& spec);
    const Pool& make_pool_for(Port& port);
    void make_shared_pool(std::uint64_t mbufs);

    StartPlan plan_;
    std::optional<Eal> eal_;
    IngressFilter filter_;
    Quarantine quarantine_{filter_};
    std::optional<Pool> own_pool_;
    std::optional<Pool> shared_pool_;
    std::map<std::string, Pool> pools_;  // of the ports that share none, by their names
    std::uint64_t spare_mbufs_ = 0;      // in the shared pool
    Ports ports_;
};

}  // namespace rocegate::drivers
