"""An active-active group whose members talk over one namespace's loopback."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from lab.etcd import Etcd
from lab.namespace import Namespace
from lab.process import Gateway, wait_until
from lab.segments import wait_for_master

FIRST_PORT = 7001


class ActiveGroup(ExitStack):
    """Its members count from 0, and the lowest that runs is the master."""

    def __init__(self, namespace: Namespace, size: int = 3) -> None:
        super().__init__()
        self._namespace = namespace
        self._addresses = [f"127.0.0.1:{FIRST_PORT + number}" for number in range(size)]
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.key = folder / "key"
        self.key.touch(0o600)
        self.key.write_text("the key of an active group")
        namespace.ip("link set lo up")
        self.etcd = self.enter_context(Etcd(folder / "etcd", prefix=namespace.prefix))
        self.etcd.start()
        self.url = self.etcd.url

    def join(self, number: int, policy: object, *options: object) -> Gateway:
        """Unless the options have ports, they are the interfaces left-N and right-N."""
        ports = [] if "--port" in options else [
            f"--port={side}={side}-{number}" for side in ("left", "right")]
        return self.enter_context(Gateway(
            "--policy", policy, *ports, "--ha-guid", f"{number + 1:#018x}", "--ha-key", self.key,
            "--ha-listen", self._addresses[number], "--ha-etcd", self.url,
            *(f"--ha-peer={address}" for address in self._addresses), *options,
            prefix=self._namespace.prefix))


def wait_for_all(members: Sequence[Gateway]) -> None:
    wait_for_master(*members)
    wait_until(lambda: all(each.status()["ha"]["forwards"] for each in members), "the leases")
