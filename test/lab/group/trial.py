"""One history of a group: an operator, hosts and a nemesis act on it, and then it is checked."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lab.group.checker import Finding, View, check
from lab.group.frames import HOSTS, REQUESTER, RESPONDER, qpn_of
from lab.group.history import Connection, History
from lab.group.hosts import Hosts
from lab.group.nemesis import Nemesis
from lab.group.site import Site
from lab.paths import ROCEGATE
from lab.process import Gateway, wait_until

TIMEOUT_SECONDS = 30
# A member that has just woken or been reached again still reports its old state.
_STEADY_SECONDS = 0.5
# For a timewait to run out, and for DREQs and copies that are on their way.
_GRACE_SECONDS = 5
_MOST_FINDINGS, _LOG_LINES = 8, 25


class Violation(Exception):
    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = findings[:_MOST_FINDINGS]
        more = len(findings) - len(self.findings)
        super().__init__("\n".join([*map(str, self.findings), *[f"and {more} more"] * (more > 0)]))


class Trial(ExitStack):
    """Any exception that leaves it gets the history and the members' logs as a note."""

    def __init__(self, kind: str, size: int, binary: Path = ROCEGATE,
                 has_etcd: bool = True) -> None:
        super().__init__()
        self.history = History()
        self._groups: dict[int, Any] = {}  # the latest `ha` of each member's status
        self._removals: list[Future[bool]] = []
        # It is closed last, since only the end of a frozen member frees a request that waits.
        self._operator = self.enter_context(ThreadPoolExecutor(64))
        try:
            self.site = self.enter_context(Site(kind, size, binary, has_etcd))
            self.push(self._explain)
            self.nemesis = Nemesis(self.site, self.history)
            self.hosts = self.enter_context(Hosts(self.site, self.history))
            self.site.start()
            self.settle()
        except BaseException as error:
            self.__exit__(type(error), error, error.__traceback__)
            raise

    def group_of(self, number: int) -> Any:
        """The `ha` of the member's status. A frozen member gives what it said last."""
        member = self.site.members[number]
        if not member.gateway:
            return {"state": "dead"}
        if not member.is_frozen:
            member.require_alive()
            status = member.gateway.status()
            group = status["ha"] | {"disconnecting": status["disconnecting"]}
            if group["state"] != self._groups.get(number, {}).get("state"):
                self.history.note(f"member {number} says {group['state']}")
            self._groups[number] = group
        return self._groups[number]

    def masters(self) -> list[int]:
        return [number for number in self.site.numbers
                if self.group_of(number)["state"] == "MASTER"]

    def connect(self, *paths: int) -> Connection:
        """Begins handshakes by those paths, or all by one path, until a REP passes."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if (connection := self.try_to_connect(*paths)).is_connected:
                return connection
            time.sleep(0.1)
        raise TimeoutError(f"waited {TIMEOUT_SECONDS} s for a handshake by {list(paths)}")

    def try_to_connect(self, *paths: int) -> Connection:
        connection = self.hosts.connect((paths * 3)[:3])
        with suppress(TimeoutError):
            wait_until(lambda: connection.is_connected or connection.is_refused, "the REP", 0.9)
        return connection

    def remove(self, connection: Connection, member: int) -> Future[bool]:
        """Begins a remove-qp, whose result is whether the member has confirmed it."""
        self.history.note(f"remove-qp on member {member}", connection)
        self._removals.append(
            self._operator.submit(self._remove, connection, self.site.members[member].process))
        return self._removals[-1]

    def settle(self) -> int:
        """Waits until the group has been whole for a while, and returns its master."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        former, since = None, 0.0
        while (now := time.monotonic()) < deadline:
            if (term := self._term()) != former:
                former, since = term, now
            elif term and now - since >= _STEADY_SECONDS:
                return term[0]
            time.sleep(0.03)
        raise TimeoutError(f"the group has not settled in {TIMEOUT_SECONDS} s: {self._groups}")

    def check(self) -> None:
        """Call it once all faults are over. It raises a Violation if the group broke its word."""
        for removal in self._removals:
            removal.result()
        self.settle()
        self.history.note("the group has settled")
        connections = self.history.connected()
        if not connections:
            raise ValueError("the history has no connection to check")
        findings = self._findings()
        deadline = time.monotonic() + _GRACE_SECONDS
        while not all(each.is_final for each in findings) and time.monotonic() < deadline:
            time.sleep(0.2)
            final = [each for each in findings if each.is_final]
            findings = final + [each for each in self._findings() if each not in final]
        if findings:
            raise Violation(findings)
        for each in connections:
            each.is_checked = True
        self.nemesis.note_whole()

    def _remove(self, connection: Connection, gateway: Gateway) -> bool:
        try:
            answer = gateway.ask("remove-qp", source=HOSTS[REQUESTER][1],
                                 destination=HOSTS[RESPONDER][1],
                                 qpn=qpn_of(connection.number, RESPONDER))
        except (OSError, ValueError) as error:  # a member that dies leaves no JSON
            connection.may_be_removed = True
            self.history.note(f"the removal is in doubt: {error}", connection)
            return False
        is_confirmed = answer["removed"] and "save_error" not in answer
        if answer["removed"]:
            connection.may_be_removed = True
        if is_confirmed:
            connection.is_removed = True
        self.history.note(f"the removal is {'' if is_confirmed else 'not '}confirmed", connection)
        return bool(is_confirmed)

    def _term(self) -> tuple[int, int] | None:
        """The master and its count of takeovers, if the group is whole."""
        groups = [self.group_of(number) for number in self.site.numbers]
        leaders = [number for number, group in enumerate(groups)
                   if group["state"] != "STANDBY" or not group["in_step"]]
        if len(leaders) != 1 or (master := groups[leaders[0]])["state"] != "MASTER":
            return None
        forwarders = groups if self.site.is_active else [master]
        if (any(group["disconnecting"] for group in groups)
                or not all(group.get("forwards", True) for group in forwarders)):
            return None
        return leaders[0], master["takeovers"]

    def _findings(self) -> list[Finding]:
        """A look counts only if the group was whole before and after it."""
        for _ in range(10):
            # A REP or a DREP that passes during the look is left to the next one.
            connections = [replace(each) for each in self.history.connected()]
            with suppress(TimeoutError):
                if term := self._term():
                    views = [self._view(number, connections, number == term[0])
                             for number in self.site.numbers]
                    if self._term() == term:
                        return [finding for each in connections for finding in check(each, views)]
            self.settle()
        raise TimeoutError("the group does not stay whole and forward for long enough to check it")

    def _view(self, number: int, connections: list[Connection], is_master: bool) -> View:
        member = self.site.members[number]
        states = member.states()
        if not is_master and not self.site.is_active:
            return View({row["qpn"] for row in member.rows("qps")}, False, states)
        qpns = [qpn_of(each.number, side) for each in connections
                for side in (REQUESTER, RESPONDER)]
        return View(self.hosts.probe(number, qpns), True, states)

    def _explain(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if not isinstance(error, Exception):
            return
        numbers = ({each.number for each in error.findings} if isinstance(error, Violation)
                   else self.history.connections)
        error.add_note(f"The history:\n{self.history.describe(numbers)}")
        for number, member in enumerate(self.site.members):
            error.add_note("\n  ".join([f"The end of member {number}'s log:",
                                        *member.log.splitlines()[-_LOG_LINES:]]))
