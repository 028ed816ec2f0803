"""The benchmark's workloads that the generator cannot make: networks, VXLAN, and a job's mix."""

import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.contenders import Workload
from lab.packets import ACK, CNP, WRITE_FIRST, WRITE_LAST, WRITE_MIDDLE, Host, roce, udp_headers


def write_pcap(path: Path, frames: list[bytes]) -> Path:
    path.write_bytes(struct.pack("<IHHIIII", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 1) + b"".join(
        struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame for frame in frames))
    return path


def read_pcap(path: Path) -> Iterator[bytes]:
    with open(path, "rb") as file:
        file.seek(24)
        for header in iter(lambda: file.read(16), b""):
            yield file.read(int.from_bytes(header[8:12], sys.byteorder))


def _host(number: int) -> Host:
    return f"02:00:00:00:00:{number:02x}", f"10.0.0.{number}"


def tenants(folder: Path, key: str) -> Workload:
    """1,024 QPs of 1,000 tenants, each with a partition. `key` says what tells them apart:
    "address", "vlan" or "vni"."""
    policy = '[[endpoint]]\nname = "leaf"\naddresses = ["192.0.2.0/30"]\n'
    frames = []
    for n in range(1000):
        prefix = f"10.{n >> 8}.{n & 255}" if key == "address" else "10.0.0"
        network = "" if key == "address" else f'network = "t{n}"\n'
        if network:
            policy += (f'[[network]]\nname = "t{n}"\n{key}s = {n + 1}\n'
                       + 'vteps = "leaf"\n' * (key == "vni"))
        policy += (f'[[endpoint]]\nname = "t{n}"\n{network}addresses = ["{prefix}.0/24"]\n'
                   f'[[partition]]\nname = "t{n}"\n{network}pkey = {n + 1}\nfull = ["t{n}"]\n')
        for qpn in range(2, 4 if n < 24 else 3):
            frame = roce((_host(1)[0], f"{prefix}.1"), (_host(2)[0], f"{prefix}.2"), qpn, 4)
            if key == "vlan":
                frame = frame[:12] + struct.pack(">HH", 0x8100, n + 1) + frame[12:]
            if key == "vni":
                frame = (udp_headers((_host(3)[0], "192.0.2.1"), (_host(4)[0], "192.0.2.2"),
                                     (0xc000 + n, 4789), 8 + len(frame))
                         + struct.pack(">II", 8 << 24, n + 1 << 8) + frame)
            frames.append(frame)
    (folder / f"{key}.toml").write_text(policy)
    return Workload(write_pcap(folder / f"{key}.pcap", frames), folder / f"{key}.toml")


def job(folder: Path, policy: Path) -> Workload:
    """64 QPs write 64 KiB at MTU 4096, half of them each way. Every fourth frame gets an ACK, and
    every fourth message a CNP."""
    frames = []
    for turn, opcode in enumerate([WRITE_FIRST, *[WRITE_MIDDLE] * 14, WRITE_LAST]):
        for qp in range(64):
            near, far = _host(qp), _host(qp ^ 1)
            frames.append(roce(near, far, 2 + qp, 4096 + 16 * (opcode == WRITE_FIRST), opcode))
            frames += [roce(far, near, 2 + qp, 4, ACK)] * ((turn + qp) % 4 == 3)
            frames += [roce(far, near, 2 + qp, 16, CNP)] * (turn == qp // 4 and qp % 4 == 0)
    return Workload(write_pcap(folder / "job.pcap", frames), policy, len(frames))


def with_bad_frames(load: Workload, in_each_burst: int = 1) -> Workload:
    """So many frames in each 32 have a wrong ICRC, and come from the first frame's host."""
    frames = list(read_pcap(load.capture))
    damaged = frames[0][:-1] + bytes([frames[0][-1] ^ 1])
    frames = [damaged if n % 32 < in_each_burst else frame for n, frame in enumerate(frames)]
    return Workload(write_pcap(load.capture.with_name("damaged.pcap"), frames), load.policy)
