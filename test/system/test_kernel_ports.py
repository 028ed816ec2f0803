"""Traffic on kernel interfaces, between Linux hosts that have no ethtool or sysctl run in them."""

import fcntl
import random
import signal
import socket
import struct
from contextlib import suppress

import pytest

from lab.process import Gateway, wait_until
from support.frames import roce, udp, with_macs
from support.linux_hosts import KERNEL, datagrams, each_mode, link_of, transfer
from support.policies import CLIENT, SERVER
from support.wires import Wire


def assert_nothing_was_damaged(site):
    for port in site.gateway.status()["ports"]:
        assert port["receive_errors"] == 0
    for host in site.hosts:
        for name in ("TcpInCsumErrors", "UdpInCsumErrors", "Udp6InCsumErrors", "IpInHdrErrors"):
            assert host.counter(name) == 0, name


@each_mode
@pytest.mark.parametrize("options", [[], ["--workers", 2, "--queues", 2, "--mbuf-size", 512]],
                         ids=["defaults", "two queues and chains"])
@pytest.mark.threads
def test_tcp_udp_and_fragments_pass(mode, options, make_site):
    site = make_site(mode)
    gateway = site.start(*options)
    a, b = site.hosts
    payload = random.Random(1).randbytes(8000)
    for client, server, address in [(a, b, b.v4), (b, a, a.v6)]:
        assert client.pings(address) and client.pings(address, "-s", "8000")
        transfer(client, server, address)
        for size in (1, 333, 8000):
            assert datagrams(client, server, address, payload[:size]) == [payload[:size]]
        if KERNEL >= (6, 2):
            assert datagrams(client, server, address, payload, segment=1201) == [
                payload[at:at + 1201] for at in range(0, 8000, 1201)]
    assert_nothing_was_damaged(site)
    summary = gateway.stop()
    assert not {"oversize", "tx_refused", "malformed"} & set(summary["dropped"])
    assert summary["mbufs_in_use"] == 0


@pytest.mark.parametrize("outer, checksum", [("v4", "udpcsum"), ("v4", "noudpcsum"), ("v6", "")])
def test_tcp_passes_in_the_hosts_own_tunnel(outer, checksum, make_site):
    site = make_site("pairs")
    site.start()
    for host, peer in (site.hosts, site.hosts[::-1]):
        host.ip(f"link add tunnel up type vxlan id 5 dstport 4789 dev eth0 {checksum} "
                f"local {getattr(host, outer)} remote {getattr(peer, outer)}")
        host.ip(f"address add 10.5.0.{host.number}/24 dev tunnel")
        host.ip(f"address add fd05::{host.number}/64 dev tunnel nodad")
    for address in ("10.5.0.2", "fd05::2"):
        transfer(*site.hosts, address)
    assert_nothing_was_damaged(site)


@pytest.mark.parametrize("mode", ["pairs", "bridge"])
def test_fragments_and_tags_pass_as_they_came(mode, make_site):
    site = make_site(mode)
    site.start()
    a, b = site.hosts
    wires = [Wire(host, "eth0") for host in site.hosts]
    assert a.pings(b.v4, "-s", "4000")
    requests = [frame for frame in wires[1].receive(0) if frame[12:14] == b"\x08\x00"]
    assert [len(frame) for frame in requests] == [1514, 1514, 1082]

    plain = roce(a.v4, b.v4, 9)
    frames = [plain[:12] + tags + plain[12:] for tags in (
        bytes.fromhex("88a80064"), bytes.fromhex("88a8606481000007"), bytes.fromhex("81000000"))]
    wires[0].send(frames)
    assert [frame for frame in wires[1].receive(3) if frame.endswith(plain[12:])] == frames


@each_mode
def test_a_frame_too_long_for_the_far_end_is_lost_alone(mode, make_site):
    site = make_site(mode)
    gateway = site.start()
    a, b = site.hosts
    assert a.pings(b.v4)
    b.ip("link set eth0 mtu 1400")
    frames = [roce(a.v4, b.v4, 9, bytes(1400 if psn % 3 == 1 else 4), psn=psn) for psn in range(90)]
    mac = link_of(site.machine, "rg-p1") if mode == "route" else link_of(b, "eth0")
    near, far = Wire(a, "eth0"), Wire(b, "eth0")
    gateway.child.send_signal(signal.SIGSTOP)  # so that they come in whole bursts
    near.send(with_macs(frame, bytes.fromhex(mac["address"].replace(":", ""))) for frame in frames)
    gateway.child.send_signal(signal.SIGCONT)
    arrived = [frame[42:] for frame in far.receive(60) if frame[36:38] == struct.pack(">H", 4791)]
    assert arrived == [frame[42:] for frame in frames if len(frame) < 1400]
    assert a.run("ping", "-c1", "-W1", "-s1472", b.v4, check=False).returncode != 0
    assert a.pings(b.v4)
    assert gateway.stop()["dropped"]["tx_refused"] == 31


@pytest.mark.parametrize("mbufs", [[], ["--mbuf-size", 512]], ids=["whole", "chained"])
def test_full_size_frames_pass_with_an_802_1ad_tag(mbufs, policy, namespace, wires):
    for name in ("right", "server"):
        namespace.ip(f"link set {name} mtu 1500")
    plain = [roce(CLIENT, SERVER, 9, bytes(size), psn=psn)
             for psn, size in enumerate([1456, 4] * 40 + [1460])]
    frames = [frame[:12] + bytes.fromhex("88a80064") + frame[12:] for frame in plain]
    assert len(frames[0]) == 1518
    with Gateway("--policy", policy(), "--port", "left", "--port", "right", *mbufs,
                 prefix=namespace.prefix) as gateway:
        wires[0].send(frames)
        assert wires[1].receive(80) == frames[:80]
        namespace.ip("link set server mtu 1400")
        wires[0].send(frames[:2])
        assert wires[1].receive(1) == frames[1:2]
        namespace.ip("link set server mtu 1500")
        wires[0].send(frames[2:3])
        assert wires[1].receive(1) == frames[2:3]
        assert gateway.stop()["dropped"] == {"oversize": 1, "tx_refused": 1}


@pytest.mark.threads
def test_packets_that_linux_cannot_describe_stop_no_port(policy, namespace, wires):
    """A virtual machine's UFO packet has no virtio header on its way into a packet socket."""
    tunsetiff, tap_with_virtio_header, ufo = 0x400454ca, 0x5002, 3
    with namespace.entered():
        tap = open("/dev/net/tun", "r+b", buffering=0)
        fcntl.ioctl(tap, tunsetiff, struct.pack("16sH22x", b"vm", tap_with_virtio_header))
    packet = udp(CLIENT, SERVER, 9, bytes(3000))
    bad, segmented = (struct.pack("BBHHHH", 1, kind, 42, 1000, 34, 6) + packet for kind in (ufo, 5))
    frames = [roce(CLIENT, SERVER, 9, bytes(size), tags=tags)
              for size in (4, 4096) for tags in ((), (0x6064,))]
    with tap, Gateway("--policy", policy(), "--port", "vm", "--port", "right",
                      prefix=namespace.prefix) as gateway:
        wait_until(lambda: tap.write(bad) and "read by system calls" in gateway.log, "the change")
        for frame in frames:
            tap.write(bad)
            tap.write(bytes(10) + frame)
        assert wires[1].receive(4) == frames
        if KERNEL >= (6, 2):
            tap.write(segmented)
            assert [len(frame) for frame in wires[1].receive(3)] == [1042] * 3
        summary = gateway.stop()
    assert summary["ports"][0]["missed"] > 4 and summary["mbufs_in_use"] == 0


def test_a_capture_on_a_port_shows_both_directions(make_site):
    site = make_site("pairs")
    site.start()
    with site.machine.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as capture:
        capture.bind(("p2", 3))
        capture.settimeout(10)
        for sender, receiver in (site.hosts, site.hosts[::-1]):
            frame = roce(sender.v4, receiver.v4, 9)
            Wire(sender, "eth0").send([frame])
            while capture.recv(2048) != frame:
                continue


def test_offloads_that_make_no_sense_harm_nothing(policy, namespace, wires):
    """A host with a packet socket can say anything of its frames that Linux does not check."""
    chance = random.Random(1)
    packet_vnet_hdr, sent = 15, 0
    with namespace.entered():
        liar = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        liar.setsockopt(Wire.SOL_PACKET, packet_vnet_hdr, 1)
        liar.bind(("client", 0))
    with Gateway("--policy", policy(), "--port", "left", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        for _ in range(400):
            frame = bytearray(udp(CLIENT, SERVER, 9, chance.randbytes(chance.choice([30, 3000]))))
            frame[23] = chance.choice([4, 6, 17, 47])
            frame[14] = chance.choice([0x45, 0x45, 0x4f, 0x60])
            header = struct.pack("BBHHHH", chance.randint(0, 1), chance.choice([0, 1, 1, 4, 5]), 0,
                                 chance.choice([500, 1400]), chance.choice([34, 42, 54, 62]),
                                 chance.choice([6, 8, 16]))
            with suppress(OSError):
                sent += liar.send(header + frame) > 0
        good = roce(CLIENT, SERVER, 9)
        wait_until(lambda: wires[0].send([good]) or good in wires[1].receive(1), "a good frame")
        summary = gateway.stop()
    assert sent > 100 and summary["ports"][0]["receive_errors"] > 0
    assert summary["mbufs_in_use"] == 0
