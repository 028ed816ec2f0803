"""What was done to a group, and what its hosts and its operator saw."""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from lab.group.frames import RESPONDER, qpn_of


@dataclass
class Connection:
    number: int
    is_connected: bool = False  # its REP has reached the requester
    admitted_by: int | None = None  # the member that passed that REP
    is_refused: bool = False
    is_checked: bool = False  # so every member has known it
    notified: set[int] = field(default_factory=set)  # the hosts that a gateway told of its end
    may_be_removed: bool = False
    is_removed: bool = False  # a master has confirmed it
    closed_at: float | None = None  # when a host first sent a DREQ
    is_ended: bool = False  # that DREQ and its DREP have both passed
    has_blind_dreq: bool = False  # it passed one of two masters, which may never have known it
    witnesses: set[int] = field(default_factory=set)  # the members that have seen that DREQ
    lost_witnesses: set[int] = field(default_factory=set)  # those that exited during a fault

    @property
    def is_in_use(self) -> bool:
        return self.is_connected and not (self.notified or self.is_removed or self.closed_at)

    @property
    def may_be_forgotten(self) -> bool:
        """No member that is left has seen its hosts end it, and known it at the time."""
        return self.is_ended and (self.has_blind_dreq or self.witnesses <= self.lost_witnesses)

    @property
    def was_ended_unasked(self) -> bool:
        return (self.is_connected and bool(self.notified)
                and not (self.may_be_removed or self.closed_at))


class History:
    def __init__(self) -> None:
        self.connections: dict[int, Connection] = {}
        self.faults = 0
        self.last_change = self._start = time.monotonic()  # of what a member has to save
        self._events: list[tuple[float, int | None, str]] = []

    def add_connection(self) -> Connection:
        number = len(self.connections) + 1
        return self.connections.setdefault(number, Connection(number))

    def connected(self) -> list[Connection]:
        return [each for each in self.connections.values() if each.is_connected]

    def note(self, text: str, about: Connection | None = None) -> None:
        self._events.append((time.monotonic() - self._start, about.number if about else None, text))

    def note_states(self, member: int, states: Mapping[int, str]) -> None:
        """A member is also a witness of the teardowns that others have passed on to it."""
        for each in self.connected():
            state = states.get(qpn_of(each.number, RESPONDER))
            has_let_go = state is None and each.is_checked and not each.may_be_removed
            if each.witnesses and (state in ("closing", "timewait") or has_let_go):
                each.witnesses.add(member)

    def note_exit(self, member: int, unshared_since: float) -> None:
        """The member may have kept to itself the teardowns that it saw from that time on."""
        for each in self.connections.values():
            if each.closed_at and each.closed_at >= unshared_since and member in each.witnesses:
                each.lost_witnesses.add(member)

    def describe(self, numbers: Collection[int]) -> str:
        """The events of the group as a whole, and of those connections."""
        return "\n".join(f"{seconds:8.3f}  {f'connection {number}: ' if number else ''}{text}"
                         for seconds, number, text in self._events
                         if number is None or number in numbers)

    def totals(self) -> Counter[str]:
        connected = self.connected()
        return Counter({
            "faults": self.faults,
            "connections checked": len(connected),
            "confirmed removals": sum(each.is_removed for each in connected),
            "unconfirmed removals":
            sum(each.may_be_removed and not each.is_removed for each in connected),
            "teardowns by hosts": sum(each.is_ended for each in connected),
            "teardowns excused": sum(each.may_be_forgotten for each in connected),
            "connections ended unasked": sum(each.was_ended_unasked for each in connected)})
