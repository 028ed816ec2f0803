"""port add, port remove and port list."""

import os
import shutil
import socket
from contextlib import ExitStack

import pytest

from lab.paths import ROOT
from lab.process import Gateway, wait_until
from lab.segments import Stream
from support.commands import ask, json_lines, rocegate
from support.frames import DREQ, cm_kind, ethernet, mac_of, roce, routed, tagged, with_macs
from support.linux_hosts import transfer
from support.policies import CLIENT, CM, RIVAL, SERVER
from support.wires import Wire, connect

pytestmark = pytest.mark.threads
EVERYBODY = b"\xff" * 6


def port(gateway, verb, *arguments, **options):
    return rocegate("port", verb, "--control", gateway.control, *arguments, **options)


def listed(gateway):
    return {row["name"]: row for row in json_lines(port(gateway, "list", "--json").output)}


def bound_policy(policy, client="left", server="right", rival="third"):
    return policy(keys=CM, ports=(client, server, rival))


def arp_from(number):
    return ethernet(EVERYBODY, mac_of(number), kind=0x0806)


@pytest.mark.parametrize("mode", ["bridge", "route"])
def test_a_host_joins_leaves_and_is_there_after_a_restart(mode, make_site, tmp_path):
    site = make_site(mode, hosts=3)
    a, b, new = site.hosts
    state = ["--state", tmp_path / "state", "--workers", 2]
    gateway = site.start(*state, ports=2)
    assert 'bound to these ports, which have not been added yet: "p3"' in gateway.log
    assert a.pings(b.v4) and not new.pings(a.v4, seconds=1)

    assert port(gateway, "add", "p3").output == "added port p3\n"
    site.address_twin(new)
    transfer(new, a, a.v4, 300_000)
    assert listed(gateway)["p3"].items() >= {"added": True, "link_up": True}.items()
    assert gateway.stop()["policy_generation"] == 1

    site.machine.ip("link delete p3")
    gateway = site.start(*state, ports=2)
    assert "waiting: it is no network" in port(gateway, "list").output.splitlines()[2]
    new.plug_into(site.machine)
    wait_until(lambda: listed(gateway)["p3"]["link_up"], "the port")
    site.address_twin(new)
    transfer(new, b, b.v4, 300_000)

    assert port(gateway, "remove", "p3").returncode == 0
    assert port(gateway, "remove", "p3").returncode == 1
    assert not new.pings(a.v4, seconds=1) and a.pings(b.v4)
    assert "p3" in site.machine.run("nft", "list", "ruleset").stdout
    site.machine.ip("link set p3 down")
    wait_until(lambda: "p3" not in site.machine.run("nft", "list", "ruleset").stdout, "the chain")
    assert "rg-p3" not in site.machine.ip("link")
    assert gateway.stop()["mbufs_in_use"] == 0
    assert list(listed(site.start(*state, ports=2))) == ["p1", "p2"]


def test_a_tap_gets_its_ports_later(policy, namespace, wires):
    with Gateway("--policy", policy(), "--forwarding", "tap", prefix=namespace.prefix) as gateway:
        assert port(gateway, "add", "mirror=left").returncode == 0
        wires[0].send([roce(CLIENT, SERVER, 9), roce(CLIENT, RIVAL, 9)])
        wait_until(lambda: gateway.status()["received"] == 2, "the frames")
        assert port(gateway, "remove", "mirror").returncode == 0
        assert port(gateway, "add", "mirror=left").returncode == 0
        summary = gateway.stop()
    assert (summary["forwarded"], summary["dropped"]) == (1, {"limited_pair": 1})
    assert summary["ports"][0]["received"] == 0


def test_added_ports_keep_to_their_vlans(policy, namespace, wires):
    namespace.add_veth("third", "rival")
    rival = Wire(namespace, "rival")
    with Gateway("--policy", bound_policy(policy), "--forwarding", "bridge", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        assert port(gateway, "add", "left", "--access", 10).returncode == 0
        assert port(gateway, "add", "third", "--vlans", "20-29").returncode == 0
        wires[0].send([arp_from(1)])
        wires[1].send([tagged(arp_from(2), 10), tagged(arp_from(2), 25)])
        assert wires[1].receive(1) == [tagged(arp_from(1), 10)]
        assert wires[0].receive(1) == [arp_from(2)]
        assert rival.receive(1) == [tagged(arp_from(2), 25)]

        # The number's next port inherits neither the VLAN nor the MACs.
        assert mac_of(1).hex(":") in ask(gateway, "fdb").output
        assert port(gateway, "remove", "left").returncode == 0
        assert mac_of(1).hex(":") not in ask(gateway, "fdb").output
        assert port(gateway, "add", "left").returncode == 0
        wires[0].send([arp_from(1)])
        assert wires[1].receive(1) == [arp_from(1)]


def test_roce_for_a_port_that_is_not_there_goes_nowhere(policy, namespace, wires):
    namespace.add_veth("third", "rival")
    path = bound_policy(policy, server="later", rival="elsewhere")
    path.write_text(path.read_text().replace(CM, ""))
    with Gateway("--policy", path, "--forwarding", "bridge", "--port", "left", "--port", "third",
                 prefix=namespace.prefix) as gateway:
        rival = Wire(namespace, "rival")
        wires[0].send([roce(CLIENT, SERVER, 9)])
        rival.send([roce(SERVER, CLIENT, 9)])
        wait_until(lambda: gateway.status()["dropped"] == {"no_route": 1, "spoofed_source": 1},
                   "the drops")
        assert port(gateway, "add", "later=right").returncode == 0
        wires[0].send([roce(CLIENT, SERVER, 9)])
        assert wires[1].receive(1) == [roce(CLIENT, SERVER, 9)]
        assert rival.receive(0) == wires[0].receive(0) == []


@pytest.mark.parametrize("change", ["added again", "number reused", "restart without it",
                                    "restart in another order", "restart from 24c9444",
                                    "upgrade from 24c9444"])
def test_a_dreq_never_leaves_by_another_tenants_port(change, policy, namespace, wires, tmp_path):
    namespace.add_veth("third", "rival")
    rival = Wire(namespace, "rival")

    def start(*ports):
        return Gateway("--policy", bound_policy(policy), "--forwarding", "bridge", "--state",
                       tmp_path / "state", *(f"--port={name}" for name in ports),
                       prefix=namespace.prefix)

    with ExitStack() as cleanup:
        if "24c9444" in change:
            # That release saved this connection with the ports "left" and "right", but no names.
            (tmp_path / "state").mkdir()
            shutil.copy(ROOT / "test/data/state/24c9444-bridge", tmp_path / "state/connections")
            gateway = cleanup.enter_context(
                start("left" if "upgrade" in change else "third", "right"))
        else:
            gateway = cleanup.enter_context(start("left", "right"))
            connect(wires, 7)
        if change.startswith("restart"):
            # The second restart shows that the records were numbered afresh on the disk.
            for _ in range(2):
                gateway.stop()
                gateway = cleanup.enter_context(
                    start("third", "right", *["left"] * ("order" in change)))
        elif "upgrade" not in change:
            gateway.ask("port-remove", name="left")
            for number in range(252 * (change == "number reused")):
                gateway.ask("port-add", name=f"vm{number}",
                            device=f"net_vhost0,iface={tmp_path}/vm")
                gateway.ask("port-remove", name=f"vm{number}")
            gateway.ask("port-add", device="third")
            gateway.ask("port-add", device="left")
        assert ask(gateway, "remove-qp", CLIENT, SERVER, 7).returncode == 0
        assert cm_kind(wires[1].receive(1)[0]) == DREQ
        is_known = change in ("added again", "restart in another order", "upgrade from 24c9444")
        told = {cm_kind(frame) for frame in wires[0].receive(is_known)}
        assert told == ({DREQ} if is_known else set())
        assert rival.receive(0) == []
        if "upgrade" not in change:  # which leaves the rival without a port
            wires[1].send([arp_from(2)])
            assert rival.receive(1) == [arp_from(2)]


@pytest.mark.parametrize("arguments, words", [
    (["nowhere"], "it is no network interface"),
    (["other=left"], 'ports "left" and "other" are both the interface "left"'),
    (["left=third"], 'there is a port named "left" already'),
    (["third", "--access", "5000"], "is not a VLAN from 1 to 4094"),
    (["third", "--access", "5", "--vlans", "untagged"], "already puts its untagged frames"),
    (["a b=third"], "is no name for a port"),
    (["net_null0"], "only a kernel interface, a vhost-user port or a representor"),
    (["net_vhots0,iface=vm"], 'did you mean "net_vhost"?'),
    (["vm=net_vhost0,iface=/nowhere/vm"], 'there is no directory "/nowhere"'),
    (["own"], 'this machine has the address 10.9.0.1 on "own"')])
def test_a_bad_port_is_refused_and_changes_nothing(arguments, words, policy, namespace, wires):
    namespace.add_veths(["third", "own"])
    namespace.ip("address add 10.9.0.1/24 dev own")
    with Gateway("--policy", bound_policy(policy), "--forwarding", "bridge", "--port", "left",
                 "--port", "right", prefix=namespace.prefix) as gateway:
        result = port(gateway, "add", *arguments)
        assert result.returncode == 2 and words in result.stderr
        assert list(listed(gateway)) == ["left", "right"]
        assert namespace.run("nft", "list", "ruleset").stdout.count("chain") == 2
        connect(wires, 7)


def test_paired_ports_stay_and_added_ones_are_kept_for_a_bridge(policy, namespace, wires, tmp_path):
    options = ["--policy", policy(), "--port", "left", "--state", tmp_path / "state"]
    with Gateway(*options, "--forwarding", "tap", prefix=namespace.prefix) as gateway:
        assert port(gateway, "add", "right").returncode == 0
    with Gateway(*options, prefix=namespace.prefix) as gateway:
        assert 'port "right" of the saved state is left out' in gateway.log
        assert "needs --forwarding bridge, route or tap" in port(gateway, "add", "right").error
        gateway.stop()
    with Gateway(*options, "--forwarding", "tap", prefix=namespace.prefix) as gateway:
        assert list(listed(gateway)) == ["left", "right"]
    (tmp_path / "state" / "added-ports").write_text('[{"name": "right"')
    with Gateway(*options, "--forwarding", "tap", prefix=namespace.prefix) as gateway:
        assert "it is kept as added-ports.damaged" in gateway.log


def test_a_port_that_is_both_given_and_saved_is_removed_as_both(policy, namespace, wires, tmp_path):
    options = ["--policy", policy(), "--forwarding", "tap", "--state", tmp_path / "state"]
    with Gateway(*options, prefix=namespace.prefix) as gateway:
        assert port(gateway, "add", "mirror=left").returncode == 0
        assert "queues for only" not in gateway.log
    with Gateway(*options, "--port", "mirror=right", prefix=namespace.prefix) as gateway:
        assert '--port gives that name to "right"' in gateway.log
        assert "that is the device of port mirror" in port(gateway, "remove", "right").stdout
        assert port(gateway, "remove", "mirror").returncode == 0
        assert listed(gateway) == {}
    assert (tmp_path / "state" / "added-ports").read_text() == "[]\n"


def test_a_vhost_socket_lies_where_the_operator_stands(policy, tmp_path):
    with Gateway("--policy", policy(), "--forwarding", "tap") as gateway:
        assert port(gateway, "add", "vm=net_vhost0,iface=vm.sock", cwd=tmp_path).returncode == 0
        assert (tmp_path / "vm.sock").is_socket()
        assert port(gateway, "remove", "vm").returncode == 0
        assert not (tmp_path / "vm.sock").exists()


@pytest.mark.plain_build
def test_a_bridge_has_250_kernel_interfaces(policy, namespace):
    names = [f"p{number}" for number in range(255)]
    namespace.add_veths(names)
    path = bound_policy(policy, client="p0", server="p253", rival="p1")
    with Gateway("--policy", path, "--forwarding", "bridge",
                 *(f"--port={name}" for name in names[:250]),
                 prefix=[*namespace.prefix, "prlimit", "--nofile=256:4096"]) as gateway:
        for name in names[250:254]:
            gateway.ask("port-add", device=name)
        assert "its limit of 254 ports" in port(gateway, "add", "p254").error
        assert gateway.mebibytes("VmRSS") < 254 * 4 + 200
        wires = [Wire(namespace, f"{name}-far") for name in ("p0", "p253")]
        connect(wires, 7)
        wires[0].send([arp_from(1)])
        wait_until(lambda: all(each["sent"] > 0 for each in gateway.status()["ports"]), "the flood")
        assert gateway.stop()["mbufs_in_use"] == 0


@pytest.mark.plain_build
@pytest.mark.parametrize("mode, times", [("bridge", 1000), ("route", 100)])
def test_ports_come_and_go_under_traffic(mode, times, policy, namespace, wires):
    """Two tenants' ports keep taking each other's numbers, while both are sent RoCE."""
    namespace.add_veths(["red", "blue"])
    addresses = {"red": "198.51.100.7", "blue": "198.51.100.8"}
    macs = {"left": mac_of(0xf0), "right": mac_of(0xf1)}
    path = bound_policy(policy)
    path.write_text(path.read_text().replace(CM, "").replace("full = [", 'full = ["red", "blue", ')
                    + "".join(f'[[endpoint]]\nname = "{name}"\naddresses = ["{address}"]\n'
                              f'port = "{name}"\n' for name, address in addresses.items()))
    tenants = {name: Wire(namespace, f"{name}-far") for name in addresses}
    with Gateway("--policy", path, "--forwarding", mode, "--port", "left", "--port", "right",
                 "--workers", 2, "--no-state", prefix=namespace.prefix) as gateway:
        def arrives_as(frame):
            return routed(frame, mac_of(2), macs["right"]) if mode == "route" else frame

        def resources():
            gateway.status()  # the gateway closes each client's socket when the next one comes
            descriptors = len(os.listdir(f"/proc/{gateway.child.pid}/fd"))
            return descriptors + namespace.ip("-o link").count("\n")

        def churn():
            for turn in range(times):
                name = list(addresses)[turn % 2]
                # Each name is new, so that every number is used over and over.
                as_name = name if turn % 3 == 0 else f"x{turn}"
                gateway.ask("port-add", name=as_name, device=name)
                tenants[name].send([with_macs(roce(addresses[name], CLIENT, 5), macs["left"])] * 3)
                wires[0].send(with_macs(roce(CLIENT, to, 6), macs["left"])
                              for to in addresses.values())
                gateway.ask("port-remove", name=as_name)

        if mode == "route":
            for name, mac in macs.items():
                namespace.ip(f"link set rg-{name} address {mac.hex(':')}")
            namespace.ip(f"route add {SERVER} dev rg-right")
            namespace.ip(f"neighbour add {SERVER} lladdr {mac_of(2).hex(':')} dev rg-right")
            wait_until(lambda: mac_of(2).hex(":") in ask(gateway, "explain", CLIENT, SERVER).stdout,
                       "the neighbour")
        # VmRSS would also count the rings of drop samples, whose pages are touched as time passes.
        before, heap, eal_heap = resources(), *map(gateway.mebibytes, ("VmData", "RssShmem"))
        frames = (with_macs(roce(CLIENT, SERVER, 9, psn=psn), macs["left"])
                  for psn in range(200_000))
        with Stream(namespace, ("client", "server"), frames, 1000, arrives_as) as stream:
            churn()
            stream.wait_for_delivery()
        assert (stream.lost, stream.duplicates) == (0, 0) and stream.sent > times
        for name, wire in tenants.items():
            receivers = {socket.inet_ntoa(frame[30:34]) for frame in wire.receive(0)}
            assert receivers == ({addresses[name]} if mode == "bridge" else set())
        # A router has no route to the tenants, and a bridge none while their ports are away.
        assert gateway.status()["dropped"]["no_route"] > 0
        wait_until(lambda: resources() <= before, "the last connection to close", seconds=5)
        assert gateway.mebibytes("VmData") < heap + 30  # each client's thread has a stack of 8 MiB
        assert gateway.mebibytes("RssShmem") < eal_heap + 10
        assert gateway.stop()["mbufs_in_use"] == 0
