"""The rules of doc/verdicts.md and doc/connections.md, written as plainly as they can be.

It works on descriptions of frames and on the policy's own structure, and shares nothing with the
product."""

import ipaddress
from dataclasses import dataclass
from functools import cache

ip_address, ip_network = cache(ipaddress.ip_address), cache(ipaddress.ip_network)
DEFAULT = 0x7fff
LIMITS = {"idle_seconds": 120, "guid_guard_seconds": 43200}


class Drop(Exception):
    """Its argument is the reason."""


@dataclass
class Frame:
    source: str
    destination: str
    port: str
    vlan: int
    qpn: int
    key: int = 0xffff
    operation: str = "send"
    is_corrupt: bool = False
    vni: int = 0  # with one, `vlan` is the inner tag
    leaf: str = ""  # the outer source address

    @property
    def mac(self):
        return f"02:00:00:00:00:{ip_address(self.source).packed[-1]:02x}"


@dataclass
class Entry:
    number: int  # of its partition
    connection: int | None = None
    service: int | None = None
    claims: bool = False
    unused: int = 0  # in seconds


def listed(value):
    return value if isinstance(value, list) else [value]


def is_full(partition, endpoint):
    return endpoint["name"] in partition["full"]


def is_member(partition, endpoint):
    return endpoint["name"] in partition["full"] + partition["limited"]


def is_dual_stack(endpoint):
    shapes = [(each.version, each.num_addresses) for each in map(ip_network, endpoint["addresses"])]
    return sorted(shapes) == [(4, 1), (6, 1)]


def is_open(partition, *ends):
    return (all(is_member(partition, end) for end in ends)
            and any(is_full(partition, end) for end in ends))


def offers(partition, service):
    return service in partition.get("services", [service])


class Model:
    def __init__(self, policy):
        self.policy = policy
        self.entries = {}  # by flow

    def network_of(self, frame):
        """None stands for the default network."""
        key, value = ("vnis", frame.vni) if frame.vni else ("vlans", frame.vlan)
        network = next((each for each in self.policy["network"] if value in each.get(key, [])), {})
        if frame.vni:
            if not network:
                raise Drop("unknown_tunnel")
            leaf = self.endpoint_at(frame.leaf, None)
            if not leaf or leaf["name"] not in network["vteps"] or frame.port != leaf["port"]:
                raise Drop("spoofed_source")
        return network.get("name")

    def flow_of(self, frame):
        return frame.source, frame.destination, frame.qpn, self.network_of(frame)

    def endpoint_at(self, address, network):
        covering = [(ip_network(prefix).prefixlen, endpoint) for endpoint in self.policy["endpoint"]
                    for prefix in endpoint["addresses"]
                    if ip_address(address) in ip_network(prefix)
                    and endpoint.get("network") == network]
        return max(covering, key=lambda each: each[0])[1] if covering else None

    def partition(self, number):
        return next((each for each in self.policy["partition"] if each["pkey"] == number), None)

    def eligible(self, frame):
        """The partitions that the frame could belong to, in order of choice."""
        if frame.is_corrupt:
            raise Drop("bad_icrc")
        sender, receiver = (self.endpoint_at(address, self.network_of(frame))
                            for address in (frame.source, frame.destination))
        if not sender:
            raise Drop("unknown_source")
        if any(getattr(frame, tie) not in listed(sender[tie]) for tie in ("port", "vlan", "mac")
               if tie in sender):
            raise Drop("spoofed_source")
        if not receiver:
            raise Drop("unknown_destination")
        if frame.key & DEFAULT != DEFAULT:
            named, key_is_full = self.partition(frame.key & DEFAULT), frame.key > DEFAULT
            if not named or not (is_full if key_is_full else is_member)(named, sender):
                raise Drop("bad_pkey")
            if not is_member(named, receiver):
                raise Drop("no_partition")
            if not key_is_full and not is_full(named, receiver):
                raise Drop("limited_pair")
            return [named]
        shared = [each for each in self.policy["partition"]
                  if is_member(each, sender) and is_member(each, receiver)]
        usable = [each for each in shared if is_open(each, sender, receiver)]
        if not usable:
            raise Drop("limited_pair" if shared else "no_partition")
        return sorted(usable, key=lambda each: each["pkey"] == DEFAULT)

    def has_egress(self, frame):
        """Between two ports, a permitted frame leaves by the one that it did not come by."""
        return frame.vni or frame.port != self.endpoint_at(frame.destination,
                                                           self.network_of(frame)).get("port")

    def on_target(self, destination, qpn, network):
        return [flow for flow in self.entries
                if flow[2] == qpn and (flow[1], flow[3]) in self.aliases(destination, network)]

    def is_past(self, limit, entry):
        return entry.unused > (LIMITS | self.policy.get("limits", {}))[limit]

    def wait(self, seconds):
        for entry in self.entries.values():
            entry.unused += seconds
        self.entries = {flow: entry for flow, entry in self.entries.items()
                        if entry.connection or not self.is_past("idle_seconds", entry)}

    def partition_to_learn_in(self, flow, eligible):
        learning = [each for each in eligible if each["qps"] == "learn"]
        for holder in (self.entries[each] for each in self.on_target(*flow[1:])):
            if not holder.claims:
                continue
            if not self.is_past("idle_seconds", holder):
                raise Drop("qp_mismatch")
            if not self.is_past("guid_guard_seconds", holder):
                own = self.partition(holder.number)
                if own not in eligible or (learning and own not in learning):
                    raise Drop("qp_mismatch")
                learning = [each for each in learning if each is own]
        if not learning:
            raise Drop("unknown_qp")
        return learning[0]

    def use(self, used):
        """A connection that is in use has both its QPs to itself."""
        used.unused = 0
        for flow, entry in list(self.entries.items()):
            if used.claims and entry.connection == used.connection:
                entry.unused = 0
                for other in self.on_target(*flow[1:]):
                    if not self.entries[other].connection:
                        del self.entries[other]

    def data(self, frame):
        eligible = self.eligible(frame)
        if frame.operation == "cnp":
            return
        own = self.flow_of(frame)
        entry = self.entries.get(own)
        if entry:
            if frame.key & DEFAULT not in (DEFAULT, entry.number):
                raise Drop("qp_mismatch")
            partition = self.partition(entry.number)
        else:
            partition = self.partition_to_learn_in(own, eligible)
        if frame.operation not in partition.get("allow", [frame.operation]) + ["ack"]:
            raise Drop("denied")
        self.use(self.entries.setdefault(own, Entry(partition["pkey"])))

    def request(self, frame, service):
        """Returns the number of the connection's partition."""
        for partition in self.eligible(frame):
            if offers(partition, service):
                return partition["pkey"]
        raise Drop("denied")

    def reply(self, frame, is_requested):
        eligible = self.eligible(frame)
        if not is_requested and not any(each["qps"] == "learn" for each in eligible):
            raise Drop("unknown_qp")
        return eligible

    def reject_after_rtu(self, frame):
        self.eligible(frame)
        raise Drop("cm_invalid")

    def aliases(self, address, network):
        """The addresses that lead to the same QPs."""
        own = self.endpoint_at(address, network)
        if "host" in own:
            machine = [each for each in self.policy["endpoint"] if each.get("host") == own["host"]]
        else:
            machine = [own] if is_dual_stack(own) else []
        return {(address, network)} | {
            (each, endpoint.get("network"))
            for endpoint in machine for each in endpoint["addresses"]}

    def connect(self, connection, flows, number, service):
        for flow in flows:
            stale = self.on_target(*flow[1:])
            ended = {self.entries[each].connection for each in stale} - {None}
            self.entries = {each: entry for each, entry in self.entries.items()
                            if each not in stale and entry.connection not in ended}
        for flow in flows:
            self.entries[flow] = Entry(number, connection, service, claims=True)

    def disconnect(self, connection):
        for entry in self.entries.values():
            if entry.connection == connection:
                entry.claims = False

    def reload(self, policy):
        """Returns the flows of the connections that it revokes. Each is owed a DREQ."""
        self.policy, old = policy, self.entries
        self.entries = {flow: entry for flow, entry in old.items() if self.may_stay(flow, entry)}
        return [flow for flow, entry in old.items()
                if entry.connection and flow not in self.entries]

    def may_stay(self, flow, entry):
        ends = [self.endpoint_at(address, flow[3]) for address in flow[:2]]
        partition = self.partition(entry.number)
        if not partition or not all(ends) or not is_open(partition, *ends):
            return False
        return offers(partition, entry.service) if entry.connection else partition["qps"] == "learn"
