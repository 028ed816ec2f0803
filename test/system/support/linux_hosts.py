"""Ordinary Linux hosts on veths around a gateway. Nothing in them is tuned."""

import hashlib
import json
import os
import random
import socket
import threading
from contextlib import ExitStack

import pytest

from lab.namespace import Namespace
from lab.process import Gateway, wait_until

MODES = ["pairs", "bridge", "route"]
each_mode = pytest.mark.parametrize("mode", MODES)
KERNEL = tuple(map(int, os.uname().release.split(".")[:2]))


class Host(Namespace):
    """Its interface is eth0. Behind a router each host has a subnet of its own."""

    def __init__(self, number, port, is_routed):
        super().__init__(is_quiet=False)
        self.number, self.port = number, port
        subnet = number if is_routed else 0
        self.v4, self.v6 = f"10.0.{subnet}.{number}", f"fd00:{subnet}::{number}"
        self.routers = [f"10.0.{subnet}.254", f"fd00:{subnet}::fe"] if is_routed else []

    def plug_into(self, machine, mtu=1500):
        machine.add_cable(self.port, self, "eth0", mtu)
        self.ip(f"address add {self.v4}/24 dev eth0")
        self.ip(f"address add {self.v6}/64 dev eth0 nodad")
        for router in self.routers:
            self.ip(f"route add default via {router}")

    def socket(self, address, kind=socket.SOCK_STREAM):
        with self.entered():
            made = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        made.settimeout(20)
        return made

    def pings(self, address, *options, seconds=10):
        return self.run("ping", "-n", "-c", "1", "-i", "0.1", "-w", str(seconds), *options, address,
                        check=False).returncode == 0

    def counter(self, name):
        """One of the kernel's, as nstat names them."""
        return int(self.run("nstat", "-asz", name).stdout.split()[-2])


class Site(ExitStack):
    """The gateway's machine, and hosts on its ports p1, p2 and so on, all in one partition."""

    def __init__(self, mode, folder, hosts=2, top=""):
        super().__init__()
        self.mode, self.policy = mode, folder / "policy.toml"
        self.machine = self.enter_context(Namespace(is_quiet=False))
        self.hosts = [self.enter_context(Host(number, f"p{number}", mode == "route"))
                      for number in range(1, hosts + 1)]
        for host in self.hosts:
            host.plug_into(self.machine)
        self.policy.write_text(top + "".join(f"""
            [[endpoint]]
            name = "h{host.number}"
            addresses = ["{host.v4}", "{host.v6}"]
            port = "{host.port}\"""" for host in self.hosts) + f"""
            [[partition]]
            name = "all"
            pkey = 1
            full = {[f"h{host.number}" for host in self.hosts]}""")

    def start(self, *options, ports=None, prefix=()):
        hosts = self.hosts[:ports]
        self.gateway = self.enter_context(Gateway(
            "--policy", self.policy, "--forwarding", self.mode, *options,
            *(f"--port={host.port}" for host in hosts), prefix=[*self.machine.prefix, *prefix]))
        for host in hosts:
            self.address_twin(host)
        wait_until(lambda: all(port["link_up"] or port["waiting"]
                               for port in self.gateway.status()["ports"]), "the links")
        return self.gateway

    def address_twin(self, host):
        for address, length in zip(host.routers, ("24", "64 nodad")):
            self.machine.ip(f"address replace {address}/{length} dev rg-{host.port}")


def transfer(client, server, address, size=4 << 20):
    """Checks that so many bytes arrive whole by TCP."""
    data = random.Random(size).randbytes(size)
    with server.socket(address) as listener, client.socket(address) as sender:
        listener.bind((address, 0))
        listener.listen()
        sender.connect(listener.getsockname())
        receiver, _ = listener.accept()
        writer = threading.Thread(target=lambda: (sender.sendall(data), sender.shutdown(1)))
        writer.start()
        with receiver:
            receiver.settimeout(20)
            got = receiver.makefile("rb").read()
        writer.join()
    assert hashlib.sha256(got).digest() == hashlib.sha256(data).digest()


def datagrams(client, server, address, payload, segment=0):
    """Sends one, or has Linux cut it into several, and returns what arrives."""
    udp_segment = 103
    with server.socket(address, socket.SOCK_DGRAM) as receiver, \
            client.socket(address, socket.SOCK_DGRAM) as sender:
        receiver.bind((address, 0))
        sender.setsockopt(socket.SOL_UDP, udp_segment, segment)
        sender.sendto(payload, receiver.getsockname())
        got = []
        while sum(map(len, got)) < len(payload):
            got.append(receiver.recv(65536))
        return got


def link_of(namespace, name):
    return json.loads(namespace.ip(f"-j -d link show {name}"))[0]
