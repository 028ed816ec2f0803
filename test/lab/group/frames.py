"""The frames between a requester and a responder, whose connections go by number.

An end's communication ID and QPN are both twice that number, plus its side."""

import socket
import struct
from enum import IntEnum
from typing import NamedTuple

from lab.packets import CNP, roce

REQUESTER, RESPONDER = 0, 1
HOSTS = (("02:00:00:00:00:01", "192.0.2.1"), ("02:00:00:00:00:02", "192.0.2.2"))
POLICY = f"""
[[endpoint]]
name = "requester"
port = "left"
addresses = ["{HOSTS[REQUESTER][1]}"]
[[endpoint]]
name = "responder"
port = "right"
addresses = ["{HOSTS[RESPONDER][1]}"]
[[partition]]
name = "both"
pkey = 0x10
full = ["requester", "responder"]
qps = "cm"
"""

# A gateway repeats its DREQs 16 times, 1.07 s apart, which outlasts any round of faults.
_TIMEOUT, _RETRIES = 18, 15
# A gateway's messages have the transaction ID of the REQ, which lacks this bit.
_BY_HOSTS = 1 << 63
_UD_SEND, _SERVICE = 0x64, 0x01060000 + 7174
_BTH = 42
_MAD = _BTH + 20


class Cm(IntEnum):
    REQ, REJ, REP, RTU, DREQ, DREP = 0x10, 0x12, 0x13, 0x14, 0x15, 0x16


class Message(NamedTuple):
    kind: Cm
    number: int
    is_gateways: bool  # for a DREP, whether it answers a gateway's DREQ


class Probe(NamedTuple):
    """A data frame for that QP. For QP 0 it is a CNP, which passes without a connection."""

    qpn: int
    serial: int


def qpn_of(number: int, side: int) -> int:
    return 2 * number + side


def build_message(message: Message, sender: int) -> bytes:
    kind, number, is_gateways = message
    own, other = qpn_of(number, sender), qpn_of(number, 1 - sender)
    guid = struct.pack(">Q", 1 + sender)
    body = struct.pack(">II", own, 0 if kind == Cm.REQ else other)
    if kind == Cm.REQ:
        body += (struct.pack(">Q8s8xI4x", _SERVICE, guid, own << 8)
                 + struct.pack(">IIHBB4x", _TIMEOUT << 3, _TIMEOUT << 3 | 7, 0xffff, 0x30,
                               _RETRIES << 4)
                 + b"".join(bytes(10) + b"\xff\xff" + socket.inet_aton(host[1]) for host in HOSTS))
    elif kind == Cm.REP:
        body += struct.pack(">4xI12x8s", own << 8, guid)
    elif kind == Cm.DREQ:
        body += struct.pack(">I", other << 8)
    transaction = number | _BY_HOSTS * (kind in (Cm.DREQ, Cm.DREP) and not is_gateways)
    headers = struct.pack(">II4B4xQH6x", 0x80010000, 1, 1, 7, 2, 3, transaction, kind)
    return roce(HOSTS[sender], HOSTS[1 - sender], 1, headers + body.ljust(232, b"\0"), _UD_SEND)


def build_probe(probe: Probe, sender: int) -> bytes:
    ends = HOSTS[sender], HOSTS[1 - sender]
    payload = struct.pack(">II8x", *probe)
    return roce(*ends, probe.qpn, payload) if probe.qpn else roce(*ends, 2, payload, CNP)


def macs_on(link: int, sender: int) -> bytes:
    """A frame's destination and source, since each link has routers of its own."""
    return b"".join(bytes([2, 0, 0, 0, link, 1 + side]) for side in (1 - sender, sender))


def parse(frame: bytes, receiver: int) -> Message | Probe | None:
    """None unless the frame is RoCEv2 for that host."""
    if (frame[12:14], frame[30:34], frame[36:38]) != (
            b"\x08\x00", socket.inet_aton(HOSTS[receiver][1]), b"\x12\xb7"):
        return None
    if frame[_BTH] != _UD_SEND:
        return Probe(*struct.unpack_from(">II", frame, _BTH + 12))
    transaction, kind, sender_id, receiver_id = struct.unpack_from(">8xQH6xII", frame, _MAD)
    is_gateways = kind in (Cm.REJ, Cm.DREQ, Cm.DREP) and not transaction & _BY_HOSTS
    return Message(Cm(kind), (receiver_id or sender_id) // 2, is_gateways)
