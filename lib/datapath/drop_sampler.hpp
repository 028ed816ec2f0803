#pragma once

#include <array>

#include "base/port_index.hpp"
#include "base/token_bucket.hpp"
#include "datapath/identities.hpp"
#include "datapath/result.hpp"
#include "datapath/ring.hpp"

struct rte_mbuf;

namespace rocegate::datapath {

/// A frame that was dropped, or in monitor mode would have been.
struct Drop {
    Time time;
    Result result;
    PortIndex port;
    bool was_forwarded;
};

struct DropSample : Drop {
    std::uint32_t size;
    std::array<std::uint8_t, wire::kMaxFrameBytes> bytes;

    std::span<const std::uint8_t> kept() const {
        return std::span(bytes).first(std::min<std::size_t>(size, bytes.size()));
    }
};

/// Passes copies of a worker's drops to a management thread, at a rate that is limited for each
/// tenant, so that one cannot crowd out the rest.
class DropSampler {
public:
    static constexpr std::uint32_t kUsualRate = 10;

    // For the worker.
    /// `tenant` is kNoEndpoint if the sender is unknown. Such frames have a bucket for each port
    /// and reason.
    void offer(const rte_mbuf* frame, const Result& result, Identity tenant, PortIndex port,
               bool was_forwarded, Time now) {
        TokenBucket& bucket = buckets_[tenant != policy::kNoEndpoint
                                           ? share_of(tenant)
                                           : policy::kMaxEndpoints + port * kVerdicts.size() +
                                                 index_of(result.verdict)];
        if (bucket.take(now, kUsualRate)) copy(frame, {now, result, port, was_forwarded});
    }

    // For the one thread that reads them.
    bool pop(DropSample& sample) { return samples_.pop(sample); }

private:
    static constexpr unsigned kCapacity = 2047;

    void copy(const rte_mbuf* frame, const Drop& drop);

    PagedArray<TokenBucket> buckets_{policy::kMaxEndpoints + kMaxPorts * kVerdicts.size()};
    Ring<DropSample> samples_{kCapacity};
};

}  // namespace rocegate::datapath
