#pragma once

#include <array>
#include <list>
#include <span>
#include <utility>

namespace rocegate::datapath {

/// The queues that a worker polls. If there are many, it polls the idle ones only in a sweep, so
/// that hundreds of idle ports do not slow the busy ones.
template <typename Queue>
class PollList {
public:
    struct Entry {
        template <typename... Arguments>
        explicit Entry(Arguments&&... arguments) : queue(std::forward<Arguments>(arguments)...) {}

        Queue queue;
        bool was_busy = false;  // since the latest sweep
    };
    /// Another thread makes and frees these, since a worker must not.
    using Entries = std::list<Entry>;

    void add(Entries& entries) {
        all_.splice(all_.end(), entries);
        busy_count_ = kTooMany;
    }
    template <typename Matches>
    void take_out(Entries& taken, Matches matches) {
        for (auto next = all_.begin(); next != all_.end();) {
            const auto entry = next++;
            if (matches(entry->queue)) taken.splice(taken.end(), all_, entry);
        }
        busy_count_ = kTooMany;
    }

    /// `visit` returns whether the queue had work, and so does this.
    template <typename Visit>
    bool poll(bool is_sweep, Visit visit) {
        if (all_.size() <= kFew) return poll_all(visit);
        if (is_sweep || busy_count_ == kTooMany) return sweep(visit);
        bool has_worked = false;
        for (Entry* entry : std::span(busy_).first(busy_count_)) {
            if (visit(entry->queue)) has_worked = entry->was_busy = true;
        }
        return has_worked;
    }
    template <typename Visit>
    bool poll_all(Visit visit) {
        bool has_worked = false;
        for (Entry& entry : all_) has_worked |= visit(entry.queue);
        return has_worked;
    }
    template <typename Visit>
    void for_each(Visit visit) {
        for (Entry& entry : all_) visit(entry.queue);
    }

private:
    static constexpr std::size_t kFew = 8;
    static constexpr std::size_t kTooMany = 64;

    template <typename Visit>
    bool sweep(Visit visit) {
        bool has_worked = false;
        busy_count_ = 0;
        for (Entry& entry : all_) {
            const bool is_busy = visit(entry.queue);
            has_worked |= is_busy;
            if ((std::exchange(entry.was_busy, is_busy) || is_busy) && busy_count_ < kTooMany)
                busy_[busy_count_++] = &entry;
        }
        return has_worked;
    }

    Entries all_;
    std::size_t busy_count_ = kTooMany;
    std::array<Entry*, kTooMany> busy_{};
};

}  // namespace rocegate::datapath
