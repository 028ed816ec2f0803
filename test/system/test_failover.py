"""A redundant group between two Linux bridges."""

import signal
import socket
import time
from collections import deque
from contextlib import suppress
from hashlib import blake2b

import pytest

from lab.process import wait_until
from lab.segments import Segments, Stream, wait_for_master
from support.commands import ask, json_lines, rocegate
from support.frames import DREQ, REP, REQ, cm_frame, cm_kind, roce
from support.policies import CLIENT, CM, RIVAL, SERVER
from support.wires import GROUP_MAC, SERVER_QP, shake_hands

pytestmark = pytest.mark.threads
LOW, HIGH = 0x0100000000000002, 0x0200000000000001
TAG = 17  # where an announcement's authentication begins


@pytest.fixture
def segments(namespace, hosts):
    with Segments(namespace) as made:
        yield made


@pytest.fixture
def pair(segments, policy, hosts):
    """The master and its standby, with a connection through them."""
    path = policy(keys=CM)
    standby = segments.join("b", path, 3, HIGH)
    master = segments.join("a", path, 3, LOW)
    wait_for_master(master, standby)
    shake_hands(hosts)
    wait_until(lambda: '"established"' in ask(standby, "connections", "--json").output, "the copy")
    return master, standby


def stream(segments):
    frames = (roce(CLIENT, SERVER, SERVER_QP, psn=psn) for psn in range(200_000))
    return Stream(segments.namespace, ("client", "server"), frames, 1000)


def assert_connection_works(hosts):
    frame = roce(CLIENT, SERVER, SERVER_QP, b"once more")
    hosts[1].receive(0)
    hosts[0].send([roce(RIVAL, SERVER, SERVER_QP), frame])
    assert hosts[1].receive(1) == [frame]


def test_the_standby_takes_over_a_dead_masters_connections(pair, hosts):
    master, standby = pair
    master.child.kill()
    wait_for_master(standby)
    # The server has said nothing since, so only the new master can have told the switch.
    assert_connection_works(hosts)
    summary = standby.stop()
    assert summary["consumed"] > 0 and summary["dropped"]["qp_mismatch"] == 1


def test_a_revocation_goes_on_after_a_failover(pair, hosts):
    master, standby = pair
    assert ask(master, "remove-qp", CLIENT, SERVER, SERVER_QP).returncode == 0
    wait_until(lambda: standby.status()["disconnecting"] == 1, "the copy")
    master.child.kill()
    wait_until(lambda: standby.status()["originated"] >= 2, "the new master's DREQs")
    for wire in hosts:
        assert {cm_kind(frame) for frame in wire.receive(1)} - {None} == {DREQ}


def test_a_connection_works_though_the_master_dies_just_after_its_rep(pair, hosts):
    master, standby = pair
    hosts[0].send([cm_frame(REQ, CLIENT, SERVER, 1, qpn=0x31)])
    assert [cm_kind(frame) for frame in hosts[1].receive(1)] == [REQ]
    hosts[1].send([reply := cm_frame(REP, SERVER, CLIENT, 2, 1, qpn=0x32)])
    hosts[0].socket.settimeout(10)
    while hosts[0].socket.recv(2000) != reply:
        continue
    master.child.kill()
    wait_for_master(standby)
    assert ask(standby, "qps", "--qpn", 0x32).output.count("connection") == 1


def test_a_standby_stays_in_step_across_its_own_reloads(pair, policy, hosts):
    master, standby = pair
    for client, connections in [("none", 0), ("limited", 1)]:
        policy(keys=CM, client=client)
        standby.ask("reload")
        for _ in range(30):
            status = standby.status()
            assert status["ha"]["in_step"] and status["connections"] == connections
            time.sleep(0.01)
    master.child.kill()
    wait_for_master(standby)
    assert_connection_works(hosts)


def test_draining_the_last_member_warns(pair):
    master, standby = pair
    standby.ask("drain")
    wait_until(lambda: [peer["state"] for peer in master.status()["ha"]["peers"]] == ["NOTACTIVE"],
               "the drain")
    assert "hears no other that can forward" in ask(master, "drain").stderr
    assert ask(master, "resume").stderr == ""


def test_handovers_repeat_no_frame(pair, segments, hosts):
    master, standby = pair
    with stream(segments) as traffic:
        traffic.wait_for_delivery()
        drained = ask(master, "drain")
        assert "NOTACTIVE" in drained.output and drained.stderr == ""
        assert standby.status()["role"] == "master"
        traffic.wait_for_delivery()
        assert "standby" in ask(master, "add-qp", CLIENT, SERVER, 9).error
        assert ask(standby, "add-qp", CLIENT, SERVER, 9).returncode == 0
        master.ask("resume")
        wait_for_master(master, standby)
        traffic.wait_for_delivery()
        assert "pinned" in ask(master, "qps").output
        assert master.stop()["role"] == "master"
        assert standby.status()["role"] == "master"
        traffic.wait_for_delivery()
    assert traffic.duplicates == 0
    assert_connection_works(hosts)


def test_a_frozen_master_does_not_forward_when_it_wakes(pair, segments, hosts):
    master, standby = pair
    with stream(segments) as traffic:
        traffic.wait_for_delivery()
        segments.namespace.ip("link set left-a type bridge_slave learning off")
        segments.namespace.ip("link set left-b type bridge_slave learning off")
        segments.namespace.ip("link set left-switch type bridge fdb_flush")  # so both get all
        master.child.send_signal(signal.SIGSTOP)
        wait_for_master(standby)
        traffic.wait_for_delivery()
        time.sleep(0.1)
        master.child.send_signal(signal.SIGCONT)
        wait_for_master(master, standby)
        traffic.wait_for_delivery()
    # The frames that the standby forwarded meanwhile had reached the master too.
    assert master.status()["dropped"]["standby"] > 0
    assert traffic.duplicates == 0
    assert_connection_works(hosts)


def test_a_master_whose_link_fails_gives_up_and_comes_back(pair, segments, hosts):
    master, standby = pair
    segments.namespace.ip("link set right-a down")
    wait_for_master(standby)
    assert master.status()["ha"]["reason"] == "a link is down"
    assert_connection_works(hosts)
    segments.namespace.ip("link set right-a up")
    wait_for_master(master, standby)
    assert_connection_works(hosts)


def test_a_better_member_without_the_state_waits_and_says_why(segments, policy):
    master = segments.join("a", policy(), 1, LOW)
    wait_for_master(master)
    segments.namespace.ip("link set lo down")
    better = segments.join("b", policy(keys=CM), 9, HIGH)
    better.wait_for("cannot get the master's connections")
    for member in (master, better):
        member.wait_for("has a different policy")
    assert set(better.status()["ha"]["problems"]) == {"no_sync", "policy_differs"}
    assert master.status()["role"] == "master"
    segments.namespace.ip("link set lo up")
    master.ask("reload")
    wait_for_master(better, master)
    wait_until(lambda: not better.status()["ha"]["problems"], "the problems to go")


@pytest.mark.parametrize("guid, key, words", [(LOW, "the key of the first", "duplicate GUID"),
                                              (1, "the key of another", "a different key")])
def test_a_misconfigured_member_is_reported_and_makes_no_loop(guid, key, words, segments, policy):
    members = [segments.join("a", policy(), 3, LOW, key="the key of the first")]
    wait_for_master(members[0])
    with stream(segments) as traffic:
        traffic.wait_for_delivery()
        members.append(segments.join("b", policy(), 3, guid, key=key))
        for member in members:
            member.wait_for(words)
        time.sleep(1.5)
        traffic.wait_for_delivery()
    assert sorted(member.status()["role"] for member in members) == ["master", "standby"]
    assert traffic.duplicates == 0


def test_a_tenant_cannot_unseat_the_master(pair, segments, wires, hosts):
    master, standby = pair
    master.child.kill()
    wait_for_master(standby)
    wires[0].socket.setblocking(False)
    recording = deque(maxlen=100)  # the latest, so with the dead master's last words
    with suppress(BlockingIOError):
        while frame := wires[0].socket.recv(2000):
            if frame.startswith(GROUP_MAC):
                recording.append(frame)
    wires[0].socket.setblocking(True)
    forged = [frame[:TAG] + bytes([frame[TAG] ^ 1]) + frame[TAG + 1:] for frame in recording]
    for frame in [*recording, *forged] * 3:
        for wire in wires:
            wire.send([frame])
        time.sleep(0.002)
    group = standby.status()["ha"]
    assert (group["state"], group["peers"]) == ("MASTER", [])
    # The test itself joins the segments, which shows if a frame is first read from the far one.
    assert set(group["problems"]) - {"crossed_ports"} == {"foreign_key"}


def test_clients_without_the_key_keep_no_standby_out(segments, policy):
    master = segments.join("a", policy(), 9, LOW)
    port = int(master.status()["ha"]["listen"].split(":")[1])
    with segments.namespace.entered():
        idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(150)]
    wait_for_master(master, segments.join("b", policy(), 1, HIGH))
    assert idle[0].recv(1) == b""


@pytest.mark.parametrize("secret, version, is_taken", [
    (b"the key of the tests' group", "-tls1_3", True), (b"the key of another", "-tls1_3", False),
    (b"the key of the tests' group", "-tls1_2", False)])
def test_the_channel_is_tls_1_3_with_a_pre_shared_key(secret, version, is_taken, segments, policy):
    master = segments.join("a", policy(), 9, LOW)
    psk = blake2b(b"TLS pre-shared key", digest_size=32,
                  key=blake2b(secret, digest_size=32).digest()).hexdigest()
    client = segments.namespace.run(
        "openssl", "s_client", "-connect", master.status()["ha"]["listen"], version, "-psk", psk,
        "-psk_identity", "rocegate", input="", check=False)
    assert (client.returncode == 0 and "Reused, TLSv1.3" in client.stdout) == is_taken


def test_a_member_with_newer_saved_state_hands_it_in(segments, policy, hosts, tmp_path):
    def join(name, priority):
        return segments.join(name, policy(keys=CM), priority, priority, "--state", tmp_path / name)

    better, worse = join("a", 9), join("b", 3)
    wait_for_master(better, worse)
    shake_hands(hosts)
    better.stop()
    wait_for_master(worse)
    assert ask(worse, "remove-qp", CLIENT, SERVER, SERVER_QP).returncode == 0
    assert ask(worse, "add-qp", CLIENT, SERVER, 9).returncode == 0
    worse.child.kill()
    better = join("a", 9)
    wait_for_master(better)
    assert better.status()["connections"] == 1
    wait_for_master(better, join("b", 3))
    assert better.status()["connections"] == 0 and "pinned" in ask(better, "qps").output


@pytest.mark.parametrize("name", ["removals", "table-version"])
def test_a_damaged_file_of_the_group_is_named_and_costs_no_connection(name, segments, policy, hosts,
                                                                      tmp_path):
    def join():
        member = segments.join("a", policy(keys=CM), 9, LOW, "--state", tmp_path / "a")
        wait_for_master(member)
        return member

    member = join()
    shake_hands(hosts)
    for command in ("add-qp", "remove-qp"):
        assert ask(member, command, CLIENT, SERVER, 9).returncode == 0
    member.stop()
    path = tmp_path / "a" / name
    path.write_bytes(b"\xff" + path.read_bytes()[1:])
    assert f"{name}.damaged" in join().status()["saved_state"]["damage"]
    assert_connection_works(hosts)


@pytest.mark.parametrize("change, words", [
    ({"--ha-key": None}, "needs --ha-guid, --ha-key and --ha-listen"),
    ({"--ha-key": "/dev/null"}, "the key is empty"),
    ({"--ha-guid": "12"}, "is not a GUID"),
    ({"--ha-priority": 16}, "from 0 to 15"),
    ({"--ha-listen": "127.0.0.1"}, "ADDRESS:PORT"),
    ({"--ha-listen": "127.0.0.1:70000"}, "ADDRESS:PORT")])
def test_bad_options_are_named(change, words, policy, group_key):
    options = {"--ha-guid": "0x1", "--ha-key": group_key, "--ha-listen": "127.0.0.1:0"} | change
    result = rocegate("run", "--policy", policy(), "--port", "net_null0", "--duration", 0,
                      *(word for option in options.items() if option[1] for word in option))
    assert result.returncode == 2 and words in result.stderr


def test_the_shortest_drain_is_in_the_audit_log(segments, policy, tmp_path):
    member = segments.join("a", policy(), 9, LOW, "--audit-log", tmp_path / "log")
    wait_for_master(member)
    member.ask("drain")
    member.ask("resume")
    member.stop()
    events = [line["event"] for line in json_lines((tmp_path / "log").read_text())]
    assert [each for each in events if each in ("drained", "resumed")] == ["drained", "resumed"]
