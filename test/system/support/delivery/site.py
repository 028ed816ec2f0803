"""The namespaces of a deployment, its gateway, and everywhere that a frame could turn up."""

import json
import select
import socket
import struct
from contextlib import ExitStack, suppress

from lab.namespace import Namespace
from lab.process import Gateway, wait_until
from support.delivery.deployment import (MANAGEMENT_ADDRESSES, MANAGEMENT_ROUTER, port_mac,
                                         twin_addresses, twin_mac)
from support.delivery.oracle import MANAGEMENT, SOCKET
from support.delivery.traffic import SERVICE_PORT, Frame, packed
from support.frames import mac_of
from support.wires import Wire

ETH_P_ALL = 3
MANAGEMENT_ROUTER_MAC, MANAGEMENT_MAC = mac_of(0xd0), mac_of(0xd1)


def configure(namespace, commands):
    return namespace.run("ip", "-batch", "-", input="\n".join(commands) + "\n").stdout


class DeliverySite(ExitStack):
    """The far ends of all cables are in one namespace, where a raw socket plays every host."""

    def __init__(self, deployment, folder):
        super().__init__()
        self.deployment, self.folder = deployment, folder
        self.gateway, self.ports = None, []
        self.arrivals = []  # each a place and bytes
        self._sent = self._fences = 0

    def build(self):
        self.machine = self.enter_context(Namespace(is_quiet=False))
        outside = self.enter_context(Namespace())
        self.machine.run("sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1",
                         "net.ipv6.conf.default.accept_dad=0", "net.ipv4.conf.all.rp_filter=0",
                         "net.ipv4.conf.default.rp_filter=0")
        macs = {port: port_mac(port) for port in self.deployment.ports} | {"mgmt": MANAGEMENT_MAC}
        commands = ["link set lo up"] + [
            f"link add {name} address {mac.hex(':')} up type veth peer name {name} "
            f"netns {outside.name}" for name, mac in macs.items()]
        table = "table 7" * self.deployment.has_ip_rule
        for own, length, router in zip(MANAGEMENT_ADDRESSES, (24, 64), MANAGEMENT_ROUTER):
            commands += [f"address add {own}/{length} dev mgmt",
                         f"neighbour add {router} lladdr {MANAGEMENT_ROUTER_MAC.hex(':')} dev mgmt",
                         f"route add default via {router} dev mgmt {table}"]
        configure(self.machine, commands[:len(macs) + 1])
        configure(outside, [f"link set {name} up" for name in macs])
        configure(self.machine, commands[len(macs) + 1:])
        for family in ("-4", "-6") if table else ():
            self.machine.ip(f"{family} rule add priority 40000 {table}")
        self._open_wire(outside)
        self._open_sockets()
        self._gateways = self.enter_context(ExitStack())

    def _open_wire(self, outside):
        with outside.entered():
            self._wire = self.enter_context(
                socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL)))
        self._wire.setsockopt(Wire.SOL_PACKET, Wire.PACKET_AUXDATA, 1)
        self._wire.setsockopt(Wire.SOL_PACKET, Wire.PACKET_IGNORE_OUTGOING, 1)
        self._wire.setsockopt(socket.SOL_SOCKET, Wire.SO_RCVBUFFORCE, 64 << 20)

    def _open_sockets(self):
        """A service, and raw sockets that see whatever any other service could be given."""
        with self.machine.entered():
            self._sockets = [self.enter_context(socket.socket(family, socket.SOCK_RAW, protocol))
                             for family in (socket.AF_INET, socket.AF_INET6)
                             for protocol in (socket.IPPROTO_UDP, socket.IPPROTO_TCP)]
            service = self.enter_context(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
        service.bind(("::", SERVICE_PORT))
        self._sockets.append(service)

    def start(self, ports):
        deployment = self.deployment
        options = ["--policy", self.folder / "policy", "--forwarding", deployment.mode,
                   "--workers", deployment.workers, "--max-qps", 4096]
        if not deployment.has_default_state:
            options += ["--state", self.folder / "state"]
        for port in ports:
            options += [f"--port={port}", *(f"--{key}={port}={value}" for key, value
                                            in deployment.vlan_options(port).items())]
        self.gateway = self._gateways.enter_context(Gateway(*options, prefix=[
            *self.machine.prefix, "env", f"XDG_STATE_HOME={self.folder}"]))
        self._sent = 0
        self.take_up_ports()

    def stop(self, is_killed=False):
        if not is_killed:
            self.gateway.stop()
        self._gateways.close()
        self.gateway, self.ports = None, []
        self.collect()

    def take_up_ports(self):
        """Returns once the ports that the gateway now has can carry frames."""
        wait_until(lambda: all(port["link_up"] for port in self.gateway.status()["ports"]),
                   "the links")
        self.ports = [port["name"] for port in self.gateway.status()["ports"]]
        if self.deployment.mode != "route":
            return
        twins = [f"link show dev rg-{port}" for port in self.ports]
        wait_until(lambda: "state DOWN" not in configure(self.machine, twins), "the twins' links")
        commands, prefixes = [], []
        for port in self.ports:
            v4, v6 = twin_addresses(port)
            commands += [f"link set rg-{port} address {twin_mac(port).hex(':')}",
                         f"address replace {v4}/16 dev rg-{port}",
                         f"address replace {v6}/64 dev rg-{port} nodad"]
            prefixes += [v4, v6]
        self.change_routes(commands, prefixes)

    def change_routes(self, commands, awaited=()):
        """Returns once the gateway has the `awaited` addresses, and a route added after all."""
        self._fences += 1
        fence = f"198.18.0.{self._fences}"
        configure(self.machine, [*commands, f"route add blackhole {fence}"])
        wait_until(lambda: {fence, *awaited} <= self._routes(), "the routes")

    def _routes(self):
        with self.gateway.connect() as client, client.makefile() as lines:
            client.sendall(b'{"version": 1, "command": "routes"}\n')
            rows = iter(lambda: json.loads(lines.readline()).get("item"), None)
            return {row["prefix"].split("/")[0] for row in rows}

    def send(self, port, data):
        self._sent += port in self.ports
        self._wire.sendto(data, (port, 0))

    def unfinished(self):
        """The frames that the gateway has yet to receive, and those that have no verdict yet."""
        status = self.gateway.status()
        finished = status["forwarded"] + status["consumed"] + sum(status["dropped"].values())
        return max(self._sent - status["received"], 0), status["received"] - finished

    def collect(self, seconds=0):
        """Takes in what has arrived anywhere."""
        select.select([self._wire], [], [], seconds)
        for each in self._sockets:
            with suppress(BlockingIOError):
                while True:
                    self.arrivals.append((SOCKET, each.recv(65536, socket.MSG_DONTWAIT)))
        with suppress(BlockingIOError):
            while True:
                data, control, _, (name, *_) = self._wire.recvmsg(65536, 64, socket.MSG_DONTWAIT)
                # The kernel takes the outer tag out of the frame.
                status, *_, tag, tpid = struct.unpack("IIIHHHH", control[0][2])
                if status & Wire.VLAN_VALID:
                    data = data[:12] + struct.pack(">HH", tpid, tag) + data[12:]
                self.arrivals.append((MANAGEMENT if name == "mgmt" else name, data))
                if name in self.ports and data[6:12] == twin_mac(name):
                    self._answer_the_router(name, data)

    def _answer_the_router(self, port, data):
        """The hosts on that port answer its ARP and ND."""
        if data[12:14] == b"\x08\x06" and data[21] == 1:
            kind, family, asker, target = "arp reply", 0, data[28:32], data[38:42]
        elif data[12:14] == b"\x86\xdd" and data[20] == 58 and data[54] == 135:
            kind, family, asker, target = "advertise", 1, data[22:38], data[62:78]
        else:
            return
        asker = socket.inet_ntop((socket.AF_INET, socket.AF_INET6)[family], asker)
        for host in self.deployment.hosts:
            own = host.addresses[family]
            if host.port == port and not host.leaf and packed(own) == target:
                self.send(port, Frame(port, (), host.mac, data[6:12], kind, own, asker,
                                      own).encode(0))
