// Seeded histories of faults. After each, the group must keep every promise that it has made.
// HISTORIES=FIRST-LAST chooses the seeds.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "histories/workload.hpp"

namespace rocegate::test {
namespace {

using namespace std::chrono_literals;

class History {
public:
    History(bool is_active, std::uint64_t seed, Workload::Totals& totals)
        : site_(is_active, std::array{2, 3, 3, 3, 4}[seed % 5], seed), workload_(site_, totals) {}

    /// Returns what went wrong and the faults before it, or nothing.
    std::string run() {
        heal();
        for (int round = 0; round < 2 && failure_.empty(); ++round) {
            work(300ms);
            for (std::size_t faults = 1 + site_.below(6); faults > 0; --faults) {
                disturb();
                work(site_.below(4) == 0 ? site_.below(4000) * 1ms : site_.below(900) * 1ms);
            }
            heal();
        }
        return failure_.empty() ? "" : log_ + failure_ + describe_members();
    }

private:
    std::string describe_members() {
        std::string text;
        for (const Member& member : site_.members) {
            if (!member.process) continue;
            const conntrack::Tables& tables = member.process->controller().tables();
            text +=
                fmt::format("\nmaster {}, in step {}, version {}.{}, {} entries, {} teardowns",
                            member.process->is_master(), member.process->is_in_step(),
                            tables.replication->version.term, tables.replication->version.position,
                            tables.flows.size(), tables.connections.teardown_timers().size());
        }
        return text + (workload_.is_quiet() ? "" : "\nthe hosts are not done");
    }
    void note(const std::string& what) {
        log_ += fmt::format("{:7.3f} {}\n", to_seconds(site_.now - start_), what);
    }
    void check(std::size_t number, bool has_healed) {
        const std::string fault = workload_.check(*site_.members[number].process, has_healed);
        if (fault.empty() || !failure_.empty()) return;
        failure_ =
            fmt::format("{:7.3f} on member {}, {}", to_seconds(site_.now - start_), number, fault);
    }

    /// Merging would repair much by the time of the heal, so the set is checked all along: each of
    /// its members must have all that was confirmed.
    void step() {
        site_.step();
        workload_.step();
        if (!site_.is_active || site_.has_unclean_master || ++steps_ % 8 != 0) return;
        for (std::size_t number = 0; number < site_.members.size(); ++number) {
            const auto& process = site_.members[number].process;
            if (process &&
                std::ranges::count(site_.record.in_step, process->run_id(), &ha::MemberId::run) > 0)
                check(number, false);
        }
    }

    void work(Duration duration) {
        for (const Time end = site_.now + duration; site_.now < end && failure_.empty(); step()) {
            if (site_.below(10) == 0) workload_.act();
        }
    }

    std::size_t choose_victim() {
        const auto master = std::ranges::find_if(site_.members, [](const Member& each) {
            return each.process && each.process->is_master();
        });
        return master != site_.members.end() && site_.below(2) == 0
                   ? static_cast<std::size_t>(master - site_.members.begin())
                   : site_.below(site_.members.size());
    }

    void cut(std::size_t victim) {
        const std::size_t other = site_.below(site_.members.size());
        const std::size_t extent = site_.below(4);  // to or from one member, both, or all
        const auto path = static_cast<Site::Path>(site_.below(5) % 3);
        const std::size_t networks = site_.is_active ? 1 : 1 + site_.below(3);
        for (Site::Paths* paths : {&site_.management, &site_.segments}) {
            if ((networks & (paths == &site_.management ? 1U : 2U)) == 0) continue;
            for (std::size_t each = 0; each < site_.members.size(); ++each) {
                if (extent < 3 && each != other) continue;
                if (extent != 0) (*paths)[victim][each] = path;
                if (extent != 1) (*paths)[each][victim] = path;
            }
        }
        note(fmt::format("cut {} and {}: extent {}, path {}, networks {}", victim, other, extent,
                         static_cast<int>(path), networks));
    }

    void restart(std::size_t victim, bool stays_down) {
        Member& member = site_.members[victim];
        note(fmt::format("{} {}",
                         !member.process ? "start"
                         : stays_down    ? "kill"
                                         : "restart",
                         victim));
        if (!member.process) return site_.start(victim);
        // A member may lose its disk too, while the rest of the set has everything.
        const bool is_spare = site_.is_active && is_untouched_ && site_.below(2) == 0;
        site_.kill(victim);
        workload_.note_kill();
        if (is_spare) member.disk = {};
        if (!stays_down) site_.start(victim);
    }

    void disturb() {
        const std::size_t victim = choose_victim();
        Member& member = site_.members[victim];
        const auto toggle = [&](const char* name, bool& flag) {
            note(fmt::format("{} {}: {}", name, victim, flag = !flag));
        };
        switch (const std::size_t choice = site_.below(site_.is_active ? 15 : 11)) {
        case 0:
        case 1:
        case 2: restart(victim, choice != 0); break;
        case 3:
        case 4: toggle("frozen", member.is_frozen); break;
        case 5: toggle("drained", member.is_drained); break;
        case 6:
            for (Member& each : site_.members) each.is_link_down &= &each == &member;
            toggle("link down", member.is_link_down);
            break;
        case 7:
            site_.longest_delay = site_.below(150) * 1ms;
            note(fmt::format("delays up to {} s", to_seconds(site_.longest_delay)));
            break;
        case 11:
        case 12: toggle("cut from etcd", member.is_cut_from_etcd); break;
        case 13: toggle("etcd down, not", site_.is_etcd_down); break;
        case 14:
            if (site_.below(4) != 0) return;
            note("the record is deleted");
            site_.delete_record();
            break;
        default: cut(victim);
        }
        is_untouched_ = false;
    }

    bool has_settled() {
        std::size_t masters = 0;
        for (const Member& member : site_.members) {
            Process& process = *member.process;
            masters += process.is_master() ? 1 : 0;
            if ((!process.is_master() && !process.is_in_step()) ||
                !process.controller().tables().connections.teardown_timers().empty())
                return false;
        }
        return masters == 1 && workload_.is_quiet();
    }

    void heal() {
        if (!failure_.empty()) return;
        note("heal");
        site_.management = site_.segments = {};
        site_.is_etcd_down = false;
        site_.longest_delay = {};
        for (std::size_t number = 0; number < site_.members.size(); ++number) {
            Member& member = site_.members[number];
            member.is_frozen = member.is_drained = member.is_link_down = member.is_cut_from_etcd =
                false;
            if (!member.process) site_.start(number);
        }
        const Time end = site_.now + 10s;
        for (Time unsettled = site_.now; failure_.empty() && site_.now < unsettled + 400ms;
             step()) {
            if (!has_settled()) unsettled = site_.now;
            if (site_.now > end) failure_ = "the group does not settle";
        }
        for (std::size_t number = 0; number < site_.members.size(); ++number) check(number, true);
        site_.has_unclean_master = false;
        is_untouched_ = true;
    }

    Site site_;
    Workload workload_;
    Time start_ = site_.now;
    std::size_t steps_ = 0;
    bool is_untouched_ = false;  // since the last heal
    std::string log_;
    std::string failure_;
};

void run_histories(bool is_active) {
    unsigned long first = 1;
    unsigned long last = 2000;
    if (const char* seeds = std::getenv("HISTORIES")) {
        char* rest = nullptr;
        first = std::strtoul(seeds, &rest, 10);
        last = *rest == '-' ? std::strtoul(rest + 1, nullptr, 10) : first;
    }
    Workload::Totals totals;
    for (std::size_t seed = first, failures = 0; seed <= last && failures < 3; ++seed) {
        const std::string failure = History(is_active, seed, totals).run();
        EXPECT_TRUE(failure.empty()) << "seed " << seed << ":\n" << failure;
        failures += failure.empty() ? 0 : 1;
    }
    fmt::print(
        "{} histories: {} checks of a kept connection, {} removals confirmed and {} not, {} "
        "teardowns by hosts, {} requests refused\n",
        last - first + 1, totals.kept, totals.removed, totals.unconfirmed, totals.ended_by_hosts,
        totals.refused);
    EXPECT_GT(totals.kept, 10 * (last - first));
    EXPECT_GE(totals.removed, last - first);
}

TEST(Histories, AnActiveGroupNeverUndoesWhatItConfirmed) {
    run_histories(true);
}

TEST(Histories, AGroupWithStandbysKeepsTheConnectionsAndRemovalsOfEveryMaster) {
    run_histories(false);
}

}  // namespace
}  // namespace rocegate::test
