"""A gateway with four workers against the reference model, on seeded random stories."""

import copy
import itertools
import json
import os
import random
from collections import Counter, defaultdict
from dataclasses import replace
from ipaddress import ip_address

import pytest

from lab.process import Gateway, wait_until
from support.frames import (DREQ, REJ, REP, REQ, RTU, bth_offset, cm_frame, cm_kind, corrupt,
                            ip_offset, roce, unwrapped, vxlan)
from support.model import Drop, Frame, Model

pytestmark = pytest.mark.threads
USUAL_STORIES = 4  # each of these is known to revoke a connection
STORIES = int(os.environ.get("ROCEGATE_STORIES", USUAL_STORIES))
HOSTS = range(1, 8)  # the last has no endpoint of its own
FAMILIES = ("192.0.2.{}", "2001:db8::{}")
NUMBERS = (0x10, 0x20, 0x30, 0x7fff)
OPCODES = {"send": 0x04, "write": 0x0a, "read": 0x0c, "ack": 0x11, "cnp": 0x81}
SERVICES = (4420, 7174)
QPNS = range(2, 6)
PORTS = ("left", "right")
LEAVES = {"left": "203.0.113.11", "right": "203.0.113.12"}  # so their MACs are no host's
RED_VLAN, RED_VNI = 400, 5000


def bindings_of(host):
    return {"port": PORTS[host % 2], "vlan": host % 3 * 100, "mac": f"02:00:00:00:00:{host:02x}"}


def any_endpoints(chance):
    endpoints = [{"name": f"h{host}", "addresses": [form.format(host) for form in FAMILIES],
                  **dict(chance.sample(sorted(bindings_of(host).items()), chance.randint(0, 3)))}
                 for host in HOSTS[:-1] if chance.random() < 0.9]
    for endpoint in endpoints:
        if chance.random() < 0.3:
            endpoint["host"] = "shared"
        if "vlan" in endpoint and chance.random() < 0.5:
            endpoint["vlan"] = [300, endpoint["vlan"]]
    endpoints.append({"name": "rest", "addresses": chance.sample(["192.0.2.4/30", "::/0"], 1)})
    chance.shuffle(endpoints)
    return endpoints


def any_policy(chance, has_networks):
    """The network "red" has the same addresses as the default one."""
    policy = {"network": [], "endpoint": any_endpoints(chance)}
    numbers = chance.sample(NUMBERS, 4 if has_networks else chance.randint(2, 4))
    homes = [None, "red"] * 2 if has_networks else [None] * 4
    if has_networks:
        policy["network"] = [{"name": "red", "vlans": [RED_VLAN], "vnis": [RED_VNI],
                              "vteps": list(PORTS)}]
        policy["endpoint"] += [{"name": port, "addresses": [address], "port": port}
                               for port, address in LEAVES.items()]
        for each in any_endpoints(chance):
            each.pop("vlan", None)
            policy["endpoint"].append(each | {"name": f"red-{each['name']}", "network": "red"})
    policy["partition"] = [any_partition(chance, number, policy["endpoint"], home)
                           for number, home in zip(numbers, homes)]
    return policy


def any_partition(chance, number, endpoints, network):
    partition = {"name": f"p{number}", "pkey": number, "qps": chance.choice(["cm", "learn"]),
                 **({"network": network} if network else {})}
    for membership in ("full", "limited"):
        partition[membership] = [each["name"] for each in endpoints
                                 if each.get("network") == network and chance.random() < 0.45]
    if chance.random() < 0.3:
        partition["services"] = chance.sample(SERVICES, 1)
    if chance.random() < 0.3:
        partition["allow"] = chance.sample(["send", "write", "read"], 2)
    return partition


def changed(chance, policy):
    """Mostly a small change, which leaves most entries in place."""
    if chance.random() < 0.2:
        return any_policy(chance, policy["network"])
    policy = copy.deepcopy(policy)
    partition = chance.choice(policy["partition"])
    other = any_partition(chance, partition["pkey"], policy["endpoint"], partition.get("network"))
    for key in chance.sample(["qps", "full", "limited", "services", "allow"], 2):
        partition.pop(key, None)
        partition.update({key: other[key]} if key in other else {})
    endpoint = chance.choice([each for each in policy["endpoint"] if each["name"] not in PORTS])
    if endpoint.pop("vlan", None) is None:
        endpoint["vlan"] = chance.choice([0, 100, 200])
    chance.shuffle(policy["endpoint"])
    return policy


def write_policy(path, policy):
    path.write_text("".join(
        f"[[{kind}]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for kind, tables in policy.items() for table in tables))


def by_flow(frames):
    flows = defaultdict(list)
    for frame in frames:
        inner = unwrapped(frame)[1]
        bth = bth_offset(inner)
        flows[frame[:16], inner[bth - 16:bth - 8], inner[bth + 5:bth + 8]].append(frame)
    return flows


def is_own(frame):
    """The story's own DREQs are marked as ECN-capable, and none of its REJs passes."""
    frame = unwrapped(frame)[1]
    ip = ip_offset(frame)
    has_ecn = frame[ip + 1] & (0x30 if frame[ip] >> 4 == 6 else 3)
    return cm_kind(frame) == REJ or (cm_kind(frame) == DREQ and not has_ecn)


def dreq_flows(frames_by_port):
    flows = set()
    for vni, frame in map(unwrapped, itertools.chain(*frames_by_port.values())):
        if cm_kind(frame) == DREQ:
            bth, size = bth_offset(frame), 16 if frame[ip_offset(frame)] >> 4 == 6 else 4
            ends = frame[bth - 8 - 2 * size:bth - 8]
            flows.add((str(ip_address(ends[:size])), str(ip_address(ends[size:])),
                       int.from_bytes(frame[bth + 52:bth + 55]),
                       "red" if vni or int.from_bytes(frame[14:16]) == RED_VLAN else None))
    return flows


class Story:
    def __init__(self, chance, model, gateway, wires):
        self.chance, self.model, self.gateway = chance, model, gateway
        self.wires = dict(zip(PORTS, wires))
        self.passed = {port: [] for port in PORTS}
        self.verdicts = Counter()
        self.numbers = itertools.count(1)

    def frame_of(self, source, destination, qpn, network):
        home = bindings_of(int(source[-1]))
        frame = Frame(source, destination, home["port"], home["vlan"], qpn)
        if network and self.chance.random() < 0.5:
            frame.vlan = RED_VLAN
        elif network:
            frame.vni = RED_VNI if self.chance.random() < 0.95 else 7
            frame.leaf = LEAVES[frame.port] if self.chance.random() < 0.95 else "203.0.113.13"
        return frame

    @staticmethod
    def network_in(frame):
        return "red" if frame.vni or frame.vlan == RED_VLAN else None

    def any_frame(self):
        chance = self.chance
        form = chance.choice(FAMILIES)
        flow = (*map(form.format, chance.sample(HOSTS, 2)), chance.choice(QPNS),
                chance.choice([None, *(each["name"] for each in self.model.policy["network"])]))
        if self.model.entries and chance.random() < 0.5:
            flow = chance.choice(list(self.model.entries))
        frame = self.frame_of(*flow)
        frame.operation = chance.choice(list(OPCODES))
        for field, values in [("key", [0, *NUMBERS]), ("key", [0x8000 | n for n in (0, *NUMBERS)]),
                              ("port", PORTS), ("vlan", [0, 100]), ("is_corrupt", [True, False])]:
            if chance.random() < 0.1:
                setattr(frame, field, chance.choice(values))
        return frame

    def send(self, frame, data, rule, *arguments):
        """Returns what the model's rule does, or None if it drops the frame."""
        data = corrupt(data) if frame.is_corrupt else data
        if frame.vni:
            data = vxlan(data, frame.vni, frame.leaf, LEAVES[PORTS[frame.port == "left"]])
        self.wires[frame.port].send([data])
        try:
            result = rule(frame, *arguments)
        except Drop as drop:
            self.verdicts[drop.args[0]] += 1
            return None
        if self.model.has_egress(frame):
            self.verdicts["forward"] += 1
            self.passed[frame.port].append(data)
        else:
            self.verdicts["no_route"] += 1
        return result

    def send_cm(self, kind, frame, rule, *arguments, **fields):
        data = cm_frame(kind, frame.source, frame.destination, pkey=frame.key,
                        tags=[frame.vlan] * bool(frame.vlan), adapter=bool(self.network_in(frame)),
                        **fields)
        result = self.send(frame, data, rule, *arguments)
        self.compare_counters()
        return result

    def compare_counters(self):
        def verdicts():
            status = self.gateway.status()
            return Counter(status["dropped"], forward=status["forwarded"])

        wait_until(lambda: verdicts().total() >= self.verdicts.total(), "the verdicts")
        assert +verdicts() == self.verdicts

    def compare_tables(self):
        """New QPs are entered a moment after their first frames have gone."""
        wait_until(lambda: self.gateway.status()["qps"] == len(self.model.entries),
                   f"{len(self.model.entries)} entries", 5)

    def traffic(self):
        """No two differ but in their flow, since the order among workers is anybody's."""
        frames = {(frame.source, frame.destination, frame.qpn, self.network_in(frame)): frame
                  for frame in (self.any_frame() for _ in range(60))}
        for frame in [*frames.values()] * 2:
            data = roce(frame.source, frame.destination, frame.qpn, bytes(16),
                        OPCODES[frame.operation], frame.key, next(self.numbers),
                        [frame.vlan] * bool(frame.vlan))
            self.send(frame, data, self.model.data)
        self.compare_counters()
        self.compare_tables()

    def handshake(self):
        chance, eligible = self.chance, self.model.eligible
        forth, service = self.any_frame(), chance.choice(SERVICES)
        back = self.frame_of(forth.destination, forth.source, chance.choice(QPNS),
                             self.network_in(forth))
        own, theirs = next(self.numbers), next(self.numbers)
        number = None
        if chance.random() < 0.9:  # or else a REP that nobody has asked for
            number = self.send_cm(REQ, forth, self.model.request, service, sender_id=own,
                                  qpn=back.qpn, service=service)
        replied = self.send_cm(REP, back, self.model.reply, number, sender_id=theirs,
                               receiver_id=own, qpn=forth.qpn)
        if not (number and replied):
            return
        self.model.connect(own, [*map(self.model.flow_of, (forth, back))], number, service)
        forth = replace(forth, key=0xffff)
        confirmed = self.send_cm(RTU, forth, eligible, sender_id=own, receiver_id=theirs)
        if confirmed and chance.random() < 0.2:
            self.send_cm(REJ, forth, self.model.reject_after_rtu, sender_id=own, receiver_id=theirs)
        if chance.random() < 0.3:
            self.send_cm(DREQ, forth, eligible, sender_id=own, receiver_id=theirs, qpn=forth.qpn)
            self.model.disconnect(own)
        self.compare_tables()


@pytest.mark.parametrize("seed", range(STORIES))
def test_the_gateway_does_as_the_model(seed, namespace, wires, tmp_path):
    chance = random.Random(seed)
    model, path = Model(any_policy(chance, seed % 2)), tmp_path / "policy.toml"
    write_policy(path, model.policy)
    with Gateway("--policy", path, "--port", "left", "--port", "right", "--queues", 2,
                 "--workers", 4, prefix=namespace.prefix) as gateway:
        story = Story(chance, model, gateway, wires)
        revoked = []
        for _ in range(15):
            for step in chance.choices([story.traffic, story.handshake], [1, 2], k=12):
                step()
            revoked += model.reload(changed(chance, model.policy))
            write_policy(path, model.policy)
            gateway.ask("reload")
            story.compare_tables()
        told = {port: [] for port in PORTS}
        arrived = {port: [] for port in PORTS}

        def has_told_all():
            for port, far_end in zip(PORTS, wires[::-1]):
                for frame in far_end.receive(0):
                    (told if is_own(frame) else arrived)[port].append(frame)
            return set(revoked) <= dreq_flows(told)

        wait_until(has_told_all, "the DREQs")
        assert len(gateway.stop()["workers"]) == 4
    assert len(story.verdicts) >= 9, "the story is too dull to show anything"
    assert all(story.passed.values()) and (revoked or seed >= USUAL_STORIES)
    assert has_told_all() and dreq_flows(told) == set(revoked)
    for port in PORTS:
        assert by_flow(arrived[port]) == by_flow(story.passed[port])
