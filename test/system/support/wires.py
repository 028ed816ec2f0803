"""Raw sockets that play hosts, and the handshakes that they make."""

import select
import socket
import struct
import time

from support.frames import REP, REQ, RTU, cm_frame, cm_kind, read_pcap, routed, with_macs
from support.policies import CLIENT, SERVER
from support.recordings import SOFTROCE

SERVER_QP = 0x14  # of shake_hands()
GROUP_MAC = b"\x03roceg"
LINGER = 0.1  # the seconds for which a wire waits for frames that must not come


class Wire:
    """A raw socket on an interface in a namespace."""

    SOL_PACKET, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING, SO_RCVBUFFORCE = 263, 8, 23, 33
    VLAN_VALID = 0x10

    def __init__(self, namespace, interface):
        with namespace.entered():
            self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            self.socket.setsockopt(self.SOL_PACKET, self.PACKET_AUXDATA, 1)
            self.socket.setsockopt(self.SOL_PACKET, self.PACKET_IGNORE_OUTGOING, 1)
            self.socket.setsockopt(socket.SOL_SOCKET, self.SO_RCVBUFFORCE, 64 << 20)
            self.socket.bind((interface, 3))
        self.socket.settimeout(60)

    def send(self, frames):
        for frame in frames:
            self.socket.send(frame)

    @staticmethod
    def wants(frame):
        return True

    def receive(self, count, linger=LINGER):
        """Waits for so many frames, and `linger` seconds longer for any beyond them."""
        frames = []
        latest = time.monotonic()
        while True:
            left = latest + (10 if len(frames) < count else linger) - time.monotonic()
            if not select.select([self.socket], [], [], max(left, 0))[0]:
                return frames
            frame, control, _, _ = self.socket.recvmsg(65536, 64)
            # The kernel takes the outer tag out of the frame.
            status, *_, tag, tpid = struct.unpack("IIIHHHH", control[0][2])
            if status & self.VLAN_VALID:
                frame = frame[:12] + struct.pack(">HH", tpid, tag) + frame[12:]
            if self.wants(frame):
                frames.append(frame)
                latest = time.monotonic()


class HostWire(Wire):
    """Like a host, it takes no notice of the gateways' own frames."""

    @staticmethod
    def wants(frame):
        return not frame.startswith(GROUP_MAC)


def expect(wanted):
    """Checks that each wire brings its list of frames and no more. All linger at the same time."""
    arrived = [wire.receive(len(frames), linger=0) for wire, frames in wanted.items()]
    time.sleep(LINGER)
    assert [first + wire.receive(0, linger=0)
            for wire, first in zip(wanted, arrived)] == list(wanted.values())


def carry(steps):
    """Each step has a wire, another, and a frame that must pass between them unchanged and once."""
    for near, far, frame in steps:
        near.send([frame])
        assert far.receive(1, linger=0) == [frame]
    expect({far: [] for _, far, _ in steps})


def shake_hands(wires):
    """Plays both hosts' parts of a recorded handshake."""
    handshake = list(filter(cm_kind, read_pcap(SOFTROCE / "rping-v4.pcap")))[:3]
    carry([(*(wires if frame[29] == 1 else wires[::-1]), frame) for frame in handshake])


def connect(wires, number, addresses=(CLIENT, SERVER), routers=None):
    """Makes a connection whose IDs and QPs are all `number`. `routers` has a MAC for each wire."""
    for side, kind in [(0, REQ), (1, REP), (0, RTU)]:
        frame = expected = cm_frame(kind, addresses[side], addresses[1 - side], number,
                                    number * (kind != REQ), qpn=number, service=7174)
        if routers:
            expected = routed(frame, frame[:6], list(routers)[1 - side])
            frame = with_macs(frame, list(routers)[side])
        wires[1 - side].receive(0, linger=0)
        wires[side].send([frame])
        while expected not in (arrived := wires[1 - side].receive(1, linger=0)):
            assert arrived, f"the CM message {kind:#x} has not passed"
