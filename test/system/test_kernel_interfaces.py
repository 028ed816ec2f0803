"""How a gateway takes kernel interfaces from its machine, follows them, and gives them back."""

import signal
import socket

import pytest

from lab.namespace import Namespace
from lab.paths import ROCEGATE
from lab.process import Gateway, wait_until
from support.commands import rocegate
from support.frames import udp, with_macs
from support.linux_hosts import KERNEL, each_mode, link_of, transfer
from support.wires import Wire


@each_mode
def test_the_machines_own_stack_gets_nothing_from_a_port(mode, make_site):
    site = make_site(mode, top='other = "drop"')
    machine, tenant = site.machine, site.hosts[0]
    mgmt = site.enter_context(Namespace())
    machine.add_cable("management", mgmt, "eth0")
    machine.ip("address add 10.9.0.1/24 dev management")
    machine.ip(f"route add {tenant.v4} dev p1")
    machine.ip("neighbour add 10.9.0.2 lladdr 02:00:00:00:00:09 dev management")
    machine.run("sysctl", "net.ipv4.ip_forward=1")
    mac = bytes.fromhex(link_of(machine, "p1")["address"].replace(":", ""))
    near, far = Wire(tenant, "eth0"), Wire(mgmt, "eth0")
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
                # The secret cannot be read while it is unset, and newer sysctls then fail.
                site.machine.run("grep", "-r", "--exclude=stable_secret", ".",
                                 *(f"/proc/sys/net/ipv{each}/conf/p1" for each in (4, 6))).stdout)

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
