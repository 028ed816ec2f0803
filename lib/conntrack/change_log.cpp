#include "conntrack/change_log.hpp"

namespace rocegate::conntrack {

void ChangeLog::Cursor::mark(RecordId id, Sequence sequence) {
    if (id >= is_marked_.size()) is_marked_.resize(2 * (id + std::size_t{1}));
    if (is_marked_[id]) return;
    is_marked_[id] = true;
    marked_.emplace_back(id, sequence);
    is_behind_.store(true, std::memory_order_relaxed);
}

void ChangeLog::rewind(Cursor& cursor, RecordId end) {
    cursor.unvisited_ = end;
    cursor.is_behind_ = true;
}

void ChangeLog::take(Cursor& cursor, std::size_t most, std::vector<RecordId>& changed,
                     std::vector<RecordId>& visited) const {
    auto& marked = cursor.marked_;
    for (; !marked.empty() && changed.size() < most; marked.pop_front())
        cursor.is_marked_[changed.emplace_back(marked.front().first)] = false;
    while (cursor.unvisited_ > 0 && changed.size() + visited.size() < most)
        visited.push_back(--cursor.unvisited_);
    cursor.is_behind_ = !marked.empty() || cursor.unvisited_ > 0;
}

}  // namespace rocegate::conntrack
