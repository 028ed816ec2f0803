#pragma once

#include <mutex>
#include <thread>

#include "analysis/analyser.hpp"
#include "analysis/copy_filter.hpp"
#include "analysis/other_traffic.hpp"
#include "datapath/digest_queue.hpp"
#include "policy/policy.hpp"
#include "runtime/flow_status.hpp"

namespace rocegate::runtime {

/// Analyses the workers' digests on a thread of its own.
class FlowWatch {
public:
    using PolicySource = std::function<std::shared_ptr<const policy::Policy>()>;

    FlowWatch(std::vector<datapath::DigestQueue*> queues, std::size_t capacity,
              PolicySource policy);

    /// Gives `read` the analysis, up to date. The analysis waits meanwhile.
    template <typename Read>
    auto read(Read read) {
        ++readers_;
        const std::lock_guard lock(mutex_);
        --readers_;
        for (std::size_t taken = 1, left = datapath::DigestQueue::kSlots * queues_.size();
             taken > 0 && left > 0; left -= std::min(left, taken))
            taken = take_some();
        if (copy_filter_) copy_filter_->flush();
        return read(std::as_const(analyser_));
    }
    FlowStatus status();
    analysis::OtherTraffic other_traffic();
    /// The frames that were not read as RoCEv2 and may have carried RDMA.
    std::map<wire::OtherTransport, std::uint64_t> other_transports() const;

private:
    void follow(const std::stop_token& stop);
    std::size_t take_some();
    void take_other_flows(datapath::DigestQueue& queue);
    std::unique_ptr<analysis::CopyFilter> make_copy_filter(std::size_t capacity);

    std::vector<datapath::DigestQueue*> queues_;
    std::mutex mutex_;
    std::atomic<unsigned> readers_{0};  // that wait for the mutex, which is not fair
    analysis::Analyser analyser_;
    analysis::OtherTraffic others_;
    std::unique_ptr<analysis::CopyFilter> copy_filter_;  // only in a tap
    std::jthread thread_;
};

}  // namespace rocegate::runtime
