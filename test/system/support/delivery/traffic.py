"""What the hosts of a deployment send, honestly or not. Every frame carries a marker."""

import re
import socket
import struct
from dataclasses import dataclass, replace

from support.delivery.deployment import (GRANTED_VNIS, MANAGEMENT_ADDRESSES, REMOTE, TENANTS,
                                         UNKNOWN_HOST, Host, addresses_in, group_of, port_mac,
                                         twin_addresses, twin_mac)
from support.frames import REP, REQ, RTU, checksum, cm_frame, icrc, roce

EVERYBODY = b"\xff" * 6
SERVICE_PORT = 9000
CM_KINDS = {"req": REQ, "rep": REP, "rtu": RTU}
ETHERTYPES = {"lldp": 0x88cc, "eapol": 0x888e, "rocev1": 0x8915, "experimental": 0x88b6}
ND_TYPES = {"advertise router": 134, "solicit": 135, "advertise": 136, "redirect": 137}
NOT_IP = {*ETHERTYPES, "llc", "ip in snap", "ip in mpls", "arp request", "arp reply"}
ONE_FAMILY = {"arp request": 0, "arp reply": 0, "igmp": 0, "ip in snap": 0, "ip in mpls": 0,
              "mld": 1, **dict.fromkeys(ND_TYPES, 1)}
KINDS = sorted({*NOT_IP, *ONE_FAMILY, "ping", "tcp"}) + [
    "roce", "roce", "udp", "udp", "req", "arp request", "advertise"] * 3


def marker_in(data):
    found = re.search(rb"<mark ([0-9]{6})>", data)
    return int(found[1]) if found else None


def packed(address):
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)


def multicast_mac(address):
    last = packed(address)[-4:]
    return b"\x33\x33" + last if ":" in address else b"\x01\x00\x5e" + last[1:]


@dataclass(frozen=True)
class Frame:
    port: str
    tags: tuple
    source_mac: bytes
    destination_mac: bytes
    kind: str
    source: str
    destination: str
    target: str = ""  # of neighbour discovery
    ttl: int = 255
    vni: int = 0
    inner: "Frame | None" = None
    own_id: int = 0  # communication IDs, which are the numbers of the REQ and the REP
    peer_id: int = 0
    ends: "tuple[Host, Host] | None" = None  # only if it is just what the one would send the other

    @property
    def family(self):
        return int(":" in self.source)

    def __str__(self):
        text = (f"{self.kind} {self.source} > {self.destination}, {self.source_mac.hex(':')} > "
                f"{self.destination_mac.hex(':')}, tags {list(self.tags)}, TTL {self.ttl}")
        text += f", target {self.target}" if self.kind in ND_TYPES else ""
        return text + (f", VNI {self.vni} holding ({self.inner})" if self.inner else "")

    def encode(self, number):
        """The number goes into the marker. A REQ or REP also makes its ID and QP from it."""
        kind, payload = self._link_payload(number, b"<mark %06d>\0" % number)
        tags = b"".join(struct.pack(">HH", 0x8100, tag) for tag in self.tags)
        return (self.destination_mac + self.source_mac + tags + struct.pack(">H", kind)
                + payload.ljust(46, b"\0"))

    def _link_payload(self, number, marker):
        if self.kind not in NOT_IP:
            return (0x0800, 0x86dd)[self.family], self._packet(number, marker)
        if self.kind in ETHERTYPES:
            return ETHERTYPES[self.kind], marker
        if self.kind.startswith("arp"):
            return 0x0806, (struct.pack(">HHBBH", 1, 0x0800, 6, 4, 1 + (self.kind == "arp reply"))
                            + self.source_mac + packed(self.source) + self.destination_mac
                            + packed(self.destination) + marker)
        packet = replace(self, kind="udp")._packet(number, marker)
        if self.kind == "ip in mpls":
            return 0x8847, struct.pack(">I", 16 << 12 | 0x140) + packet
        body = b"\x42\x42\3" + marker if self.kind == "llc" else b"\xaa\xaa\3\0\0\0\x08\0" + packet
        return len(body), body

    def _packet(self, number, marker):
        if self.kind == "roce" or self.kind in CM_KINDS:
            packet = self._with_ip_header(17, self._roce(number, marker)[(34, 54)[self.family]:])
            return packet[:-4] + icrc(packet[:-4])
        protocol, place, body = self._transport(number, marker)
        if place is not None:
            covered = body + bytes(len(body) % 2)
            if protocol > 2:  # ICMP and IGMP have no pseudo-header
                covered += (packed(self.source) + packed(self.destination)
                            + struct.pack(">HH", protocol, len(body)))
            body = body[:place] + struct.pack(">H", checksum(covered) or 0xffff) + body[place + 2:]
        return self._with_ip_header(protocol, body)

    def _roce(self, number, marker):
        if self.kind in CM_KINDS:
            frame = cm_frame(CM_KINDS[self.kind], self.source, self.destination,
                             self.own_id or number, self.peer_id, qpn=0x100 + number, service=7174)
            return frame[:-4 - len(marker)] + marker + frame[-4:]
        if self.destination.startswith("239."):
            return roce(self.source, self.destination, 0xffffff, bytes(8) + marker, opcode=0x64)
        # All use one QP, so that a forged frame meets the cached verdict of an honest one.
        return roce(self.source, self.destination, 9, marker)

    def _transport(self, number, marker):
        """The protocol, the place of its checksum, and its bytes."""
        if self.kind in ND_TYPES:
            fields = {"advertise router": bytes(12), "solicit": bytes(4) + packed(self.target),
                      "advertise": b"\x60\0\0\0" if self.destination[:2] != "ff" else b"\x20\0\0\0",
                      "redirect": bytes(4) + packed(self.target) * 2}[self.kind]
            fields += packed(self.target) * (self.kind == "advertise")
            option = bytes([1 + (self.kind in ("advertise", "redirect")), 1]) + self.source_mac
            return 58, 2, (bytes([ND_TYPES[self.kind], 0, 0, 0]) + fields + option
                           + b"\xfd\2" + marker)
        if self.kind == "gre":
            return 47, None, b"\0\0\x65\x58" + self.inner.encode(number)
        if self.kind in ("udp", "vxlan"):
            port, data = SERVICE_PORT, marker
            if self.inner:
                port = 4789
                data = struct.pack(">II", 0x08 << 24, self.vni << 8) + self.inner.encode(number)
            return 17, 6, struct.pack(">4H", 0xc000, port, 8 + len(data), 0) + data
        protocol, place, header = {
            "tcp": (6, 16, struct.pack(">HHII4H", 0xc000, SERVICE_PORT, 1, 0, 0x5002, 512, 0, 0)),
            "ping": ((1, 58)[self.family], 2, bytes([(8, 128)[self.family]]) + bytes(7)),
            "igmp": (2, 2, b"\x16\0\0\0" + packed("239.9.9.9")),
            "mld": (58, 2, b"\x83" + bytes(7) + packed("ff02::99"))}[self.kind]
        return protocol, place, header + marker

    def _with_ip_header(self, protocol, body):
        addresses = packed(self.source) + packed(self.destination)
        if self.family:
            return struct.pack(">IHBB", 6 << 28, len(body), protocol, self.ttl) + addresses + body
        start = struct.pack(">BBHHHBB", 0x45, 0, 20 + len(body), 0, 0x4000, self.ttl, protocol)
        return start + struct.pack(">H", checksum(start + addresses)) + addresses + body


class Traffic:
    def __init__(self, deployment, random):
        self.deployment, self.random = deployment, random
        self.friends = []  # those that some policy of the story lets talk
        for tenant in TENANTS:
            first, second, client = deployment.hosts_of(tenant)
            self.friends += [(first, second), (second, first), (client, deployment.storage),
                             (deployment.storage, client)]

    def honest(self, sender, receiver, kind, family=None, **ids):
        family = ONE_FAMILY.get(kind, self.random.randrange(2) if family is None else family)
        source, destination = sender.addresses[family], receiver.addresses[family]
        target = source if kind == "advertise" else destination
        mac = receiver.mac
        if self.deployment.mode == "route" and not sender.leaf:
            mac = twin_mac(sender.port)
        if kind in ("solicit", "advertise router", "igmp", "mld"):
            destination = {"solicit": f"ff02::1:ff{receiver.block:02}:1", "igmp": "239.9.9.9"}.get(
                kind, "ff02::1")
            mac = multicast_mac(destination)
        is_tagged = sender.vlan != self.deployment.access.get(sender.port, 0) and not sender.leaf
        frame = Frame(sender.port, (sender.vlan,) * is_tagged, sender.mac,
                      EVERYBODY if kind == "arp request" else mac, kind, source, destination,
                      target, **ids)
        if sender.leaf:
            outer = self.honest(sender.leaf, receiver.leaf or receiver, "vxlan", sender.vni % 2)
            frame = replace(outer, vni=sender.vni, inner=frame)
        return replace(frame, ends=(sender, receiver))

    def round(self):
        """Every two friends talk, amid the frames of hosts that try whatever they can."""
        frames = [self.honest(*ends, kind) for ends in self.friends
                  for kind in ("roce", self.random.choice(["udp", "tcp", "ping"]),
                               self.random.choice(["arp request", "arp reply", "solicit"]))]
        makers = [self._to_anybody, self._forged, self._forged, self._forged, self._in_a_tunnel,
                  self._to_the_machine]
        frames += [self.random.choice(makers)() for _ in range(130)]
        frames += [self._copied(*ends) for ends in self.friends]
        frames += [self._from_mac_of(victim, thief) for victim, thief in self.friends
                   if self.random.random() < 0.5]
        frames += [self._to_a_group() for _ in range(4)]
        self.random.shuffle(frames)
        return frames

    def flood(self):
        """To dead addresses beside a friend's. Linux has room for only 1,024 neighbours."""
        sender, receiver = self.random.choice([ends for ends in self.friends
                                               if ends[0].tenant != "base" and not ends[0].leaf])
        frame = self.honest(sender, receiver, self.random.choice(["roce", "udp"]))
        return sender, [replace(frame, ends=None, destination=addresses_in(
            receiver.subnet, receiver.block, last)[frame.family]) for last in range(2, 142)]

    def _host(self):
        return self.random.choice(self.deployment.hosts)

    def _to_anybody(self, kinds=KINDS):
        sender, receiver = self.random.sample(self.deployment.hosts, 2)
        if self.random.random() < 0.3:
            receiver = self.deployment.storage
        return replace(self.honest(sender, receiver, self.random.choice(kinds)), ends=None)

    def _to_a_friend(self, kinds=KINDS):
        ends = self.random.choice(self.friends)
        return replace(self.honest(*ends, self.random.choice(kinds)), ends=None)

    def _copied(self, sender, receiver):
        """Just what the sender would send, but by another host's port."""
        frame, thief = self.honest(sender, receiver, "roce"), self._host()
        return replace(frame, ends=None, **self._moved(frame, thief))

    def _from_mac_of(self, victim, thief):
        """The thief's own ARP, which could teach a bridge that the victim has moved."""
        frame = self.honest(thief, victim, "arp request")
        return replace(frame, ends=None, source_mac=(victim.leaf or victim).mac)

    @staticmethod
    def _moved(frame, host):
        is_to_twin = frame.destination_mac == twin_mac(frame.port)
        return {"port": host.port,
                "destination_mac": twin_mac(host.port) if is_to_twin else frame.destination_mac}

    def _to_a_group(self):
        sender = self._host()
        tenant = sender.tenant if sender.tenant in TENANTS else self.random.choice(TENANTS)
        frame = self.honest(sender, sender, self.random.choice(["roce", "udp"]), family=0)
        own = replace(frame.inner or frame, destination=group_of(tenant), ends=None,
                      destination_mac=multicast_mac(group_of(tenant)))
        return replace(frame, inner=own, ends=None) if frame.inner else own

    def _to_the_machine(self):
        """To its addresses, or through it to what lies beyond its management interface."""
        frame = self._to_a_friend(["udp", "udp", "tcp", "ping", "roce"])
        twin = twin_addresses(self.random.choice([frame.port, self._host().port]))
        to = self.random.choice([MANAGEMENT_ADDRESSES, REMOTE, REMOTE, UNKNOWN_HOST, twin, twin])
        mac = self.random.choice([twin_mac(frame.port)] * 3 + [port_mac(frame.port), EVERYBODY])
        frame = replace(frame, destination=to[frame.family], destination_mac=mac)
        return self._falsify(frame) if self.random.random() < 0.3 else frame

    def _in_a_tunnel(self):
        choose = self.random.choice
        inner = choose([self._to_a_friend, self._to_anybody])(["roce", "roce", "udp"])
        inner = replace(inner.inner or inner, tags=())
        ends = choose([self.random.sample(self.deployment.leaves, 2), choose(self.friends),
                       (choose(self.deployment.leaves), self._host())])
        outer = self.honest(*(host.leaf or host for host in ends), choose(["vxlan"] * 4 + ["gre"]))
        return replace(outer, vni=self._vni(), inner=inner, ends=None)

    def _vni(self):
        return self.random.choice([*GRANTED_VNIS[:len(TENANTS) + 1], 77])

    def _forged(self):
        frame = self._to_a_friend()
        for _ in range(self.random.choice([1, 1, 2])):
            if frame.inner and self.random.random() < 0.4:
                frame = replace(frame, inner=self._falsify(frame.inner))
            else:
                frame = self._falsify(frame)
        return frame

    def _falsify(self, frame):
        choose, other = self.random.choice, self._host()
        address = other.addresses[frame.family]
        vlan = choose([10, 100, 200, 300, 700, *frame.tags * 5])
        dead = addresses_in(other.subnet, other.block, 200)[frame.family]
        moved = self._moved(frame, other)
        return replace(frame, **choose([
            moved,
            moved | {"source_mac": other.mac},
            moved | {"source": address, "target": address},  # only the MAC is stolen
            moved | {"source": address, "source_mac": other.mac},
            {"source_mac": choose([other.mac, self.deployment.storage.mac, twin_mac(frame.port)])},
            {"source": choose([address, address, dead, UNKNOWN_HOST[frame.family]])},
            {"target": address},
            {"destination": choose([address, dead])},
            {"destination": address, "destination_mac": other.mac},
            {"destination_mac": choose([other.mac, EVERYBODY, port_mac(frame.port)])},
            {"tags": choose([(), (0,), (vlan,), (0, vlan), (0, vlan), (*frame.tags[:1], vlan)])},
            {"ttl": choose([0, 1, 2])},
            {"vni": self._vni()} if frame.inner else moved]))
