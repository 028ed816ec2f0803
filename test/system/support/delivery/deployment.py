"""A seeded deployment: its ports, its hosts, and the base and parts of its policy."""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from ipaddress import ip_address

from support.frames import mac_of

ANYWHERE = "*"
TENANTS = ["red", "blue", "green"]
GRANTED_VLANS, GRANTED_VNIS = range(100, 400), range(5000, 6000)
STORAGE_GUID = "0x0002c90300001234"

# Each of these has an IPv4 and an IPv6 form.
MANAGEMENT_ADDRESSES = "192.0.2.1", "2001:db8::1"
MANAGEMENT_ROUTER = "192.0.2.254", "2001:db8::fe"
REMOTE = "198.51.100.7", "2001:db8:9::7"  # an endpoint to which no twin has a route
UNKNOWN_HOST = "203.0.113.7", "2001:db8:8::7"  # in no endpoint


def number_of(port):
    return int(port[1:])


def port_mac(port):
    return mac_of(0xe0 + number_of(port))


def twin_mac(port):
    return mac_of(0xf0 + number_of(port))


@cache
def addresses_in(subnet, block, last=1):
    return f"10.{subnet}.{block}.{last}", str(ip_address(f"fd00:{subnet}::{block}:{last:x}"))


def twin_addresses(port):
    return addresses_in(number_of(port), 0, 254)


def group_of(tenant):
    return f"239.1.1.{1 + TENANTS.index(tenant)}"


@dataclass(frozen=True)
class Host:
    """A machine that is really there, whatever the policy says of it."""

    name: str
    tenant: str
    port: str
    vlan: int
    mac: bytes
    subnet: int
    block: int
    network: str = "default"
    leaf: "Host | None" = None  # the tunnel end that it is behind
    vni: int = 0

    @property
    def addresses(self):
        return addresses_in(self.subnet, self.block)

    def __str__(self):
        where = f"VNI {self.vni} behind {self.leaf.name}" if self.leaf else f"VLAN {self.vlan}"
        return f"{self.name}: {self.port}, {where}, {self.mac.hex(':')}, {self.addresses}"


# The tables of a policy. Their fields have the names of the TOML keys.

@dataclass(frozen=True)
class Endpoint:
    name: str
    addresses: tuple
    network: str = "default"
    port: tuple = ()
    vlan: tuple = ()
    mac: tuple = ()
    guid: tuple = ()


@dataclass(frozen=True)
class Network:
    name: str
    vlans: tuple = ()
    vnis: tuple = ()
    vteps: tuple = ()


@dataclass(frozen=True)
class Partition:
    name: str
    pkey: int
    full: tuple
    limited: tuple = ()
    network: str = "default"
    qps: str = "learn"
    groups: tuple = ()


@dataclass(frozen=True)
class Join:
    partition: str
    limited: tuple


@dataclass(frozen=True)
class Grant:
    ports: tuple
    vteps: tuple
    addresses: tuple = ("10.0.0.0/8", "fd00::/16", "239.1.1.0/24")
    vlans: tuple = (f"{GRANTED_VLANS[0]}-{GRANTED_VLANS[-1]}",)
    vnis: tuple = (f"{GRANTED_VNIS[0]}-{GRANTED_VNIS[-1]}",)
    pkeys: tuple = ("0x100-0x1ff",)
    join: tuple = ("nvme",)
    endpoints: tuple = ()


@dataclass(frozen=True)
class Part:
    """One file of the policy. The base is one too, and alone has top-level keys."""

    tables: tuple
    top: dict = field(default_factory=dict)

    def all(self, kind):
        return [table for table in self.tables if isinstance(table, kind)]

    def edited(self, kind, **changes):
        return replace(self, tables=tuple(replace(table, **changes) if isinstance(table, kind)
                                          else table for table in self.tables))

    def __str__(self):
        lines = [f"{key} = {json.dumps(value)}" for key, value in self.top.items() if value]
        for table in self.tables:
            lines.append(f"[[{type(table).__name__.lower()}]]")
            lines += [f"{key} = {json.dumps(ANYWHERE if value == (ANYWHERE,) else value)}"
                      for key, value in vars(table).items() if value not in ((), "default")]
        return "\n".join(lines) + "\n"


class Deployment:
    PARTITIONS_CONF = f"Default=0x7fff : ALL, {STORAGE_GUID}=full ;\n"

    def __init__(self, random, mode):
        self.mode = mode
        count = {"pairs": random.choice([2, 4]), "tap": 2}.get(mode, random.randint(3, 5))
        self.ports = [f"p{number}" for number in range(1, count + 1)]
        self.workers = random.choice([1, 2])
        self.has_default_state = random.random() < 0.3
        self.has_ip_rule = random.random() < 0.6
        # A router's VLANs need subinterfaces, which not every kernel has.
        self.default_vlan = 0 if mode == "route" else random.choice([0, 0, 10])
        self.hosts = []
        self.storage = self._add_host("storage", "base", random.choice(self.ports))
        self.leaves = [self._add_host(f"leaf-{number}", "base", port)
                       for number, port in enumerate(self._draw_ports(random, 3), 1)]
        for tenant in TENANTS:
            self._add_tenant(random, tenant)
        self.access, self.vlans = {}, {}
        if mode == "bridge":
            self._draw_vlans_of_ports(random)
        self.base = self._draw_base(random)
        # No host is on these. They come first, so that a start without them renumbers the others.
        self.spare_ports = ["p8", "p9"][:1 + (mode == "pairs")]
        self.ports = self.spare_ports + self.ports

    def _draw_ports(self, random, count):
        """The first two differ. Between paired ports they face each other."""
        ports = random.sample(self.ports, 2)
        if self.mode == "pairs":
            ports[1] = self.ports[self.ports.index(ports[0]) ^ 1]
        return ports + random.choices(self.ports, k=count - 2)

    def _add_host(self, name, tenant, port, **fields):
        number = len(self.hosts) + 1
        usual = {"vlan": self.default_vlan, "subnet": number_of(port), "block": number}
        self.hosts.append(Host(name, tenant, port, mac=mac_of(number), **usual | fields))
        return self.hosts[-1]

    def _add_tenant(self, random, tenant):
        """Two servers, perhaps in a network of their own, and a client of the storage."""
        index = TENANTS.index(tenant)
        style = random.choice(["flat", "vxlan", "flat" if self.mode == "route" else "vlan"])
        *ports, client_port = self._draw_ports(random, 3)
        leaves = self.leaves[:2] if self.mode == "pairs" else random.sample(self.leaves, 2)
        for number, (port, leaf) in enumerate(zip(ports, leaves), 1):
            # Every network has the same addresses.
            own = {"network": tenant, "subnet": 0, "block": number}
            fields = {"flat": {}, "vlan": own | {"vlan": 100 * (index + 1)},
                      "vxlan": own | {"vlan": 0, "leaf": leaf, "vni": GRANTED_VNIS[index]}}[style]
            self._add_host(f"{tenant}-{number}", tenant, leaf.port if style == "vxlan" else port,
                           **fields)
        self._add_host(f"{tenant}-client", tenant, client_port)

    def _draw_vlans_of_ports(self, random):
        for port in self.ports:
            vlans = sorted({host.vlan for host in self.hosts
                            if host.port == port and not host.leaf})
            if not vlans or random.random() < 0.5:
                continue  # it carries every VLAN
            if vlans[0] != 0 and random.random() < 0.7:
                self.access[port] = vlans.pop(0)
            self.vlans[port] = vlans

    def vlan_options(self, port):
        """As `run` and `port add` take them."""
        listed = ",".join(str(vlan or "untagged") for vlan in self.vlans.get(port, []))
        options = {"access": str(self.access.get(port, "")), "vlans": listed}
        return {key: value for key, value in options.items() if value}

    def hosts_of(self, tenant):
        return [host for host in self.hosts if host.tenant == tenant]

    def _draw_endpoint(self, random, host):
        prefixes = addresses_in(host.subnet, host.block, 0)
        addresses = random.choice([host.addresses, *[(f"{prefixes[0]}/24",
                                                      f"{prefixes[1]}/112")] * 2])
        ports = (host.port,)
        if host.leaf:
            ports = tuple(sorted({each.port for each in self.hosts_of(host.tenant) if each.leaf}))
        elif self.mode == "pairs" and host == self.storage and random.random() < 0.3:
            ports = ()
        may_bind_vlan = host.tenant == "base" or (host.network != "default" and not host.leaf)
        return Endpoint(host.name, addresses, host.network, ports,
                        vlan=(host.vlan,) * (may_bind_vlan and random.random() < 0.5),
                        mac=(host.mac.hex(":"),) * (random.random() < 0.5))

    def _draw_base(self, random):
        storage, *leaves = (self._draw_endpoint(random, host) for host in self.hosts_of("base"))
        names = tuple(leaf.name for leaf in leaves)
        remote = Endpoint("remote", REMOTE, port=(random.choice([ANYWHERE, *self.ports]),))
        tables = [replace(storage, guid=(STORAGE_GUID,)), *leaves, remote,
                  Partition("nvme", 0x10, ("storage", "remote"),
                            qps=random.choice(["cm", "learn"])),
                  Grant(tuple(self.ports), names)]
        if random.random() < 0.5:
            tables.append(Partition("underlay", 0x11, names))
        return Part(tuple(tables), {"other": self.draw_other(random),
                                    "partitions_conf": "partitions.conf" * (random.random() < 0.3)})

    @staticmethod
    def draw_other(random):
        return random.choice([None, None, None, "members", "forward", "drop"])

    def base_that_lends(self, random, base, hosts):
        endpoints = tuple(self._draw_endpoint(random, host) for host in hosts)
        return replace(base, tables=base.tables + endpoints).edited(
            Grant, endpoints=tuple(host.name for host in hosts))

    def draw_part(self, random, tenant):
        first, second, client = hosts = self.hosts_of(tenant)
        tables = [self._draw_endpoint(random, host) for host in hosts]
        if first.leaf:
            tables.append(Network(tenant, vnis=(first.vni,),
                                  vteps=(first.leaf.name, second.leaf.name)))
        elif first.network != "default":
            tables.append(Network(tenant, vlans=(first.vlan,)))
        role = random.choice(["full", "full", "full", "limited", "limited", "none"])
        tables.append(Partition(tenant, 0x100 + TENANTS.index(tenant),
                                (first.name, *[second.name] * (role == "full")),
                                (second.name,) * (role == "limited"), first.network,
                                random.choice(["cm", "learn", "learn"]), (group_of(tenant),)))
        if random.random() < 0.7:
            tables.append(Join("nvme", (client.name,)))
        return Part(tuple(tables))

    def __str__(self):
        ports = [f"{port} {self.vlan_options(port) or ''}".strip() for port in self.ports]
        return "\n".join([
            f"{self.mode}, {self.workers} workers, ports {', '.join(ports)}",
            f"the default route is in {'a table of its own' if self.has_ip_rule else 'main'}",
            *map(str, self.hosts)])
