"""Linux's own RDMA stack, through a bridge and through a router."""

import re
from contextlib import ExitStack

import pytest

from lab.frr import Frr
from lab.guest_health import HealthCheck
from lab.namespace import Namespace
from lab.paths import ROOT
from lab.process import Gateway, wait_until
from lab.storage import NVME, Workload, storage
from support.commands import rows_of
from support.guests import configure, run_pair, start_server
from support.policies import CLIENT, CM, RIVAL, SERVER

pytestmark = [pytest.mark.plain_build, pytest.mark.guests]
PORTS = ("left", "right", "vm")


def test_three_guests_on_a_bridge(lab, policy, tmp_path):
    path = policy(keys=CM, ports=PORTS)
    with Gateway("--forwarding", "bridge", "--policy", path, "--port", "left", "--port", "right",
                 "--port", f"vm=net_vhost0,iface={tmp_path}/vm,client=1",
                 *(f"--access={port}=10" for port in ("left", "right", "vm")),
                 prefix=lab.namespace.prefix) as gateway, \
            lab.vhost_user_guest("rival", 3, tmp_path / "vm") as rival:
        health = HealthCheck(rival)
        for tenant in (lab.client, rival):
            assert tenant.run(f"ping -c 1 -w 20 {SERVER}").status == 0
            run_pair(lab, *(f"rping {role} -a {SERVER} -V -C 5 -S 9000" for role in ("-s", "-c")),
                     client=tenant)
        assert not {"bad_icrc", "no_route", "oversize"} & set(gateway.status()["dropped"])
        for tenant, other in [(lab.client, RIVAL), (rival, CLIENT)]:
            assert tenant.run(f"ping -c 1 -w 3 {other}").status != 0
            assert tenant.run(f"rocegate-probe client {other}").output.startswith(
                "refused by the gateway: limited_pair")
        assert {row["port"] for row in rows_of(gateway, "fdb")} == {"left", "right", "vm"}

        server = start_server(lab, f"rping -s -a {SERVER} -V")
        client = rival.start(f"rping -c -a {SERVER} -V")
        enough = gateway.status()["forwarded"] + 200
        wait_until(lambda: gateway.status()["forwarded"] > enough, "the pings")
        path.write_text(path.read_text().replace("'rival', ", ""))
        gateway.ask("reload")
        for guest, job in [(rival, client), (lab.server, server)]:
            assert "DISCONNECT EVENT" in guest.finish(job).output
        health.verify()


def test_the_readmes_command_carries_rping_and_tcp(lab):
    [line] = re.findall(r"(?m)^rocegate run (.*?) +#", (ROOT / "README.md").read_text())
    words = {"eth1": "left", "eth2": "right", "conf/policy.toml": ROOT / "conf/policy.toml"}
    with Gateway(*(words.get(word, word) for word in line.split()),
                 prefix=lab.namespace.prefix) as gateway:
        assert lab.client.run(f"ping -c 1 -w 20 {SERVER}").status == 0
        run_pair(lab, *(f"rping {role} -a {SERVER} -V -C 5" for role in ("-s", "-c")))
        digest = lab.server.check("head -c 3000000 /dev/urandom | tee /tmp/file | md5sum")
        job = lab.client.start("nc -l -p 5001 | md5sum")
        wait_until(lambda: lab.client.run("netstat -ltn | grep -q 5001").status == 0, "nc")
        assert lab.server.run(f"nc {CLIENT} 5001 -e cat /tmp/file; rm /tmp/file").status == 0
        assert lab.client.finish(job).output == digest
        assert gateway.stop()["ports"][1]["received_bytes"] > 3_000_000


def test_a_guest_that_enables_one_of_two_queues_is_added(lab, policy, tmp_path):
    path = policy(keys=CM, ports=PORTS)
    # The server's port is then served by the worker that has the guest's second queue.
    with Gateway("--forwarding", "bridge", "--policy", path, "--port", "left", "--port", "right",
                 "--workers", 2, prefix=lab.namespace.prefix) as gateway:
        gateway.ask("port-add", name="vm",
                    device=f"net_vhost0,iface={tmp_path}/vm,client=1,queues=2")
        with lab.vhost_user_guest("rival", 3, tmp_path / "vm") as rival:
            assert rival.run(f"ping -c 1 -w 20 {SERVER}").status == 0
            run_pair(lab, *(f"rping {role} -a {SERVER} -V -C 5" for role in ("-s", "-c")),
                     client=rival)
            assert gateway.ask("port-remove", name="vm")["removed"]
        assert lab.client.run(f"ping -c 1 -w 20 {SERVER}").status == 0
        assert gateway.stop()["mbufs_in_use"] == 0


ROUTED_POLICY = f"""
    endpoint = [{{name = "client", addresses = ["10.1.0.2", "fd01::2"], port = "left"}},
                {{name = "server", addresses = ["10.9.0.2", "fd09::2"], port = "right"}}]
    [[partition]]
    name = "routed"
    pkey = 0x10
    full = ["server"]
    limited = ["client"]
    {CM}"""
GATEWAY_BGP = """
route-map global permit 1
 set ipv6 next-hop prefer-global
router bgp 64512
 bgp router-id 10.3.0.1
 neighbor 10.3.0.2 remote-as 64512
 neighbor 10.3.0.2 timers connect 1
 address-family ipv6 unicast
  neighbor 10.3.0.2 activate
  neighbor 10.3.0.2 route-map global in
"""
# The server runs no BGP, so its peer announces the server's networks for it.
PEER_BGP = """
route-map v4 permit 1
 set ip next-hop 10.2.0.2
route-map v6 permit 1
 set ipv6 next-hop global fd02::2
router bgp 64512
 bgp router-id 10.3.0.2
 no bgp network import-check
 neighbor 10.3.0.1 remote-as 64512
 neighbor 10.3.0.1 timers connect 1
 address-family ipv4 unicast
  network 10.9.0.0/24
  neighbor 10.3.0.1 route-map v4 out
 address-family ipv6 unicast
  network fd09::/64
  neighbor 10.3.0.1 activate
  neighbor 10.3.0.1 route-map v6 out
"""


def test_guests_in_two_subnets_with_a_route_from_bgp(lab, tmp_path):
    (tmp_path / "policy.toml").write_text(ROUTED_POLICY)
    machine = lab.namespace
    with ExitStack() as cleanup:
        peer = cleanup.enter_context(Namespace())
        machine.add_cable("peer", peer, "uplink")
        gateway = cleanup.enter_context(Gateway(
            "--forwarding", "route", "--policy", tmp_path / "policy.toml", "--port", "left",
            "--port", "right", "--port", "peer", prefix=machine.prefix))
        cleanup.callback(gateway.stop)
        machine.run("sysctl", "net.ipv6.conf.all.forwarding=1")
        for number, port in enumerate(["left", "right", "peer"], 1):
            machine.enable_ipv6(f"rg-{port}")
            machine.ip(f"address add 10.{number}.0.1/24 dev rg-{port}")
            machine.ip(f"address add fd0{number}::1/64 dev rg-{port}")
        peer.enable_ipv6("uplink")
        peer.ip("address add 10.3.0.2/24 dev uplink")
        peer.ip("address add fd03::2/64 dev uplink")
        configure(lab.client, cleanup, "address 10.1.0.2/24", "address fd01::2/64",
                  "route 10.0.0.0/8 via 10.1.0.1", "route fd00::/8 via fd01::1")
        configure(lab.server, cleanup, "address 10.2.0.2/24", "address fd02::2/64",
                  "address 10.9.0.2/32", "address fd09::2/128",
                  "route 10.1.0.0/24 via 10.2.0.1", "route fd01::/64 via fd02::1")
        cleanup.enter_context(Frr(machine, GATEWAY_BGP))
        cleanup.enter_context(Frr(peer, PEER_BGP))
        wait_until(lambda: {"10.9.0.0/24", "fd09::/64"}
                   <= {row["prefix"] for row in rows_of(gateway, "routes")}, "BGP")
        assert "via 10.2.0.2" in machine.ip("route show proto bgp")
        assert "via fd02::2" in machine.ip("-6 route show proto bgp")

        for address, twin in [("10.9.0.2", "10.1.0.1"), ("fd09::2", "fd01::1")]:
            assert "ttl=63" in lab.client.run(f"ping -c 1 -w 20 {address}").output
            trace = lab.client.run(f"traceroute -n -q 1 {address}").output
            assert re.findall(r"(?m)^ *\d+ +(\S+)", trace) == [twin, address], trace
            run_pair(lab, *(f"rping {role} -a {address} -V -C 5 -S 9000" for role in ("-s", "-c")))
            storage(lab.server, "serve", NVME, server=address)
            storage(lab.client, "attach", NVME, server=address)
            Workload(lab, [NVME]).finish()
            storage(lab.client, "detach", NVME)
            storage(lab.server, "unserve", NVME)
        assert gateway.status()["partitions"][0]["refused"] == 0

        server = start_server(lab, "rping -s -a 10.9.0.2 -V")
        client = lab.client.start("rping -c -a 10.9.0.2 -V")
        enough = gateway.status()["forwarded"] + 200
        wait_until(lambda: gateway.status()["forwarded"] > enough, "the pings")
        (tmp_path / "policy.toml").write_text(ROUTED_POLICY.replace('limited = ["client"]', ""))
        gateway.ask("reload")
        for guest, job in [(lab.client, client), (lab.server, server)]:
            assert "DISCONNECT EVENT" in guest.finish(job).output
        assert lab.client.run("rocegate-probe client 10.9.0.2").output.startswith(
            "refused by the gateway: no_partition")
