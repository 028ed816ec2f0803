"""The benchmark's measurements on kernel interfaces."""

import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.contenders import Workload
from bench.synthetic import read_pcap
from lab.namespace import Namespace
from lab.paths import ROCEGATE
from lab.process import Gateway, wait_until

_SOL_PACKET, _PACKET_QDISC_BYPASS = 263, 20
_NOBODY = bytes.fromhex("02ffffffffff")  # a MAC that the bridge never learns


@contextmanager
def _bridge(policy: Path, idle: int, binary: Path = ROCEGATE,
            ) -> Iterator[tuple[Namespace, Gateway]]:
    """The ports "in" and "out" are the ends of one veth. The idle ports have a VLAN of their own,
    so that nothing is flooded to them."""
    names = [f"idle{number}" for number in range(idle)]
    bound = policy.with_suffix(".bound.toml")
    bound.write_text(
        policy.read_text().replace("[[endpoint]]", '[[endpoint]]\nport = ["in", "out"]'))
    with Namespace() as namespace:
        namespace.add_veths(names)
        namespace.add_veth("in", "out")
        with Gateway("--policy", bound, "--forwarding", "bridge", "--spin", "--port", "in",
                     "--port", "out", *(f"--port={name}" for name in names),
                     *(f"--access={name}=9" for name in names), "--", "--lcores", "0@0,1@1",
                     prefix=namespace.prefix, binary=binary) as gateway:
            wait_until(lambda: all(port["link_up"] for port in gateway.status()["ports"]), "links")
            yield namespace, gateway
            gateway.stop()


def rate(load: Workload, seconds: float, idle: int = 0, binary: Path = ROCEGATE) -> float:
    """Frames go round and round, so one core does all the gateway's work and all of Linux's."""
    with _bridge(load.policy, idle, binary) as (namespace, gateway):
        with namespace.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as starter:
            starter.setsockopt(_SOL_PACKET, _PACKET_QDISC_BYPASS, 1)  # or "out" might see them too
            starter.bind(("out", 0))
            for frame in list(read_pcap(load.capture))[:256]:
                starter.send(_NOBODY + frame[6:])
        time.sleep(0.3)
        first = gateway.status()
        time.sleep(seconds)
        last = gateway.status()
        if last["dropped"]:
            raise ChildProcessError(f"frames were dropped: {last['dropped']}")
        frames, elapsed = (last[key] - first[key] for key in ("forwarded", "seconds"))
        return float(frames / elapsed)


def mebibytes_per_port(policy: Path, ports: int = 250) -> float:
    """The gateway's resident memory, which includes the rings that it shares with Linux."""
    def resident(idle: int) -> float:
        with _bridge(policy, idle) as (_, gateway):
            return gateway.mebibytes("VmRSS")

    return (resident(ports - 2) - resident(0)) / (ports - 2)


def seconds_to_add(policy: Path, idle: int, times: int = 20) -> tuple[float, float]:
    """From the start of `port add` until a frame has come by the new port: median and longest."""
    took = []
    with _bridge(policy, idle) as (namespace, gateway), namespace.entered():
        namespace.add_veths(["new", "old"])
        gateway.ask("port-add", device="old", access="8")
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as near, \
                socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as far:
            near.bind(("new-far", 0))
            far.bind(("old-far", 3))
            far.settimeout(5)
            for turn in range(times):
                arp = b"\xff" * 6 + b"\2" + turn.to_bytes(5) + b"\x08\x06" + bytes(46)
                start = time.monotonic()
                subprocess.run([ROCEGATE, "port", "add", "new", "--access", "8", "--control",
                                gateway.control], check=True, stdout=subprocess.DEVNULL)
                near.send(arp)
                while far.recv(2048) != arp:
                    continue
                took.append(time.monotonic() - start)
                gateway.ask("port-remove", name="new")
    return statistics.median(took), max(took)
