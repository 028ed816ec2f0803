"""What the operator and the hosts of a deployment can do."""

import itertools
import random
import subprocess
import time

from lab.paths import ROCEGATE
from lab.process import wait_until
from support.delivery.checker import Checker, Sent
from support.delivery.deployment import Deployment
from support.delivery.oracle import Oracle
from support.delivery.site import DeliverySite
from support.delivery.traffic import Traffic

MODES = ["bridge", "route", "pairs", "bridge", "route", "tap"]


class Testbed:
    """It keeps track of the policies that may be in force, by which each frame is checked."""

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
        self.waiting = 0  # the frames that a router may hold for dead neighbours
        self.checker = Checker(seed, self.site, self.folder)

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
            self.checker.fail("rule 3: a refused part does not keep the gateway from starting",
                              error)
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
            self.checker.fail("rule 3: reload exits 1 if a part is refused, and otherwise 0",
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

    def send(self, frame, oracles, earlier_oracles=(), is_amid_reload=False):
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
        number = len(self.checker.sent) + 1
        self.checker.sent[number] = Sent(frame, len(self.checker.steps), oracles, earlier_oracles,
                                         is_owed)
        self.site.send(frame.port, frame.encode(number))
        return number

    def is_owed(self, number):
        return number and self.checker.sent[number].is_owed

    def exchange(self, frames):
        oracles = self.oracles()
        earlier_oracles = [self.oracles(*each) for each in self.before_removals
                           if self.base.top["other"] != "forward"]
        numbers = [self.send(frame, oracles, earlier_oracles) for frame in frames]
        self.finish_round([self.checker.sent[each] for each in numbers if self.is_owed(each)])
        return numbers

    def finish_round(self, owed):
        """By the gateway's counters. Frames for dead neighbours would hold it up for seconds."""
        def is_over():
            self.site.collect()
            self.checker.check_arrivals()
            unread, undecided = self.site.unfinished()
            return unread == 0 and (undecided == 0 or (undecided <= self.waiting and all(
                sent.frame.ends[1].port in sent.places for sent in owed)))

        wait_until(is_over, "the gateway to account for every frame")

    def shake_hands(self):
        """Connects all friends that may, so that a revocation has DREQs to send."""
        honest = self.traffic.honest
        calls = [(*ends, self.random.randrange(2)) for ends in self.traffic.friends]
        reqs = self.exchange([honest(a, b, "req", family) for a, b, family in calls])
        calls = [(*call, req) for call, req in zip(calls, reqs) if self.is_owed(req)]
        reps = self.exchange([honest(b, a, "rep", family, peer_id=req)
                              for a, b, family, req in calls])
        self.exchange([honest(a, b, "rtu", family, own_id=req, peer_id=rep)
                       for (a, b, family, req), rep in zip(calls, reps)])
