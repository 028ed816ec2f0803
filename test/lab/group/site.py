"""A group whose members have a network namespace each, with their cables and their etcd."""

import json
import signal
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lab.etcd import Etcd
from lab.group.frames import POLICY
from lab.namespace import Namespace
from lab.paths import ROCEGATE
from lab.process import Gateway
from lab.segments import SIDES

KINDS = ("active", "standby")
ETCD = 99  # its number on the management network, where the members count from 0
SYNC_PORT = 7479
ANNOUNCEMENT = "ether type 0x88b5"


def address_of(node: int) -> str:
    return f"198.51.100.{node + 1}"


def bridge_ports(members: Sequence[int], with_hosts: bool = False) -> str:
    """Those members' ports as a set for nftables, and on request the hosts' ports beside them."""
    infixes = ("", "edge") if with_hosts else ("",)
    return "{" + ", ".join(f'"{side}-{infix}{member}"'
                           for side in SIDES for infix in infixes for member in members) + "}"


class Member:
    """It keeps its address, its GUID and its saved state from one process to the next."""

    def __init__(self, namespace: Namespace, binary: Path, arguments: list[object]) -> None:
        self._namespace, self._binary, self._arguments = namespace, binary, arguments
        self._former_logs = ""
        self.gateway: Gateway | None = None
        self.is_frozen = False

    @property
    def process(self) -> Gateway:
        if not self.gateway:
            raise ChildProcessError("the member does not run")
        return self.gateway

    @property
    def log(self) -> str:
        return self._former_logs + (self.gateway.log if self.gateway else "")

    def start(self) -> None:
        self.gateway = Gateway(*self._arguments, prefix=self._namespace.prefix, binary=self._binary)

    def kill(self) -> None:
        self._former_logs = self.log
        if self.gateway:
            self.gateway.__exit__()
        self.gateway, self.is_frozen = None, False

    def require_alive(self) -> None:
        if (status := self.process.child.poll()) is not None:
            raise ChildProcessError(f"a member has ended by itself, with status {status}")

    def set_frozen(self, is_frozen: bool) -> None:
        self.process.child.send_signal(signal.SIGSTOP if is_frozen else signal.SIGCONT)
        self.is_frozen = is_frozen

    def states(self) -> dict[int, str]:
        """Of its connections, by the responder's QPN."""
        return {row["qpn"]: row["state"] for row in self.rows("connections")}

    def rows(self, command: str) -> list[Any]:
        with self.process.connect() as client, client.makefile() as answer:
            client.sendall(json.dumps({"version": 1, "command": command}).encode() + b"\n")
            rows = []
            while "item" in (line := json.loads(answer.readline())):
                rows.append(line["item"])
        if "error" in line:
            raise ChildProcessError(line["error"])
        return rows


class Site(ExitStack):
    """Member N's cables end in `fabric` as left-N and right-N. With standbys those are ports of two
    bridges, and the hosts have a port beside each, so that they reach every part of a split."""

    def __init__(self, kind: str, size: int, binary: Path = ROCEGATE,
                 has_etcd: bool = True) -> None:
        super().__init__()
        self.is_active = kind == "active"
        self.numbers = range(size)
        self.namespaces: dict[int, Namespace] = {}
        self.members: list[Member] = []
        self.etcd: Etcd | None = None
        try:
            self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
            (self._folder / "policy.toml").write_text(POLICY)
            (self._folder / "key").touch(0o600)
            (self._folder / "key").write_text("the key of a group under faults")
            self.fabric = self.enter_context(Namespace())
            self._add_management(has_etcd and self.is_active)
            for number in self.numbers:
                self._add_member(number, binary)
            if not self.is_active:
                self._add_bridges()
        except BaseException:
            self.close()
            raise

    def start(self) -> None:
        if self.etcd:
            self.etcd.start()
        with ThreadPoolExecutor(len(self.members)) as starters:
            list(starters.map(Member.start, self.members))

    def ingress(self, side: str, path: int) -> str:
        """The interface by which a host sends towards that member."""
        return f"{side}-{path}" if self.is_active else f"{side}-host{path}"

    def _add_management(self, has_etcd: bool) -> None:
        mgmt = self.namespaces[ETCD] = self.enter_context(Namespace())
        mgmt.ip("link set lo up")
        mgmt.ip("link add mgmt address 02:00:00:00:01:00 up type bridge")
        mgmt.ip(f"address add {address_of(ETCD)}/24 dev mgmt")
        if has_etcd:
            self.etcd = self.enter_context(Etcd(self._folder / "etcd", prefix=mgmt.prefix))
            self.etcd.address = f"{address_of(ETCD)}:2379"

    def _add_member(self, number: int, binary: Path) -> None:
        namespace = self.namespaces[number] = self.enter_context(Namespace())
        namespace.ip("link set lo up")
        namespace.add_cable("mgmt", self.namespaces[ETCD], f"mgmt-{number}")
        namespace.ip(f"address add {address_of(number)}/24 dev mgmt")
        self.namespaces[ETCD].ip(f"link set mgmt-{number} master mgmt")
        for side in SIDES:
            namespace.add_cable(side, self.fabric, f"{side}-{number}")
        arguments: list[object] = [
            "--policy", self._folder / "policy.toml", *(f"--port={side}={side}" for side in SIDES),
            "--state", self._folder / f"state-{number}", "--max-qps", 65536,
            "--ha-guid", f"{number + 1:#018x}", "--ha-key", self._folder / "key",
            "--ha-listen", f"{address_of(number)}:{SYNC_PORT}"]
        if self.is_active:
            arguments += [f"--ha-peer={address_of(peer)}:{SYNC_PORT}" for peer in self.numbers]
        if self.etcd:
            arguments += ["--ha-etcd", f"etcd://{self.etcd.address}/group"]
        self.members.append(Member(namespace, binary, arguments))
        self.callback(self.members[-1].kill)

    def _add_bridges(self) -> None:
        """They learn nothing, since the same two hosts send by several ports."""
        for side in SIDES:
            self.fabric.ip(f"link add {side} mtu 9000 up type bridge mcast_snooping 0")
            for number in self.numbers:
                self.fabric.add_veth(self.ingress(side, number), f"{side}-edge{number}")
                for port in (f"{side}-{number}", f"{side}-edge{number}"):
                    self.fabric.ip(f"link set {port} master {side}")
                    self.fabric.ip(f"link set {port} type bridge_slave learning off")
        # Two masters that do not hear each other would otherwise make a loop.
        ports = bridge_ports(self.numbers)
        self.fabric.run("nft", "-f", "-", input=f"""table bridge no_loop {{ chain rules {{
            type filter hook forward priority 0
            {ANNOUNCEMENT} accept
            iifname {ports} oifname {ports} drop
            }}; }}""")
