"""Groups of real gateways under faults. `check` fails if a group undoes what it has confirmed."""

import time
from contextlib import ExitStack

import pytest

from lab.group.checker import View, check
from lab.group.frames import REQUESTER
from lab.group.history import Connection
from lab.group.nemesis import both_ways
from lab.group.random import run_history
from lab.group.trial import TIMEOUT_SECONDS, Trial, Violation
from lab.process import wait_until

pytestmark = [pytest.mark.threads, pytest.mark.usefixtures("namespaces_allowed")]
ELECTION_SECONDS = 1.5  # long enough for a member to take over, if it is going to


def wait_for(condition, what):
    wait_until(condition, what, TIMEOUT_SECONDS)


def roles(trial):
    """The master, and then the others."""
    master, = trial.masters()
    return master, *trial.nemesis.others(master)


def revoke(trial, connection, member):
    assert trial.remove(connection, member).result()
    wait_for(lambda: len(connection.notified) == 2, "a DREQ to each host")


@pytest.mark.parametrize("fault", ["isolated", "frozen"])
def test_an_old_table_does_not_win_while_the_new_master_is_away(fault):
    with Trial("active", 3) as trial:
        old, second, third = roles(trial)
        revoked = trial.connect(old)
        time.sleep(1.2)  # a master's table counts as live only once it has served for a second
        with ExitStack() as absence:
            absence.enter_context(getattr(trial.nemesis, fault)(old))
            admitted = trial.connect(second, third, second)
            new, = set(trial.masters()) - {old}
            revoke(trial, revoked, new)
            with trial.nemesis.isolated(new):
                time.sleep(0.6)  # the last member misses its master, and has yet to take over
                absence.close()
                time.sleep(ELECTION_SECONDS)
        trial.check()
        assert admitted.is_in_use


@pytest.mark.parametrize("peers, how", [(1, "drop"), (2, "reject")],
                         ids=["one pair is cut", "a firewall rejects"])
def test_a_cut_around_the_master_loses_no_connection(peers, how):
    with Trial("active", 3) as trial:
        master, *others = roles(trial)
        with trial.nemesis.cut(both_ways(master, others[:peers]), how):
            time.sleep(ELECTION_SECONDS)
            wait_for(lambda: len(trial.group_of(master)["peers"]) == 2 - peers, "the cut to show")
            attempts = [trial.hosts.connect([path] * 3) for path in trial.site.numbers]
            attempts += [trial.connect(path) for path in trial.masters()]
        trial.check()
        assert any(each.is_connected for each in attempts)
        assert not any(each.was_ended_unasked for each in attempts)


def test_a_master_that_was_just_cut_off_confirms_nothing_that_is_undone():
    with Trial("active", 3) as trial:
        master, second, third = roles(trial)
        revoked = trial.connect(second)
        with trial.nemesis.isolated(master):
            trial.hosts.connect([master] * 3)
            trial.remove(revoked, master)
            trial.connect(second, third, second)
            assert set(trial.masters()) - {master}
            time.sleep(ELECTION_SECONDS)
        trial.check()


def test_a_member_that_was_cut_off_hands_in_a_teardown():
    with Trial("active", 3) as trial:
        master, second, apart = roles(trial)
        connection = trial.connect(master, second, apart)
        with trial.nemesis.isolated(apart):
            wait_for(lambda: "cut_off" in trial.group_of(apart)["problems"], "it to be cut off")
            trial.hosts.disconnect(connection, REQUESTER, [apart] * 2, tries_other_paths=False)
            wait_for(lambda: connection.is_ended, "the DREP")
        trial.check()


def test_hosts_are_told_though_the_link_of_the_req_is_down():
    with Trial("active", 3) as trial:
        master, second, unplugged = roles(trial)
        connection = trial.connect(unplugged, second, master)
        with trial.nemesis.link_down(unplugged, "left"):
            revoke(trial, connection, master)
        trial.check()


@pytest.mark.parametrize("restarted", [None, 0, 1],
                         ids=["both run on", "the first restarts", "the second restarts"])
def test_two_masters_that_meet_keep_the_connections_and_removals_of_both(restarted):
    with Trial("standby", 2) as trial:
        older = [trial.connect(0) for _ in range(3)]
        with trial.nemesis.isolated(1), trial.nemesis.segments_split(1):
            wait_for(lambda: trial.masters() == [0, 1], "two masters")
            newer = [trial.connect(master) for master in (0, 1)]
            for master in (0, 1):
                revoke(trial, older[master], master)
            if restarted is not None:
                with trial.nemesis.killed(restarted):
                    pass
                wait_for(lambda: trial.masters() == [0, 1], "two masters again")
        trial.check()
        assert all(each.is_in_use for each in [older[2], *newer])


@pytest.mark.parametrize("kind, seed", [("active", 1), ("standby", 6)])
def test_a_seeded_history(kind, seed):
    with Trial(kind, 3) as trial:
        run_history(trial, seed, rounds=1)
        totals = trial.history.totals()
        assert totals["faults"] > 0
        assert totals["confirmed removals"] + totals["teardowns by hosts"] > 0


@pytest.mark.plain_build
def test_the_check_fails_if_the_group_does_not_do_as_the_history_says():
    with Trial("standby", 2) as trial:
        trial.connect(trial.settle()).is_removed = True
        with pytest.raises(Violation, match=r"was removed, but members \[0, 1\] forward it"):
            trial.check()


@pytest.mark.plain_build
@pytest.mark.parametrize("history, open_qps, words", [
    ({}, {2}, "its hosts were not both told"),
    ({"is_ended": True, "closed_at": 1, "witnesses": {0}}, {2, 3}, "members [0] keep it")])
def test_the_checker_finds_a_lost_connection_and_a_kept_one(history, open_qps, words):
    [finding] = check(Connection(1, is_connected=True, **history), [View(open_qps, True, {})])
    assert words in finding.text
