"""RoCEv2 frames over IPv4, between hosts that have a MAC and an address."""

import socket
import struct
import zlib

Host = tuple[str, str]  # a MAC and an address
SEND, WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, ACK, CNP = 0x04, 0x06, 0x07, 0x08, 0x11, 0x81


def udp_headers(source: Host, destination: Host, ports: tuple[int, int], size: int,
                variant: int = 0) -> bytes:
    start = struct.pack(">BBHHHBB", 0x45, variant & 0xff, 28 + size, 0, 0x4000,
                        variant & 0xff or 64, 17)
    addresses = socket.inet_aton(source[1]) + socket.inet_aton(destination[1])
    checksum = -sum(struct.unpack(">9H", start + addresses)) % 0xffff
    return (bytes.fromhex((destination[0] + source[0]).replace(":", "")) + b"\x08\x00"
            + start + struct.pack(">H", variant or checksum) + addresses
            + struct.pack(">4H", *ports, 8 + size, variant))


def roce(source: Host, destination: Host, qpn: int, payload: int | bytes,
         opcode: int = SEND) -> bytes:
    """A number as the payload stands for so many zeros."""
    body = bytes(payload)

    def frame(variant: int) -> bytes:
        """The ICRC counts the variant fields as all ones."""
        return (udp_headers(source, destination, (0xc000 + qpn, 4791), 16 + len(body), variant)
                + struct.pack(">BBHII", opcode, 0, 0xffff, (variant & 0xff) << 24 | qpn, 0)
                + body)

    return frame(0) + struct.pack("<I", zlib.crc32(b"\xff" * 8 + frame(0xffff)[14:]))
