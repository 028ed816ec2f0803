"""Tenants with the same addresses, on VLANs and inside VXLAN."""

import json
import struct
import urllib.request

import pytest

from lab.etcd import spare_address
from lab.process import Gateway, wait_until
from support.commands import ask, audit, json_lines, rocegate
from support.frames import (DREP, DREQ, REJ, REP, REQ, RTU, checksum, cm_frame, cm_kind, corrupt,
                            ethernet, mac_of, read_pcap, roce, routed, tagged, udp, unwrapped,
                            vxlan, with_macs, write_pcap)
from support.networks import (BLUE, BOTH, LEAVES, ONLY_BLUE, RED, UNDERLAY, in_vni, message,
                              on_vlan, tenant)
from support.policies import CLIENT, RIVAL, SERVER
from support.recordings import tshark
from support.streams import following
from support.wires import Wire, carry

UNKNOWN_HOST = "203.0.113.30"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "policy.toml").write_text(BOTH)
    return tmp_path / "policy.toml"


def connect(wires, wrap):
    carry([(wires[side], wires[1 - side], wrap(message(kind, side), side))
           for side, kind in [(0, REQ), (1, REP), (0, RTU)]])


def run(namespace, path, *options):
    return Gateway("--policy", path, "--port", "left", "--port", "right", *options,
                   prefix=namespace.prefix)


def refuses(gateway, wires, frame):
    """Returns the reason."""
    before = gateway.status()["dropped"]
    wires[0].send([frame])
    wait_until(lambda: gateway.status()["dropped"] != before, "the drop", 10)
    return next(key for key, count in gateway.status()["dropped"].items()
                if count != before.get(key))


def test_the_same_addresses_and_numbers_do_not_meet(namespace, wires, path):
    data = roce(CLIENT, SERVER, 5)
    metrics = spare_address()
    namespace.ip("link set lo up")
    with run(namespace, path, "--metrics", metrics) as gateway:
        connect(wires, on_vlan(100))
        assert refuses(gateway, wires, tagged(data, 200)) == "unknown_qp"
        assert refuses(gateway, wires, tagged(data, 300)) == "unknown_source"
        connect(wires, on_vlan(200))
        for frame in (tagged(data, 100), tagged(data, 200), in_vni(RED)(data, 0)):
            carry([(*wires, frame)])
        rows = json_lines(ask(gateway, "connections", "--json", "--network", "blue").output)
        assert [(row["network"], row["source_endpoint"]) for row in rows] == [
            ("blue", "blue-client")]
        with namespace.entered(), urllib.request.urlopen(f"http://{metrics}/metrics") as page:
            assert 'partition="blue",pkey="0x0002",network="blue"} 4' in page.read().decode()

        assert ask(gateway, "remove-qp", CLIENT, SERVER, 5).returncode == 1
        assert ask(gateway, "remove-qp", CLIENT, SERVER, 5, "--network", "red").returncode == 0
        assert [(frame[14:16], cm_kind(frame)) for wire in wires for frame in wire.receive(1)] == [
            (b"\0\x64", DREQ)] * 2
        assert refuses(gateway, wires, tagged(data, 100)) == "unknown_qp"
        carry([(*wires, tagged(data, 200))])
        assert ask(gateway, "add-qp", CLIENT, SERVER, 9, "--partition", "red").returncode == 0
        assert refuses(gateway, wires, tagged(roce(CLIENT, SERVER, 9), 200)) == "unknown_qp"
        carry([(*wires, tagged(roce(CLIENT, SERVER, 9), 100))])
        assert 'did you mean "red"' in ask(gateway, "qps", "--network", "rad").error


def test_a_host_is_guarded_across_its_networks(path, tmp_path):
    path.write_text((UNDERLAY + tenant("red", 100, RED, 1) + tenant("blue", 200, BLUE, 2, ""))
                    .replace(f'addresses = ["{SERVER}"]', f'addresses = ["{SERVER}"]\nhost = "s"'))
    frames = [tagged(message(kind, side), 100) for side, kind in [(0, REQ), (1, REP), (0, RTU)]]
    frames += [tagged(frame, 200) for frame in (
        roce(CLIENT, SERVER, 5), message(DREQ, 0), message(REQ, 0), roce(CLIENT, SERVER, 6))]
    lines = audit("--policy", path, write_pcap(tmp_path / "in", frames))
    assert [(line["network"], line["reason"]) for line in lines[3:]] == [
        ("blue", "qp_mismatch"), ("blue", "cm_invalid"), ("blue", "cm_invalid"), ("blue", None)]


def with_ip_field(frame, offset, value):
    header = bytearray(frame[14:34])
    header[offset:offset + 2] = struct.pack(">H", value)
    header[10:12] = struct.pack(">H", checksum(header[:10] + header[12:]))
    return frame[:14] + header + frame[34:]


@pytest.mark.parametrize("other", ["forward", "members"])
def test_what_passes_inside_a_tunnel(other, path, tmp_path):
    path.write_text(f'other = "{other}"' + UNDERLAY + tenant("red", 100, RED, 1, ""))
    near, far = LEAVES[0]
    data = roce(CLIENT, SERVER, 5)
    good = vxlan(data, RED, near, far)
    deep = data
    for _ in range(6):
        deep = vxlan(deep, 7, CLIENT, SERVER)
    if_members = {"forward": lambda reason: None, "members": lambda reason: reason}[other]
    cases = [
        (good, None), (good + bytes(4), None), (tagged(good, 300), None),
        (vxlan(data, RED, *LEAVES[1]), None), (vxlan(data, RED, near, far, port=8472), None),
        (vxlan(roce(CLIENT, RIVAL, 5), RED, near, far), "limited_pair"),
        (vxlan(corrupt(data), RED, near, far), "bad_icrc"),
        (vxlan(data[:-1], RED, near, far) + data[-1:], "truncated"),
        (vxlan(ethernet(mac_of(2), mac_of(1), kind=0x8915), RED, near, far), "rocev1"),
        # A tenant wraps a frame itself.
        (vxlan(data, RED, UNKNOWN_HOST, far), "spoofed_source"),
        (with_macs(good, mac_of(20), mac_of(1)), "spoofed_source"),
        (tagged(good, 100), "spoofed_source"),
        (vxlan(udp(CLIENT, SERVER, 53), RED, UNKNOWN_HOST, far), "spoofed_source"),
        (vxlan(good, RED, near, far), "unknown_tunnel"),
        (vxlan(deep, RED, near, far), "unknown_tunnel"),
        (vxlan(data, BLUE, near, far), "unknown_tunnel"),
        (vxlan(data, RED, near, far, port=4790), "unknown_tunnel"),
        # The parser cannot be sure what the tunnel end would make of these.
        (with_ip_field(good, 6, 0x2000), "malformed"), (with_ip_field(good, 6, 3), "malformed"),
        (good[:38] + struct.pack(">H", 40) + good[40:], "malformed"),
        (tagged(tagged(tagged(good, 1), 2), 3), "malformed"),
        # Other traffic goes by `other`, with the inner addresses if the VNI is listed.
        (vxlan(udp(CLIENT, SERVER, 53), RED, near, far), None),
        (vxlan(udp(CLIENT, RIVAL, 53), RED, near, far), if_members("limited_pair")),
        (vxlan(udp(CLIENT, SERVER, 53), BLUE, near, far), if_members("no_partition"))]
    lines = audit("--policy", path, write_pcap(tmp_path / "in", [frame for frame, _ in cases]))
    assert [line["reason"] for line in lines] == [reason for _, reason in cases]
    assert {"network": "red", "vni": RED, "source": CLIENT}.items() <= lines[0].items()


@pytest.mark.parametrize("leaves", LEAVES, ids=["IPv4", "IPv6"])
def test_refusals_and_dreqs_are_wrapped_even_after_a_restart(leaves, namespace, wires, path,
                                                             tmp_path):
    wrap = in_vni(RED, leaves)
    with run(namespace, path, "--state", tmp_path / "state") as gateway:
        connect(wires, wrap)
        wires[0].send([wrap(cm_frame(REQ, CLIENT, RIVAL, 9, qpn=9), 0)])
        own = wires[0].receive(1)
        gateway.stop()
    with run(namespace, path, "--state", tmp_path / "state") as gateway:
        carry([(*wires, wrap(roce(CLIENT, SERVER, 5, bytes(4096)), 0))])
        path.write_text(ONLY_BLUE)
        gateway.ask("reload")
        own += wires[0].receive(1) + wires[1].receive(1)
        assert refuses(gateway, wires, wrap(roce(CLIENT, SERVER, 5), 0)) == "unknown_tunnel"
        for side in (0, 1):
            wires[side].send([wrap(message(DREP, side), side)])
        wait_until(lambda: gateway.status()["disconnecting"] == 0, "the DREPs", 3)
        assert gateway.stop()["consumed"] == 2
    assert [cm_kind(unwrapped(frame)[1]) for frame in own] == [REJ, DREQ, DREQ]
    rows = tshark(write_pcap(tmp_path / "own", own), "eth.src", "vxlan.vni", "udp.checksum.status",
                  "ipv6.src" if ":" in leaves[0] else "ip.src", "infiniband.bth.destqp",
                  options=["-o", "udp.check_checksum:TRUE"])
    for (macs, vni, sums, sources, qpn), side in zip(rows, [1, 1, 0], strict=True):
        assert (macs[:17], int(vni), sources.split(",")[0], int(qpn, 0)) == (
            mac_of(10 + 10 * side).hex(":"), RED, leaves[side], 1)
        assert sums[0] == ("1" if ":" in leaves[0] else "3")  # good, or not present


def test_a_tunnel_may_span_several_mbufs(path, tmp_path):
    path.write_text(BOTH.replace("port =", "# port ="))
    frames = [in_vni(RED, LEAVES[1])(frame, side) for frame, side in [
        (message(REQ, 0), 0), (message(REP, 1), 1), (roce(CLIENT, SERVER, 5, bytes(4096)), 0),
        (roce(CLIENT, SERVER, 6), 0)]]
    port = f"{write_pcap(tmp_path / 'in', frames)},tx_pcap={tmp_path}/out"
    with Gateway("--policy", path, "--port", port, "--mbuf-size", 256) as gateway:
        assert gateway.summary()["dropped"] == {"unknown_qp": 1}
    assert read_pcap(tmp_path / "out") == frames[:3]


def test_a_bridge_sends_a_tunnel_only_to_its_end(namespace, wires, path):
    namespace.add_veth("third", "thief")
    thief = Wire(namespace, "thief")
    path.write_text(UNDERLAY + tenant("red", 100, RED, 1).replace("addr", 'port = "*"\naddr'))
    with run(namespace, path, "--port", "third", "--forwarding", "bridge"):
        thief.send([ethernet(mac_of(99), mac_of(66))])
        assert all(wire.receive(1) for wire in wires)
        connect(wires, lambda frame, side: with_macs(in_vni(RED)(frame, side), mac_of(66)))
        assert thief.receive(0) == []


def test_a_router_forwards_a_tunnel_by_its_outer_header(namespace, wires, path):
    twin = mac_of(0xf0)
    with run(namespace, path, "--forwarding", "route") as gateway:
        for side, port in enumerate(["left", "right"]):
            wires[side].wants = lambda frame: unwrapped(frame)[0]
            namespace.ip(f"link set rg-{port} address {twin.hex(':')}")
            namespace.ip(f"route add {LEAVES[0][side]} dev rg-{port}")
            namespace.ip(f"neighbour add {LEAVES[0][side]} dev rg-{port} "
                         f"lladdr {mac_of(10 + 10 * side).hex(':')}")
        wait_until(lambda: gateway.status()["router"]["neighbours"] == 2, "the neighbours")
        request = in_vni(RED)(message(REQ, 0), 0)
        wires[0].send([with_macs(request, twin)])
        assert wires[1].receive(1) == [routed(request, mac_of(20), twin)]
        path.write_text(ONLY_BLUE)
        gateway.ask("reload")
        refusal, = wires[0].receive(1)
        assert (refusal[:12], cm_kind(unwrapped(refusal)[1])) == (mac_of(10) + twin, REJ)


def test_explain_and_check_name_the_network(path):
    def explain(*arguments):
        return rocegate("explain", "--policy", path, "--json", *arguments)

    assert json.loads(explain("blue-client", SERVER).output)["partition"] == "blue"
    assert json.loads(explain(CLIENT, SERVER, "--network", "red").output)["network"] == "red"
    assert json.loads(explain(CLIENT, SERVER).stdout)["reason"] == "unknown_source"
    assert 'is in network "blue"' in explain("red-client", "blue-server").error
    assert "red (0x0001) in network red" in rocegate("check", path).output


@pytest.mark.parametrize("old, new, cause", [
    ("vlans = [200]", "vlans = [100]", 'network "blue" has VLAN 100, which network "red" has at'),
    (f"vnis = [{BLUE}]", f"vnis = [{RED}]", f'has VNI {RED}, which network "red" has at'),
    ('limited = ["red-client"]', 'limited = ["blue-client"]', "no partition spans two networks"),
    ('network = "red"', 'network = "rad"', 'there is no network "rad"; did you mean "red"?'),
    ('vteps = ["near", "far"]', "", "needs both vnis and vteps"),
    ('vteps = ["near", "far"]', 'vteps = ["nearr"]', 'unknown endpoint "nearr"; did you mean'),
    ('port = "left"', "vlan = 100", 'its VLAN 100 is in network "red"'),
    ('name = "red"', 'name = "default"', "choose another name"),
    ("vlans = [100]", "vlans = [0]", "from 1 to 4094")])
def test_a_bad_network_is_refused_with_its_cause(old, new, cause, path):
    path.write_text(BOTH.replace(old, new, 1))
    result = rocegate("check", path)
    assert result.returncode == 2 and cause in result.stderr and "policy.toml:" in result.stderr


def test_trace_and_explain_know_the_ends_of_tunnels(namespace, wires, path):
    path.write_text(BOTH + '[[partition]]\nname = "underlay"\npkey = 9\nfull = ["near", "far"]')
    with run(namespace, path) as gateway:
        with following(gateway, "trace", 2, "endpoint", "near") as traced:
            wires[0].send([in_vni(vni)(udp(CLIENT, SERVER, 53), 0) for vni in (RED, 7)])
        assert [(each["source_endpoint"], each["partition"], each["verdict"]) for each in traced] \
            == [("red-client", "red", "forward"), ("near", "underlay", "forward")]
        answer = gateway.ask("explain", source=CLIENT, destination=SERVER, vni=BLUE, port="left")
        assert (answer["partition"], answer["way_out"]["hops"][0]["port"]) == ("blue", "right")
        namespace.ip("link set server down")
        wait_until(lambda: gateway.ask("explain", source=CLIENT, destination=SERVER,
                                       vni=BLUE)["reason"] == "link_down", "the link")
