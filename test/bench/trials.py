"""The benchmark's measurements other than a looped capture's rate."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from bench.contenders import testpmd_command
from bench.synthetic import read_pcap
from lab.namespace import Namespace
from lab.paths import BUILD, ROCEGATE
from lab.process import Gateway, Process
from lab.segments import Segments, Stream, wait_for_master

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


def bytes_per_reliable_qp(policy: Path, qps: int = 200_000) -> float:
    """What the generator's resident memory grows by for a connection, with both its ends."""
    def resident(count: int) -> float:
        with memif_loop(policy, "testpmd") as port, Process(
                [ROCEGATE, "gen", "--port", port, "--reliable", "--no-cm", "--qps", count,
                 "--payload", 4, "--duration", 3, "--", *EAL, "-l", "0"]) as run:
            run.wait_for("   2 s ")
            return run.mebibytes("RssAnon") * 2**20

    return (resident(1000 + qps) - resident(1000)) / qps


def bytes_per_entry(policy: Path, capture: Path, entries: int) -> float:
    """What the process's resident memory grows by, against the same run with nothing to learn."""
    def resident(port: str, wanted: int) -> float:
        with Gateway("--policy", policy, "--port", port) as gateway:
            gateway.wait_for_entries(wanted)
            return gateway.mebibytes("RssAnon") * 2**20

    full = resident(f"net_pcap0,rx_pcap={capture}", entries)
    return (full - resident("net_null0,no-rx=1", 0)) / entries


def start_up(policy: Path, port: object) -> tuple[float, float]:
    """Seconds until a gateway is ready, and the most MiB that it has had by then."""
    start = time.monotonic()
    with Gateway("--policy", policy, "--port", port) as gateway:
        return time.monotonic() - start, gateway.mebibytes("VmHWM")


def cost_of(*arguments: object) -> tuple[float, float]:
    """The seconds that a command takes, and its most MiB."""
    # Through GNU time, since a child of ours would start out with our own peak.
    result = subprocess.run(["/usr/bin/time", "-f", "%e %M", ROCEGATE, *map(str, arguments)],
                            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    seconds, kibibytes = map(float, result.stderr.split()[-2:])
    return seconds, kibibytes / 1024


def tshark_and_flows(capture: Path) -> tuple[float, float]:
    """The seconds that each takes over a capture, for the same fields."""
    fields = ["frame.time_epoch", "frame.len", "ip.src", "ip.dst", "ip.dsfield", *(
        f"infiniband.{name}" for name in ("bth.opcode", "bth.destqp", "bth.psn", "bth.a",
                                          "reth.dmalen", "aeth.syndrome"))]

    def seconds_of(*command: object) -> float:
        start = time.monotonic()
        subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL,
                       stderr=subprocess.DEVNULL, check=True)
        return time.monotonic() - start

    return (seconds_of("tshark", "-n", "-r", capture, "-Tfields",
                       *(f"-e{each}" for each in fields)),
            seconds_of(ROCEGATE, "flows", "--json", capture))


def flows_from_pipe(capture: Path, size: float) -> tuple[float, float]:
    """The seconds and the most MiB that `flows` takes for the capture's frames, over and over."""
    data = memoryview(capture.read_bytes())
    with subprocess.Popen(["/usr/bin/time", "-f", "%e %M", ROCEGATE, "flows", "-"],
                          stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE) as flows:
        assert flows.stdin
        flows.stdin.write(data)
        for _ in range(int(size // len(data))):
            flows.stdin.write(data[24:])
        seconds, kibibytes = map(float, flows.communicate()[1].split()[-2:])
    return seconds, kibibytes / 1024


def restart(policy: Path, handshakes: Path, connections: int, binary: Path) -> float:
    """Seconds from the start of a gateway with so many saved connections until it is ready."""
    with tempfile.TemporaryDirectory(dir=BUILD) as state:
        with Gateway("--policy", policy, "--port", handshakes, "--state", state,
                     binary=binary) as first:
            first.wait(300)
        start = time.monotonic()
        with Gateway("--policy", policy, "--port", "net_null0,no-rx=1", "--state", state,
                     binary=binary) as second:
            seconds = time.monotonic() - start
            if second.status()["connections"] != connections:
                raise ChildProcessError(second.log)
    return seconds


@contextmanager
def redundant_pair(policy: Path) -> Iterator[tuple[Namespace, Gateway, Gateway]]:
    """A master and its standby, between the interfaces "client" and "server"."""
    with Namespace() as namespace:
        namespace.add_veth("left", "client")
        namespace.add_veth("right", "server")
        with Segments(namespace) as segments:
            master, standby = segments.join("a", policy, 9, 1), segments.join("b", policy, 1, 2)
            wait_for_master(master, standby)
            yield namespace, master, standby


def failover(policy: Path, capture: Path) -> dict[str, Stream]:
    """One connection's traffic through a handover, a busy spell and the master's death."""
    request, reply, ready, *data = read_pcap(capture)
    streams = {}
    with redundant_pair(policy) as (namespace, master, standby):
        ends = ("client", "server")
        for frame in (request, reply, ready):
            with Stream(namespace, ends[::-1] if frame is reply else ends, [frame], 1000):
                pass
        with Stream(namespace, ends, data, 5000) as streams["handover"]:
            master.ask("drain")
        master.ask("resume")
        wait_for_master(master, standby)
        takeovers = sum(each.status()["ha"]["takeovers"] for each in (master, standby))
        with Stream(namespace, ends, data, 1000) as streams["busy machine"], ExitStack() as hogs:
            for _ in range(4 * (os.cpu_count() or 1)):
                hogs.enter_context(Process(["sha256sum", "/dev/zero"]))
            time.sleep(5)
        if takeovers != sum(each.status()["ha"]["takeovers"] for each in (master, standby)):
            raise ChildProcessError("a busy machine caused a failover")
        with Stream(namespace, ends, data, 5000) as streams["master's death"]:
            master.child.kill()
            wait_for_master(standby)
    return streams


def micro_benchmarks() -> dict[str, float]:
    """Nanoseconds, by case."""
    output = subprocess.check_output([
        str(BUILD / "test" / "micro_bench"), "--benchmark_format=json", "--benchmark_min_time=0.2"
    ])
    return {case["name"].removesuffix("/manual_time"): case["real_time"]
            for case in json.loads(output)["benchmarks"]}
