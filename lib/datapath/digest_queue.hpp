#pragma once

#include "base/relaxed.hpp"
#include "datapath/other_frames.hpp"
#include "datapath/ring.hpp"
#include "wire/cm_message.hpp"
#include "wire/digest.hpp"

namespace rocegate::datapath {

/// Takes digests from one worker to the thread that analyses them. Both work in its slots, which
/// saves the two copies that a Ring would make.
class DigestQueue {
public:
    static constexpr std::size_t kSlots = 1U << 16U;

    explicit DigestQueue(bool is_of_mirror) : has_copies(is_of_mirror) {}

    // For the worker.
    bool has_room_for(std::size_t count) {
        if (written_ + count > known_read_ + kSlots)
            known_read_ = read_.load(std::memory_order_acquire);
        return written_ + count <= known_read_ + kSlots;
    }
    wire::Digest& add() {
        __builtin_prefetch(&slots_[(written_ + 32) % kSlots], 1);
        return slots_[written_++ % kSlots];
    }
    void publish() { published_.store(written_, std::memory_order_release); }

    // For the reader.
    /// Some of the digests that are waiting.
    std::span<const wire::Digest> peek() const {
        const std::uint64_t read = read_.load(std::memory_order_relaxed);
        const std::uint64_t waiting = published_.load(std::memory_order_acquire) - read;
        return {&slots_[read % kSlots], std::min<std::size_t>(waiting, kSlots - read % kSlots)};
    }
    void release(std::size_t count) { read_.fetch_add(count, std::memory_order_release); }

    /// One for each digest that says it has one.
    Ring<wire::CmMessage> messages{4096};
    /// Frames for which there was no room.
    Counter missed;
    OtherFrames others;
    /// Whether one frame may come several times, as it does from a mirror.
    const bool has_copies;

private:
    PagedArray<wire::Digest> slots_{kSlots};
    alignas(kCacheLine) std::uint64_t written_ = 0;
    std::uint64_t known_read_ = 0;
    alignas(kCacheLine) std::atomic<std::uint64_t> published_{0};
    alignas(kCacheLine) std::atomic<std::uint64_t> read_{0};
};

}  // namespace rocegate::datapath
