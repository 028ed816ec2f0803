#pragma once

// A group's members with their real tables and protocol, on a simulated clock, network and etcd.

#include <deque>
#include <map>
#include <random>

#include "conntrack/snapshot.hpp"
#include "control/offline.hpp"
#include "forward/pairs.hpp"
#include "ha/election.hpp"
#include "ha/node.hpp"
#include "test/unit/support/hosts.hpp"

namespace rocegate::test {

inline constexpr Duration kStep = std::chrono::milliseconds(5);
inline constexpr std::size_t kMostMembers = 4;

class Site;

/// What outlives a member's process.
struct Disk {
    std::vector<conntrack::SavedConnection> records;
    std::vector<conntrack::Tombstone> removals;
    conntrack::TableVersion version;
};

/// One run of a member.
class Process final : public ha::Network {
public:
    using OnVerdict = std::function<void(Verdict)>;

    Process(Site& site, std::size_t number, ha::Rank rank, const Disk& disk);
    ~Process() override;
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;

    /// One turn of each of its threads.
    void run();
    /// Takes a CM message from the wire.
    void punt(const Bytes& frame, PortIndex port, OnVerdict on_verdict);
    bool passes(const Bytes& data_frame);
    Disk save();

    bool is_master() const { return node_->progress().is_master; }
    bool forwards() const;
    bool is_in_step() const { return node_->progress().in_step_with != 0; }
    ha::Run run_id() const { return rank_.run; }
    const ha::Node& node() const { return *node_; }
    control::Controller& controller() { return gateway_.controller(); }

    ha::LinkId connect(const ha::SyncAddress& address) override;
    void send(ha::LinkId link, Bytes message) override;
    void close(ha::LinkId link) override;
    void announce(const ha::Announcement& announcement) override;
    void ask_etcd(const ha::EtcdRequest& request) override;

    /// What has come for it. It waits there while the process is frozen.
    std::deque<std::function<void(ha::Node&)>> inbox;
    std::deque<ha::ReceivedAnnouncement> announcements;

private:
    struct Held {
        Bytes buffer;
        datapath::PuntedPacket punted;
        OnVerdict on_verdict;
    };

    void elect();

    Site& site_;
    std::size_t number_;
    ha::Rank rank_;
    forward::Pairs pairs_{2};
    control::Offline gateway_;
    ha::MacTable macs_{pairs_};
    std::deque<Held> held_;
    std::optional<ha::Election> election_;
    std::optional<ha::Node> node_;
    bool has_forwarded_ = false;
};

struct Member {
    std::uint8_t priority = 0;
    std::unique_ptr<Process> process;  // null while it is down
    Disk disk;
    bool is_frozen = false;
    bool is_drained = false;
    bool is_link_down = false;
    bool is_cut_from_etcd = false;

    bool is_running() const { return process && !is_frozen; }
};

class Site {
public:
    enum class Path : std::uint8_t { open, drops, rejects };
    using Paths = std::array<std::array<Path, kMostMembers>, kMostMembers>;  // by sender, receiver

    Site(bool all_forward, std::size_t size, std::uint64_t seed);
    ~Site() { members.clear(); }
    Site(const Site&) = delete;
    Site& operator=(const Site&) = delete;

    void step();
    void start(std::size_t number);
    void kill(std::size_t number);
    /// As an operator who deletes the key does.
    void delete_record();
    std::size_t below(std::size_t bound) { return random() % bound; }

    static ha::SyncAddress address_of(std::size_t number);

    // For the processes.
    ha::LinkId connect(std::size_t from, const ha::SyncAddress& to);
    /// An empty message closes the link.
    void send(std::size_t from, ha::LinkId link, Bytes message);
    void announce(std::size_t from, const ha::Announcement& announcement);
    void ask_etcd(std::size_t from, const ha::EtcdRequest& request);

    const bool is_active;
    std::mt19937_64 random;
    Time now{std::chrono::hours(1)};
    std::vector<Member> members;
    Paths management{};
    Paths segments{};  // which carry the announcements of a group with standbys
    bool is_etcd_down = false;
    Duration longest_delay{};
    /// Takes each frame that a member has made and sent.
    std::function<void(const Bytes&)> on_own_frame;

    ha::GroupRecord record;
    /// A member has taken over that was not in the set, so it may lack what was confirmed.
    bool has_unclean_master = false;

private:
    struct Link {
        struct End {
            std::size_t member;
            ha::Run run;  // 0 until the connection is accepted
            bool is_open = true;
            std::deque<std::pair<Time, Bytes>> sent;
        };
        std::array<End, 2> ends;  // the client's first
    };

    Process* process_at(const Link::End& end);
    void carry(ha::LinkId id, Link& link, std::size_t from);
    void reset(ha::LinkId id, Link::End& end);
    void apply(const ha::EtcdRequest& request);
    void later(Duration delay, std::function<void()> event);
    Duration delay() { return Duration(below(longest_delay.count() + 1)); }

    std::map<ha::LinkId, Link> links_;
    ha::LinkId last_link_ = 0;
    std::multimap<Time, std::function<void()>> events_;
    std::int64_t revision_ = 0;  // of the record
    std::int64_t last_revision_ = 0;
};

}  // namespace rocegate::test
