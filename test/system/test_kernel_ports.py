"""Kernel interfaces between ordinary Linux hosts, which have no ethtool or sysctl run in them."""

import fcntl
import json
import os
import random
import signal
import socket
import struct
from contextlib import suppress
from pathlib import Path

import pytest

from lab.namespace import Namespace
from lab.paths import ROCEGATE
from lab.process import Gateway, Process, wait_until
from support.commands import rocegate
from support.frames import roce, udp, with_macs
from support.linux_hosts import MODES, datagrams, transfer
from support.policies import CLIENT, SERVER
from support.wires import Wire

each_mode = pytest.mark.parametrize("mode", MODES)
KERNEL = tuple(map(int, os.uname().release.split(".")[:2]))


def link_of(namespace, name):
    return json.loads(namespace.ip(f"-j -d link show {name}"))[0]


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


@each_mode
def test_the_machines_own_stack_gets_nothing_from_a_port(mode, make_site):
    site = make_site(mode, top='other = "drop"')
    machine, tenant = site.machine, site.hosts[0]
    office = site.enter_context(Namespace())
    machine.add_cable("management", office, "eth0")
    machine.ip("address add 10.9.0.1/24 dev management")
    machine.ip(f"route add {tenant.v4} dev p1")
    machine.ip("neighbour add 10.9.0.2 lladdr 02:00:00:00:00:09 dev management")
    machine.run("sysctl", "net.ipv4.ip_forward=1")
    mac = bytes.fromhex(link_of(machine, "p1")["address"].replace(":", ""))
    near, far = Wire(tenant, "eth0"), Wire(office, "eth0")
    with machine.entered():
        service = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    service.bind(("10.9.0.1", 7))
    service.settimeout(0.2)

    def leaks():
        near.send(with_macs(udp(tenant.v4, to, 7, b"secret"), mac)
                  for to in ("10.9.0.1", "10.9.0.2"))
        found = ["forwarded"] * any(b"secret" in frame for frame in far.receive(0))
        try:
            return found + [service.recv(100).decode()]
        except TimeoutError:
            return found

    assert leaks() == ["forwarded", "secret"]
    gateway = site.start()
    assert leaks() == []
    machine.run("nft", "flush", "ruleset")
    assert leaks() == []
    if mode != "pairs":
        gateway.ask("port-remove", name="p1")
        assert leaks() == []
    gateway.stop()
    assert leaks() == ["forwarded", "secret"]


@pytest.mark.skipif(KERNEL < (6, 16), reason="older kernels have no chain for an absent interface")
def test_a_veth_that_is_made_again_is_closed_before_the_gateway_sees_it(make_site):
    site = make_site("bridge")
    gateway = site.start()
    site.machine.ip("link delete p2")
    wait_until(lambda: gateway.status()["ports"][1]["max_frame"] == 0, "the port to close")
    wait_until(lambda: site.machine.run("nft", "list", "tables").stdout.count("has") == 1, "that")
    gateway.child.send_signal(signal.SIGSTOP)
    tenant = site.hosts[1]
    tenant.plug_into(site.machine)
    site.machine.ip("link set lo up")
    site.machine.ip("address add 10.0.0.99/32 dev lo")
    site.machine.ip(f"route add {tenant.v4} dev p2")
    assert not tenant.pings("10.0.0.99", seconds=1)
    gateway.child.kill()
    assert tenant.pings("10.0.0.99")


def test_a_second_gateway_cannot_have_the_same_interface(make_site):
    site = make_site("pairs")
    site.start()
    options = ["--policy", site.policy, "--port", "p2", "--port", "p1", "--duration", 0]
    with site.machine.entered():
        second = rocegate("run", *options)
        assert second.returncode == 2 and 'another gateway has "p2" in line' in second.stderr
        assert "another gateway has it in line" in rocegate("doctor", *options).stdout
        assert rocegate("run", *options, "--forwarding", "tap").returncode == 0
    assert site.hosts[0].pings(site.hosts[1].v4)


@pytest.mark.parametrize("mode, name", [("pairs", "p2"), ("route", "rg-p2")])
def test_a_clean_stop_undoes_what_a_crash_has_left(mode, name, make_site):
    def is_up():
        return "UP" in link_of(site.machine, name)["flags"]

    def start():
        return Gateway("--policy", site.policy, "--forwarding", mode, "--port", "p1", "--port",
                       "p2", prefix=site.machine.prefix)

    site = make_site(mode)
    site.machine.ip("tuntap add rg-p2 mode tap")
    was_up = is_up()
    with start() as gateway:
        wait_until(lambda: gateway.status()["ports"][0]["link_up"], "the link")
        site.hosts[0].ip("link set eth0 down")
        wait_until(lambda: is_up() != was_up, "the change")
    site.hosts[0].ip("link set eth0 up")
    with start() as gateway:
        gateway.stop()
    assert is_up() == was_up and "altnames" not in link_of(site.machine, name)


def test_a_veth_that_is_made_again_is_brought_up_and_gives_the_twin_its_mtu(make_site):
    site = make_site("route")
    gateway = site.start()
    b = site.hosts[1]
    site.machine.ip("link delete p2")
    site.machine.ip(f"link add p2 mtu 4200 type veth peer name eth0 mtu 4200 netns {b.name}")
    wait_until(lambda: "UP" in link_of(site.machine, "p2")["flags"], "the interface", 10)
    wait_until(lambda: link_of(site.machine, "rg-p2")["mtu"] == 4200, "the twin's MTU", 10)
    site.machine.ip("address add 10.9.0.1/24 dev p2")
    gateway.wait_for('port "p2": this machine has the address 10.9.0.1 on "p2"')


def test_the_twins_names_are_kept_for_them(make_site):
    site = make_site("route")
    gateway = site.start()
    with pytest.raises(ChildProcessError, match='"rg-p1" cannot be a port'):
        gateway.ask("port-add", name="own", device="rg-p1")
    site.machine.run("ip", "-batch", "-", input="link delete rg-p2\nlink add rg-p2 type veth\n")
    gateway.wait_for("another gateway or device has that name")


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


def test_a_renamed_interface_stays_a_port_and_stays_closed(make_site):
    site = make_site("bridge")
    site.start()
    site.machine.ip("link set p1 down")
    site.machine.ip("link set p1 name renamed up")
    wait_until(lambda: "renamed" in site.machine.run("nft", "list", "ruleset").stdout, "the chain")
    assert site.hosts[0].pings(site.hosts[1].v4)


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL])
@each_mode
def test_the_interfaces_are_left_as_they_were(mode, end, make_site):
    def settings():
        links = [link_of(site.machine, name) for name in ("p1", "p2")]
        return ([[link[key] for key in ("flags", "mtu", "promiscuity")] for link in links],
                site.machine.run("nft", "list", "ruleset").stdout,
                site.machine.run("ethtool", "-k", "p1").stdout,
                site.machine.run("sysctl", "-a", "-r", r"conf\.p1\.").stdout)

    site = make_site(mode)
    if end == signal.SIGTERM:
        site.machine.ip("link set p2 down")
    site.machine.run("sysctl", "net.ipv4.ip_forward=1")
    before = settings()
    gateway = site.start()
    assert site.hosts[0].pings(site.hosts[1].v4)
    assert settings() != before
    gateway.child.send_signal(end)
    gateway.child.wait()
    wait_until(lambda: settings() == before, "the settings", seconds=5)


@pytest.mark.parametrize("commands, place", [
    (["address add 10.9.0.1/24 dev p1"], '10.9.0.1 on "p1"'),
    (["address add fd09::1/64 dev p1"], 'fd09::1 on "p1"'),
    (["link add br0 type bridge", "link set p1 master br0", "address add 10.9.0.1/24 dev br0"],
     '10.9.0.1 on "br0" above "p1"'),
    (["link add own link p1 type macvlan", "address add 10.9.0.1/24 dev own"],
     '10.9.0.1 on "own" above "p1"')], ids=["ipv4", "ipv6", "bridge", "macvlan"])
def test_an_interface_with_an_address_is_refused_in_line(commands, place, make_site):
    site = make_site("pairs")
    site.machine.ip("address add 169.254.1.1/16 dev p2")
    for command in commands:
        site.machine.ip(command)
    options = ["--policy", site.policy, "--port", "p2", "--port", "p1", "--duration", 0]
    with site.machine.entered():
        doctor, run = (rocegate(command, *options) for command in ("doctor", "run"))
        assert (doctor.returncode, run.returncode) == (1, 2)
        assert place in doctor.stdout and place in run.stderr
        assert rocegate("run", *options, "--forwarding", "tap").returncode == 0
    assert site.machine.run("nft", "list", "ruleset").stdout == ""


@each_mode
@pytest.mark.threads
def test_a_veth_that_is_made_again_is_used_again(mode, make_site):
    site = make_site(mode)
    gateway = site.start()
    a, b = site.hosts
    for turn in (1, 2):
        assert a.pings(b.v4)
        site.machine.ip("link delete p2")
        gateway.wait_for('port "p2": its kernel interface was deleted', turn)
        assert not gateway.status()["ports"][1]["link_up"]
        b.plug_into(site.machine)
        gateway.wait_for('port "p2": its kernel interface is back', turn)
        assert b.pings(a.v4)
        transfer(b, a, a.v4, 100_000)
    assert "p2" in site.machine.run("nft", "list", "ruleset").stdout
    assert gateway.stop()["mbufs_in_use"] == 0


@pytest.mark.parametrize("by_operator", [False, True])
@pytest.mark.threads
def test_a_twin_that_is_deleted_comes_back(by_operator, make_site):
    site = make_site("route")
    gateway = site.start()
    a, b = site.hosts
    assert a.pings(b.v4)
    site.machine.run("ip", "-batch", "-", input="link delete rg-p2\n"
                     + "tuntap add rg-p2 mode tap\n" * by_operator)
    gateway.wait_for('port "p2": its twin rg-p2 was deleted')
    gateway.wait_for("rg-p2 is back")
    site.address_twin(b)
    assert a.pings(b.v4)
    transfer(a, b, b.v4, 100_000)


@each_mode
def test_it_runs_with_a_containers_capabilities(mode, make_site):
    site = make_site(mode)
    confined = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-all,+net_raw,+net_admin"]
    site.start(prefix=confined)
    transfer(*site.hosts, site.hosts[1].v4)


def test_doctor_and_run_name_a_missing_capability(make_site):
    site = make_site("pairs")
    for command, status in [("doctor", 1), ("run", 2)]:
        result = site.machine.run("setpriv", "--bounding-set=-all,+net_raw", str(ROCEGATE), command,
                                  f"--policy={site.policy}", "--port=p1", "--port=p2", check=False)
        assert result.returncode == status and "modprobe" not in result.stdout
        assert "needs CAP_NET_ADMIN, which this process lacks" in result.stdout + result.stderr


def test_a_capture_on_a_port_shows_both_directions(make_site):
    site = make_site("pairs")
    site.start()
    with site.machine.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as capture:
        capture.bind(("p2", 3))
        capture.settimeout(10)
        frame = roce(site.hosts[0].v4, site.hosts[1].v4, 9)
        Wire(site.hosts[0], "eth0").send([frame])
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


def test_memif_has_a_private_socket_by_default(policy, tmp_path, monkeypatch):
    path = policy()
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /run; exec "$@"', "-"]
    if os.geteuid() != 0:
        private = []
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    with Gateway("--policy", path, "--port", "net_memif0,role=server", prefix=private) as gateway:
        pid = gateway.child.pid
        folder = Path(f"/proc/{pid}/root/run" if private else tmp_path) / "rocegate-memif"
        assert folder.stat().st_mode & 0o777 == 0o700 and (folder / "socket").is_socket()
        assert "@/run/memif" not in Path("/proc/net/unix").read_text()
        beside = ["nsenter", f"--mount=/proc/{pid}/ns/mnt"] * bool(private)
        with Process([*beside, ROCEGATE, "gen", "--json", "--policy", path, "--port", "net_memif0",
                      "--count", 1000]) as generator:
            generator.wait()
            assert json.loads(generator.output)["passed"]
        folder.chmod(0o755)
        with Process([*beside, ROCEGATE, "gen", "--port", "net_memif0"]) as generator:
            generator.wait_for("is not a folder of this user's alone")


@pytest.mark.parametrize("device", ["net_memif0,role=server,socket=", "net_vhost0,iface="])
def test_a_socket_file_is_taken_over_only_from_the_dead(device, policy, tmp_path):
    options = ["--policy", policy(), "--port", f"{device}{tmp_path}/socket"]
    for _ in range(2):
        with Gateway(*options):
            assert (tmp_path / "socket").is_socket()
            before = (tmp_path / "socket").stat().st_ino
            assert rocegate("run", *options, "--duration", 0).returncode == 2
            assert (tmp_path / "socket").stat().st_ino == before
