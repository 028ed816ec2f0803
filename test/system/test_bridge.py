"""--forwarding bridge, with a raw socket behind each port."""

import time
from contextlib import contextmanager

import pytest

from lab.process import Gateway, wait_until
from lab.segments import Segments, wait_for_master
from support.commands import ask, json_lines, rocegate, rows_of
from support.frames import (DREP, DREQ, REJ, REQ, arp, cm_body, cm_frame, cm_kind, ethernet, mac_of,
                            roce, tagged, udp, with_macs, write_pcap)
from support.policies import CLIENT, CM, RIVAL, SERVER
from support.wires import HostWire, Wire, connect, expect

NAMES = ["client", "server", "rival", "spare"]
BROADCAST = b"\xff" * 6
UNBOUND = "192.0.2.4"  # it is bound to no port
GROUP = "233.252.0.1"


def policy_text(keys="", client="limited", top="", more=""):
    return f"""{top}
        endpoint = [
            {{name = "client", addresses = ["{CLIENT}"], port = "client" {more}}},
            {{name = "server", addresses = ["{SERVER}"], port = "server"}},
            {{name = "rival", addresses = ["{RIVAL}"], port = "rival"}},
            {{name = "unbound", addresses = ["{UNBOUND}"], port = "*"}}]
        [[partition]]
        name = "star"
        pkey = 0x10
        full = ["server"]
        limited = ["rival", "unbound"{', "client"' * (client == "limited")}]
        {keys}"""


class Bridge:
    def __init__(self, namespace, path):
        self.namespace, self.path = namespace, path
        for name in NAMES:
            namespace.add_veth(name, f"{name}-host")
        self.wires = {name: Wire(namespace, f"{name}-host") for name in NAMES}

    @contextmanager
    def running(self, *options, **policy):
        self.path.write_text(policy_text(**policy))
        with Gateway("--forwarding", "bridge", "--policy", self.path, *options,
                     *(f"--port={name}" for name in NAMES),
                     prefix=self.namespace.prefix) as gateway:
            yield gateway

    def check(self, port, frame, *same, **others):
        """The frame comes out unchanged at the ports named, as given at the others, and no more."""
        expected = dict.fromkeys(same, frame) | others
        self.wires[port].send([frame])
        expect({wire: [expected[name]] if name in expected else []
                for name, wire in self.wires.items()})


@pytest.fixture
def bridge(namespace, tmp_path):
    return Bridge(namespace, tmp_path / "policy.toml")


def fdb_of(gateway):
    return {(row["mac"][-2:], row["vlan"]): row["port"] for row in rows_of(gateway, "fdb")}


@pytest.mark.threads
@pytest.mark.parametrize("workers", [1, 3])
def test_it_floods_until_it_has_learned_and_follows_a_move(workers, bridge):
    a, b = mac_of(0x0a), mac_of(0x0b)
    with bridge.running("--workers", workers) as gateway:
        bridge.check("client", ethernet(b, a), "server", "rival", "spare")
        bridge.check("server", ethernet(a, b), "client")
        bridge.check("client", ethernet(b, a), "server")
        bridge.check("spare", ethernet(BROADCAST, b), "client", "server", "rival")
        bridge.check("client", ethernet(b, a), "spare")
        bridge.check("client", ethernet(a, mac_of(0x0c)))
        assert fdb_of(gateway) == {("0a", None): "client", ("0b", None): "spare",
                                   ("0c", None): "client"}
        assert "port spare mac 02:00:00:00:00:0b" in ask(gateway, "fdb").output
        summary = gateway.stop()
    assert (summary["forwarded"], summary["dropped"]) == (5, {"no_route": 1})
    assert summary["mbufs_in_use"] == 0


def test_floods_keep_their_place_among_other_frames(bridge):
    a, b = mac_of(0x0a), mac_of(0x0b)
    frames = [ethernet(BROADCAST if n % 3 == 0 else b, a, bytes([n]) * 900) for n in range(200)]
    with bridge.running():
        bridge.check("server", ethernet(BROADCAST, b), "client", "rival", "spare")
        bridge.wires["client"].send(frames)
        assert bridge.wires["server"].receive(200) == frames
        assert bridge.wires["rival"].receive(67) == frames[::3]


def test_a_tenant_that_claims_the_victims_mac_gets_none_of_its_roce(bridge):
    data = roce(CLIENT, SERVER, 9)
    with bridge.running() as gateway:
        bridge.check("client", data, "server")
        bridge.check("rival", ethernet(BROADCAST, mac_of(2)), "client", "server", "spare")
        assert fdb_of(gateway)["02", None] == "rival"
        for destination in [mac_of(2), mac_of(3), BROADCAST]:
            bridge.check("client", with_macs(data, destination), "server")
        bridge.check("client", roce(CLIENT, RIVAL, 9))
        bridge.check("rival", roce(CLIENT, SERVER, 9))
        assert gateway.stop()["dropped"] == {"limited_pair": 1, "spoofed_source": 1}


def test_roce_for_an_unbound_host_is_flooded_to_no_tenant(bridge):
    with bridge.running():
        bridge.check("server", roce(SERVER, UNBOUND, 9), "spare")
        bridge.check("server", udp(SERVER, UNBOUND, 53), "spare")


@pytest.mark.parametrize("top", ["", 'other = "forward"'])
def test_a_tenant_that_uses_the_victims_mac_gets_none_of_its_other_traffic(top, bridge):
    with bridge.running(top=top) as gateway:
        bridge.check("rival", arp(RIVAL, CLIENT, mac_of(2)), "client", "server", "spare")
        assert fdb_of(gateway)["02", None] == "rival"
        bridge.check("client", udp(CLIENT, SERVER, 53), "server")
        bridge.check("client", arp(CLIENT, SERVER, mac_of(1), mac_of(2), operation=2), "server")
        bridge.check("rival", arp(SERVER, CLIENT, mac_of(3)))
        assert gateway.stop()["dropped"] == {"spoofed_source": 1}


def test_a_mac_that_the_policy_binds_is_learned_nowhere_else(bridge):
    claim = ethernet(BROADCAST, mac_of(1))
    with bridge.running() as gateway:
        bridge.check("rival", claim, "client", "server", "spare")
        assert fdb_of(gateway) == {("01", None): "rival"}
        bridge.path.write_text(policy_text(more=', mac = "02:00:00:00:00:01"'))
        gateway.ask("reload")
        wait_until(lambda: fdb_of(gateway) == {}, "the claim to be forgotten")
        bridge.check("rival", claim, "server", "spare")  # the owner's switch would learn it
        assert fdb_of(gateway) == {}
        bridge.check("client", claim, "rival", "server", "spare")
        assert fdb_of(gateway) == {("01", None): "client"}


def test_a_refused_frame_teaches_nothing(bridge):
    with bridge.running() as gateway:
        bridge.check("rival", roce(RIVAL, CLIENT, 9))
        wait_until(lambda: gateway.status()["dropped"], "the drop")
        assert fdb_of(gateway) == {}
        bridge.check("rival", roce(RIVAL, SERVER, 9), "server")
        assert fdb_of(gateway) == {("03", None): "rival"}


def test_multicast_roce_reaches_only_the_members(bridge):
    frame = with_macs(roce(SERVER, GROUP, 0xffffff, bytes(12), opcode=0x64),
                      bytes.fromhex("01005e7c0001"))
    with bridge.running(keys=f'groups = ["{GROUP}"]', client="none"):
        bridge.check("server", frame, "rival", "spare")


def test_vlans(bridge):
    frame = ethernet(BROADCAST, mac_of(0x0a))
    options = ["--access", "client=10", "--access", "rival=20", "--vlans", "server= 10, 30-31"]
    with bridge.running(*options) as gateway:
        bridge.check("client", frame, server=tagged(frame, 10), spare=tagged(frame, 10))
        bridge.check("client", tagged(frame, 0x6000), server=tagged(frame, 0x600a),
                     spare=tagged(frame, 0x600a))
        bridge.check("spare", tagged(frame, 10), "server", client=frame)
        bridge.check("spare", tagged(frame, 20), rival=frame)
        bridge.check("server", tagged(frame, 31), "spare")
        # Without its outer tag this one would be in VLAN 20.
        bridge.check("spare", tagged(tagged(frame, 20), 10), "server")
        for port, refused in [("client", tagged(frame, 20)), ("server", frame),
                              ("server", tagged(frame, 32))]:
            bridge.check(port, refused)
        for port in ("client", "spare"):
            bridge.check(port, tagged(tagged(frame, 20), 0))
        assert set(fdb_of(gateway)) == {("0a", 10), ("0a", 20), ("0a", 31)}
        assert gateway.stop()["dropped"] == {"wrong_vlan": 3, "malformed": 2}


def test_a_tenant_cannot_pause_the_other_ports(bridge):
    with bridge.running() as gateway:
        bridge.check("rival", ethernet(bytes.fromhex("0180c2000001"), mac_of(3), kind=0x8808))
        bridge.check("rival", ethernet(BROADCAST, mac_of(3)), "client", "server", "spare")
        summary = gateway.stop()
    assert (summary["received"], summary["forwarded"]) == (2, 1)


def test_each_port_has_a_limit_and_silent_macs_are_forgotten(bridge):
    frames = [ethernet(BROADCAST, mac_of(n)) for n in range(16, 32)]
    with bridge.running("--max-macs", 4, "--mac-ageing", 2) as gateway:
        bridge.wires["rival"].send(frames)
        assert bridge.wires["spare"].receive(16) == frames
        assert gateway.status()["bridge"] == {"macs": 4, "refused_macs": 12}

        def only_the_talker_is_left():
            bridge.wires["client"].send([ethernet(BROADCAST, mac_of(0x0a))])
            time.sleep(0.1)
            return fdb_of(gateway) == {("0a", None): "client"}

        wait_until(only_the_talker_is_left, "the ageing")
        bridge.wires["rival"].send(frames[8:])
        wait_until(lambda: gateway.status()["bridge"]["macs"] == 5, "the room to be used again")
        bridge.namespace.ip("link set rival-host down")
        wait_until(lambda: "rival" not in fdb_of(gateway).values(), "the dead port's MACs to go")


def test_refusals_and_revocations_reach_hosts_on_access_ports(bridge):
    wires = bridge.wires
    options = [f"--access={name}=7" for name in NAMES]
    with bridge.running(*options, keys=CM, more=", vlan = 7") as gateway:
        wires["rival"].send([cm_frame(REQ, RIVAL, CLIENT, 5, qpn=5)])
        [refusal] = wires["rival"].receive(1)
        assert cm_kind(refusal) == REJ and refusal[:14] == mac_of(3) + mac_of(1) + b"\x08\x00"

        connect((wires["client"], wires["server"]), 2)
        bridge.check("client", roce(CLIENT, SERVER, 2), "server")
        bridge.path.write_text(policy_text(keys=CM, client="none", more=", vlan = 7"))
        gateway.ask("reload")
        for name, own, other in [("client", CLIENT, SERVER), ("server", SERVER, CLIENT)]:
            dreq = wires[name].receive(1)[0]
            assert cm_kind(dreq) == DREQ and dreq[12:14] == b"\x08\x00"
            assert cm_body(dreq)[:8] == bytes.fromhex("00000002" * 2)
            wires[name].send([cm_frame(DREP, own, other, 2, 2)])
        wait_until(lambda: gateway.status()["disconnecting"] == 0, "the DREPs")
        assert wires["rival"].receive(0) == wires["spare"].receive(0) == []
        summary = gateway.stop()
    assert summary["consumed"] == 2 and summary["unanswered_disconnects"] == 0
    assert summary["originated"] >= 3


def test_explain_names_the_way_out(bridge):
    with bridge.running() as gateway:
        result = ask(gateway, "explain", "--json", "client", "server")
        assert result.returncode == 0
        [answer] = json_lines(result.stdout)
        assert [hop["port"] for hop in answer["way_out"]["hops"]] == ["server"]
        assert "port spare" in ask(gateway, "explain", SERVER, UNBOUND).stdout
        assert ask(gateway, "explain", "client", "rival").returncode == 1
        assert "needs --forwarding route" in ask(gateway, "routes").error


def test_connections_outlive_a_restart(bridge, tmp_path):
    options = "--state", tmp_path / "state"
    with bridge.running(*options, keys=CM) as gateway:
        connect((bridge.wires["client"], bridge.wires["server"]), 2)
        gateway.stop()
    with bridge.running(*options, keys=CM) as gateway:
        bridge.check("client", roce(CLIENT, SERVER, 2), "server")
        bridge.check("server", roce(SERVER, CLIENT, 2), "client")
        bridge.check("client", roce(CLIENT, SERVER, 3))
        # It has forgotten the MACs, and the DREQs must still find the hosts.
        assert ask(gateway, "remove-qp", CLIENT, SERVER, 2).returncode == 0
        for name in ("client", "server"):
            assert cm_kind(bridge.wires[name].receive(1)[0]) == DREQ


@pytest.mark.plain_build
def test_a_stuck_port_holds_up_no_other(tmp_path):
    """Nothing reads the memif port. The file has more frames for it than there are mbufs."""
    path = tmp_path / "policy.toml"
    path.write_text(policy_text())
    frames = [roce(SERVER, (CLIENT, RIVAL)[n % 2], 9, psn=n) for n in range(60_000)]
    with Gateway("--forwarding", "bridge", "--policy", path,
                 "--port", f"server={write_pcap(tmp_path / 'in.pcap', frames)}",
                 "--port", "client=net_null0,no-rx=1",
                 "--port", f"rival=net_memif0,role=server,socket={tmp_path}/memif") as gateway:
        summary = gateway.summary()
        assert "for trusted programs only" in gateway.log
    assert [port["sent"] for port in summary["ports"]] == [0, 30_000, 0]
    assert summary["dropped"] == {"tx_full": 30_000}


@pytest.mark.plain_build
def test_it_takes_as_many_ports_as_dpdk_allows(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text(policy_text().replace('port = "client"', 'port = "p30"'))

    def run(count):
        nulls = [f"--port=p{n}=net_null{n},no-rx=1" for n in range(count - 3)]
        frames = [roce(SERVER, CLIENT, 9), ethernet(BROADCAST, mac_of(2))]
        return rocegate("run", "--json", "--forwarding", "bridge", "--policy", path, *nulls,
                        "--port", f"server={write_pcap(tmp_path / 'in.pcap', frames)}",
                        "--port", "rival=net_null90,no-rx=1", "--port", "p30=net_null91,no-rx=1",
                        "--mbuf-size", 2048)

    assert [port["sent"] for port in json_lines(run(32).stdout)[0]["ports"]] == [1] * 29 + [0, 1, 2]
    result = run(33)
    assert result.returncode == 2 and "33 ports are more than the limit of 32" in result.stderr


@pytest.mark.parametrize("options, cause", [
    ("--forwarding switch", "switch"),
    ("--access a=1", "which are for --forwarding bridge"),
    ("--forwarding route --mac-ageing 5", "which are for --forwarding bridge"),
    ("--forwarding bridge --access c=1", 'there is no port named "c"'),
    ("--forwarding bridge --access a", "write it as PORT=VLAN"),
    ("--forwarding bridge --access a=4095", "is not a VLAN from 1 to 4094"),
    ("--forwarding bridge --access a=1 --access a=2", "already has an access VLAN"),
    ("--forwarding bridge --vlans a=9-3", "runs backwards"),
    ("--forwarding bridge --vlans a=1,,2", "is not a VLAN"),
    ("--forwarding bridge --access a=1 --vlans a=untagged", "already puts its untagged frames"),
    ("--forwarding bridge --require-handshakes", "is for --forwarding tap"),
    ("--forwarding route --port far-too-long-a-name=net_null2", "needs a name for its twin"),
    ("--forwarding tap --trunk a", "--trunk has no meaning"),
    ("--forwarding tap --pfc 3", "cannot pause")])
def test_a_bad_mix_of_options_is_refused(options, cause, policy):
    result = rocegate("run", "--policy", policy(), "--port", "a=net_null0", "--port", "b=net_null1",
                      "--duration", 0, *options.split())
    assert result.returncode == 2 and cause in result.stderr


def test_the_modes_can_be_set_in_a_file(policy, tmp_path):
    (tmp_path / "config").write_text(f"""
        policy = "{policy(ports="aba")}"
        forwarding = "Bridge"
        port = ["a=net_null0,no-rx=1", "b=net_null1,no-rx=1"]
        access = ["a=5"]
        vlans = ["b=5,untagged"]
        mac_ageing = 10""")
    result = rocegate("run", "--json", "--config", tmp_path / "config", "--duration", 0)
    assert json_lines(result.stdout)[0]["forwarding"] == "bridge", result.stderr


@pytest.mark.threads
def test_a_standby_takes_over_and_a_dead_port_leaves_a_master(namespace, wires, policy):
    hosts = HostWire(namespace, "client"), HostWire(namespace, "server")
    data = roce(CLIENT, SERVER, 2)

    def is_forwarded():
        hosts[0].send([data])
        return hosts[1].receive(0)

    def passes():
        wait_until(is_forwarded, "the switches to learn the new path", 10)
        hosts[1].receive(0)
        hosts[0].send([data, roce(CLIENT, SERVER, 3)])
        return hosts[1].receive(1) == [data]

    with Segments(namespace) as segments:
        def join(name, priority):
            namespace.add_veth(f"{name}-third", f"third-{name}")
            return segments.join(name, policy(keys=CM, ports=["left", "right", "third"]), priority,
                                 priority, "--forwarding", "bridge", "--port",
                                 f"third={name}-third")

        a, b = join("a", 9), join("b", 1)
        wait_for_master(a, b)
        connect(hosts, 2)
        namespace.ip("link set third-a down")
        wait_for_master(b)
        assert passes()
        namespace.ip("link set third-b down")
        wait_for_master(a, b)
        assert passes()
        a.child.kill()
        wait_for_master(b)
        assert passes()
