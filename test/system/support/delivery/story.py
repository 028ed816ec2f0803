"""A seeded series of changes to a deployment, with traffic after each."""

from dataclasses import replace

from lab.process import wait_until
from support.commands import rocegate
from support.delivery.deployment import (MANAGEMENT_ADDRESSES, MANAGEMENT_ROUTER, TENANTS,
                                         UNKNOWN_HOST, Deployment, Endpoint, Grant, Join, Part,
                                         Partition)
from support.delivery.oracle import MANAGEMENT, SOCKET
from support.delivery.site import MANAGEMENT_MAC, MANAGEMENT_ROUTER_MAC
from support.delivery.testbed import Testbed
from support.delivery.traffic import Frame, marker_in

CHANGES = 6


class Story(Testbed):
    def play(self):
        with self.site:
            self.site.build()
            self.check_monitoring()
            self.folder.mkdir()
            (self.folder / "partitions.conf").write_text(Deployment.PARTITIONS_CONF)
            self.write("base", self.base)
            for tenant in self.random.sample(TENANTS, self.random.choice([2, 3, 3])):
                self.put_part(tenant)
            self.checker.begin_step("start")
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
            self.checker.check_arrivals()
        self.checker.check_owed_frames()

    def check_monitoring(self):
        """Frames from the management network show that one would be seen on a socket or there."""
        def is_seen():
            for to in (MANAGEMENT_ADDRESSES[0], UNKNOWN_HOST[0]):
                self.site.send("mgmt", Frame("mgmt", (), MANAGEMENT_ROUTER_MAC, MANAGEMENT_MAC,
                                             "udp", MANAGEMENT_ROUTER[0], to).encode(0))
            self.site.collect()
            return {SOCKET, MANAGEMENT} <= {place for place, data in self.site.arrivals
                                            if marker_in(data) == 0}

        wait_until(is_seen, "the management network's frames")

    # The changes

    def replace_part(self):
        old, tenant = self.oracles(), self.random.choice(TENANTS)
        self.put_part(tenant)
        self.checker.begin_step(f"add or replace {tenant}")
        self.reload(old)
        self.shake_hands()

    def remove_part(self, tenant=None):
        if not self.parts:
            return
        old, tenant = self.oracles(), tenant or self.random.choice(sorted(self.parts))
        self.checker.begin_step(f"remove {tenant}")
        result = rocegate("tenant", "remove", self.folder, tenant)
        if result.returncode != 0:
            self.checker.fail("rule 3: a part can be removed", result.stderr)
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
            self.checker.begin_step(f"member {verb} {tenant} {options}")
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
            ("an address that is not granted", self.with_thief(part, client, UNKNOWN_HOST)),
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
        self.checker.begin_step(f"give {tenant} a part with {flaw}")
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
        self.checker.begin_step(f"mend {thief}")
        self.reload(self.oracles())

    def change_other(self):
        old, other = self.oracles(), self.deployment.draw_other(self.random)
        self.base = replace(self.base, top=self.base.top | {"other": other})
        self.write("base", self.base)
        self.before_removals = []
        self.checker.begin_step(f"set other to {other or 'its default'}")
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
        self.checker.begin_step(
            f"leave the ports out of {careless}, and {'restart' if by_restart else 'reload'}")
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
        self.checker.begin_step("put the ports back")
        if self.site.gateway:
            self.reload(old, is_busy=False)
        else:
            self.start(self.deployment.ports)

    def restart(self, missing=()):
        is_killed = not missing and self.random.random() < 0.3
        self.checker.begin_step(
            f"{'kill and ' * is_killed}restart{f' without {missing}' * bool(missing)}")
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
            self.checker.begin_step(f"remove the port {port}")
            self.site.gateway.ask("port-remove", name=port)
            self.site.take_up_ports()
            self.exchange(frames)
        self.checker.begin_step(f"add the port {port}")
        self.site.gateway.ask("port-add", device=port, **self.deployment.vlan_options(port))
        self.added_ports.add(port)
        self.site.take_up_ports()

    def flood(self):
        sender, frames = self.traffic.flood()
        self.checker.begin_step(f"{sender.name} floods dead addresses")
        if self.deployment.mode == "route":
            self.site.change_routes([f"neighbour flush dev rg-{port}" for port in self.site.ports])
            self.flooders.add(sender.tenant)
        self.exchange(frames)

    def hijack_route(self):
        """As a routing daemon would, if a tenant announced another's addresses."""
        victim, thief = self.random.sample([host for host in self.deployment.hosts
                                            if not host.leaf], 2)
        if thief.port != victim.port and thief.port in self.site.ports:
            self.checker.begin_step(f"route {victim.name}'s addresses to {thief.name}")
            self.hijacked.add(victim)
            self.site.change_routes([f"route replace {own} via {via}"
                                     for own, via in zip(victim.addresses, thief.addresses)])
