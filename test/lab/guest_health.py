"""Checks that the guests came to no harm: no kernel complaint, and no leaked RDMA resource."""

import json
import re
import time
from collections import Counter

from lab.guests import Guest

# A hung task and an RCU stall are known by their call traces.
COMPLAINT = re.compile(r"^.*\b(WARNING:|BUG\b|Oops|Kernel panic|Call Trace:)", re.MULTILINE)
_KINDS = ["pd", "cq", "qp", "cm_id", "mr", "ctx", "srq"]


class GuestHarmed(AssertionError):
    pass


def rdma_resources(guest: Guest) -> Counter[str]:
    """What `rdma resource` lists, counted by kind and owner, as in "qp of rpcrdma"."""
    listing = guest.run(f"printf 'resource show %s\\n' {' '.join(_KINDS)} | rdma -j -b -")
    if listing.status != 0:
        raise GuestHarmed(f"the {guest.name} cannot list its resources: {listing.output}")
    counts = Counter(f"{kind} of {resource['comm']}"
                     for kind, line in zip(_KINDS, listing.output.strip().splitlines(), strict=True)
                     for resource in json.loads(line))
    # The kernel's pool of shared CQs grows on demand, and is freed only with the device.
    del counts["cq of ib_core"]
    return counts


class HealthCheck:
    """Compares the guests with how they were when it was made."""

    def __init__(self, *guests: Guest) -> None:
        for guest in guests:
            # Or a WARN_ONCE would show only in the first test that hits it.
            guest.check("echo 1 >/sys/kernel/debug/clear_warn_once")
        self._resources = {guest: rdma_resources(guest) for guest in guests}
        self._log_starts = {guest: len(guest.kernel_log) for guest in guests}

    def verify_logs(self) -> None:
        """Asks nothing of the guests, which may hang once a kernel has complained."""
        logs = {guest: guest.kernel_log[start:] for guest, start in self._log_starts.items()}
        complaints = [f"the {guest.name}'s kernel complained:\n{log[found.start():][:8000]}"
                      for guest, log in logs.items() if (found := COMPLAINT.search(log))]
        if complaints:
            raise GuestHarmed("\n".join(complaints))

    def _leaks(self) -> list[str]:
        self.verify_logs()
        extras = {guest: rdma_resources(guest) - before
                  for guest, before in self._resources.items()}
        return [f"the {guest.name} leaked " + ", ".join(f"{n} {what}" for what, n in extra.items())
                for guest, extra in extras.items() if extra]

    def verify(self, seconds: float = 20) -> None:
        """The kernel frees resources in the background, so it is given some seconds."""
        deadline = time.monotonic() + seconds
        while leaks := self._leaks():
            if time.monotonic() > deadline:
                raise GuestHarmed("\n".join(leaks))
        self.verify_logs()
