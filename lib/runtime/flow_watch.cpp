#include "runtime/flow_watch.hpp"

#include "analysis/rows.hpp"

namespace rocegate::runtime {

FlowWatch::FlowWatch(std::vector<datapath::DigestQueue*> queues, std::size_t capacity,
                     PolicySource policy)
    : queues_(std::move(queues)),
      analyser_(capacity,
                [source = std::move(policy)](const analysis::Hosts& hosts) {
                    const auto current = source();
                    return current ? analysis::owner_in(*current, hosts) : 0;
                }),
      copy_filter_(make_copy_filter(capacity)),
      thread_([this](const std::stop_token& stop) { follow(stop); }) {}

std::unique_ptr<analysis::CopyFilter> FlowWatch::make_copy_filter(std::size_t capacity) {
    if (queues_.empty() || !queues_.front()->has_copies) return nullptr;
    return std::make_unique<analysis::CopyFilter>(
        capacity, [this](const wire::Digest& digest, const wire::CmMessage* message,
                         analysis::Place) { analyser_.add(digest, message); });
}

void FlowWatch::follow(const std::stop_token& stop) {
    // Workers leave their slots alone meanwhile, and a queue lasts some milliseconds at full speed.
    constexpr Duration kNap = std::chrono::microseconds(200);
    while (!stop.stop_requested()) {
        std::size_t taken = 0;
        if (readers_ == 0) {
            const std::lock_guard lock(mutex_);
            taken = take_some();
        }
        if (taken == 0) std::this_thread::sleep_for(kNap);
    }
}

/// Takes from the queue that has the oldest digest, up to the time of the next queue's. A request
/// then comes before its answer, whichever workers have had the two.
std::size_t FlowWatch::take_some() {
    constexpr std::size_t kMostAtOnce = 1024;
    datapath::DigestQueue* oldest = nullptr;
    std::span<const wire::Digest> digests;
    Time limit = Time::max();
    for (datapath::DigestQueue* queue : queues_) {
        take_other_flows(*queue);
        auto waiting = queue->peek();
        if (waiting.empty()) continue;
        if (digests.empty() || waiting.front().time < digests.front().time) {
            std::swap(digests, waiting);
            oldest = queue;
        }
        if (!waiting.empty()) limit = std::min(limit, waiting.front().time);
    }
    if (oldest == nullptr) return 0;
    std::size_t count = 0;
    wire::CmMessage message;
    for (; count < std::min(digests.size(), kMostAtOnce) && digests[count].time <= limit; ++count) {
        const bool has_message =
            digests[count].has(wire::Digest::kHasMessage) && oldest->messages.pop(message);
        if (copy_filter_) {
            copy_filter_->add(digests[count], has_message ? &message : nullptr, 0);
        } else {
            analyser_.add(digests[count], has_message ? &message : nullptr);
        }
    }
    oldest->release(count);
    return count;
}

void FlowWatch::take_other_flows(datapath::DigestQueue& queue) {
    wire::OtherFlow flow;
    for (unsigned left = queue.others.flows.size(); left > 0 && queue.others.flows.pop(flow);
         --left)
        others_.add(flow);
}

analysis::OtherTraffic FlowWatch::other_traffic() {
    return read([this](const analysis::Analyser&) { return others_; });
}

std::map<wire::OtherTransport, std::uint64_t> FlowWatch::other_transports() const {
    std::map<wire::OtherTransport, std::uint64_t> counts;
    for (const datapath::DigestQueue* queue : queues_) {
        for (std::size_t i = 0; i < wire::kOtherTransports; ++i) {
            if (const std::uint64_t count = queue->others.by_transport.at(i).get(); count > 0)
                counts[static_cast<wire::OtherTransport>(i)] += count;
        }
    }
    counts.erase(wire::OtherTransport::none);
    return counts;
}

FlowStatus FlowWatch::status() {
    FlowStatus status = read([](const analysis::Analyser& analyser) {
        return FlowStatus{analyser.totals(), analyser.directions().size(), analyser.untracked()};
    });
    for (const datapath::DigestQueue* queue : queues_)
        status.missed += queue->missed.get() + queue->others.missed.get();
    return status;
}

}  // namespace rocegate::runtime
