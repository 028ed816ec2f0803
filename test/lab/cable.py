"""The wire between a guest and a tap device, on which frames can be watched and lost."""

import fcntl
import os
import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

from lab.namespace import Namespace

_TUNSETIFF = 0x400454CA
_TAP_WITHOUT_PACKET_INFO = 0x1002


class Cable:
    def __init__(self, namespace: Namespace, tap_name: str) -> None:
        with namespace.entered():
            self._tap = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(self._tap, _TUNSETIFF,
                    struct.pack("16sH", tap_name.encode(), _TAP_WITHOUT_PACKET_INFO))
        namespace.ip(f"link set {tap_name} mtu 9000 txqueuelen 10000 up")
        self._own_end, self.guest_end = socket.socketpair(type=socket.SOCK_DGRAM)
        self.loses: Callable[[bytes], bool] = lambda frame: False
        self._open = True
        ends = (self._tap, self._own_end.fileno())
        self._threads = [threading.Thread(target=self._carry, args=way, daemon=True)
                         for way in (ends, ends[::-1])]
        for thread in self._threads:
            thread.start()

    def _carry(self, source: int, sink: int) -> None:
        while self._open:
            if select.select([source], [], [], 0.1)[0]:
                with suppress(OSError):  # the far end is down, as it may be on any cable
                    frame = os.read(source, 65536)
                    if not self.loses(frame):
                        os.write(sink, frame)

    def close(self) -> None:
        self._open = False
        self.guest_end.close()
        for thread in self._threads:
            thread.join()
        self._own_end.close()
        os.close(self._tap)
