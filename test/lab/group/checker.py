"""Judges what the members of a healed group do with each connection of a history."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lab.group.frames import REQUESTER, RESPONDER, qpn_of
from lab.group.history import Connection


class View(NamedTuple):
    """What one member does."""

    open_qps: set[int]
    is_probed: bool  # data frames found those QPs, and not the member's own listing
    states: dict[int, str]  # by the responder's QPN


class Finding(NamedTuple):
    number: int
    text: str
    is_final: bool = False  # waiting cannot make up for it

    def __str__(self) -> str:
        return f"connection {self.number} {self.text}"


def check(connection: Connection, views: Sequence[View]) -> Iterator[Finding]:
    number = connection.number
    qpns = {qpn_of(number, side) for side in (REQUESTER, RESPONDER)}
    passing = [member for member, view in enumerate(views) if qpns & view.open_qps]
    dropping = [member for member, view in enumerate(views) if not qpns <= view.open_qps]

    if connection.is_removed and passing:
        yield Finding(number, f"was removed, but members {passing} forward it",
                      any(views[member].is_probed for member in passing))
    if dropping and not connection.closed_at and len(connection.notified) < 2:
        yield Finding(number, f"is dropped by members {dropping}, but its hosts were not both told")
    if connection.is_ended and not connection.may_be_forgotten:
        # A member that has missed only the DREP rightly waits for it.
        keeping = [member for member in passing
                   if views[member].states.get(qpn_of(number, RESPONDER)) != "closing"]
        if keeping:
            yield Finding(number, f"was ended by its hosts, but members {keeping} keep it")
