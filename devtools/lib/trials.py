"""The benchmark's measurements other than a looped capture's rate."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from contenders import testpmd_command
from paths import BUILD, ROCEGATE
from process import Gateway, Process, wait_until

EAL = ["--no-huge", "-m", "1024", "--no-pci"]


def generate(policy: Path, port: str, options: str) -> Any:
    result = subprocess.run([ROCEGATE, "gen", "--json", "--policy", policy, "--port", port,
                             *options.split(), "--", *EAL, "-l", "0"],
                            capture_output=True, text=True, timeout=120)
    if result.returncode > 1:
        raise ChildProcessError(result.stderr)
    return json.loads(result.stdout)


@contextmanager
def memif_loop(policy: Path, forwarder: str) -> Iterator[str]:
    """Runs rocegate or testpmd on the second core, and yields the port that leads to it."""
    with tempfile.TemporaryDirectory() as folder:
        port = f"net_memif0,socket={folder}/memif,socket-abstract=no"
        if forwarder == "rocegate":
            with Gateway("--policy", policy, "--port", f"{port},role=server", "--spin",
                         "--", *EAL, "--lcores", "0@(0,1),1@1"):
                yield port
        else:
            with Process(testpmd_command([*EAL, "-l", "0,1"], f"{port},role=server", 8192,
                                         4608)) as testpmd:
                testpmd.type_line("start")
                testpmd.wait_for("packet forwarding")
                yield port


def through_memif(policy: Path, forwarder: str, options: str) -> Any:
    with memif_loop(policy, forwarder) as port:
        return generate(policy, port, options)


def bytes_per_entry(policy: Path, capture: Path, entries: int) -> float:
    """What the process's resident memory grows by, against the same run with nothing to learn."""
    def resident(port: str, wanted: int) -> int:
        with Gateway("--policy", policy, "--port", port) as gateway:
            wait_until(lambda: gateway.status()["qps"] >= wanted, "the entries", 120)
            status = Path(f"/proc/{gateway.child.pid}/status").read_text()
            return 1024 * int(re.findall(r"RssAnon:\s+(\d+)", status)[0])

    full = resident(f"net_pcap0,rx_pcap={capture}", entries)
    return (full - resident("net_null0,no-rx=1", 0)) / entries


def micro_benchmarks() -> dict[str, float]:
    """Nanoseconds, by case."""
    output = subprocess.check_output([
        str(BUILD / "test" / "micro_bench"), "--benchmark_format=json", "--benchmark_min_time=0.2"
    ])
    return {case["name"].removesuffix("/manual_time"): case["real_time"]
            for case in json.loads(output)["benchmarks"]}
