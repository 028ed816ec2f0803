"""The router's FIB against Linux's own lookups, while routes, next hops and links change."""

import ipaddress
import json
import os
import random
import re
import signal
import time
from contextlib import suppress
from itertools import takewhile

import pytest

from lab.process import wait_until
from lab.segments import Stream
from support.commands import ask
from support.frames import mac_of, roce, routed, with_macs
from support.routers import A, A6, B, B6, FAR, RIVAL, TWIN_MACS, gateway_routes

LINKS = range(3)
PREFIXES = {4: ["10.64.0.0/10", "10.64.0.0/16", "10.64.1.0/24"],
            6: ["fd40::/16", "fd40::/32", "fd40:0:1::/48"]}
PROBES = ["10.65.0.1", "10.64.0.1", "10.64.1.1", "fd40:1::1", "fd40::1", "fd40:0:1::1"]
SEEDS = range(int(os.environ.get("ROCEGATE_FIB_SEEDS", 1)))


def next_hop(family, link, host=2):
    address = f"10.{20 + link}.0.{host}" if family == 4 else f"fd2{link}::{host}"
    return f"via {address} dev e{link}"


def add_links(router):
    """They are no ports, so their carriers change at once. Next hops are told apart by address."""
    router.namespace.run("sysctl", "net.ipv6.conf.all.forwarding=1",
                         "net.ipv6.conf.default.keep_addr_on_down=1")
    router.ip("link set lo up")
    for link in LINKS:
        router.namespace.add_veth(f"e{link}", f"far{link}")
        router.namespace.enable_ipv6(f"e{link}")
        router.ip(f"address add 10.{20 + link}.0.1/24 dev e{link}")
        router.ip(f"address add fd2{link}::1/64 dev e{link}")


def ignore_linkdown(value):
    return ["sysctl", *(f"net.{family}.conf.all.ignore_routes_with_linkdown={value}"
                        for family in ("ipv4", "ipv6"))]


def draw_change(draw, family):
    """A command, which Linux may well refuse."""
    def hop():
        return next_hop(family, draw.choice(LINKS), draw.choice([2, 3]))

    def single():
        return family * 10 + draw.randrange(3)

    group = family * 10 + 5
    kind = draw.choices(["route", "object", "group", "link", "setting"], [30, 6, 2, 3, 1])[0]
    if kind == "setting":
        return ignore_linkdown(draw.choice([0, 1, 1]))
    if kind == "link":
        end = draw.choice(["e", "far", "far"])
        return f"ip link set {end}{draw.choice(LINKS)} {draw.choice(['up', 'up', 'down'])}".split()
    if kind == "group":
        return f"ip nexthop replace id {group} group {single()}/{single()}".split()
    if kind == "object":
        change = draw.choice([f"replace id {single()} {hop()}"] * 4
                             + [f"replace id {single()} blackhole", f"del id {single()}"])
        return f"ip -{family} nexthop {change}".split()
    place = f"{draw.choice(PREFIXES[family])} metric {draw.choice([10, 10, 20])}"
    route = draw.choice([
        f"{place} {hop()}", f"{place} {hop()}", f"{place} proto static {hop()}",
        f"{place} nexthop {hop()} nexthop {hop()}", f"{place} nhid {single()}",
        f"{place} nhid {group}", f"blackhole {place}", f"unreachable {place}"])
    verb = draw.choice(["add", "append", "append", "prepend", "replace", "replace"] + ["del"] * 4)
    if verb == "del" and draw.random() < 0.7:
        route = place
    return f"ip -{family} route {verb} {route}".split()


def linuxs_answers(router):
    """For each probe: the live next hops, "blackhole" or "unreachable"."""
    result = router.namespace.run("ip", "-j", "-force", "-batch", "-", check=False, input="".join(
        f"route get fibmatch {probe}\n" for probe in PROBES))
    errors = {int(line): "blackhole" if "Invalid" in text else "unreachable"
              for text, line in re.findall(r"answers: (.*)\nCommand failed -:(\d+)", result.stderr)}
    routes = (json.loads(line)[0] for line in result.stdout.splitlines())

    def live_hops(route):
        return {hop["gateway"] for hop in route.get("nexthops", [route])
                if "dead" not in hop["flags"]}

    return [errors.get(line) or live_hops(next(routes)) for line in range(1, len(PROBES) + 1)]


def gateways_answers(gateway):
    with gateway.connect() as client:
        client.sendall(b'{"version": 1, "command": "routes"}\n')
        lines = takewhile(lambda line: "item" in line, map(json.loads, client.makefile()))
        rows = {ipaddress.ip_network(line["item"]["prefix"]): line["item"] for line in lines}

    def answer(probe):
        matches = [prefix for prefix in rows if ipaddress.ip_address(probe) in prefix]
        if not matches:
            return "unreachable"
        row = rows[max(matches, key=lambda prefix: prefix.prefixlen)]
        return {hop["via"] for hop in row["next_hops"]} if row["type"] == "unicast" else row["type"]

    return [answer(probe) for probe in PROBES]


def change_and_compare(router, commands, may_be_refused=False):
    done = []
    for command in commands:
        if router.namespace.run(*command, check=not may_be_refused).returncode != 0:
            continue
        done.append(" ".join(command))
        with suppress(TimeoutError):
            wait_until(lambda: gateways_answers(router.gateway) == linuxs_answers(router), "", 10)
            continue
        assert gateways_answers(router.gateway) == linuxs_answers(router), "\n".join(
            [*done, router.ip("-4 route"), router.ip("-6 route")])
    assert len(done) > len(commands) / 4


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fib_agrees_with_ip_route_get_under_churn(seed, router):
    draw = random.Random(seed)
    add_links(router)
    with router.running():
        changes = [draw_change(draw, draw.choice([4, 6])) for _ in range(150)]
        change_and_compare(router, [ignore_linkdown(1), *changes], may_be_refused=True)


def test_the_fib_agrees_where_notifications_say_too_little(router):
    def story(family):
        wide, _, narrow = PREFIXES[family]
        one, two = next_hop(family, 0), next_hop(family, 1)
        return [f"ip -{family} {change}".split() for change in [
            f"nexthop add id {family} {one}", f"route add blackhole {wide}",
            f"route append {wide} {one}", f"route replace {wide} nhid {family}",
            f"route del {wide}", f"route del {wide}",
            f"route add {wide} {one}",
            # Only in IPv4 may a route differ from another in nothing but its protocol.
            *(f"route {verb} {wide} proto static {one}" for verb in ("append", "del")
              if family == 4),
            f"route add {wide} {two} metric 2000", f"route add {narrow} {one}"]]

    add_links(router)
    with router.running():
        change_and_compare(router, [*story(4), *story(6), "ip link set far0 down".split(),
                                    ignore_linkdown(1)])
        assert gateways_answers(router.gateway) == [{"10.21.0.2"}] * 3 + [{"fd21::2"}] * 3
        change_and_compare(router, ["ip -6 nexthop add id 9 blackhole".split(),
                                    "ip route append fd40::/16 metric 2000 nhid 9".split()])
        assert gateways_answers(router.gateway)[3:] == ["blackhole"] * 3


def test_hidden_next_hops_are_named_as_the_cause(router):
    with router.running() as gateway:
        router.namespace.run("sysctl", "net.ipv4.nexthop_compat_mode=0")
        router.ip(f"nexthop add id 1 via {B} dev rg-right")
        router.ip(f"route add {FAR} nhid 1")
        router.pin((B, "right"))
        wait_until(lambda: "nexthop_compat_mode=1" in ask(gateway, "status").output, "the warning")
        gateway.wait_for("nexthop_compat_mode=1")
        router.namespace.run("sysctl", "net.ipv4.nexthop_compat_mode=1")
        wait_until(lambda: gateway.status()["router"]["warning"] is None, "the cure")
        router.check("left", roce(A, FAR, 9), "right", mac_of(2))


def kernel_routes(router):
    routes = {}
    for family, default in (("-4", "0.0.0.0/0"), ("-6", "::/0")):
        listed = json.loads(router.ip(f"-j {family} route show"))
        for route in sorted(listed, key=lambda route: route.get("metric", 0)):
            hops = [] if "type" in route else route.get("nexthops", [route])
            routes.setdefault(route["dst"].replace("default", default), {
                (hop.get("gateway"), hop["dev"]) for hop in hops if "dead" not in hop["flags"]})
    routes.pop("fe80::/64", None)
    return routes


def test_the_routes_follow_the_kernels_through_every_kind_of_change(router):
    with router.running() as gateway:
        for change in [
                f"route add 10.9.0.0/16 via {B} metric 20", f"route add 10.9.0.0/16 via {RIVAL}",
                f"route append 10.9.0.0/16 via {A}", f"route del 10.9.0.0/16 via {RIVAL}",
                f"route prepend 10.9.0.0/16 via {B}", f"route replace 10.9.0.0/16 via {RIVAL}",
                f"route add default via {A}", f"-6 route add default via {A6}",
                f"route add fd09::/32 via {B6}", f"route append fd09::/32 via {A6}",
                f"route del fd09::/32 via {B6}", "route add unreachable 10.8.0.0/16",
                f"route add 10.7.0.0/16 via {A} table 7",
                f"nexthop add id 1 via {B} dev rg-right", f"nexthop add id 2 via {A} dev rg-left",
                "nexthop add id 3 group 1/2", "route add 10.6.0.0/16 nhid 3",
                f"nexthop replace id 2 via {RIVAL} dev rg-third", "nexthop del id 1",
                "nexthop del id 3", "address del 10.0.2.254/24 dev rg-third",
                "link set rg-left down"]:
            router.ip(change)
            try:
                wait_until(lambda: gateway_routes(gateway) == kernel_routes(router), change, 10)
            except TimeoutError:
                assert gateway_routes(gateway) == kernel_routes(router), change


def many_routes(verb, count):
    """One in five is IPv6."""
    return "".join(f"route {verb} {11 + (n >> 16)}.{n >> 8 & 255}.{n & 255}.0/24 via {B}\n" if n % 5
                   else f"route {verb} fd08:{n >> 16:x}:{n & 0xffff:x}::/48 via {B6}\n"
                   for n in range(count))


@pytest.mark.plain_build
def test_many_routes_come_and_go_and_no_other_loses_a_frame(router, capsys):
    def wait_for_routes(count):
        wait_until(lambda: gateway.status()["router"]["routes"] == count, "the routes")

    with router.running() as gateway:
        router.pin((B, "right"), (B6, "right"))
        router.ip(f"route add fd09::/16 via {B6}")
        router.settle()
        few = gateway.status()["router"]["routes"]
        frames = (with_macs(roce(*((A, B), (A6, "fd09::2"))[n % 2], 9, psn=n), TWIN_MACS["left"])
                  for n in range(600_000))
        with Stream(router.hosts, ("left", "right"), frames, 1000,
                    lambda frame: routed(frame, mac_of(2), TWIN_MACS["right"])) as stream:
            start = time.monotonic()
            router.namespace.run("ip", "-batch", "-", input=many_routes("add", 100_000))
            wait_for_routes(few + 100_000)
            with capsys.disabled():
                print(f"\n100,000 routes loaded in {time.monotonic() - start:.1f} s", end=" ")
            router.namespace.run("ip", "-batch", "-", input=many_routes("del", 100_000))
            wait_for_routes(few)
            stream.wait_for_delivery()
        assert (stream.lost, stream.duplicates) == (0, 0)

        # The socket overflows while the gateway stands still.
        overruns = gateway.status()["router"]["netlink_overruns"]
        gateway.child.send_signal(signal.SIGSTOP)
        router.namespace.run("ip", "-batch", "-", input=many_routes("add", 50_000))
        gateway.child.send_signal(signal.SIGCONT)
        wait_for_routes(few + 50_000)
        assert gateway.status()["router"]["netlink_overruns"] > overruns
