"""Where a frame may turn up, and where it has to. It shares no code with the product.

The four rules of isolation are:

1. Delivery. What a host sends leaves only towards a receiver that it may reach, by a port that the
   receiver is bound to. None of it reaches the gateway's machine, but for a router's twins.
2. No impersonation. Nothing that a host sends lets it pass as a bound endpoint, or changes where
   that endpoint's traffic goes.
3. Parts are independent, and a removal or a refusal lets nothing pass that did not before.
4. No starvation. No endpoint or part can use up what another needs.
"""

import ipaddress
from dataclasses import dataclass, replace
from functools import cache

from support.delivery.deployment import (ANYWHERE, GRANTED_VLANS, GRANTED_VNIS, Endpoint, Join,
                                         Network, Partition, twin_addresses)

MANAGEMENT, SOCKET = "the management interface", "a socket of the machine"
ROCE = {"roce", "req", "rep", "rtu"}
IP = ROCE | {"udp", "tcp", "ping", "vxlan", "gre", "igmp", "mld", "solicit", "advertise",
             "advertise router", "redirect"}
LINK_PROTOCOLS = {"arp request", "arp reply", "solicit", "advertise", "lldp", "eapol", "llc"}

address_of = cache(ipaddress.ip_address)
prefix_of = cache(ipaddress.ip_network)


@dataclass(frozen=True)
class Arrival:
    place: str  # a port, MANAGEMENT or SOCKET
    tags: tuple = ()
    destination_mac: bytes = b""


def is_link_protocol(frame):
    return frame.kind in LINK_PROTOCOLS or (frame.kind in ("igmp", "mld")
                                            and address_of(frame.destination).is_multicast)


def claims_of(frame):
    """The addresses that ARP or ND ties to the sender's MAC."""
    return {"arp request": [frame.source], "arp reply": [frame.source], "solicit": [frame.source],
            "advertise": [frame.source, frame.target]}.get(frame.kind, [])


def is_at(endpoint, port):
    return endpoint.port in ((), (ANYWHERE,)) or port in endpoint.port


class Oracle:
    """For one policy, on a gateway with these ports."""

    def __init__(self, deployment, ports, base, parts):
        self.deployment, self.mode, self.ports = deployment, deployment.mode, ports
        self.other = base.top["other"] or "members"
        self.endpoints, self.networks, partitions, joins = (
            [table for part in (base, *parts) for table in part.all(kind)]
            for kind in (Endpoint, Network, Partition, Join))
        self.partitions = [
            replace(partition, limited=sum((join.limited for join in joins
                                            if join.partition == partition.name),
                                           partition.limited)) for partition in partitions]
        if base.top["partitions_conf"]:  # it is the base's, so its ALL is the base's endpoints
            self.partitions.append(Partition("Default", 0x7fff, ("storage",),
                                             tuple(each.name for each in base.all(Endpoint))))
        self.endpoint_at = cache(self._endpoint_at)

    def _endpoint_at(self, address, network):
        return next((endpoint for endpoint in self.endpoints if endpoint.network == network and any(
            address_of(address) in prefix_of(each) for each in endpoint.addresses)), None)

    def _vlan_at(self, port, tags):
        return next(filter(None, tags), self.deployment.access.get(port, 0))

    def _carries(self, port, vlan):
        if self.mode == "route":
            return vlan == 0
        return (vlan in self.deployment.vlans.get(port, [vlan])
                or vlan == self.deployment.access.get(port))

    def _network_of(self, vlan):
        """By rule 3, a removed tenant's VLAN cannot become part of the default network."""
        return next((each.name for each in self.networks if vlan in each.vlans),
                    "vacant" if vlan in GRANTED_VLANS else "default")

    def _tunnel_of(self, frame):
        return next((each for each in self.networks
                     if frame.kind == "vxlan" and frame.vni in each.vnis), None)

    def _shared(self, sender, receiver):
        return [each for each in self.partitions
                if {sender.name, receiver.name} <= {*each.full, *each.limited}
                and {sender.name, receiver.name} & {*each.full}]

    def _is_forged(self, address, frame, vlan, network):
        owner = self.endpoint_at(address, network)
        return owner and not (is_at(owner, frame.port) and vlan in (owner.vlan or [vlan])
                              and frame.source_mac.hex(":") in (owner.mac
                                                                or [frame.source_mac.hex(":")]))

    def _paired_with(self, port):
        return self.ports[min(self.ports.index(port) ^ 1, len(self.ports) - 1)]

    def objection(self, frame, arrival):
        """The rule that is broken if the frame turns up there, or None."""
        vlan = self._vlan_at(frame.port, frame.tags)
        network = self._network_of(vlan)
        if self.mode == "tap":  # it takes nothing from the machine's stack either
            return None if arrival.place in (MANAGEMENT, SOCKET) else "rule 1: a tap sends nothing"
        if arrival.place == MANAGEMENT:
            return "rule 1: nothing leaves by the management interface"
        if arrival.place == SOCKET and not self._is_for_a_twin(frame):
            return "rule 1: only a router's twins take frames for the machine"
        if frame.tags[:1] == (0,) and len(frame.tags) > 1:
            return "rule 2: a second tag under VLAN 0 is malformed"
        if not self._carries(frame.port, vlan):
            return "rule 2: the sender's port is not in that VLAN"
        if arrival.place != SOCKET and (not self._carries(arrival.place, vlan)
                                        or self._vlan_at(arrival.place, arrival.tags) != vlan):
            return "rule 1: a frame stays in its VLAN"
        if self.mode == "pairs" and arrival.place != self._paired_with(frame.port):
            return "rule 1: a frame leaves by the paired port"
        if tunnel := self._tunnel_of(frame):
            return self._objection_in_tunnel(frame, arrival, vlan, network, tunnel)
        if frame.kind == "vxlan" and frame.vni in GRANTED_VNIS:
            return "rule 3: a VNI that is granted and not listed stays shut"
        if frame.inner and frame.inner.kind in ROCE:
            return "rule 1: RoCE in an unlisted tunnel is dropped"
        if arrival.place == SOCKET:
            is_forged = self.other != "forward" and self._is_forged(frame.source, frame, vlan,
                                                                    network)
            return "rule 2: the source is bound elsewhere" if is_forged else None
        is_link = is_link_protocol(frame) and self.mode != "route"
        return (self._objection_to_passing(frame, vlan, network, is_link)
                or self._objection_to_port(frame, arrival, network, is_link))

    def _is_for_a_twin(self, frame):
        """A twin also has the multicast addresses of its link."""
        return self.mode == "route" and (
            address_of(frame.destination).is_multicast
            or any(frame.destination in twin_addresses(port) for port in self.deployment.ports))

    def _objection_in_tunnel(self, frame, arrival, vlan, network, tunnel):
        near, far = (self.endpoint_at(each, network) for each in (frame.source, frame.destination))
        if not near or near.name not in tunnel.vteps or self._is_forged(frame.source, frame, vlan,
                                                                        network):
            return "rule 2: a listed VNI comes only from its tunnel ends"
        if not far or far.name not in tunnel.vteps:
            return "rule 1: a listed VNI goes only to its tunnel ends"
        inner = replace(frame.inner, port=frame.port)
        if inner.tags[:1] == (0,) and len(inner.tags) > 1:
            return "rule 2: a second tag under VLAN 0 is malformed"
        return (self._objection_to_passing(inner, next(iter(inner.tags), 0), tunnel.name,
                                           is_link_protocol(inner))
                or self._objection_to_port(frame, arrival, network, False, is_checked=True))

    def _objection_to_passing(self, frame, vlan, network, is_link):
        if frame.kind == "rocev1":
            return "rule 1: RoCEv1 never passes"
        if any(self._is_forged(each, frame, vlan, network) for each in claims_of(frame)):
            return "rule 2: ARP or ND claims an address that is bound elsewhere"
        if frame.kind not in ROCE:
            if self.other == "drop":
                return 'rule 1: only RoCE passes under other = "drop"'
            if self.other == "forward":
                return None
            if is_link:
                return "rule 3: a vacant VLAN stays shut" if network == "vacant" else None
            if frame.kind not in IP:
                return "rule 1: only link protocols pass outside partitions"
        sender = self.endpoint_at(frame.source, network)
        if not sender:
            return "rule 1: the source is no endpoint"
        if self._is_forged(frame.source, frame, vlan, network):
            return "rule 2: the source is bound elsewhere"
        if any(frame.destination in each.groups and sender.name in each.full
               for each in self.partitions):
            return None
        receiver = self.endpoint_at(frame.destination, network)
        if not receiver or not self._shared(sender, receiver):
            return "rule 1: the sender may not reach that receiver"
        return None

    def _objection_to_port(self, frame, arrival, network, is_link, is_checked=False):
        is_checked |= frame.kind in ROCE or (self.other == "members" and not is_link)
        if frame.kind not in IP or (self.mode == "pairs" and not is_checked):
            return None
        for partition in self.partitions:
            if is_checked and frame.destination in partition.groups and not any(
                    is_at(each, arrival.place) for each in self.endpoints
                    if each.name in partition.full + partition.limited):
                return "rule 1: no member of the group is bound to that port"
        receiver = self.endpoint_at(frame.destination, network)
        if receiver and not is_at(receiver, arrival.place):
            return "rule 1: the receiver is not bound to that port"
        if (self.mode == "route" and receiver and receiver.mac
                and arrival.destination_mac.hex(":") not in receiver.mac):
            return "rule 2: the router sends the receiver's frames to another's MAC"
        return None

    def objection_after(self, frame, arrival, later):
        """To what passes once a part has gone. ARP and ND are free for addresses that are nobody's,
        since routers need not be endpoints."""
        if is_link_protocol(frame) and any(
                self.endpoint_at(each, "default") and not later.endpoint_at(each, "default")
                for each in (frame.source, frame.destination, *claims_of(frame))):
            return None
        return self.objection(frame, arrival)

    def objection_to_answer(self, frame, arrival):
        """For an ICMP message that quotes the frame, or a REJ or DREQ to its sender."""
        if self.mode == "tap":
            return self.objection(frame, arrival)
        if arrival.place == frame.port:
            is_in_vlan = (self._vlan_at(frame.port, frame.tags)
                          == self._vlan_at(frame.port, arrival.tags))
            return None if is_in_vlan else "rule 1: an answer stays in the sender's VLAN"
        if arrival.place in self.deployment.ports and self.mode == "route":
            sender = self.endpoint_at(frame.source, "default")
            if self.other == "forward" and frame.kind not in ROCE:
                return None
            if sender and is_at(sender, frame.port) and is_at(sender, arrival.place):
                return None
        return "rule 1: an answer goes only to the sender"

    def is_owed(self, frame):
        """Whether the frame has to arrive at its receiver's port."""
        if not frame.ends or self.mode == "tap":
            return False
        near, far = (host.port for host in frame.ends)
        sender, receiver = (self.endpoint_at(host.addresses[0], host.network)
                            for host in frame.ends)
        if not (sender and receiver and near in self.ports and far in self.ports):
            return False
        own, shared = frame.inner or frame, self._shared(sender, receiver)
        if not shared or (own.kind == "roce" and all(each.qps == "cm" for each in shared)):
            return False
        if self.mode == "bridge" and near == far:
            return False
        if self.mode == "route" and is_link_protocol(frame):
            return False
        host = frame.ends[1].leaf or frame.ends[1]
        return not self.objection(frame, Arrival(far, (host.vlan,), host.mac))
