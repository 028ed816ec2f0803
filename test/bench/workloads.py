"""The benchmark's policies and captures."""

import json
import subprocess
from pathlib import Path

from bench.contenders import Workload
from lab.paths import ROCEGATE

MILLION = 1_000_000


class Workloads:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def policy(self, endpoints: int = 200, members: str = "full", qps: str = "learn") -> Path:
        """Hosts in partitions of ten, each bound to its MAC."""
        path = self.folder / f"{endpoints}-{members}-{qps}.toml"
        with open(path, "w") as file:
            for host in range(endpoints):
                number = host.to_bytes(3)
                print(f'[[endpoint]]\nname = "h{host}"\nmac = "02:00:00:{number.hex(":")}"\n'
                      f'addresses = ["10.{".".join(map(str, number))}", '
                      f'"2001:db8::{1 + (host >> 16)}:{host & 0xffff:x}"]', file=file)
            for first in range(0, endpoints, 10):
                print(f'[[partition]]\nname = "p{first}"\npkey = {first // 10 + 1}\nqps = "{qps}"\n'
                      f'{members} = {[f"h{host}" for host in range(first, first + 10)]}', file=file)
        return path

    def capture(self, options: str, endpoints: int = 200) -> Path:
        path = self.folder / f"{endpoints}{options.replace(' ', '')}.pcap"
        if not path.exists():
            subprocess.run([ROCEGATE, "gen", "--policy", self.policy(endpoints), "--write", path,
                            *options.split()], check=True, stdout=subprocess.DEVNULL)
        return path

    def reference(self, payload: int, more: str = "--count 1024") -> Workload:
        options = f"--no-cm --qps 1024 --pairs 100 --payload {payload} {more}"
        return Workload(self.capture(options), self.policy())

    def two_way(self, payload: int) -> Workload:
        return self.reference(payload, "--count 512 --ack")

    def beside_handshakes(self, payload: int) -> Workload:
        """The reference workload, and 20,000 handshakes between other hosts."""
        others = """
            [[endpoint]]
            name = "clients"
            addresses = ["172.16.0.0/24"]
            [[endpoint]]
            name = "servers"
            addresses = ["172.17.0.0/24"]
            [[partition]]
            name = "others"
            pkey = 1000
            qps = "cm"
            full = ["clients", "servers"]
            [limits]
            max_cm_rate = 1_000_000
            """
        policy, handshakes = self.folder / "others.toml", self.folder / "others.pcap"
        policy.write_text(others)
        subprocess.run([ROCEGATE, "gen", "--policy", policy, "--write", handshakes, "--qps",
                        "20000", "--count", "0"], check=True, stdout=subprocess.DEVNULL)
        policy.write_text(self.policy().read_text() + others)
        return Workload(self.reference(payload).capture, policy, handshakes=handshakes)

    def large(self, payload: int, qps: int) -> Workload:
        """A million frames. Handshakes make the entries, in another order than the frames use."""
        frames = self.capture(
            f"--no-cm --qps {qps} --count {MILLION} --payload {payload} --shuffle", 10_000)
        return Workload(frames, self.policy(10_000, qps="cm"), MILLION, payload + 252,
                        self.capture(f"--qps {qps} --count 0", 10_000))


def host_pairs(load: Workload) -> list[tuple[str, str]]:
    lines = subprocess.check_output([ROCEGATE, "audit", "--json", load.capture]).splitlines()
    return sorted({(frame["source"], frame["destination"]) for frame in map(json.loads, lines)})
