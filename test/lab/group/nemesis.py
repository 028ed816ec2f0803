"""The faults that a group can suffer. Each is a context manager that repairs its fault on exit."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from lab.group.history import History
from lab.group.site import ANNOUNCEMENT, ETCD, Site, address_of, bridge_ports
from lab.namespace import Namespace

Route = tuple[int, int]  # from one node of the management network to another

# A gateway may lose its last 100 ms of changes. The rest is for a busy machine.
_SAVE_SECONDS = 0.25
# A group without faults has shared a change within this time.
_SHARE_SECONDS = 0.5


def both_ways(node: int, others: Sequence[int]) -> list[Route]:
    return [route for other in others for route in ((node, other), (other, node))]


def _name(node: int) -> str:
    return "etcd" if node == ETCD else str(node)


class Nemesis:
    def __init__(self, site: Site, history: History) -> None:
        self._site, self._history = site, history
        self._first_fault: float | None = None  # since the group was last whole
        self._restarted: set[int] = set()  # likewise

    def note_whole(self) -> None:
        self._first_fault = None
        self._restarted.clear()

    def others(self, member: int) -> list[int]:
        return [number for number in self._site.numbers if number != member]

    @contextmanager
    def killed(self, number: int) -> Iterator[None]:
        member = self._site.members[number]
        member.require_alive()
        # In a whole active-active group the others have all that this member has confirmed.
        if self._first_fault or not self._site.is_active:
            self._freeze_once_saved(number)
        with self._fault(f"member {number} is killed"):
            member.kill()
            yield
            self._restart(number)

    @contextmanager
    def stopped(self, number: int) -> Iterator[None]:
        member = self._site.members[number]
        with self._fault(f"member {number} is stopped"):
            member.process.stop()
            member.kill()
            yield
            self._restart(number)

    @contextmanager
    def frozen(self, number: int) -> Iterator[None]:
        with self._fault(f"member {number} is frozen"):
            self._site.members[number].set_frozen(True)
            yield
            self._thaw(number)

    @contextmanager
    def drained(self, number: int) -> Iterator[None]:
        with self._fault(f"member {number} is drained"):
            self._site.members[number].process.ask("drain")
            yield
            self._site.members[number].process.ask("resume")

    @contextmanager
    def link_down(self, number: int, side: str) -> Iterator[None]:
        with self._fault(f"the {side} link of member {number} is down"):
            self._site.fabric.ip(f"link set {side}-{number} down")
            yield
            self._site.fabric.ip(f"link set {side}-{number} up")

    @contextmanager
    def cut(self, routes: Sequence[Route], how: str = "drop") -> Iterator[None]:
        """Of the management network. `how` is "drop" or "reject"."""
        # Resets and ICMP errors pass, or a cut both ways would swallow its own rejections.
        verdicts = ["drop"] if how == "drop" else [
            "tcp flags & rst == 0 reject with tcp reset", "meta l4proto udp reject"]
        names = ", ".join(f"{_name(source)}>{_name(target)}" for source, target in routes)
        with self._fault(f"a firewall {how}s {names}"), ExitStack() as tables:
            for target in sorted({target for _, target in routes}):
                sources = ", ".join(address_of(source) for source, to in routes if to == target)
                tables.enter_context(self._rules(self._site.namespaces[target], "inet", "input", [
                    f"ip saddr {{{sources}}} {verdict}" for verdict in verdicts]))
            yield

    @contextmanager
    def isolated(self, number: int, how: str = "drop") -> Iterator[None]:
        with self.cut(both_ways(number, [*self.others(number), ETCD]), how):
            yield

    @contextmanager
    def announcements_cut(self, routes: Sequence[Route]) -> Iterator[None]:
        rules = [f"{ANNOUNCEMENT} iifname {bridge_ports([source])} "
                 f"oifname {bridge_ports([target])} drop" for source, target in routes]
        names = ", ".join(f"{source}>{target}" for source, target in routes)
        with (self._fault(f"announcements {names} are lost"),
              self._rules(self._site.fabric, "bridge", "forward", rules)):
            yield

    @contextmanager
    def segments_split(self, number: int) -> Iterator[None]:
        """That member and the hosts' ports beside it are apart from the rest."""
        part = bridge_ports([number], with_hosts=True)
        rules = [f"iifname {part} oifname != {part} drop", f"iifname != {part} oifname {part} drop"]
        with (self._fault(f"the segments are split around member {number}"),
              self._rules(self._site.fabric, "bridge", "forward", rules)):
            yield

    @contextmanager
    def etcd_killed(self) -> Iterator[None]:
        assert self._site.etcd
        with self._fault("etcd is killed"):
            self._site.etcd.kill()
            yield
            self._site.etcd.start()

    @contextmanager
    def etcd_frozen(self) -> Iterator[None]:
        assert self._site.etcd and self._site.etcd.process
        child = self._site.etcd.process.child
        with self._fault("etcd is frozen"):
            child.send_signal(signal.SIGSTOP)
            yield
            child.send_signal(signal.SIGCONT)

    @contextmanager
    def _fault(self, text: str) -> Iterator[None]:
        self._first_fault = self._first_fault or time.monotonic()
        self._history.faults += 1
        self._history.note(f"fault: {text}")
        yield
        self._history.note(f"over: {text}")

    @contextmanager
    def _rules(self, namespace: Namespace, family: str, hook: str,
               rules: list[str]) -> Iterator[None]:
        table = f"table {family} fault{self._history.faults}"
        chain = "\n".join([f"type filter hook {hook} priority 0", *rules])
        namespace.run("nft", "-f", "-", input=f"{table} {{ chain rules {{\n{chain}\n}}; }}")
        yield
        namespace.run("nft", f"delete {table}")

    def _restart(self, number: int) -> None:
        assert self._first_fault
        self._restarted.add(number)
        for other, member in enumerate(self._site.members):
            if member.gateway and not member.is_frozen and other not in self._restarted:
                self._history.note_states(other, member.states())
        # By now the hosts have all the frames that the member passed.
        self._history.note_exit(number, self._first_fault - _SHARE_SECONDS)
        self._site.members[number].start()

    def _thaw(self, number: int) -> None:
        self._site.members[number].set_frozen(False)
        self._history.last_change = time.monotonic()  # it could not save meanwhile

    def _freeze_once_saved(self, number: int) -> None:
        """The member may have the only copy of a connection. It is frozen before the last look,
        since it could release a REP that it holds at any moment."""
        while True:
            change = self._history.last_change
            time.sleep(max(0, change + _SAVE_SECONDS - time.monotonic()))
            if self._history.last_change != change:
                continue
            self._site.members[number].set_frozen(True)
            time.sleep(0.05)
            if self._history.last_change == change:
                return
            self._thaw(number)
