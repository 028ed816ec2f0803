#include "histories/site.hpp"

namespace rocegate::test {

using namespace std::chrono_literals;

Site::Site(bool all_forward, std::size_t size, std::uint64_t seed)
    : is_active(all_forward), random(seed), members(size) {
    for (std::size_t number = 0; number < size; ++number) {
        members[number].priority = static_cast<std::uint8_t>(below(2));
        start(number);
    }
}

ha::SyncAddress Site::address_of(std::size_t number) {
    return {{}, static_cast<std::uint16_t>(number + 1)};
}

void Site::start(std::size_t number) {
    Member& member = members[number];
    const ha::Rank rank{member.priority, {number + 1}, random() | 1U};
    member.process = std::make_unique<Process>(*this, number, rank, member.disk);
}

void Site::kill(std::size_t number) {
    Member& member = members[number];
    const conntrack::TableVersion earlier = member.disk.version;
    member.disk = member.process->save();
    // The version is saved less often than the records, but the first is saved at once.
    if (earlier.term != 0 && below(3) == 0) member.disk.version = earlier;
    for (auto& [id, link] : links_) {
        for (const Link::End& end : link.ends) {
            if (end.member == number && end.is_open && end.run != 0) send(number, id, {});
        }
    }
    member.process.reset();
    member.is_frozen = member.is_drained = false;
}

void Site::step() {
    now += kStep;
    while (!events_.empty() && events_.begin()->first <= now)
        events_.extract(events_.begin()).mapped()();
    for (auto next = links_.begin(); next != links_.end();) {
        auto& [id, link] = *next;
        for (const std::size_t from : {0, 1}) carry(id, link, from);
        next = link.ends[0].is_open || link.ends[1].is_open ? std::next(next) : links_.erase(next);
    }
    for (const Member& member : members) {
        if (member.is_running()) member.process->run();
    }
}

void Site::later(Duration delay, std::function<void()> event) {
    events_.emplace(now + delay, std::move(event));
}

ha::LinkId Site::connect(std::size_t from, const ha::SyncAddress& to) {
    links_[++last_link_] = {{Link::End{from, members[from].process->run_id()}, {to.port - 1U, 0}}};
    return last_link_;
}

void Site::send(std::size_t from, ha::LinkId link, Bytes message) {
    const auto found = links_.find(link);
    if (found == links_.end()) return;
    Link::End& end = found->second.ends[found->second.ends[0].member == from ? 0 : 1];
    if (!end.is_open) return;
    end.is_open = !message.empty();
    end.sent.emplace_back(now + delay(), std::move(message));
}

Process* Site::process_at(const Link::End& end) {
    Process* process = members[end.member].process.get();
    return end.is_open && process != nullptr && process->run_id() == end.run ? process : nullptr;
}

void Site::reset(ha::LinkId id, Link::End& end) {
    if (Process* process = process_at(end))
        process->inbox.emplace_back([this, id](auto& node) { node.note_closed(id, "reset", now); });
    end.is_open = false;
    end.sent.clear();
}

/// Like TCP, it keeps what a cut path does not take, and delivers it when the path is back.
void Site::carry(ha::LinkId id, Link& link, std::size_t from) {
    Link::End& sender = link.ends[from];
    Link::End& receiver = link.ends[1 - from];
    for (; !sender.sent.empty() && sender.sent.front().first <= now; sender.sent.pop_front()) {
        const Path path = management[sender.member][receiver.member];
        const bool is_way_back_open = management[receiver.member][sender.member] == Path::open;
        if (path == Path::rejects) return reset(id, sender);
        if (path == Path::drops || (receiver.run == 0 && !is_way_back_open)) return;
        if (receiver.run == 0 && members[receiver.member].process)
            receiver.run = members[receiver.member].process->run_id();
        Process* process = process_at(receiver);
        if (process == nullptr) {
            receiver.is_open = false;
            if (is_way_back_open) reset(id, sender);
            return;
        }
        if (sender.sent.front().second.empty()) return reset(id, receiver);
        process->inbox.emplace_back([this, id, message = std::move(sender.sent.front().second)](
                                        auto& node) { node.receive(id, message, now); });
    }
}

void Site::announce(std::size_t from, const ha::Announcement& announcement) {
    constexpr std::size_t kMostQueued = 64;
    for (std::size_t to = 0; to < members.size(); ++to) {
        const bool has_links = !members[from].is_link_down && !members[to].is_link_down;
        const bool arrives = is_active ? management[from][to] == Path::open
                                       : segments[from][to] == Path::open && has_links;
        if (to == from || !arrives) continue;
        later(delay(), [this, to, announcement] {
            Process* process = members[to].process.get();
            if (process != nullptr && process->announcements.size() < kMostQueued)
                process->announcements.push_back({announcement, true});
        });
    }
}

void Site::apply(const ha::EtcdRequest& request) {
    if (!request.write || request.revision != revision_) return;
    has_unclean_master |=
        std::ranges::count(record.in_step, request.write->master, &ha::MemberId::run) == 0;
    record = *request.write;
    revision_ = ++last_revision_;
}

void Site::delete_record() {
    record = {};
    revision_ = 0;
}

void Site::ask_etcd(std::size_t from, const ha::EtcdRequest& request) {
    const auto answer = [this, from, run = members[from].process->run_id()](ha::EtcdAnswer what) {
        Process* process = members[from].process.get();
        if (process == nullptr || process->run_id() != run) return;
        process->inbox.emplace_back([this, what](auto& node) { node.take(what, now); });
    };
    const auto is_reached = [this, from] {
        return !is_etcd_down && !members[from].is_cut_from_etcd;
    };
    later(delay(), [=, this] {
        if (!is_reached()) {
            // A request that has timed out may still take effect, and much later.
            if (below(2) == 0) later(below(3000) * 1ms, [=, this] { apply(request); });
            return later(below(2) * 1s, [=] { answer({"no answer"}); });
        }
        apply(request);
        later(delay(), [=, result = ha::EtcdAnswer{{}, record, revision_}] {
            answer(is_reached() ? result : ha::EtcdAnswer{"no answer"});
        });
    });
}

}  // namespace rocegate::test
