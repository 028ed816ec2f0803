"""Linux's own RDMA stack: in two networks, inside VXLAN, and over several paths."""

import re
from contextlib import ExitStack, closing

import pytest

from lab.active import ActiveGroup, wait_for_all
from lab.cable import Cable
from lab.guest_health import HealthCheck
from lab.guests import CabledGuest, Lab
from lab.namespace import Namespace
from lab.process import Gateway, wait_until
from lab.segments import Segments
from lab.storage import NVME, Workload, storage
from support.commands import rows_of
from support.guests import configure, gateway_in, has_succeeded, run_pair, start_server
from support.networks import UNDERLAY, tenant
from support.policies import CLIENT, CM, SERVER

pytestmark = [pytest.mark.plain_build, pytest.mark.guests]


def ping_for_ever(lab, address):
    return start_server(lab, f"rping -s -a {address} -V"), lab.client.start(
        f"rping -c -a {address} -V")


def wait_for_traffic(gateway, partition):
    def frames():
        return next(each["frames"] for each in gateway.status()["partitions"]
                    if each["name"] == partition)

    enough = frames() + 100
    wait_until(lambda: frames() > enough, f"traffic in {partition}")


def see_disconnect(lab, jobs):
    for guest, job in zip((lab.server, lab.client), jobs):
        assert "DISCONNECT EVENT" in guest.finish(job).output


def test_two_tenants_with_the_same_addresses_and_qp_numbers(lab, tmp_path):
    """The guests are fresh, so that they number their QPs alike."""
    vlans = {"red": 100, "blue": 200}
    path = tmp_path / "policy.toml"
    underlay = re.sub(r"port = .*", 'port = "*"', UNDERLAY)

    def on_own_ports(name, *numbers):
        text = re.sub(r"port = .*", "", tenant(name, *numbers))
        for number, role in enumerate(("client", "server"), 1):
            line = f'name = "{name}-{role}"'
            text = text.replace(line, f'{line}\nport = "{name}{number}"')
        return text

    only_blue = underlay + on_own_ports("blue", 200, 6000, 2)
    path.write_text(only_blue + on_own_ports("red", 100, 5000, 1))
    with ExitStack() as cleanup:
        machine = cleanup.enter_context(Namespace())
        red, blue = (Lab(machine, *(
            CabledGuest(f"{name}{number}", number,
                        cleanup.enter_context(closing(Cable(machine, f"{name}{number}"))),
                        lab.image, cleanup) for number in (1, 2)), lab.image) for name in vlans)
        guests = [red.client, red.server, blue.client, blue.server]
        for guest in guests:
            guest.wait_until_up()
        health = HealthCheck(*guests)
        gateway = cleanup.enter_context(Gateway(
            "--forwarding", "bridge", "--policy", path,
            *(word for name, vlan in vlans.items() for number in (1, 2)
              for word in (f"--port={name}{number}", f"--access={name}{number}={vlan}")),
            prefix=machine.prefix))
        jobs = [ping_for_ever(each, SERVER) for each in (red, blue)]
        for name in vlans:
            wait_for_traffic(gateway, name)
        rows = rows_of(gateway, "connections")
        assert {row["network"] for row in rows} == set(vlans)
        assert len({(row["source"], row["source_qpn"], row["qpn"]) for row in rows}) == 1

        # Only blue's server listens on this port, so red's request must find nobody.
        listener = start_server(blue, f"rping -s -a {SERVER} -p 9000 -C 1")
        assert "REJECTED" in red.client.run(f"rping -c -a {SERVER} -p 9000 -C 1").output
        assert has_succeeded(blue.client.run(f"rping -c -a {SERVER} -p 9000 -C 1"))
        assert has_succeeded(blue.server.finish(listener))

        path.write_text(only_blue)
        gateway.ask("reload")
        see_disconnect(red, jobs[0])
        wait_for_traffic(gateway, "blue")
        path.write_text(underlay)
        gateway.ask("reload")
        see_disconnect(blue, jobs[1])
        wait_until(lambda: gateway.status()["disconnecting"] == 0, "the DREPs")
        assert gateway.status()["unanswered_disconnects"] == 0
        health.verify()


@pytest.mark.parametrize("leaves", [(CLIENT, SERVER), ("2001:db8::1", "2001:db8::2")],
                         ids=["IPv4", "IPv6"])
def test_rping_inside_vxlan_is_allowed_revoked_and_refused(leaves, lab, tmp_path):
    """Each guest is its own tunnel end."""
    def write(members):
        (tmp_path / "policy.toml").write_text(f"""
            other = "forward"
            network = [{{name = "red", vnis = [5000], vteps = ["leaves"]}}]
            endpoint = [{{name = "leaves", addresses = {list(leaves)}}},
                        {{name = "client", network = "red", addresses = ["10.0.0.1"]}},
                        {{name = "server", network = "red", addresses = ["10.0.0.2"]}}]
            partition = [{{name = "red", network = "red", pkey = 1, full = {members}, qps = "cm"}}]
            """)
        return tmp_path / "policy.toml"

    with ExitStack() as cleanup, gateway_in(lab, write(["client", "server"])) as gateway:
        for side, guest in enumerate([lab.client, lab.server]):
            cleanup.callback(guest.run, "rdma link delete rxe1; /usr/bin/ip link delete vx")
            result = guest.run(
                "load-modules tunnel && /usr/bin/ip link add vx up type vxlan id 5000 dstport 4789 "
                f"local {leaves[side]} remote {leaves[1 - side]} && /usr/bin/ip address "
                f"add 10.0.0.{side + 1}/24 dev vx && rdma link add rxe1 type rxe netdev vx")
            assert result.status == 0, result.output
        assert lab.client.run("ping -c 1 -w 20 10.0.0.2").status == 0
        run_pair(lab, *(f"rping {role} -a 10.0.0.2 -V -C 5 -S 9000" for role in ("-s", "-c")))
        jobs = ping_for_ever(lab, "10.0.0.2")
        wait_for_traffic(gateway, "red")
        assert gateway.status()["dropped"] == {}
        write(["server"])
        gateway.ask("reload")
        see_disconnect(lab, jobs)
        assert lab.client.run("rocegate-probe client 10.0.0.2").output.startswith(
            "refused by the gateway: no_partition")
        wait_until(lambda: gateway.status()["consumed"] >= 2, "the DREPs")


def frames_of(member):
    return member.status()["partitions"][0]["frames"]


def test_nvme_over_asymmetric_paths_outlives_a_member(lab, tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text(f"""endpoint = [{{name = "client", addresses = ["10.1.0.2"], port = "left"}},
                                    {{name = "server", addresses = ["10.2.0.2"], port = "right"}}]
        [[partition]]
        name = "nvme"
        pkey = 0x10
        full = ["client", "server"]
        {CM}""")
    with ExitStack() as cleanup:
        cleanup.enter_context(Segments(lab.namespace))
        middle, *routers = (cleanup.enter_context(Namespace()) for _ in range(3))
        for end, (side, guest) in enumerate([("left", lab.client), ("right", lab.server)], 1):
            router = routers[end - 1]
            router.run("sysctl", "net.ipv4.ip_forward=1", "net.ipv4.fib_multipath_hash_policy=1",
                       "net.ipv4.conf.all.rp_filter=0", "net.ipv4.conf.default.rp_filter=0")
            router.add_cable("rack", lab.namespace, f"{side}-router")
            cleanup.callback(router.ip, "link delete rack")
            lab.namespace.ip(f"link set {side}-router master {side}-switch")
            router.ip(f"address add 10.{end}.0.1/24 dev rack")
            configure(guest, cleanup, f"address 10.{end}.0.2/24",
                      f"route 10.{3 - end}.0.0/24 via 10.{end}.0.1")
            for link in range(3):
                router.add_cable(f"up{link}", middle, f"{side}-{link}")
                router.ip(f"address add 10.9.{link}.{end}/24 dev up{link}")

        def route(*paths):
            """As the routers' BFD would."""
            for end, (router, links) in enumerate(zip(routers, paths), 1):
                router.ip(f"route replace 10.{3 - end}.0.0/24 " + " ".join(
                    f"nexthop via 10.9.{link}.{3 - end}" for link in links))

        group = cleanup.enter_context(ActiveGroup(middle))
        members = [group.join(number, path) for number in range(3)]
        wait_for_all(members)
        route([1, 2], [0])
        assert lab.client.run("ping -c 1 -w 20 10.2.0.2").status == 0
        storage(lab.server, "serve", NVME, server="10.2.0.2")
        storage(lab.client, "attach", NVME, server="10.2.0.2")
        work = Workload(lab, [NVME])
        wait_until(lambda: work.passes(NVME) > 1, "I/O")
        assert [each.status()["dropped"] for each in members] == [{}] * 3
        assert frames_of(members[0]) > 0 and frames_of(members[1]) + frames_of(members[2]) > 0
        losses = lab.client.kernel_log.count(NVME.loss_message)

        members[0].child.kill()
        route([1], [2])
        enough = work.passes(NVME) + 3
        wait_until(lambda: work.passes(NVME) > enough, "more I/O")
        work.finish()
        assert lab.client.kernel_log.count(NVME.loss_message) == losses
        storage(lab.client, "detach", NVME)
        storage(lab.client, "attach", NVME, server="10.2.0.2")
        storage(lab.client, "detach", NVME)
        storage(lab.server, "unserve", NVME)
        assert [each.status()["dropped"] for each in members[1:]] == [{}] * 2
        assert all(frames_of(each) > 0 for each in members[1:])
