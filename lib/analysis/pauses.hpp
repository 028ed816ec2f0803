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
        std::uint64_t quanta = 0;           // each is the time of 512 bits
        std::uint32_t priorities = 0;       // a bit for each, and Digest::kWholeLink
        std::optional<std::uint32_t> port;  // of a gateway in line
    };

    /// In line, a host can forge any MAC but not its port, so there each port is one sender.
    void add(const wire::Digest& pause) {
        constexpr std::size_t kMostSenders = 256;
        const auto port = pause.scope != 0 ? std::optional(pause.scope - 1) : std::nullopt;
        auto sender = port ? std::ranges::find(senders_, port, &Sender::port)
                           : std::ranges::find(senders_, pause.source_mac, &Sender::mac);
        if (sender == senders_.end()) {
            if (senders_.size() == kMostSenders)
                senders_.erase(std::ranges::min_element(senders_, {}, &Sender::last));
            sender = senders_.insert(senders_.end(),
                                     {.first = pause.time, .last = pause.time, .port = port});
        }
        sender->mac = pause.source_mac;
        sender->last = std::max(sender->last, pause.time);
        ++sender->frames;
        sender->quanta += pause.payload_size;
        sender->priorities |= pause.detail;
    }

    const std::vector<Sender>& senders() const { return senders_; }

private:
    std::vector<Sender> senders_;
};

}  // namespace rocegate::analysis
