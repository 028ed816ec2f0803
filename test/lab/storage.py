"""NVMe-oF, NFS/RDMA and iSER between the lab's guests. storage.sh is the guests' half."""

from collections.abc import Sequence
from dataclasses import dataclass

from lab.guests import Guest, Lab


@dataclass(frozen=True)
class Protocol:
    name: str
    port: int
    loss_message: str  # in the initiator's kernel log, once it has given up a connection


NVME = Protocol("nvme", 4420, "starting error recovery")
NFS = Protocol("nfs", 20049, "xprtrdma_disconnect:")
ISER = Protocol("iser", 3260, "detected conn error")


def storage(guest: Guest, action: str, *protocols: Protocol, server: str = "") -> str:
    """The server can "serve" and "unserve", and the client can "attach" and "detach"."""
    command = " ".join([f"SERVER={server} storage", action, *(each.name for each in protocols)])
    result = guest.run(command)
    if result.status != 0:
        raise ChildProcessError(f"{command} failed:\n{result.output}{guest.kernel_log[-2000:]}")
    return result.output.strip()


class Workload:
    """The client writes new data to each attached disk and reads it back, pass after pass."""

    def __init__(self, lab: Lab, protocols: Sequence[Protocol]) -> None:
        self._client, self._server = lab.client, lab.server
        self._client.run("rm -f /tmp/stop")
        self._jobs = {protocol: self._client.start(f"storage exercise {protocol.name}", 600)
                      for protocol in protocols}

    def passes(self, protocol: Protocol) -> int:
        """How many have succeeded. Raises if one has failed."""
        lines = self._client.output(self._jobs[protocol]).strip().splitlines()
        if not all(line.endswith("  -") for line in lines):
            raise ChildProcessError(f"I/O on {protocol.name} failed: {lines[-3:]}")
        return len(lines)

    def finish(self) -> None:
        """Raises unless the server's own copy of each disk holds what was last written to it."""
        self._client.run("touch /tmp/stop")
        for protocol, job in self._jobs.items():
            result = self._client.finish(job)
            stored = storage(self._server, "checksum", protocol)
            if result.status != 0 or not result.output.strip().endswith(stored):
                raise ChildProcessError(f"{protocol.name} holds {stored}, but its last passes "
                                        f"said:\n{result.output[-200:]}")
