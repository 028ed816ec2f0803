"""A gateway with --forwarding route and three ports, and the hosts around it."""

import re
from contextlib import contextmanager

from lab.namespace import Namespace
from lab.process import Gateway, wait_until
from support.commands import ask, rows_of
from support.frames import bth_offset, mac_of, routed, with_macs
from support.wires import Wire, expect

NAMES = ["left", "right", "third"]
A, B, A6, B6 = "10.0.0.1", "10.0.1.2", "fd00::1", "fd00:1::2"
RIVAL, FAR = "10.0.2.3", "10.9.0.4"
FAR_PREFIXES = ["10.9.0.0/16", "fd09::/16"]
TWIN_MACS = {name: mac_of(0xf0 + number) for number, name in enumerate(NAMES)}


def policy_text(keys="", other="forward", a="limited"):
    return f"""other = "{other}"
        endpoint = [{{name = "a", addresses = ["{A}", "{A6}"], port = "left"}},
                    {{name = "b", addresses = ["{B}", "{B6}"], port = "right"}},
                    {{name = "rival", addresses = ["{RIVAL}"], port = "third"}},
                    {{name = "far", addresses = {FAR_PREFIXES}, port = ["right", "third"]}}]
        [[partition]]
        name = "star"
        pkey = 0x10
        full = ["b", "far"]
        limited = ["rival"{', "a"' * (a == "limited")}]
        {keys}"""


class RoceWire(Wire):
    @staticmethod
    def wants(frame):
        return bth_offset(frame) is not None


class Router:
    """The gateway has a namespace of its own, and the far ends of its cables are in another."""

    def __init__(self, cleanup, namespace, path):
        self.path, self.hosts = path, namespace
        self.namespace = cleanup.enter_context(Namespace())
        for name in NAMES:
            self.namespace.add_cable(name, namespace, name)
        self.wires = {name: RoceWire(namespace, name) for name in NAMES}
        self.ip = self.namespace.ip
        self._marks = 0

    @contextmanager
    def running(self, *options, **policy):
        self.path.write_text(policy_text(**policy))
        with Gateway("--forwarding", "route", "--policy", self.path, *options,
                     *(f"--port={name}" for name in NAMES),
                     prefix=self.namespace.prefix) as self.gateway:
            for number, name in enumerate(NAMES):
                self.namespace.enable_ipv6(f"rg-{name}")
                self.ip(f"link set rg-{name} address {TWIN_MACS[name].hex(':')}")
                self.ip(f"address replace 10.0.{number}.254/24 dev rg-{name}")
                self.ip(f"address replace fd00:{number}::fe/64 dev rg-{name}")
            self.settle()
            yield self.gateway

    def settle(self):
        """Returns once the gateway has taken in every change so far."""
        self._marks += 1
        mark = f"203.0.113.{self._marks}"
        self.ip(f"route add blackhole {mark}")
        wait_until(lambda: "leads nowhere" in ask(self.gateway, "explain", A, mark).stdout,
                   "the routes")

    def pin(self, *neighbours):
        for address, name in neighbours:
            last = int(re.split("[.:]", address)[-1])
            self.ip(f"neighbour replace {address} lladdr {mac_of(last).hex(':')} dev rg-{name}")
        self.settle()

    def send(self, name, *frames):
        self.wires[name].send(with_macs(frame, TWIN_MACS[name]) for frame in frames)

    def check(self, source, frame, target=None, mac=None):
        self.send(source, frame)
        expect({wire: [routed(frame, mac or frame[:6], TWIN_MACS[name])] if name == target else []
                for name, wire in self.wires.items()})

    def add_host(self, cleanup, name, *addresses):
        """Moves a cable's far end to a Linux host."""
        host = cleanup.enter_context(Namespace())
        self.hosts.ip(f"link set {name} netns {host.name}")
        host.enable_ipv6(name)
        host.ip(f"link set {name} up")
        number = NAMES.index(name)
        for address, length, gateway in zip(addresses, (24, 64),
                                            (f"10.0.{number}.254", f"fd00:{number}::fe")):
            host.ip(f"address add {address}/{length} dev {name}")
            host.ip(f"route add default via {gateway}")
        wait_until(lambda: self.gateway.status()["ports"][number]["link_up"], "the link")
        self.settle()
        return host


def ping(host, *arguments):
    result = host.run("ping", "-n", "-c", "1", "-w", "8", *arguments, check=False)
    return result.stdout + result.stderr


def gateway_routes(gateway):
    return {row["prefix"]: {(hop["via"], hop["interface"]) for hop in row["next_hops"]}
            for row in rows_of(gateway, "routes") if row["type"] != "local"}
