"""A network namespace of the caller's own."""

import ctypes
import os
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

_CLONE_NEWNET = 0x40000000


def can_make_namespaces() -> bool:
    return subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


def _join(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


class Namespace:
    def __init__(self, is_quiet: bool = True) -> None:
        """One that is not quiet has every setting as Linux makes it."""
        self.name = f"rocegate-{uuid.uuid4().hex[:8]}"
        self.prefix = ["nsenter", f"--net=/run/netns/{self.name}"]
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        with self.entered():
            # Or the kernel would add frames of its own.
            switch = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")
            if is_quiet and switch.exists():
                switch.write_text("1")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        subprocess.run(["ip", "netns", "delete", self.name], check=True)

    def ip(self, command: str) -> str:
        return subprocess.check_output(["ip", "-n", self.name, *command.split()], text=True)

    def add_veth(self, one: str, other: str, mtu: int = 9000) -> None:
        self.ip(f"link add {one} mtu {mtu} up type veth peer name {other} mtu {mtu}")
        self.ip(f"link set {other} up")

    def add_veths(self, names: list[str], mtu: int = 9000) -> None:
        """Many at once. The far end of each has "-far" behind its name."""
        self.run("ip", "-batch", "-", input="".join(
            f"link add {name} mtu {mtu} up type veth peer name {name}-far mtu {mtu}\n"
            f"link set {name}-far up\n" for name in names))

    def add_cable(self, own: str, other: "Namespace", far: str, mtu: int = 9000) -> None:
        """A veth pair with its far end in another namespace."""
        self.ip(f"link add {own} mtu {mtu} up type veth "
                f"peer name {far} mtu {mtu} netns {other.name}")
        other.ip(f"link set {far} up")

    def enable_ipv6(self, interface: str) -> None:
        """Its addresses can be used at once."""
        with self.entered():
            for name in ("accept_dad", "disable_ipv6"):
                Path("/proc/sys/net/ipv6/conf", interface, name).write_text("0")

    def run(self, *command: str, check: bool = True,
            input: str | None = None) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*self.prefix, *command], check=check, input=input, text=True,
                              capture_output=True)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets and devices that this thread opens meanwhile belong to the namespace."""
        original = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        try:
            with open(f"/run/netns/{self.name}") as target:
                _join(target.fileno())
            yield
        finally:
            _join(original)
            os.close(original)
