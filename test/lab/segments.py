"""Two Linux bridges with a redundant group of gateways between them."""

import socket
import struct
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from lab.namespace import Namespace
from lab.process import Gateway, wait_until

SIDES = ("left", "right")
_SO_TIMESTAMPNS, _SO_RCVBUFFORCE, _SOL_PACKET, _PACKET_IGNORE_OUTGOING = 35, 33, 263, 23


class Segments(ExitStack):
    """The namespace's interfaces "left" and "right" become ports of one bridge each."""

    def __init__(self, namespace: Namespace) -> None:
        super().__init__()
        self.namespace = namespace
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._wired: set[str] = set()
        self._namespaces: dict[str, Namespace] = {}
        for side in SIDES:
            namespace.ip(f"link add {side}-switch mtu 9000 up type bridge mcast_snooping 0")
            self.callback(namespace.ip, f"link delete {side}-switch")
            namespace.ip(f"link set {side} master {side}-switch")
        namespace.ip("link set lo up")

    def give_namespace(self, name: str) -> Namespace:
        """The member of that name will run in a namespace of its own, as a router must."""
        if not self._namespaces:
            self.namespace.ip("link add mgmt up type bridge")
            self.callback(self.namespace.ip, "link delete mgmt")
        own = self._namespaces[name] = self.enter_context(Namespace())
        own.add_cable("mgmt", self.namespace, f"mgmt-{name}")
        self.namespace.ip(f"link set mgmt-{name} master mgmt")
        own.ip(f"address add {self._address_of(name)}/24 dev mgmt")
        return own

    def _address_of(self, name: str) -> str:
        is_apart = name in self._namespaces
        return f"198.51.100.{list(self._namespaces).index(name) + 1}" if is_apart else "127.0.0.1"

    def join(self, name: str, policy: Path, priority: int, guid: int, *options: object,
             key: str = "the key of the tests' group") -> Gateway:
        """Starts a member. One of the same name gets the same cables."""
        own = self._namespaces.get(name, self.namespace)
        if name not in self._wired:
            self._wired.add(name)
            for side in SIDES:
                own.add_cable(f"{name}-{side}", self.namespace, f"{side}-{name}")
                self.callback(own.ip, f"link delete {name}-{side}")
                self.namespace.ip(f"link set {side}-{name} master {side}-switch")
        key_file = self._folder / name
        key_file.touch(0o600)
        key_file.write_text(key)
        return self.enter_context(Gateway(
            "--policy", policy, "--port", f"left={name}-left", "--port", f"right={name}-right",
            "--ha-priority", priority, "--ha-guid", f"{guid:#018x}", "--ha-key", key_file,
            "--ha-listen", f"{self._address_of(name)}:0", *options, prefix=own.prefix))


def wait_for_master(master: Gateway, *standbys: Gateway) -> None:
    def is_ready(group: Any) -> bool:
        return bool(group["state"] == "STANDBY" and group["in_step"])

    def leads(status: Any) -> bool:
        return bool(status["role"] == "master" and status["ha"].get("forwards", True))

    wait_until(lambda: leads(master.status())
               and all(is_ready(each.status()["ha"]) for each in standbys), "the election")


class Stream:
    """Sends frames, all different, from one interface at a steady rate, and times their arrival."""

    def __init__(self, namespace: Namespace, ends: tuple[str, str], frames: Iterable[bytes],
                 per_second: float, arrives_as: Callable[[bytes], bytes] = bytes) -> None:
        with namespace.entered():
            self._out, self._in = (socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in ends)
            for level, option, value in [(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1),
                                         (socket.SOL_SOCKET, _SO_RCVBUFFORCE, 256 << 20),
                                         (_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)]:
                self._in.setsockopt(level, option, value)
            self._out.bind((ends[0], 0))
            self._in.bind((ends[1], 3))
        self._frames, self._interval, self._arrives_as = frames, 1 / per_second, arrives_as
        self._sent: dict[bytes, float] = {}
        self._arrived: dict[bytes, float] = {}
        self._is_over = False
        self._thread = ThreadPoolExecutor(1)
        self.sent = self.lost = self.duplicates = 0
        self.outage = 0.0  # the longest time from the sending of a frame to any next arrival

    def _send(self) -> None:
        for frame in self._frames:
            if self._is_over:
                return
            self._sent[self._arrives_as(frame)] = time.time()
            self._out.send(frame)
            time.sleep(self._interval)

    def _receive(self) -> None:
        with suppress(BlockingIOError):
            while True:
                frame, control, _flags, _source = self._in.recvmsg(65536, 64, socket.MSG_DONTWAIT)
                seconds, nanoseconds = struct.unpack("qq", control[0][2])
                if frame in self._sent:
                    self.duplicates += frame in self._arrived
                    self._arrived.setdefault(frame, seconds + nanoseconds / 1e9)

    def wait_for_delivery(self) -> None:
        """Returns once a frame that is sent after this call has arrived."""
        start = time.time()

        def has_arrived() -> bool:
            self._receive()
            return bool(self._arrived) and self._sent[next(reversed(self._arrived))] > start

        wait_until(has_arrived, "a frame of the stream", 20)

    def __enter__(self) -> Self:
        self._sender = self._thread.submit(self._send)
        time.sleep(0.1)
        return self

    def __exit__(self, *_: object) -> None:
        time.sleep(0.1)
        self._is_over = True
        self._thread.shutdown()
        with self._out, self._in:
            self._sender.result()
            if not self._sent:
                raise ValueError("the stream has sent no frame")
            with suppress(TimeoutError):  # then the last frame is lost, and not merely late
                wait_until(self._has_last_arrived, "the last frame", 2)
            time.sleep(0.1)
            self._receive()
        self.sent = len(self._sent)
        next_arrival = float("inf")
        for frame, sent in reversed(self._sent.items()):
            self.lost += frame not in self._arrived
            next_arrival = self._arrived.get(frame, next_arrival)
            self.outage = max(self.outage, next_arrival - sent)

    def _has_last_arrived(self) -> bool:
        self._receive()
        return next(reversed(self._sent)) in self._arrived
