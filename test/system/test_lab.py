"""Linux's own RDMA stack, through the running gateway."""

import re
import time
from contextlib import contextmanager

import pytest

from lab.guest_health import GuestHarmed, HealthCheck
from lab.process import Gateway, wait_until
from lab.segments import Segments, wait_for_master
from support import frames
from support.commands import rocegate, rows_of
from support.guests import gateway_in, gid_of, run_pair, start_server
from support.policies import CLIENT, CM, SERVER
from support.recordings import tshark
from support.wires import Wire

pytestmark = [pytest.mark.plain_build, pytest.mark.guests]
KILLED = 137
GROUP = "233.252.0.1"


def assert_nothing_dropped(gateway, least_frames):
    summary = gateway.stop()
    assert summary["dropped"] == {}
    assert summary["partitions"][0]["frames"] >= least_frames
    return summary


@pytest.mark.parametrize("command, complaint", [
    ("echo 'WARNING: CPU: 0 PID: 9 at rdma.c:1' >/dev/kmsg", "WARNING: CPU"),
    ("echo 'BUG: kernel NULL pointer dereference' >/dev/kmsg", "BUG: kernel NULL"),
    ("echo 'Oops: 0000 [#1] PREEMPT SMP NOPTI' >/dev/kmsg", "Oops: 0000"),
    ("echo l >/proc/sysrq-trigger", "Call Trace")], ids=["warning", "bug", "oops", "backtrace"])
def test_the_health_check_sees_a_kernel_complain(command, complaint, shared_lab):
    lab = shared_lab.get()
    health = HealthCheck(lab.client, lab.server)
    lab.server.run(command)
    with pytest.raises(GuestHarmed, match=f"(?s)the server's kernel.*{complaint}"):
        health.verify()


def test_the_health_check_sees_resources_left_behind(lab):
    health = HealthCheck(lab.client, lab.server)
    job = start_server(lab, "ibv_rc_pingpong -e -g 1")
    with pytest.raises(GuestHarmed, match="the server leaked .*1 qp of ibv_rc_pingpong"):
        health.verify(seconds=0)
    lab.server.stop(job)


@pytest.mark.parametrize("address, link_mtu, size", [
    (SERVER, 1500, 3000), ("2001:db8::2", 1500, 3000), ("198.51.100.2", 9000, 100),
    (SERVER, 9000, 20000)], ids=["ipv4", "ipv6", "vlan", "mtu4096"])
def test_rping(address, link_mtu, size, lab, policy):
    for guest in (lab.client, lab.server):
        guest.check(f"ip link set eth0 mtu {link_mtu} && ip link set eth0.100 mtu {link_mtu}")
    seen = []
    lab.client.cable.loses = seen.append
    with gateway_in(lab, policy(keys=CM)) as gateway:
        run_pair(lab, *(f"rping {role} -a {address} -V -C 5 -S {size}" for role in ("-s", "-c")))
        assert_nothing_dropped(gateway, 50)
    assert max(map(len, seen)) <= link_mtu + 18
    assert any(len(frame) > 4096 for frame in seen) == (size > 4096)
    assert any(frames.cm_kind(frame) and frame[12] == 0x81 for frame in seen) == (size == 100)


@pytest.mark.parametrize("tool, least_frames", [("ucmatose -c 100 -C 2", 1000),
                                                ("udaddy -C 5", 12)])
def test_rdma_cm_examples(tool, least_frames, lab, policy):
    with gateway_in(lab, policy(keys=CM), "--workers", 2) as gateway:
        run_pair(lab, f"{tool} -b {SERVER}", f"{tool} -s {SERVER}")
        assert_nothing_dropped(gateway, least_frames)


def test_mckey(lab, policy):
    with gateway_in(lab, policy(client="full", keys=f'groups = ["{GROUP}"]')) as gateway:
        job = lab.server.start(f"mckey -m {GROUP} -b {SERVER} -C 4")
        assert lab.client.run(f"mckey -s -m {GROUP} -b {CLIENT} -C 4").status == 0
        assert lab.server.finish(job).status == 0
        assert_nothing_dropped(gateway, 4)


@pytest.mark.parametrize("transport", ["rc", "uc", "ud"])
def test_pingpong(transport, lab, policy):
    command = f"ibv_{transport}_pingpong -e -n 10 -s 2500 -g"
    with gateway_in(lab, policy()) as gateway:
        run_pair(lab, f"{command} {gid_of(lab.server, SERVER)}",
                 f"{command} {gid_of(lab.client, CLIENT)} {SERVER}")
        assert_nothing_dropped(gateway, 20)


@pytest.mark.parametrize("handshake", [False, True], ids=["tcp", "rdma-cm"])
@pytest.mark.parametrize("tool", ["ib_write_bw", *(
    pytest.param(tool, marks=pytest.mark.long)
    for tool in ["ib_read_bw", "ib_send_bw", "ib_atomic_lat"])])
def test_perftest(tool, handshake, lab, policy):
    def command(guest, address):
        return f"{tool} -n 20 -F " + ("-R" if handshake else f"-x {gid_of(guest, address)}")

    def delay_requests(frame):
        # With -R the client asks again at once, and the server may not yet be listening again.
        if frames.cm_kind(frame) == frames.REQ:
            time.sleep(0.5)

    lab.client.cable.loses = delay_requests
    with gateway_in(lab, policy(keys=CM * handshake)) as gateway:
        run_pair(lab, command(lab.server, SERVER), f"{command(lab.client, CLIENT)} {SERVER}")
        assert_nothing_dropped(gateway, 20)


def bytes_of_interface(guest):
    counters = "/sys/class/net/eth0/statistics"
    return list(map(int, guest.run(f"cat {counters}/tx_bytes {counters}/rx_bytes").output.split()))


def test_a_write_under_a_rate_loses_nothing_and_is_billed_as_the_guest_counts(lab, policy):
    """Goodput is the payload's share of the bytes that the rate lets through, so a slow machine
    changes nothing. The rate is one that guests without KVM exceed."""
    rate, messages, size = 10e6, 80, 65536
    path = policy()
    path.write_text(path.read_text().replace('name = "client"', f'name = "client"\nrate = {rate}'))
    # A queue pair waits 1 s for an acknowledgement, since a guest can stand still for long.
    command = f"ib_write_bw -n {messages} -s {size} -u 18 -F -x"
    with gateway_in(lab, path, "--flows") as gateway:
        def billed():
            [row] = (row for row in rows_of(gateway, "usage")
                     if (row["endpoint"], row["partition"]) == ("client", "star"))
            return [row["sent_bytes"], row["received_bytes"]]

        start, before = time.monotonic(), billed() + bytes_of_interface(lab.client)
        run_pair(lab, f"{command} {gid_of(lab.server, SERVER)}",
                 f"{command} {gid_of(lab.client, CLIENT)} {SERVER}")
        after = billed() + bytes_of_interface(lab.client)
        seconds = time.monotonic() - start
        summary = assert_nothing_dropped(gateway, messages)
    sent, received, own_sent, own_received = (new - old for new, old in zip(after, before))
    assert sent == pytest.approx(own_sent, rel=0.01)
    assert received == pytest.approx(own_received, rel=0.01, abs=300)  # ARP is not billed
    assert summary["partitions"][0]["delayed"] > 0
    assert sent * 8 < rate * seconds
    assert messages * size > 0.9 * sent
    assert summary["flows"]["retransmitted"] < 0.05 * summary["flows"]["frames"]


@pytest.mark.parametrize("options, cause", [
    ({"server": "limited"}, "limited_pair"), ({"server": "none"}, "no_partition"),
    ({"keys": CM + "services = [4420]"}, "denied")])
def test_a_refused_client_is_told_at_once(options, cause, lab, policy):
    with gateway_in(lab, policy(top='other = "forward"', **options)) as gateway:
        assert "RDMA_CM_EVENT_REJECTED, error 28" in lab.client.run(f"rping -c -a {SERVER}").output
        probe = lab.client.run(f"rocegate-probe client {SERVER}")
        assert probe.status == 1
        assert probe.output.startswith(f"refused by the gateway: {cause}")
        assert "RDMA_CM_EVENT_UNREACHABLE" in lab.client.run(f"udaddy -s {SERVER}").output
        # One request each: none had to be repeated.
        assert gateway.stop()["dropped"] == {cause: 3}


def test_pingpong_gets_nothing_through_without_a_handshake(lab, policy):
    arrived = []
    lab.server.cable.loses = arrived.append
    with gateway_in(lab, policy(keys=CM)) as gateway:
        job = start_server(lab, f"ibv_rc_pingpong -e -g {gid_of(lab.server, SERVER)}")
        command = f"ibv_rc_pingpong -e -n 1 -g {gid_of(lab.client, CLIENT)} {SERVER}"
        assert lab.client.run(command, seconds=3).status != 0  # it would retry for ever
        lab.server.stop(job)
        assert set(gateway.stop()["dropped"]) == {"unknown_qp"}
    assert arrived and not any(map(frames.bth_offset, arrived))


def test_the_probe_describes_its_host_and_verifies_the_way(lab, tmp_path):
    stanzas = lab.client.run("rocegate-probe").output + lab.server.run("rocegate-probe").output
    for line in ['mac = "02:00:00:00:00:01"', 'guid = "0x000000fffe000002"', "P_Key table: 0xffff"]:
        assert line in stanzas
    names = re.findall(r'name = "(.*)"', stanzas)
    path = tmp_path / "policy.toml"
    for allow, answer in [('"write", "read"', "allowed"), ('"write"', "connected, but the READ")]:
        path.write_text(f'{stanzas}[[partition]]\nname = "p"\npkey = 1\nfull = {names}\n{CM}'
                        f'allow = [{allow}]')
        assert rocegate("check", path).returncode == 0
        with gateway_in(lab, path):
            job = start_server(lab, "rocegate-probe server --once")
            assert lab.client.run(f"rocegate-probe client {SERVER}").output.startswith(answer)
            assert "allowed: connection from" in lab.server.finish(job).output


@pytest.mark.parametrize("place", [pytest.param("before", marks=pytest.mark.long), "behind"])
@pytest.mark.parametrize("message", ["REQ", "REP", "RTU", "DREQ", "DREP"])
def test_a_connection_comes_and_goes_with_a_message_lost(message, place, lab, policy):
    lost = []

    def lose_once(frame):
        if frames.cm_kind(frame) == getattr(frames, message) and not lost:
            lost.append(frame)
            return True
        return False

    from_client = message in ("REQ", "RTU", "DREQ")
    (lab.client if from_client == (place == "before") else lab.server).cable.loses = lose_once
    with gateway_in(lab, policy(keys=CM)) as gateway:
        run_pair(lab, "rocegate-probe server --once", f"rocegate-probe client {SERVER}")
        wait_until(lambda: gateway.status()["connections"] == 0, "the timewait")
        summary = assert_nothing_dropped(gateway, 10)
    assert len(lost) == 1
    assert (summary["connections"], summary["qps"]) == (0, 0)


def test_a_revoked_rping_ends_at_both_hosts(lab, policy):
    with gateway_in(lab, policy(keys=CM)) as gateway:
        server = start_server(lab, f"rping -s -a {SERVER} -V")
        client = lab.client.start(f"rping -c -a {SERVER} -V")
        wait_until(lambda: gateway.status()["forwarded"] > 200, "the pings")
        policy(client="none")
        gateway.ask("reload")
        for guest, job in [(lab.client, client), (lab.server, server)]:
            result = guest.finish(job)
            assert result.status != KILLED
            assert "DISCONNECT EVENT" in result.output


def test_hosts_talk_through_two_gateways_and_a_trunk(lab, policy, tmp_path):
    lab.namespace.add_veth("east", "west")
    trunk = Wire(lab.namespace, "east"), Wire(lab.namespace, "west")
    path = policy(keys=CM)
    with Gateway("--policy", path, "--port", "left", "--port", "east", "--trunk", "east",
                 prefix=lab.namespace.prefix) as near, \
        Gateway("--policy", path, "--port", "west", "--port", "right", "--trunk", "west",
                prefix=lab.namespace.prefix) as far:
        run_pair(lab, *(f"rping {role} -a {SERVER} -V -C 5 -S 9000" for role in ("-s", "-c")))
        run_pair(lab, f"udaddy -C 5 -b {SERVER}", f"udaddy -C 5 -s {SERVER}")
        for gateway in (near, far):
            assert_nothing_dropped(gateway, 50)
    seen = filter(frames.bth_offset, trunk[0].receive(1) + trunk[1].receive(1))
    rows = tshark(frames.write_pcap(tmp_path / "trunk", seen), "ip.src", "infiniband.bth.p_key",
                  "infiniband.cm.req.pkey")
    assert {tuple(row) for row in rows} == {
        (CLIENT, str(0x0010), "0x0010"), (CLIENT, str(0x0010), ""), (SERVER, str(0x8010), "")}


@contextmanager
def endless_rping(lab):
    """Yields a check that a gateway carries its pings. It is the only connection that is made."""
    handshakes = []
    lab.client.cable.loses = lambda frame: frames.cm_kind(frame) and handshakes.append(frame)
    server = start_server(lab, f"rping -s -a {SERVER} -V")
    client = lab.client.start(f"rping -c -a {SERVER} -V")

    def goes_through(gateway):
        wait_until(lambda: gateway.status()["partitions"][0]["frames"] > 1000, "the pings")
        assert set(gateway.status()["dropped"]) <= {"standby"}

    try:
        yield goes_through
        assert list(map(frames.cm_kind, handshakes)) == [frames.REQ, frames.REP, frames.RTU]
    finally:
        results = lab.client.stop(client), lab.server.stop(server)
    assert results[0].status == KILLED and "mismatch" not in results[0].output


def test_rping_outlives_the_killing_of_a_lone_gateway(lab, policy, tmp_path):
    options = policy(keys=CM), "--state", tmp_path / "state"
    with gateway_in(lab, *options) as first, endless_rping(lab) as goes_through:
        goes_through(first)
        first.child.kill()
        with gateway_in(lab, *options) as second:
            goes_through(second)


def test_rping_outlives_the_master_of_a_pair(lab, policy):
    with Segments(lab.namespace) as segments:
        master = segments.join("a", policy(keys=CM), 9, 1)
        standby = segments.join("b", policy(keys=CM), 1, 2)
        wait_for_master(master, standby)
        with endless_rping(lab) as goes_through:
            goes_through(master)
            master.child.kill()
            goes_through(standby)
            goes_through(segments.join("a", policy(keys=CM), 9, 1))
