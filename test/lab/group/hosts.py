"""A requester and a responder that answer CM messages as hosts do, and record what arrives.

A path is the number of the member by whose link, or in whose part of the segments, a frame is sent.
"""

import errno
import itertools
import select
import socket
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from lab.group.frames import (REQUESTER, RESPONDER, Cm, Message, Probe, build_message, build_probe,
                              macs_on, parse)
from lab.group.history import Connection, History
from lab.group.site import Site
from lab.process import wait_until
from lab.segments import SIDES

_SO_RCVBUFFORCE, _SOL_PACKET, _PACKET_IGNORE_OUTGOING, _ETH_P_ALL = 33, 263, 23, 3
_REPEAT_SECONDS, _MOST_REPEATS = 1, 15
_KEEPALIVE_SECONDS = 0.2
_PROBES_AT_ONCE = 64  # fewer than any ring holds
_NAMES = ("requester", "responder")


@dataclass
class _Unanswered:
    """A REP or a DREQ."""

    kind: Cm
    sender: int
    path: int
    due: float
    tries_other_paths: bool
    repeats: int = 0


class Hosts(ExitStack):
    def __init__(self, site: Site, history: History) -> None:
        super().__init__()
        self._site, self._history = site, history
        self._lock = threading.Lock()
        self._paths: dict[tuple[int, Cm], int] = {}  # for the answers that are still to be sent
        self._unanswered: dict[int, _Unanswered] = {}
        self._probes: set[tuple[int, Probe]] = set()  # with the member that passed each
        self._serials = itertools.count(1)
        # They listen at the members' own cables, to know which member a frame came by.
        self._taps: dict[socket.socket, tuple[int, int]] = {}
        with site.fabric.entered():
            self._out = self.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
            for member, side in itertools.product(site.numbers, (REQUESTER, RESPONDER)):
                tap = self.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
                tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 16 << 20)
                tap.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
                tap.bind((f"{SIDES[side]}-{member}", _ETH_P_ALL))
                self._taps[tap] = member, side
        self._is_over = threading.Event()
        self._listener = self.enter_context(ThreadPoolExecutor(1)).submit(self._listen)
        self.callback(self._listener.result)
        self.callback(self._is_over.set)

    def connect(self, paths: Sequence[int]) -> Connection:
        """Begins a handshake, whose REQ, REP and RTU take those paths. The REQ is sent once."""
        with self._lock:
            connection = self._history.add_connection()
            self._history.note(f"REQ, REP and RTU are to go by {list(paths)}", connection)
            self._paths[connection.number, Cm.REP] = paths[1]
            self._paths[connection.number, Cm.RTU] = paths[2]
            self._send(Cm.REQ, connection.number, REQUESTER, paths[0])
        return connection

    def disconnect(self, connection: Connection, sender: int, paths: Sequence[int],
                   tries_other_paths: bool = True) -> None:
        """Begins a teardown, whose DREQ and DREP take those paths."""
        with self._lock:
            self._history.note(f"the {_NAMES[sender]} ends it by {list(paths)}", connection)
            connection.closed_at = time.monotonic()
            self._paths[connection.number, Cm.DREP] = paths[1]
            self._send_until_answered(Cm.DREQ, connection.number, sender, paths[0],
                                      tries_other_paths)

    def probe(self, member: int, qpns: Sequence[int]) -> set[int]:
        """The QPs to which the member forwards data. It times out if nothing at all passes."""
        serial = next(self._serials)
        for first in range(0, len(qpns), _PROBES_AT_ONCE):
            for qpn in qpns[first:first + _PROBES_AT_ONCE]:
                self._send_probe(Probe(qpn, serial), 1 - qpn % 2, member)
            # Data that has not come before these CNPs was dropped. The first two may overtake it
            # within a burst.
            for sender in (REQUESTER, RESPONDER) * 2:
                fence = Probe(0, next(self._serials))
                self._send_probe(fence, sender, member)
                wait_until(lambda: (member, fence) in self._probes, f"a CNP by member {member}", 3)
        return {qpn for qpn in qpns if (member, Probe(qpn, serial)) in self._probes}

    def _macs(self, path: int, sender: int) -> bytes:
        return macs_on(path if self._site.is_active else 0, sender)

    def _send_frame(self, frame: bytes, sender: int, path: int) -> None:
        try:
            self._out.sendto(self._macs(path, sender) + frame[12:],
                             (self._site.ingress(SIDES[sender], path), 0))
        except OSError as error:
            if error.errno not in (errno.ENETDOWN, errno.ENOBUFS):  # a dead link loses the frame
                raise

    def _send_probe(self, probe: Probe, sender: int, path: int) -> None:
        self._send_frame(build_probe(probe, sender), sender, path)

    def _send(self, kind: Cm, number: int, sender: int, path: int,
              to_gateway: bool = False) -> None:
        self._send_frame(build_message(Message(kind, number, to_gateway), sender), sender, path)

    def _send_until_answered(self, kind: Cm, number: int, sender: int, path: int,
                             tries_other_paths: bool = True) -> None:
        self._unanswered[number] = _Unanswered(kind, sender, path,
                                               time.monotonic() + _REPEAT_SECONDS,
                                               tries_other_paths)
        self._send(kind, number, sender, path)

    def _listen(self) -> None:
        next_keepalive = 0.0
        while not self._is_over.is_set():
            # No real link is silent, and a member learns its routers' MACs from their frames.
            if time.monotonic() >= next_keepalive:
                next_keepalive = time.monotonic() + _KEEPALIVE_SECONDS
                for path, side in self._taps.values():
                    self._send_probe(Probe(0, 0), side, path)
            for tap in select.select(list(self._taps), [], [], 0.05)[0]:
                frame = b""
                with suppress(OSError):  # it reports once that its link has gone down
                    frame = tap.recv(2048, socket.MSG_DONTWAIT)
                member, side = self._taps[tap]
                if frame[:6] != self._macs(member, 1 - side)[:6]:
                    continue
                arrival = parse(frame, side)
                if isinstance(arrival, Probe):
                    self._probes.add((member, arrival))
                elif arrival:
                    with self._lock:
                        self._receive(arrival, side, member)
            with self._lock:
                self._repeat()

    def _repeat(self) -> None:
        for number, each in self._unanswered.items():
            if each.due <= time.monotonic() and each.repeats < _MOST_REPEATS:
                each.due = time.monotonic() + _REPEAT_SECONDS
                each.repeats += 1
                each.path = (each.path + each.tries_other_paths) % len(self._site.numbers)
                self._send(each.kind, number, each.sender, each.path)

    def _receive(self, message: Message, side: int, member: int) -> None:
        kind, number, is_gateways = message
        connection = self._history.connections[number]
        if is_gateways and kind == Cm.DREP:
            return  # an answer that no gateway waited for any more
        self._history.note(f"the {_NAMES[side]} gets a {kind.name} "
                           f"{'made' if is_gateways else 'passed'} by member {member}", connection)
        # A repeated message is answered on the path by which it came.
        if is_gateways:
            self._receive_end(connection, kind, side, member)
        elif kind == Cm.REQ and (number, Cm.REP) in self._paths:
            self._send_until_answered(Cm.REP, number, side, self._paths.pop((number, Cm.REP)))
        elif kind == Cm.REP:
            self._history.last_change = time.monotonic()
            connection.is_connected, connection.admitted_by = True, member
            self._send(Cm.RTU, number, side, self._paths.pop((number, Cm.RTU), member))
        elif kind == Cm.RTU and not connection.closed_at:
            self._unanswered.pop(number, None)
        elif kind == Cm.DREQ:
            self._history.last_change = time.monotonic()
            connection.witnesses.add(member)
            connection.has_blind_dreq |= not (self._site.is_active or connection.is_checked
                                              or member == connection.admitted_by)
            self._send(Cm.DREP, number, side, self._paths.pop((number, Cm.DREP), member))
        elif kind == Cm.DREP:
            connection.is_ended = True
            self._unanswered.pop(number, None)

    def _receive_end(self, connection: Connection, kind: Cm, side: int, member: int) -> None:
        """A gateway refuses or ends the connection."""
        if kind == Cm.DREQ:
            connection.notified.add(side)
            self._send(Cm.DREP, connection.number, side, member, to_gateway=True)
        elif not connection.is_connected:  # a host that has connected ignores a REJ of the REQ
            connection.notified.add(side)
            connection.is_refused = True
        unanswered = self._unanswered.get(connection.number)
        if unanswered and unanswered.sender in connection.notified:
            del self._unanswered[connection.number]
