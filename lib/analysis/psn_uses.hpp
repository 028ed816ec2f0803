#pragma once

#include "analysis/holes.hpp"
#include "wire/digest.hpp"

namespace rocegate::analysis {

/// What the latest PSNs of a requester were used for. A retransmission uses them for the same.
class PsnUses {
public:
    void add(const wire::Digest& request) { uses_[request.psn() % kKept] = use_of(request); }
    /// The range may grow once the MTU is known.
    void add_read(PsnRange range) {
        read_ = range;
        for (std::uint32_t i = 0; i < kKept && range.contains(range.first + i); ++i)
            uses_[(range.first + i) % kKept] = {};
    }
    /// To be called before the READ's PSNs come round again.
    void forget_read_before(std::uint32_t psn) {
        if (is_before(read_.end, psn)) read_ = {psn, psn};
    }

    const PsnRange& latest_read() const { return read_; }
    bool is_other_than_read(std::uint32_t psn) const {
        const Use& use = uses_[psn % kKept];
        return use.is_of(psn) && (use.operation & (wire::kSend | wire::kWrite)) != 0;
    }

    /// A program may change a buffer that is still being sent, so other content alone proves
    /// nothing until the first use has been acknowledged.
    bool is_reused_by(const wire::Digest& request, bool is_acknowledged) const {
        const bool is_read = request.operation() == wire::kRead;
        if (read_.contains(request.psn())) return !is_read;
        const Use& first = uses_[request.psn() % kKept];
        if (!first.is_of(request.psn())) return false;
        const Use second = use_of(request);
        return first.operation != second.operation || first.size != second.size ||
               (is_acknowledged && first.content != second.content &&
                !request.has(wire::Digest::kLacksPayload));
    }

private:
    static constexpr std::uint32_t kKept = 8;

    struct Use {
        std::uint32_t psn : 24 = 0;
        std::uint32_t operation : 8 = 0;
        std::uint16_t size = 0;
        std::uint16_t content = 0;

        bool is_of(std::uint32_t other) const { return operation != 0 && psn == other; }
    };

    static Use use_of(const wire::Digest& request) {
        return {request.psn() & wire::kPsnMask, request.operation(), request.payload_size,
                request.content};
    }

    std::array<Use, kKept> uses_{};
    PsnRange read_;
};

}  // namespace rocegate::analysis
