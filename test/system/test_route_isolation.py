"""A router keeps its tenants from its own machine, and from each other's traffic and room."""

import ipaddress
import socket
import struct

import pytest

from lab.process import wait_until
from support.frames import checksum, ethernet, mac_of, roce, routed, udp, with_macs
from support.routers import A, A6, B, B6, FAR, RIVAL, TWIN_MACS, ping
from support.wires import Wire

MANAGEMENT, TWIN = "10.0.7.254", "10.0.0.254"
each_other = pytest.mark.parametrize("other", ["forward", "members", "drop"])


def packed(address):
    return ipaddress.ip_address(address).packed


def arp(operation, mac, sender, target):
    return ethernet(b"\xff" * 6, mac, struct.pack(">HHBBH", 1, 0x0800, 6, 4, operation) + mac
                    + packed(sender) + bytes(6) + packed(target), 0x0806)


def is_arp(frame):
    return frame[12:14] == b"\x08\x06"


def with_ttl(frame, ttl):
    header = frame[14:22] + bytes([ttl]) + frame[23:24] + bytes(2) + frame[26:34]
    return frame[:14] + header[:10] + struct.pack(">H", checksum(header)) + frame[26:]


def add_management(router):
    """A management interface. Returns the wire at its far end."""
    router.namespace.add_cable("mgmt", router.hosts, "mgmt")
    router.ip(f"address add {MANAGEMENT}/24 dev mgmt")
    router.ip(f"neighbour add 10.0.7.1 lladdr {mac_of(0x71).hex(':')} dev mgmt")
    return Wire(router.hosts, "mgmt")


def test_linux_never_gets_a_transit_frame_to_forward(router):
    mgmt = add_management(router)
    router.namespace.run("sysctl", "net.ipv4.ip_forward=1", "net.ipv4.conf.all.rp_filter=0")
    router.ip("route add default via 10.0.7.1 table 7")
    router.ip("rule add iif rg-left lookup 7")
    with router.running() as gateway:
        router.ip("link set rg-right mtu 1400")
        router.pin((B, "right"))
        left = Wire(router.hosts, "left")
        left.wants = lambda frame: frame[12:14] == b"\x08\x00"
        frames = [roce(A, FAR, 9), udp(A, B, 9, bytes(2001)), with_ttl(roce(A, B, 9), 1),
                  udp(A, "10.0.1.99", 9)]
        router.send("left", *frames)
        errors = {error[34:36]: error for error in left.receive(4)}
        assert list(errors) == [b"\3\0", b"\3\4", b"\x0b\0", b"\3\1"]
        for error, frame in zip(errors.values(), frames):
            assert error[:12] + error[26:34] == (mac_of(1) + TWIN_MACS["left"] + packed(TWIN)
                                                 + packed(A))
            assert checksum(error[14:34]) == checksum(error[34:]) == 0
            assert error[42:70] == frame[14:42]
        assert mgmt.receive(0) == []
        router.namespace.run("ping", "-c1", "-W0.01", "10.0.7.1", check=False)
        assert len(mgmt.receive(1)) == 1, "the wire would not have shown a frame"
        assert gateway.stop()["consumed"] == 0


def test_a_port_below_its_twins_mtu_is_told_to_the_sender(router, cleanup):
    with router.running():
        a = router.add_host(cleanup, "left", A, A6)
        router.pin((B, "right"), (B6, "right"))
        router.ip("link set right mtu 1300")
        wait_until(lambda: "1300" in ping(a, "-w", "1", "-M", "do", "-s", "1401", B), "the error")
        assert "mtu=1300" in ping(a, "-M", "do", "-s", "1401", B6)


@each_other
def test_only_the_twins_addresses_reach_the_machine(other, router, cleanup):
    add_management(router)
    with router.running(other=other):
        router.ip("route add default via 10.0.7.1")
        router.pin((A, "left"))
        with router.namespace.entered():
            service = cleanup.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        service.bind(("0.0.0.0", 5000))
        service.settimeout(10)
        left = Wire(router.hosts, "left")
        router.send("left", udp(A, MANAGEMENT, 5000), udp(A, "10.0.7.255", 5000),
                    udp(B, TWIN, 5000), udp("198.51.100.1", TWIN, 5000),
                    udp(A, TWIN, 5000, b"welcome"))
        assert service.recv(100) == b"welcome"
        left.wants = is_arp
        left.send([arp(1, mac_of(1), A, MANAGEMENT), arp(1, mac_of(1), A, TWIN)])
        assert [answer[28:32] for answer in left.receive(1)] == [packed(TWIN)]


@each_other
def test_no_arp_moves_a_bound_endpoint(other, router):
    with router.running(other=other) as gateway:
        # With this route, Linux would believe that the server is behind the rival's port.
        router.ip(f"route add {B}/32 dev rg-third")
        router.settle()
        third = Wire(router.hosts, "third")
        third.wants = is_arp
        third.send([arp(1, mac_of(3), sender, "10.0.2.254") for sender in (B, RIVAL)])
        assert [answer[38:42] for answer in third.receive(1)] == [packed(RIVAL)]
        assert router.ip(f"neighbour show {B}") == ""
        assert mac_of(3).hex(":") in router.ip(f"neighbour show {RIVAL}")
        assert gateway.stop()["dropped"] == {"spoofed_source": 1}


@pytest.mark.parametrize("other", ["forward", "members"])
def test_bindings_and_links_hold_for_all_ip(other, router):
    solicitation = ethernet(mac_of(2), mac_of(1), struct.pack(">IHBB", 6 << 28, 24, 58, 255)
                            + packed(A6) + packed(B6) + b"\x87" + bytes(7) + packed(B6), 0x86dd)
    with router.running(other=other) as gateway:
        router.pin((B, "right"), (B6, "right"), (RIVAL, "third"))
        right, third = Wire(router.hosts, "right"), Wire(router.hosts, "third")
        right.wants = third.wants = lambda frame: frame[0] == 2
        router.send("third", udp(A, B, 9))
        router.send("left", solicitation, udp("169.254.0.1", B, 9), udp(A, B, 9))
        assert right.receive(1) == [routed(udp(A, B, 9), mac_of(2), TWIN_MACS["right"])]
        router.ip(f"route add {B}/32 via {RIVAL}")
        router.settle()
        router.send("left", udp(A, B, 9))
        wait_until(lambda: sum(gateway.status()["dropped"].values()) == 4, "the drops")
        assert third.receive(0) == []


def test_dead_addresses_keep_no_other_tenants_server_from_being_resolved(router):
    with router.running():
        router.ip("route add 10.9.0.0/16 dev rg-right")
        router.settle()
        right = Wire(router.hosts, "right")
        right.wants = lambda frame: is_arp(frame) and frame[38:42] == packed(B)
        # The stranger shares its port with "a".
        router.send("left", *(udp("10.0.0.77", f"10.9.1.{n}", 9) for n in range(1, 201)))
        router.send("left", roce(A, B, 9))
        assert right.receive(1)
        right.send([with_macs(arp(2, mac_of(2), B, "10.0.1.254"), TWIN_MACS["right"])])
        assert router.wires["right"].receive(1) == [
            routed(roce(A, B, 9), mac_of(2), TWIN_MACS["right"])]
        assert 0 < router.ip("neighbour").count("10.9.1.") <= 128


def test_a_wrong_ipv4_checksum_is_malformed_even_in_a_cached_flow(router):
    def damaged(frame):
        return frame[:24] + bytes([frame[24] ^ 1]) + frame[25:]

    good = roce(A, B, 9)
    with router.running() as gateway:
        router.pin((B, "right"))
        for _ in range(3):
            router.check("left", good, "right")
        router.send("left", *[good, damaged(good)] * 20, damaged(udp(A, B, 9)), good)
        assert len(router.wires["right"].receive(21)) == 21
        assert gateway.stop()["dropped"] == {"malformed": 21}
