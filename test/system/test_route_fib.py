"""The router's FIB against Linux's own lookups, while routes, next hops and links change."""

import ipaddress
import json
import os
import random
import re
from contextlib import suppress
from itertools import takewhile

import pytest

from lab.process import wait_until
from support.commands import ask
from support.frames import mac_of, roce
from support.routers import A, B, FAR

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


def change_and_compare(router, commands):
    done = []
    for command in commands:
        if router.namespace.run(*command, check=False).returncode != 0:
            continue
        done.append(" ".join(command))
        with suppress(TimeoutError):
            wait_until(lambda: gateways_answers(router.gateway) == linuxs_answers(router), "", 10)
            continue
        assert gateways_answers(router.gateway) == linuxs_answers(router), "\n".join(
            [*done, router.ip("-4 route"), router.ip("-6 route")])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fib_agrees_with_ip_route_get_under_churn(seed, router):
    draw = random.Random(seed)
    add_links(router)
    with router.running():
        change_and_compare(router, [ignore_linkdown(1),
                                    *(draw_change(draw, draw.choice([4, 6])) for _ in range(150))])


def test_the_fib_agrees_where_notifications_say_too_little(router):
    def story(family):
        wide, _, narrow = PREFIXES[family]
        one, two = next_hop(family, 0), next_hop(family, 1)
        return [f"ip -{family} {change}".split() for change in [
            f"nexthop add id {family} {one}", f"route add blackhole {wide}",
            f"route append {wide} {one}", f"route replace {wide} nhid {family}",
            f"route flush {wide}",
            # These two differ only in their protocol.
            f"route add {wide} {one}", f"route append {wide} proto static {one}",
            f"route del {wide} proto static {one}",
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
        wait_until(lambda: "nexthop_compat_mode=1" in ask(gateway, "status").stdout, "the warning")
        gateway.wait_for("nexthop_compat_mode=1")
        router.namespace.run("sysctl", "net.ipv4.nexthop_compat_mode=1")
        wait_until(lambda: gateway.status()["router"]["warning"] is None, "the cure")
        router.check("left", roce(A, FAR, 9), "right", mac_of(2))
