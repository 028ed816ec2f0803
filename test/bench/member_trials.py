"""The benchmark's measurements of `member`, beside many tenants in etcd."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from statistics import median

from bench.contenders import Workload, steady_rate
from lab.etcd import Etcd
from lab.paths import ROCEGATE
from lab.process import Gateway

GRANT = """
[[grant]]
addresses = "100.64.0.0/10"
pkeys = "0x100-0x7ff0"
"""


def _address(number: int) -> str:
    return f"100.64.{number >> 8}.{number & 255}"


@contextmanager
def _etcd_with(base: str, tenants: int) -> Iterator[Etcd]:
    with tempfile.TemporaryDirectory() as folder, Etcd(Path(folder) / "etcd") as etcd:
        etcd.start()
        etcd.put((base + GRANT).encode())
        etcd.put_all({f"policy/parts/t{n}": f"""[[endpoint]]
name = "e{n}"
addresses = ["{_address(n)}"]

[[partition]]
name = "t{n}"
pkey = {0x100 + n}
full = ["e{n}"]
""" for n in range(tenants)})
        yield etcd


def _member(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([ROCEGATE, "member", *map(str, arguments)], check=True,
                   stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def add_and_wait(tenants: int) -> dict[str, float]:
    """The seconds that `member add --wait` takes with three gateways."""
    numbers = count(tenants)
    with _etcd_with("", tenants) as etcd, ExitStack() as cleanup:
        def add(tenant: str = "") -> float:
            number = next(numbers)
            return _member("add", etcd.url, tenant or f"t{number}", f"e{number}", "--address",
                           _address(number), "--wait", "--expect", 3)

        def at_once(tenant: str) -> float:
            start = time.perf_counter()
            with ThreadPoolExecutor(100) as pool:
                list(pool.map(add, [tenant] * 100))
            return time.perf_counter() - start

        gateways = [cleanup.enter_context(Gateway("--policy", etcd.url, "--port",
                                                  "net_null0,no-rx=1")) for _ in range(3)]
        time.sleep(1)
        figures = {"the first, which makes the index": add(),
                   "one": median(add() for _ in range(9)),
                   "100 at once": at_once(""), "100 at once for one tenant": at_once("shared")}
        if any(each.ask("reload")["endpoints"] != tenants + 210 for each in gateways):
            raise ChildProcessError("not every member has landed")
    return figures


def forward_during_churn(load: Workload, tenants: int, seconds: float) -> tuple[float, ...]:
    """Frames a second when quiet and while members come and go, and how many do so a second.

    The worker has one core, and all else shares the other. A dropped frame is an error.
    """
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {0})
    with ExitStack() as cleanup:
        cleanup.callback(os.sched_setaffinity, 0, cores)
        etcd = cleanup.enter_context(_etcd_with(load.policy.read_text(), tenants))
        gateway = cleanup.enter_context(Gateway(
            "--policy", etcd.url, "--port", load.port(), "--mbuf-size", load.mbuf_size, "--",
            *load.eal("0@0,1@1")))

        def come_and_go(number: int) -> None:
            _member("add", etcd.url, f"t{number}", f"e{number}", "--address", _address(number))
            _member("remove", etcd.url, f"t{number}")

        come_and_go(tenants)
        time.sleep(1)
        quiet = steady_rate(gateway, seconds)
        is_over, start = threading.Event(), time.perf_counter()
        with ThreadPoolExecutor(4) as pool, ThreadPoolExecutor(1) as meter:
            busy = meter.submit(steady_rate, gateway, seconds)
            busy.add_done_callback(lambda _: is_over.set())
            jobs: list[Future[None]] = []
            while not is_over.wait(start + len(jobs) / 10 - time.perf_counter()):
                jobs.append(pool.submit(come_and_go, tenants + len(jobs)))
            members = sum(job.done() for job in jobs) / (time.perf_counter() - start)
            for job in jobs:
                job.result()
    return quiet, busy.result(), members
