"""--forwarding route, between Linux hosts in namespaces and between raw sockets."""

import json
import re
import socket
import time
from collections import defaultdict
from contextlib import ExitStack

import pytest

from lab.process import Gateway, wait_until
from lab.segments import Segments, Stream, wait_for_master
from support.commands import ask, json_lines, rows_of
from support.frames import (DREP, DREQ, REJ, REQ, bth_offset, cm_frame, cm_kind, ethernet, mac_of,
                            roce, routed, tagged, udp, with_macs, with_source_port)
from support.policies import CM
from support.routers import (A, A6, B, B6, FAR, RIVAL, TWIN_MACS, RoceWire, gateway_routes, ping,
                             policy_text)
from support.wires import Wire, connect


@pytest.mark.threads
def test_linux_hosts_reach_each_other_and_hear_of_errors(router, cleanup):
    with router.running("--workers", 2) as gateway:
        a = router.add_host(cleanup, "left", A, A6)
        router.add_host(cleanup, "right", B, B6)
        for target, twin, nowhere in [(B, "10.0.0.254", "10.7.0.1"), (B6, "fd00::fe", "fd07::1")]:
            assert "ttl=63" in ping(a, target)
            assert "ttl=64" in ping(a, twin)
            assert re.search(f"From {twin} .*Time (to live )?exceeded", ping(a, "-t", "1", target))
            assert re.search(f"From {twin} .*nreachable", ping(a, nowhere))
        router.ip("link set rg-right mtu 1400")
        router.settle()
        for target in (B, B6):
            assert re.search("mtu ?= ?1400", ping(a, "-M", "do", "-s", "2000", target))
        rows = {row["address"]: row for row in rows_of(gateway, "neighbours")}
        assert rows[B]["port"] == rows[B6]["port"] == "right" and rows[B]["mac"]
        summary = gateway.stop()
    assert {"hop_limit", "no_route", "oversize"} <= set(summary["dropped"])
    assert summary["consumed"] > 0 and summary["router"]["refused_from_kernel"] == 0
    assert "rg-left" not in router.ip("link") and "NOARP" not in router.ip("link")


@pytest.mark.parametrize("source, destination", [(A, B), (A6, B6)])
def test_only_the_macs_and_the_hop_count_change(source, destination, router):
    with router.running() as gateway:
        router.pin((destination, "right"))
        for payload in (b"data", bytes(4096)):
            router.check("left", roce(source, destination, 9, payload, tos=26 << 2 | 1), "right")
        frame = roce(source, destination, 9)
        router.send("left", tagged(frame, 0x6000))
        assert router.wires["right"].receive(1) == [routed(frame, mac_of(2), TWIN_MACS["right"])]
        router.check("left", tagged(frame, 5))
        router.wires["left"].send([frame, with_macs(frame, b"\xff" * 6)])
        router.check("third", roce(RIVAL, A, 9))
        assert gateway.stop()["dropped"] == {"wrong_vlan": 1, "wrong_mac": 2, "limited_pair": 1}


def test_no_route_takes_roce_to_another_tenant(router):
    with router.running() as gateway:
        router.pin((B, "right"), (RIVAL, "third"))
        router.check("left", roce(A, B, 9), "right")
        router.ip(f"route add {B}/32 via {RIVAL}")
        router.settle()
        router.check("left", roce(A, B, 9))
        assert "leads to no port" in ask(gateway, "explain", "a", "b").stdout
        router.ip(f"route replace {B}/32 nexthop via {RIVAL} nexthop dev rg-right")
        router.settle()
        router.send("left", *(with_source_port(roce(A, B, 9), 50000 + n) for n in range(64)))
        assert len(router.wires["right"].receive(64)) == 64
        assert gateway.stop()["dropped"] == {"no_route": 1}


def test_the_kernel_routes_nothing_round_the_gateway(router):
    with router.running() as gateway:
        router.pin((B, "right"))
        router.namespace.run("sysctl", "net.ipv4.ip_forward=1")
        router.namespace.add_cable("mgmt", router.hosts, "mgmt")
        router.ip(f"link set mgmt address {mac_of(0xee).hex(':')}")
        router.ip("address add 10.0.7.254/24 dev mgmt")
        router.ip(f"neighbour add 10.0.7.1 lladdr {mac_of(1).hex(':')} dev mgmt")
        router.ip("route add default via 10.0.7.1")
        router.settle()
        mgmt, everything = Wire(router.hosts, "mgmt"), Wire(router.hosts, "right")
        mgmt.send(with_macs(frame, mac_of(0xee))
                  for frame in (roce("10.0.7.1", B, 9), udp("10.0.7.1", B, 53)))
        wait_until(lambda: gateway.status()["router"]["refused_from_kernel"] == 2, "the refusals")
        router.check("left", roce(A, FAR, 9))
        wait_until(lambda: gateway.status()["dropped"].get("no_route"), "the drop")
        assert [frame for frame in everything.receive(0) + mgmt.receive(0)
                if frame[12:14] == b"\x08\x00"] == []


def test_other_governs_transit_and_not_the_routers_own_traffic(router, cleanup):
    with router.running(other="drop") as gateway:
        a = router.add_host(cleanup, "left", A, A6)
        router.add_host(cleanup, "right", B, B6)
        assert "ttl=64" in ping(a, "10.0.0.254") and "ttl=64" in ping(a, "fd00::fe")
        assert "0 received" in ping(a, "-w", "1", B)
        assert set(gateway.stop()["dropped"]) == {"not_roce"}


def test_frames_wait_for_their_neighbour_in_order_and_within_a_bound(router):
    frames = [roce(A, B, 9, psn=n) for n in range(600)]
    with router.running() as gateway:
        requests = Wire(router.hosts, "right")
        router.send("left", *frames)
        request = next(frame for frame in requests.receive(1) if frame[12:14] == b"\x08\x06")
        assert request[38:42] == socket.inet_aton(B)
        wait_until(lambda: gateway.status()["dropped"] == {"no_route": 88}, "the overflow")
        requests.send([ethernet(TWIN_MACS["right"], mac_of(2), request[14:20] + b"\0\2" + mac_of(2)
                                + request[38:42] + request[22:32], 0x0806)])
        assert router.wires["right"].receive(512) == [
            routed(frame, mac_of(2), TWIN_MACS["right"]) for frame in frames[:512]]

        router.send("right", roce(B, A, 9))
        wait_until(lambda: gateway.status()["dropped"]["no_route"] > 88, "the wait to run out")
        billed = [row["sent_bytes"] for row in rows_of(gateway, "usage") if row["sent_bytes"]]
        assert billed == [512 * len(frames[0])]
        summary = gateway.stop()
        assert sum(partition["bytes"] for partition in summary["partitions"]) == billed[0]
        assert summary["mbufs_in_use"] == 0


def test_a_neighbour_in_use_is_checked_again(router):
    with router.running():
        router.namespace.run("sysctl", "net.ipv4.neigh.rg-right.delay_first_probe_time=0")
        router.ip(f"neighbour add {B} lladdr {mac_of(2).hex(':')} dev rg-right nud stale")
        router.pin((A, "left"))
        router.check("left", roce(A, B, 9), "right")

        def is_probed():
            router.send("left", roce(A, B, 9))
            router.send("right", roce(B, A, 9))
            time.sleep(0.05)
            return re.search("DELAY|PROBE|FAILED|INCOMPLETE", router.ip(f"neighbour show {B}"))

        wait_until(is_probed, "the probe")
        assert "PERMANENT" in router.ip(f"neighbour show {A}")


@pytest.mark.parametrize("source, far, hops", [
    (A, FAR, [B, RIVAL]), (A6, "fd09::4", [B6, "fd00:2::3"]), (A, FAR, [B6, "fd00:2::3"])],
    ids=["ipv4", "ipv6", "ipv4-by-ipv6"])
def test_ecmp_spreads_qps_and_keeps_each_on_one_path(source, far, hops, router):
    flows = [with_source_port(roce(source, far, 100 + n), 50000 + n) for n in range(200)]

    def shares():
        router.send("left", *flows * 2)
        paths = defaultdict(list)
        deadline = time.monotonic() + 20
        while sum(map(len, paths.values())) < 400 and time.monotonic() < deadline:
            for name in ("right", "third"):
                for frame in router.wires[name].receive(0):
                    paths[frame[bth_offset(frame) + 5:][:3]].append(name)
        assert len(paths) == len(flows)
        assert all(each in (["right"] * 2, ["third"] * 2) for each in paths.values())
        return sum(each[0] == "right" for each in paths.values()) / 200

    via = [f"via {'inet6 ' * (':' in hop)}{hop}" for hop in hops]
    family = "-6" if ":" in far else "-4"
    with router.running() as gateway:
        router.pin((hops[0], "right"), (hops[1], "third"))
        router.ip(f"{family} route add {far} nexthop {via[0]} nexthop {via[1]}")
        router.settle()
        assert 0.3 < shares() < 0.7
        [answer] = json_lines(ask(gateway, "explain", "--json", source, far).stdout)
        assert [(hop["port"], hop["via"]) for hop in answer["way_out"]["hops"]] == [
            ("right", hops[0]), ("third", hops[1])]
        router.ip(f"{family} route replace {far} nexthop {via[0]} weight 9 nexthop {via[1]}")
        router.settle()
        assert 0.78 < shares() < 1
        router.hosts.ip("link set third down")
        wait_until(lambda: "NO-CARRIER" in router.ip("link show rg-third"), "the twin to follow")
        router.settle()
        router.send("left", *flows)
        assert len(router.wires["right"].receive(200)) == 200


@pytest.mark.plain_build  # a sanitized gateway on a busy core takes fewer frames than the limit
def test_a_flood_for_the_kernel_crowds_out_no_bfd(router):
    noise = udp(A, "10.0.0.254", 9)
    with router.running() as gateway, ExitStack() as cleanup:
        with router.namespace.entered():
            daemon = cleanup.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        daemon.bind(("10.0.0.254", 3784))
        daemon.settimeout(10)
        for turn in range(500):
            # A turn fits into the port's receive queue, however slow the worker is.
            router.send("left", *[noise] * 500, udp(A, "10.0.0.254", 3784, b"%d" % turn))
            assert daemon.recv(100) == b"%d" % turn
            if gateway.status()["dropped"].get("kernel_limit", 0) > 5000:
                return
    pytest.fail("the flood never reached its limit")


def test_refusals_and_revocations_are_routed(router, cleanup, tmp_path):
    wires = router.wires
    options = "--state", tmp_path / "state"
    with router.running(*options, keys=CM) as gateway:
        router.pin((A, "left"), (B, "right"), (RIVAL, "third"))
        router.send("third", cm_frame(REQ, RIVAL, A, 5, qpn=5))
        [refusal] = wires["third"].receive(1)
        assert cm_kind(refusal) == REJ and refusal[:12] == mac_of(3) + TWIN_MACS["third"]
        connect((wires["left"], wires["right"]), 2, (A, B), TWIN_MACS.values())
        gateway.stop()

    with router.running(*options, keys=CM) as gateway:
        router.pin((B, "right"))
        router.check("left", roce(A, B, 2), "right")
        router.check("left", roce(A, B, 3))
        router.path.write_text(policy_text(keys=CM, a="none"))
        gateway.ask("reload")
        router.pin((A, "left"))  # its DREQ has to wait for this
        for name, own, other, mac in [("left", A, B, mac_of(1)), ("right", B, A, mac_of(2))]:
            dreq = wires[name].receive(1)[0]
            assert cm_kind(dreq) == DREQ and dreq[:12] == mac + TWIN_MACS[name]
            router.send(name, cm_frame(DREP, own, other, 2, 2))
        wait_until(lambda: gateway.status()["disconnecting"] == 0, "the DREPs")
        assert gateway.stop()["unanswered_disconnects"] == 0


@pytest.mark.plain_build
def test_it_needs_only_cap_net_admin(namespace, policy):
    def run(capabilities):
        return Gateway("--forwarding", "route", "--policy", policy(ports="aaa"), "--port",
                       "a=net_null0,no-rx=1", prefix=[*namespace.prefix, "setpriv",
                                                      f"--bounding-set=-all{capabilities}"])

    with run(",+net_admin") as gateway:
        namespace.ip("address add 10.0.0.254/24 dev rg-a")
        wait_until(lambda: "10.0.0.0/24" in gateway_routes(gateway), "the route")
    with pytest.raises(ChildProcessError, match="needs CAP_NET_ADMIN"):
        run("")


def test_a_twin_that_was_made_beforehand_keeps_its_settings(router):
    router.ip("tuntap add rg-right mode tap")
    router.ip("link set rg-right mtu 4200")
    with router.running() as gateway:
        gateway.stop()
    assert re.search("mtu 4200.*10.0.1.254", router.ip("address show rg-right"), re.DOTALL)


def test_a_standby_takes_over_with_the_same_macs(namespace, wires, cleanup, tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text(policy_text(keys=CM))
    hosts = RoceWire(namespace, "client"), RoceWire(namespace, "server")
    segments = cleanup.enter_context(Segments(namespace))
    members, macs = [], []
    for name, priority in [("a", 9), ("b", 1)]:
        home = segments.give_namespace(name)
        members.append(segments.join(name, path, priority, priority, "--forwarding", "route"))
        for number, (side, host) in enumerate([("left", A), ("right", B)]):
            home.ip(f"address add 10.0.{number}.254/24 dev rg-{side}")
            home.ip(f"neighbour add {host} lladdr {mac_of(number + 1).hex(':')} dev rg-{side}")
        macs.append([bytes.fromhex(json.loads(home.ip(f"-j link show rg-{side}"))[0]["address"]
                                   .replace(":", "")) for side in ("left", "right")])
        wait_until(lambda: members[-1].status()["router"]["neighbours"] == 2, "the neighbours")
    assert macs[0] == macs[1]
    wait_for_master(*members)
    connect(hosts, 2, (A, B), macs[0])

    frames = (with_macs(roce(A, B, 2, psn=n), macs[0][0]) for n in range(200_000))
    with Stream(namespace, ("client", "server"), frames, 500,
                lambda frame: routed(frame, mac_of(2), macs[0][1])) as stream:
        stream.wait_for_delivery()
        members[0].child.kill()
        wait_until(lambda: members[1].status()["forwarded"] > 20, "the standby to forward")
        stream.wait_for_delivery()
    assert stream.duplicates == 0 and stream.outage < float("inf")
