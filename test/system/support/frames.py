"""RoCEv2 frames and capture files, made without any of the product's code."""

import ipaddress
import struct
import zlib

REQ, MRA, REJ, REP, RTU, DREQ, DREP, SIDR_REQ, SIDR_REP = range(0x10, 0x19)


def ip_offset(frame):
    offset = 12
    while frame[offset:offset + 2] in (b"\x81\x00", b"\x88\xa8"):
        offset += 4
    return offset + 2


def bth_offset(frame):
    """None unless the frame is RoCEv2."""
    ip = ip_offset(frame)
    layouts = {b"\x08\x00": (9, 20), b"\x86\xdd": (6, 40)}
    protocol, length = layouts.get(frame[ip - 2:ip], (0, 0))
    udp = ip + length
    if length and frame[ip + protocol] == 17 and frame[udp + 2:udp + 4] == b"\x12\xb7":
        return udp + 8
    return None


def cm_kind(frame):
    bth = bth_offset(frame)
    return frame[bth + 37] if bth and frame[bth + 5:bth + 8] == b"\0\0\1" else None


def cm_body(frame):
    """The message after its MAD header. It starts with the sender's ID and the receiver's."""
    return frame[bth_offset(frame) + 44:-4]


def icrc(packet):
    """Of a packet from its IP header to its pad."""
    masked = bytearray(packet)
    ipv6 = packet[0] >> 4 == 6
    udp = 40 if ipv6 else 20
    for position in ([1, 2, 3, 7] if ipv6 else [1, 8, 10, 11]) + [udp + 6, udp + 7, udp + 12]:
        masked[position] = 0xff
    if ipv6:
        masked[0] |= 0x0f
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def checksum(data):
    total = sum(struct.unpack(f">{len(data) // 2}H", data))
    while total >> 16:
        total = (total & 0xffff) + (total >> 16)
    return total ^ 0xffff


def roce(source, destination, qpn, payload=b"data", opcode=4, pkey=0xffff, psn=0, tags=(), tos=2):
    source, destination = ipaddress.ip_address(source), ipaddress.ip_address(destination)
    pad = -len(payload) % 4
    length = 24 + len(payload) + pad
    addresses = source.packed + destination.packed
    if source.version == 4:
        start = struct.pack(">BBHHHBB", 0x45, tos, 20 + length, 0, 0x4000, 64, 17)
        ip = start + struct.pack(">H", checksum(start + addresses)) + addresses
    else:
        ip = struct.pack(">IHBB", 6 << 28 | tos << 20, length, 17, 64) + addresses
    packet = (ip + struct.pack(">4H", 0xc000, 4791, length, 0)
              + struct.pack(">BBHII", opcode, pad << 4, pkey, qpn, psn) + payload + bytes(pad))
    macs = mac_of(destination.packed[-1]) + mac_of(source.packed[-1])
    return (macs + b"".join(struct.pack(">HH", 0x8100, tag) for tag in tags)
            + (b"\x08\x00" if source.version == 4 else b"\x86\xdd") + packet + icrc(packet))


def mac_of(number):
    return b"\2\0\0\0\0" + bytes([number])


def ethernet(destination, source, payload=b"", kind=0x8902):
    """By default it is CFM, a link protocol that goes by its MACs alone."""
    return destination + source + struct.pack(">H", kind) + payload.ljust(46, b"\0")


def arp(sender, target, source, destination=b"\xff" * 6, operation=1):
    packed = [ipaddress.ip_address(each).packed for each in (sender, target)]
    return ethernet(destination, source, struct.pack(">HHBBH", 1, 0x800, 6, 4, operation) + source
                    + packed[0] + bytes(6) + packed[1], kind=0x806)


def udp(source, destination, port, payload=b"data"):
    """Over IPv4, with no checksum."""
    start = struct.pack(">BBHHHBB", 0x45, 0, 28 + len(payload), 0, 0x4000, 64, 17)
    addresses = b"".join(ipaddress.ip_address(each).packed for each in (source, destination))
    return ethernet(mac_of(addresses[7]), mac_of(addresses[3]),
                    start + struct.pack(">H", checksum(start + addresses)) + addresses
                    + struct.pack(">4H", 0xc000, port, 8 + len(payload), 0) + payload, 0x0800)


def vxlan(inner, vni, source, destination, port=4789):
    """With a UDP checksum only over IPv6."""
    ends = [ipaddress.ip_address(each).packed for each in (source, destination)]
    payload = struct.pack(">II", 0x08 << 24, vni << 8) + inner
    if len(ends[0]) == 4:
        return udp(source, destination, port, payload)
    datagram = struct.pack(">3H", 0xc000, port, 8 + len(payload))
    total = checksum(b"".join(ends) + struct.pack(">HH", 17, 8 + len(payload)) + datagram + payload
                     + bytes(len(payload) % 2))
    return ethernet(mac_of(ends[1][-1]), mac_of(ends[0][-1]),
                    struct.pack(">IHBB", 6 << 28, 8 + len(payload), 17, 64) + b"".join(ends)
                    + datagram + struct.pack(">H", total) + payload, 0x86dd)


def gre(inner, kind, flags=0, header=b""):
    """As from a switch to its collector. `header` has all that follows the first four bytes."""
    payload = struct.pack(">BxH", flags, kind) + header + inner
    start = struct.pack(">BBHHHBB", 0x45, 0, 20 + len(payload), 0, 0, 64, 47)
    addresses = bytes([10, 9, 9, 1, 10, 9, 9, 2])
    return ethernet(mac_of(92), mac_of(91),
                    start + struct.pack(">H", checksum(start + addresses)) + addresses + payload,
                    0x0800)


def unwrapped(frame):
    """The VNI, or 0 if the frame is not VXLAN, and the frame inside."""
    ip = ip_offset(frame)
    start = ip + (40 if frame[ip] >> 4 == 6 else 20)
    if frame[start + 2:start + 4] != b"\x12\xb5":
        return 0, frame
    return int.from_bytes(frame[start + 12:start + 15]), frame[start + 16:]


def with_macs(frame, destination, source=None):
    return destination + (source or frame[6:12]) + frame[12:]


def tagged(frame, control):
    return frame[:12] + struct.pack(">HH", 0x8100, control) + frame[12:]


def with_source_port(frame, port):
    ip, bth = ip_offset(frame), bth_offset(frame)
    frame = frame[:bth - 8] + struct.pack(">H", port) + frame[bth - 6:-4]
    return frame + icrc(frame[ip:])


def routed(frame, destination, source):
    """The untagged frame as a router passes it on."""
    packet = bytearray(frame[ip_offset(frame):])
    if packet[0] >> 4 == 6:
        packet[7] -= 1
    else:
        packet[8] -= 1
        packet[10:12] = struct.pack(">H", checksum(packet[:10] + packet[12:20]))
    return destination + source + frame[ip_offset(frame) - 2:][:2] + packet


def corrupt(frame):
    return frame[:-1] + bytes([frame[-1] ^ 1])


def write_pcap(path, frames, link_type=1, step=0, times=None):
    """`step` is the microseconds from one frame to the next, unless `times` gives each one's."""
    with open(path, "wb") as file:
        file.write(struct.pack("<IHHIIII", 0xa1b2c3d4, 2, 4, 0, 0, 65535, link_type))
        for number, frame in enumerate(frames):
            time = divmod(times[number] if times else 10**6 + number * step, 10**6)
            file.write(struct.pack("<4I", *time, len(frame), len(frame)) + frame)
    return path


def read_pcap(path):
    data = path.read_bytes()
    frames = []
    position = 24
    while position + 16 <= len(data):
        length = struct.unpack_from("<I", data, position + 8)[0]
        frames.append(data[position + 16:position + 16 + length])
        position += 16 + length
    return frames


def cm_frame(kind, source, destination, sender_id, receiver_id=0, qpn=0, service=0, pkey=0xffff,
             tags=(), timeout=20, retries=15, adapter=0):
    """A REQ, REP, RTU, REJ, DREQ or DREP. The GUID is made from `adapter` and the address."""
    gids = [ipaddress.ip_address(each if ":" in each else f"::ffff:{each}").packed
            for each in (source, destination)]
    guid = bytes([adapter]) + gids[0][-7:]
    body = struct.pack(">II", sender_id, receiver_id)
    if kind == REQ:
        timeouts = struct.pack(">II", timeout << 3, timeout << 3 | 7)
        body += (struct.pack(">Q", 0x01060000 + service) + guid + struct.pack(">8xI4x", qpn << 8)
                 + timeouts + struct.pack(">HBB4x", pkey, 0x30, retries << 4) + b"".join(gids))
    elif kind == REP:
        body += struct.pack(">4xI12x", qpn << 8) + guid
    elif kind == REJ:
        body += struct.pack(">BxH", 1 << 6, 28)  # of the REP
    elif kind == DREQ:
        body += struct.pack(">I", qpn << 8)
    mad = struct.pack(">4B4xQH6x", 1, 7, 2, 3, sender_id, kind) + body.ljust(232, b"\0")
    return roce(source, destination, 1, struct.pack(">II", 0x80010000, 1) + mad, opcode=0x64,
                pkey=pkey, tags=tags)
