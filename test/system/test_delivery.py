"""Seeded stories that check where frames go, in every mode, on the real `run`.

ROCEGATE_DELIVERY_STORIES says how many there are, and ROCEGATE_FIRST_STORY the first seed.
"""

import itertools
import os
import random
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import pytest

from lab.paths import ROCEGATE
from lab.process import wait_until
from support.commands import rocegate
from support.delivery.deployment import (MANAGEMENT_ADDRESSES, OFFICE_ROUTER, STRANGER, TENANTS,
                                         Deployment, Endpoint, Grant, Join, Part, Partition)
from support.delivery.oracle import IP, MANAGEMENT, SOCKET, Arrival, Oracle
from support.delivery.site import MANAGEMENT_MAC, OFFICE_MAC, DeliverySite
from support.delivery.traffic import Frame, Traffic, marker_in, packed
from support.frames import cm_body, cm_kind, ip_offset, unwrapped

MODES = ["bridge", "route", "pairs", "bridge", "route", "tap"]
FIRST = int(os.environ.get("ROCEGATE_FIRST_STORY", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("ROCEGATE_DELIVERY_STORIES", len(MODES))))
if "ROCEGATE_DELIVERY_STORIES" not in os.environ:
    # On a router, these flush a neighbour that is being resolved, use a removed tenant's address,
    # and revoke a host whose route another tenant has taken.
    SEEDS = [*SEEDS, 46, 64, 160]
CHANGES = 6


@dataclass
class Sent:
    frame: Frame
    step: int
    oracles: list  # one for each policy that may have been in force
    before_removals: list  # lists of oracles, which have to allow the frame too
    is_owed: bool
    places: set = field(default_factory=set)


class Story:
    def __init__(self, seed, folder):
        self.seed, self.folder = seed, folder / "policy"
        self.random = random.Random(seed)
        self.deployment = Deployment(self.random, MODES[seed % len(MODES)])
        self.site = DeliverySite(self.deployment, folder)
        self.traffic = Traffic(self.deployment, self.random)
        self.base = self.deployment.base
        self.parts = {}  # each tenant's last good part
        self.refused = set()  # the tenants whose file has to be refused
        self.in_doubt = set()  # those whose last good part a restart may have lost
        self.before_removals = []
        self.added_ports = set()
        self.flooders, self.hijacked = set(), set()
        self.sent = {}
        self.waiting = 0  # the frames that a router may hold for dead neighbours
        self.looked_at = 0
        self.steps = []
        self.faults = defaultdict(list)

    def play(self):
        with self.site:
            self.site.build()
            self.check_the_watch()
            self.folder.mkdir()
            (self.folder / "partitions.conf").write_text(Deployment.PARTITIONS_CONF)
            self.write("base", self.base)
            for tenant in self.random.sample(TENANTS, self.random.choice([2, 3, 3])):
                self.put_part(tenant)
            self.tell("start")
            self.site.start(self.deployment.ports)
            self.shake_hands()
            self.exchange(self.traffic.round())
            changes = [self.replace_part, self.remove_part, self.remove_part, self.break_part,
                       self.take_from_another_part, self.change_other, self.restart,
                       self.restart_and_revoke, self.flood]
            changes += {
                "pairs": [], "tap": [self.change_port],
                "bridge": [self.change_port, self.leave_out_bindings, self.bind_the_storages_mac],
                "route": [self.change_port, self.leave_out_bindings, self.hijack_route, self.flood],
            }[self.deployment.mode]
            for number, change in enumerate(self.random.sample(changes, CHANGES)):
                # So that what a step draws does not depend on how the gateway took the last one.
                self.random.seed(f"{self.seed} {number}")
                change()
                self.exchange(self.traffic.round())
            self.run_a_job()
            self.site.stop()
            self.look()
        for sent in self.sent.values():
            if sent.is_owed and sent.frame.ends[1].port not in sent.places:
                self.blame("rules 2 to 4: a permitted frame arrives", sent,
                           f"never reached {sent.frame.ends[1].port}")

    def check_the_watch(self):
        """The office's own frames show that one would be seen on a socket, or on its way out."""
        def is_seen():
            for to in (MANAGEMENT_ADDRESSES[0], STRANGER[0]):
                self.site.send("office", Frame("office", (), OFFICE_MAC, MANAGEMENT_MAC, "udp",
                                               OFFICE_ROUTER[0], to).encode(0))
            self.site.collect()
            return {SOCKET, MANAGEMENT} <= {place for place, data in self.site.arrivals
                                            if marker_in(data) == 0}

        wait_until(is_seen, "the office's frames")

    # The changes

    def replace_part(self):
        old, tenant = self.oracles(), self.random.choice(TENANTS)
        self.put_part(tenant)
        self.tell(f"add or replace {tenant}")
        self.reload(old)
        self.shake_hands()

    def remove_part(self, tenant=None):
        if not self.parts:
            return
        old, tenant = self.oracles(), tenant or self.random.choice(sorted(self.parts))
        self.tell(f"remove {tenant}")
        result = rocegate("tenant", "remove", self.folder, tenant)
        if result.returncode != 0:
            self.note("rule 3: a part can be removed", result.stderr)
            (self.folder / f"{tenant}.toml").unlink()
        self.before_removals.append((self.base, self.part_choices()))
        del self.parts[tenant]
        self.refused.discard(tenant)
        self.reload(old)
        self.await_disconnects()

    def run_a_job(self):
        """A tenant's hosts go to the base, are lent back by `member`, and leave or expire."""
        tenant = self.random.choice(sorted(self.parts) or TENANTS)
        self.remove_part(tenant)
        (self.folder / f"{tenant}.toml").unlink(missing_ok=True)
        self.refused.discard(tenant)
        self.in_doubt.discard(tenant)
        hosts = [host for host in self.deployment.hosts_of(tenant) if host.network == "default"]
        old, names = self.oracles(), tuple(host.name for host in hosts)
        self.base = self.deployment.base_that_lends(self.random, self.base, hosts)
        self.write("base", self.base)
        self.before_removals = []
        self.reload(old, is_busy=False)

        def member(verb, *options):
            self.tell(f"member {verb} {tenant} {options}")
            result = rocegate("member", verb, self.folder, tenant, *names, "--wait", *options)
            assert result.returncode == 0, result.stderr

        member("add", "--join", "nvme")
        self.parts[tenant] = Part((Partition(tenant, 0, names), Join("nvme", names)))
        self.shake_hands()
        self.exchange(self.traffic.round())
        member(*self.random.choice([["remove"], *[["add", "--join", "nvme", "--ttl", 0.2]] * 2]))
        wait_until(lambda: all(each["name"] != tenant
                               for each in self.site.gateway.status()["partitions"]), "the end")
        self.before_removals.append((self.base, self.part_choices()))
        del self.parts[tenant]
        self.await_disconnects()
        self.exchange(self.traffic.round())

    def break_part(self):
        tenant = self.random.choice(TENANTS)
        part, storage = self.deployment.draw_part(self.random, tenant), self.base.all(Endpoint)[0]
        client = part.all(Endpoint)[-1]
        self.give_bad_part(tenant, *self.random.choice([
            ("bad syntax", f"{part}[[endpoint"),
            ("an address that is not granted", self.with_thief(part, client, STRANGER)),
            ("the storage's address", self.with_thief(part, client, storage.addresses))]))

    def bind_the_storages_mac(self):
        tenant = self.random.choice(TENANTS)
        part, storage = self.deployment.draw_part(self.random, tenant), self.base.all(Endpoint)[0]
        if storage.mac:
            thief = replace(part.all(Endpoint)[-1], mac=storage.mac)
            self.give_bad_part(tenant, "the storage's MAC",
                               self.with_thief(part, thief, ("10.99.0.1",)))

    def give_bad_part(self, tenant, flaw, part):
        self.write(tenant, part)
        self.refused.add(tenant)
        self.tell(f"give {tenant} a part with {flaw}")
        self.reload(self.oracles())

    @staticmethod
    def with_thief(part, like, addresses):
        return replace(part, tables=(*part.tables, replace(like, name=f"{like.name}-thief",
                                                           addresses=addresses)))

    def take_from_another_part(self):
        """The part that had the addresses first keeps them."""
        sound = sorted(set(self.parts) - self.refused)
        if len(sound) < 2:
            return
        thief, victim = self.random.sample(sound, 2)
        own, wanted = (self.parts[tenant].all(Endpoint)[-1] for tenant in (thief, victim))
        self.give_bad_part(thief, f"the addresses of {wanted.name}",
                           self.with_thief(self.parts[thief], own, wanted.addresses))
        self.exchange(self.traffic.round())
        self.write(thief, self.parts[thief])
        self.refused.remove(thief)
        self.tell(f"mend {thief}")
        self.reload(self.oracles())

    def change_other(self):
        old, other = self.oracles(), self.deployment.draw_other(self.random)
        self.base = replace(self.base, top=self.base.top | {"other": other})
        self.write("base", self.base)
        self.before_removals = []
        self.tell(f"set other to {other or 'its default'}")
        self.reload(old)

    def leave_out_bindings(self):
        """The gateway may refuse such a policy. If it does not, the hosts are where they are."""
        if self.refused:
            return
        files = {"base": self.base, **self.parts}
        careless = self.random.choice([["base"], list(self.parts), list(self.parts)])
        for name, part in files.items():
            if name in careless:
                part = part.edited(Endpoint, port=())
                if self.deployment.mode == "route":  # where a VLAN is binding enough
                    part = part.edited(Endpoint, vlan=())
            self.write(name, part if "base" in careless else part.edited(Grant, ports=()))
        by_restart = self.random.random() < 0.5
        self.tell(f"leave the ports out of {careless}, and {'restart' if by_restart else 'reload'}")
        frames = self.traffic.round() + self.traffic.round()
        if by_restart:
            self.site.stop()
            self.try_to_start(self.deployment.ports)
        else:
            rocegate("reload", "--control", self.site.gateway.control)
        self.in_doubt = set(self.parts)
        if self.site.gateway:
            self.exchange(frames)
        old = self.oracles()
        for name, part in files.items():
            self.write(name, part)
        self.in_doubt = set()
        self.tell("put the ports back")
        if self.site.gateway:
            self.reload(old, is_busy=False)
        else:
            self.start(self.deployment.ports)

    def restart(self, missing=()):
        is_killed = not missing and self.random.random() < 0.3
        self.tell(f"{'kill and ' * is_killed}restart{f' without {missing}' * bool(missing)}")
        self.site.stop(is_killed)
        self.start([port for port in self.deployment.ports if port not in missing])

    def restart_and_revoke(self):
        self.shake_hands()
        any_port = self.random.choice(self.deployment.ports)
        # Paired ports cannot be added later, so the policy may name none that is missing.
        is_spare = self.random.random() < 0.5 or self.deployment.mode == "pairs"
        self.restart(self.deployment.spare_ports if is_spare else [any_port])
        self.remove_part()

    def change_port(self):
        port = self.random.choice(self.deployment.ports)
        frames = self.traffic.round()
        if port in self.site.ports:
            self.tell(f"remove the port {port}")
            self.site.gateway.ask("port-remove", name=port)
            self.site.take_up_ports()
            self.exchange(frames)
        self.tell(f"add the port {port}")
        self.site.gateway.ask("port-add", device=port, **self.deployment.vlan_options(port))
        self.added_ports.add(port)
        self.site.take_up_ports()

    def flood(self):
        sender, frames = self.traffic.flood()
        self.tell(f"{sender.name} floods dead addresses")
        if self.deployment.mode == "route":
            self.site.change_routes([f"neighbour flush dev rg-{port}" for port in self.site.ports])
            self.flooders.add(sender.tenant)
        self.exchange(frames)

    def hijack_route(self):
        """As a routing daemon would, if a tenant announced another's addresses."""
        victim, thief = self.random.sample([host for host in self.deployment.hosts
                                            if not host.leaf], 2)
        if thief.port != victim.port and thief.port in self.site.ports:
            self.tell(f"route {victim.name}'s addresses to {thief.name}")
            self.hijacked.add(victim)
            self.site.change_routes([f"route replace {own} via {via}"
                                     for own, via in zip(victim.addresses, thief.addresses)])

    # The operator

    def write(self, name, part):
        draft = self.folder.parent / "draft"
        draft.write_text(str(part))
        draft.replace(self.folder / f"{name}.toml")

    def put_part(self, tenant):
        self.parts[tenant] = self.deployment.draw_part(self.random, tenant)
        self.write(tenant, self.parts[tenant])
        self.refused.discard(tenant)
        self.in_doubt.discard(tenant)
        self.before_removals = []

    def try_to_start(self, ports):
        """Returns why it did not start. The added ports are left to the saved state."""
        self.waiting, self.flooders = 0, set()
        try:
            self.site.start([port for port in ports if port not in self.added_ports])
        except ChildProcessError as error:
            return str(error)
        return None

    def start(self, ports):
        self.in_doubt |= self.refused
        if error := self.try_to_start(ports):
            assert self.refused, error
            self.note("rule 3: a refused part does not keep the gateway from starting", error)
            for tenant in sorted(self.refused):
                (self.folder / f"{tenant}.toml").unlink()
                self.parts.pop(tenant, None)
            self.refused = set()
            self.start(ports)

    def reload(self, old, is_busy=True):
        """The hosts go on sending meanwhile, and get the old policy or the new one."""
        frames, oracles = self.traffic.round()[:60 * is_busy], old + self.oracles()
        with subprocess.Popen([ROCEGATE, "reload", "--control", self.site.gateway.control],
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
            for frame in frames:
                self.send(frame, oracles, is_amid_reload=True)
                self.site.collect(0.002 if child.poll() is None else 0)
            said = child.communicate(timeout=120)[0]
        if child.returncode != bool(self.refused):
            self.note("rule 3: reload exits 1 if a part is refused, and otherwise 0",
                      f"it exited {child.returncode}: {said}")
        self.finish_round([])

    def await_disconnects(self):
        """This proves nothing. It only gives the DREQs their chance to go astray."""
        status, deadline = self.site.gateway.status(), time.monotonic() + 0.2
        while (status["disconnecting"] and time.monotonic() < deadline
               and self.site.gateway.status()["originated"] == status["originated"] == 0):
            self.site.collect(0.01)

    # The hosts

    def part_choices(self):
        return list(itertools.product(*([None, part] if tenant in self.in_doubt else [part]
                                        for tenant, part in self.parts.items())))

    def oracles(self, base=None, choices=None):
        return [Oracle(self.deployment, self.site.ports, base or self.base,
                       [part for part in parts if part])
                for parts in choices or self.part_choices()]

    def send(self, frame, oracles, ceilings=(), is_amid_reload=False):
        """Returns the frame's number. A port that the gateway does not have is no tenant's."""
        if frame.port not in self.site.ports:
            return 0
        is_owed = all(oracle.is_owed(frame) for oracle in oracles)
        if self.deployment.mode == "route":
            self.waiting += not any(frame.destination in host.addresses
                                    for host in self.deployment.hosts if not host.leaf)
            # A reload drops what waits for a neighbour, and a tenant may starve itself.
            is_owed = is_owed and not (is_amid_reload or frame.ends[0].tenant in self.flooders
                                       or (frame.ends[1].leaf or frame.ends[1]) in self.hijacked)
        number = len(self.sent) + 1
        self.sent[number] = Sent(frame, len(self.steps), oracles, ceilings, is_owed)
        self.site.send(frame.port, frame.encode(number))
        return number

    def exchange(self, frames):
        oracles = self.oracles()
        ceilings = [self.oracles(*each) for each in self.before_removals
                    if self.base.top["other"] != "forward"]
        numbers = [self.send(frame, oracles, ceilings) for frame in frames]
        self.finish_round([self.sent[each] for each in numbers if each and self.sent[each].is_owed])
        return numbers

    def finish_round(self, owed):
        """By the gateway's counters. Frames for dead neighbours would hold it up for seconds."""
        def is_over():
            self.site.collect()
            self.look()
            unread, undecided = self.site.unfinished()
            return unread == 0 and (undecided == 0 or (undecided <= self.waiting and all(
                sent.frame.ends[1].port in sent.places for sent in owed)))

        wait_until(is_over, "the gateway to account for every frame")

    def shake_hands(self):
        """Connects all friends that may, so that a revocation has DREQs to send."""
        honest = self.traffic.honest
        calls = [(*ends, self.random.randrange(2)) for ends in self.traffic.friends]
        reqs = self.exchange([honest(a, b, "req", family) for a, b, family in calls])
        calls = [(*call, req) for call, req in zip(calls, reqs) if req and self.sent[req].is_owed]
        reps = self.exchange([honest(b, a, "rep", family, peer_id=req)
                              for a, b, family, req in calls])
        self.exchange([honest(a, b, "rtu", family, own_id=req, peer_id=rep)
                       for (a, b, family, req), rep in zip(calls, reps)])

    # The checks

    def look(self):
        for place, data in self.site.arrivals[self.looked_at:]:
            arrival = Arrival(place)
            if place != SOCKET:
                tags = tuple(int.from_bytes(data[start:start + 2]) & 0xfff
                             for start in range(14, ip_offset(data) - 2, 4))
                arrival = Arrival(place, tags, data[:6])
            number = marker_in(data)
            if number:
                self.check_marker(self.sent[number], arrival, data)
            elif number is None and place != SOCKET and cm_kind(unwrapped(data)[1]):
                self.check_cm_message(arrival, unwrapped(data)[1])
        self.looked_at = len(self.site.arrivals)

    def check_marker(self, sent, arrival, data):
        frame = sent.frame
        if arrival.place != SOCKET and frame.kind in IP:
            source = ip_offset(data) + (12, 8)[frame.family]
            if not data[source:].startswith(packed(frame.source)):
                return self.check(sent, arrival, "was quoted by ICMP on",
                                  Oracle.objection_to_answer)
        sent.places.add(arrival.place)
        if self.check(sent, arrival, "turned up on", Oracle.objection):
            for oracles in sent.before_removals:
                if all(objections := [oracle.objection_after(frame, arrival, later)
                                      for oracle in oracles for later in sent.oracles]):
                    self.blame(f"rule 3: a removal lets nothing new pass ({objections[0]})", sent,
                               f"turned up on {arrival.place}")
                    break

    def check_cm_message(self, arrival, data):
        """The gateway's own. It has the ID of the host that it is for, or else cancels a REQ."""
        own_id, peer_id = (int.from_bytes(cm_body(data)[start:start + 4]) for start in (0, 4))
        what = f"led to the CM message {cm_kind(data):#x}, in step {len(self.steps)}, on"
        if peer_id:
            self.check(self.sent[peer_id], arrival, what, Oracle.objection_to_answer)
        else:
            self.check(self.sent[own_id], arrival, what, Oracle.objection)

    def check(self, sent, arrival, what, objection):
        objections = [objection(oracle, sent.frame, arrival) for oracle in sent.oracles]
        if all(objections):
            self.blame(objections[-1], sent, f"{what} {arrival.place}, tags {list(arrival.tags)}")
        return not all(objections)

    # The report

    def tell(self, step):
        files = {path.name: path.read_text() for path in sorted(self.folder.glob("*.toml"))}
        self.steps.append((step, files))

    def blame(self, rule, sent, what):
        self.faults[rule].append((sent.step, f"{sent.frame}\n  came by {sent.frame.port} and {what}"
                                  f", with other = {sent.oracles[-1].other}"))

    def note(self, rule, what):
        self.faults[rule].append((len(self.steps), what.strip()))

    def report(self):
        lines = [f"ROCEGATE_FIRST_STORY={self.seed} ROCEGATE_DELIVERY_STORIES=1"]
        for rule, cases in self.faults.items():
            lines.append(f"BROKEN {len(cases)} times: {rule}")
            lines += [f"  step {step}: {what}" for step, what in cases[:2]]
        lines += ["", str(self.deployment), ""]
        lines += [f"step {number}: {step}" for number, (step, _) in enumerate(self.steps, 1)]
        first = min((step for cases in self.faults.values() for step, _ in cases),
                    default=len(self.steps))
        for name, text in self.steps[first - 1][1].items() if self.steps else ():
            lines += ["", f"# {name} in step {first}",
                      text.replace("\n", " ").replace(" [[", "\n[[")]
        return "\n".join(lines)


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: f"{seed}-{MODES[seed % len(MODES)]}")
def test_frames_go_only_where_they_may(seed, namespaces_allowed, tmp_path):
    story = Story(seed, tmp_path)
    try:
        story.play()
    except Exception as error:
        error.add_note(story.report())
        raise
    if story.faults:
        pytest.fail(story.report(), pytrace=False)
