"""Seeded histories. The seed decides the faults and the work, but not the processes' timing."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from random import Random
from typing import NamedTuple

from lab.group.frames import REQUESTER, RESPONDER
from lab.group.nemesis import both_ways
from lab.group.site import ETCD
from lab.group.trial import Trial
from lab.segments import SIDES

# Some end before any member notices, and some outlast every timeout of the protocol.
_PAUSES = (0.05, 0.2, 0.5, 1, 1.5, 2.5, 3.5)
_ROUND_SECONDS = 5
_MOST_FAULTS = 3  # at one time


class _Fault(NamedTuple):
    subject: str | None  # it can suffer only one fault at a time
    begin: Callable[[], AbstractContextManager[None]]


def size_for(seed: int) -> int:
    return Random(f"size {seed}").choice((2, 3, 3))


def run_history(trial: Trial, seed: int, rounds: int = 3, has_faults: bool = True) -> None:
    plan, work = Random(f"faults {seed}"), Random(f"work {seed}")
    for _ in range(rounds):
        # This shows that every path works, and leaves something for the faults to harm.
        for path in [*trial.site.numbers] * 3:
            trial.connect(path)
        _run_round(trial, plan, work, has_faults)
        trial.check()


def _run_round(trial: Trial, plan: Random, work: Random, has_faults: bool) -> None:
    """Each step begins or ends a fault. An exception repairs nothing, since the site goes too."""
    current: list[tuple[str | None, ExitStack]] = []
    seconds_left: float = _ROUND_SECONDS
    while seconds_left > 0:
        if current and plan.random() < len(current) / _MOST_FAULTS:
            current.pop(plan.randrange(len(current)))[1].close()
        elif has_faults:
            busy = {subject for subject, _ in current if subject}
            fault = plan.choice([each for each in _faults(trial, plan) if each.subject not in busy])
            current.append((fault.subject, ExitStack()))
            current[-1][1].enter_context(fault.begin())
        pause = plan.choice(_PAUSES)
        seconds_left -= pause
        _work(trial, work, pause)
    plan.shuffle(current)
    for _, repair in current:
        repair.close()


def _faults(trial: Trial, plan: Random) -> list[_Fault]:
    """Those that could come next, all around one member, which is most often a master."""
    nemesis = trial.nemesis
    anyone, prefers_master = plan.choice(trial.site.numbers), plan.random() < 0.5
    member = next(iter(trial.masters()), anyone) if prefers_master else anyone
    others = nemesis.others(member)
    peer, how, side = plan.choice(others), plan.choice(("drop", "reject")), plan.choice(SIDES)
    around = both_ways(member, others)
    one_way = plan.choice([[(member, peer)], [(peer, member)], around[::2], around[1::2]])
    process = f"member {member}"
    faults = [
        _Fault(process, lambda: nemesis.killed(member)),
        _Fault(process, lambda: nemesis.stopped(member)),
        _Fault(process, lambda: nemesis.frozen(member)),
        _Fault(process, lambda: nemesis.drained(member)),
        _Fault(f"link {member}", lambda: nemesis.link_down(member, side)),
        _Fault(None, lambda: nemesis.isolated(member, how)),
        _Fault(None, lambda: nemesis.cut(both_ways(member, [peer]), how)),
        _Fault(None, lambda: nemesis.cut(one_way, how))]
    if trial.site.etcd:
        faults += [
            _Fault("etcd", nemesis.etcd_killed),
            _Fault("etcd", nemesis.etcd_frozen),
            _Fault(None, lambda: nemesis.cut(both_ways(member, [ETCD]), how)),
            _Fault(None, lambda: nemesis.cut(around, how))]
    if not trial.site.is_active:
        faults += [
            _Fault(None, lambda: nemesis.segments_split(member)),
            _Fault(None, lambda: nemesis.announcements_cut(around)),
            _Fault(None, lambda: nemesis.announcements_cut(one_way))]
    return faults


def _work(trial: Trial, work: Random, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        paths = work.choices(trial.site.numbers, k=3)
        if work.random() < 0.5:  # a handshake over several paths seldom gets through a cut
            paths = paths[:1] * 3
        in_use = [each for each in trial.history.connected() if each.is_in_use]
        masters = trial.masters()
        action = work.random()
        if action < 0.2 and in_use and masters:
            trial.remove(work.choice(in_use), work.choice(masters))
        elif 0.2 <= action < 0.35 and in_use:
            trial.hosts.disconnect(work.choice(in_use), work.choice((REQUESTER, RESPONDER)),
                                   paths[:2])
        else:
            trial.hosts.connect(paths)
        time.sleep(work.uniform(0, 0.08))
