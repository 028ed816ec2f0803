#pragma once

#include <vector>

#include "wire/digest.hpp"

namespace rocegate::analysis {

/// The PFC and 802.3x frames that stop traffic, by their senders.
class Pauses {
public:
    struct Sender {
        wire::Mac mac;
        Time first;
        Time last;
        std::uint64_t frames = 0;
        std::uint32_t priorities = 0;  // a bit for each, and Digest::kWholeLink
    };

    /// A link has two ends, so only a capture of very many links can reach the limit.
    void add(const wire::Digest& pause) {
        constexpr std::size_t kMostSenders = 256;
        auto sender = std::ranges::find(senders_, pause.source_mac, &Sender::mac);
        if (sender == senders_.end()) {
            if (senders_.size() == kMostSenders) return;
            sender = senders_.insert(sender, {pause.source_mac, pause.time, pause.time});
        }
        sender->last = std::max(sender->last, pause.time);
        ++sender->frames;
        sender->priorities |= pause.detail;
    }

    const std::vector<Sender>& senders() const { return senders_; }

private:
    std::vector<Sender> senders_;
};

}  // namespace rocegate::analysis
