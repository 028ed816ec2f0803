"""The benchmark's measurements of handshakes, reloads and the adding of a tenant."""

import json
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from bench.synthetic import read_pcap
from lab.active import ActiveGroup, wait_for_all
from lab.etcd import Etcd
from lab.namespace import Namespace
from lab.packets import roce
from lab.paths import ROCEGATE
from lab.process import Gateway, wait_until
from lab.segments import Stream

IDLE = ["--port", "net_null0,no-rx=1"]


def _wire(namespace: Namespace, port: str) -> socket.socket:
    """Makes an interface for a gateway's lone port, and returns its far end."""
    namespace.add_veth(port, f"far-{port}")
    with namespace.entered():
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        wire.bind((f"far-{port}", 0x0800))
    wire.settimeout(10)
    return wire


def _there_and_back(wire: socket.socket, frame: bytes) -> float:
    start = time.perf_counter()
    wire.send(frame)
    while wire.recv(2048) != frame:
        pass
    return time.perf_counter() - start


def handshake_times(policy: Path, capture: Path, members: int) -> list[float]:
    """The seconds that each takes, in rising order. In a group, no message takes the master."""
    frames = list(read_pcap(capture))
    with Namespace() as namespace, ExitStack() as cleanup:
        wires = [cleanup.enter_context(_wire(namespace, f"p{n}")) for n in range(members)]
        if members == 1:
            cleanup.enter_context(Gateway("--policy", policy, "--port", "p0",
                                          prefix=namespace.prefix))
        else:
            group = cleanup.enter_context(ActiveGroup(namespace, members))
            wait_for_all([group.join(n, policy, "--port", f"p{n}") for n in range(members)])
        times = [_there_and_back(wires[(1 + n % 3 % 2) % members], frame)
                 for n, frame in enumerate(frames)]
    return sorted(sum(times[first:first + 3]) for first in range(0, len(times), 3))


def group_handshake_rate(policy: Path, connections: int) -> float:
    """Handshakes a second from the generator, through a member of three that is not the master."""
    with Namespace() as namespace, ActiveGroup(namespace) as group, \
            tempfile.TemporaryDirectory() as folder:
        port = f"net_memif0,socket={folder}/memif,socket-abstract=no"
        members = [group.join(n, policy, *(["--port", f"{port},role=server"] if n == 1 else IDLE))
                   for n in range(3)]
        wait_for_all(members)
        with ThreadPoolExecutor() as pool:
            generator = pool.submit(namespace.run, str(ROCEGATE), "gen", "--policy", str(policy),
                                    "--port", port, "--qps", str(connections), "--count", "0",
                                    check=False)
            marks = []
            for count in (connections // 10, connections * 9 // 10):
                wait_until(lambda: members[2].status()["connections"] >= count, "the handshakes")
                status = members[2].status()
                marks.append((status["seconds"], status["connections"]))
            generator.result()
    return float((marks[1][1] - marks[0][1]) / (marks[1][0] - marks[0][0]))


def group_failover_time(policy: Path, capture: Path) -> float:
    """The seconds from the master's death until a handshake that began then has passed."""
    with Namespace() as namespace, ActiveGroup(namespace) as group, _wire(namespace, "p") as wire:
        members = [group.join(n, policy, *(["--port", "p"] if n == 2 else IDLE)) for n in range(3)]
        wait_for_all(members)
        members[0].child.send_signal(signal.SIGSTOP)  # which closes no socket, like a power cut
        times = [_there_and_back(wire, frame) for frame in islice(read_pcap(capture), 3)]
    return sum(times)


def reload_under_handshakes(policy: Path, handshakes: Path, entries: int) -> tuple[float, float]:
    """The seconds that a reload takes, and the longest that a CM message waits meanwhile."""
    request = next(read_pcap(handshakes))
    with Namespace() as namespace, _wire(namespace, "live") as wire, Gateway(
            "--policy", policy, "--port", f"net_pcap0,rx_pcap={handshakes}", *IDLE,
            "--port", "live", prefix=namespace.prefix) as gateway, ThreadPoolExecutor() as pool:
        gateway.wait_for_entries(entries)
        start, waits = time.perf_counter(), []
        reload = pool.submit(gateway.ask, "reload")
        while not reload.done():
            waits.append(_there_and_back(wire, request))
            time.sleep(0.0005)
        reload.result()
        return time.perf_counter() - start, max(waits)


def _part(number: int) -> str:
    return f"""[[network]]
name = "t{number}"
vnis = [{number + 1}]
vteps = ["leaf"]
[[endpoint]]
name = "t{number}"
network = "t{number}"
addresses = ["10.0.0.0/24"]
[[partition]]
name = "t{number}"
network = "t{number}"
pkey = {number + 2}
full = ["t{number}"]
"""


def add_one_tenant(tenants: int) -> tuple[float, float, int]:
    """The seconds until `tenant add` has stored a part, the seconds more until three gateways
    have it in force, and the frames that another tenant loses meanwhile."""
    hosts = ("02:00:00:00:00:01", "192.0.2.1"), ("02:00:00:00:00:02", "192.0.2.2")
    with Namespace() as namespace, ExitStack() as cleanup:
        namespace.ip("link set lo up")
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        etcd = cleanup.enter_context(Etcd(folder / "etcd", "--max-txn-ops", tenants,
                                          "--max-request-bytes", 32 << 20, prefix=namespace.prefix))
        etcd.start()
        etcd.put(b"""endpoint = [{name = "leaf", addresses = ["192.0.2.0/24"]}]
            partition = [{name = "leaf", pkey = 1, full = ["leaf"]}]
            [[grant]]
            addresses = "10.0.0.0/8"
            vnis = "1-20000"
            pkeys = "2-20000"
            vteps = "leaf"
            """)
        for first in range(0, tenants, 1000):
            puts = "".join(f"put policy/parts/t{n} {json.dumps(_part(n))}\n"
                           for n in range(first, first + 1000))
            etcd.ctl("txn", input=f"\n{puts}\n\n".encode())
        for side, end in [("left", "client"), ("right", "server")]:
            namespace.add_veth(side, end)
        gateways = [cleanup.enter_context(Gateway("--policy", etcd.url, *ports,
                                                  prefix=namespace.prefix))
                    for ports in (["--port=left", "--port=right"], IDLE, IDLE)]
        time.sleep(1)
        frames = (roce(*hosts, 2 + n % 16, n.to_bytes(4, "big")) for n in range(200_000))
        with Stream(namespace, ("client", "server"), frames, 1000) as stream:
            start = time.perf_counter()
            result = subprocess.check_output(
                [*namespace.prefix, ROCEGATE, "tenant", "add", etcd.url, "new", "-", "--json"],
                input=_part(tenants).encode())
            stored = time.perf_counter()
            for gateway in gateways:
                gateway.wait_for(f"revision {json.loads(result)['revision']} is in force")
            applied = time.perf_counter()
            stream.wait_for_delivery()
    return stored - start, applied - stored, stream.lost
