"""A group whose members all forward, each on a link of its own."""

import json
import signal
import socket
import threading
import time
from collections import Counter

import pytest

from lab.active import ActiveGroup, wait_for_all
from lab.etcd import Cluster
from lab.paths import ROCEGATE
from lab.process import Gateway, wait_until
from support.commands import IDLE, ask, rocegate, rows_of
from support.frames import (DREP, DREQ, REJ, REP, REQ, RTU, cm_body, cm_frame, cm_kind, ethernet,
                            mac_of, roce, unwrapped, with_macs)
from support.networks import BOTH, ONLY_BLUE, RED, in_vni, message
from support.policies import CLIENT, CM, RIVAL, SERVER
from support.wires import HostWire, carry, expect

pytestmark = pytest.mark.threads
VERSION = 34  # where an announcement has its protocol version and priority


class Link:
    """One member's link, with a router at each end."""

    def __init__(self, namespace, number):
        for side in ("left", "right"):
            namespace.add_veth(f"{side}-{number}", f"{side}-router{number}")
        self.wires = [HostWire(namespace, f"{side}-router{number}") for side in ("left", "right")]
        self.macs = [mac_of(0x80 + 2 * number + side) for side in (0, 1)]

    def step(self, frame, side=0):
        return (self.wires[side], self.wires[1 - side],
                with_macs(frame, self.macs[1 - side], self.macs[side]))

    def send(self, frame, side=0):
        near, _, frame = self.step(frame, side)
        near.send([frame])
        return frame

    def carry(self, frame, side=0):
        carry([self.step(frame, side)])


@pytest.fixture
def links(namespace):
    return [Link(namespace, number) for number in range(3)]


@pytest.fixture
def group(namespace, links):
    with ActiveGroup(namespace) as made:
        yield made


def start(group, path, *options):
    members = [group.join(number, path, *options) for number in range(3)]
    wait_for_all(members)
    return members


def connect(paths, number=5):
    carry([link.step(message(kind, side, number), side)
           for link, (side, kind) in zip(paths, [(0, REQ), (1, REP), (0, RTU)])])


def carry_data(links, number=5):
    carry([link.step(roce(*ends, number), side)
           for link in links for side, ends in enumerate([(CLIENT, SERVER), (SERVER, CLIENT)])])


def test_any_frame_may_take_any_member_and_the_master_may_die(group, links, policy):
    members = start(group, policy(keys=CM))
    for number, paths in enumerate([(1, 2, 0), (2, 1, 1), (0, 0, 2)], 5):
        links[paths[0]].carry(message(REQ, 0, number))
        links[paths[1]].send(message(REP, 1, number), 1)
        # Data follows the moment that the REP has left, on every link.
        links[paths[1]].wires[0].socket.settimeout(10)
        while cm_kind(links[paths[1]].wires[0].socket.recv(2000)) != REP:
            pass
        sent = [link.send(roce(CLIENT, SERVER, number)) for link in links]
        expect({link.wires[1]: [frame] for link, frame in zip(links, sent)})
        links[paths[2]].carry(message(RTU, 0, number))
    assert [each.status()["dropped"] for each in members] == [{}] * 3

    # The master settles conflicts, whichever member a frame comes by.
    links[1].send(cm_frame(DREQ, RIVAL, SERVER, 5, 5, qpn=5))
    links[1].send(roce(RIVAL, SERVER, 5))
    wait_until(lambda: members[1].status()["dropped"] == {"cm_invalid": 1, "qp_mismatch": 1},
               "the refusals")

    members[0].child.kill()
    connect([links[2], links[1], links[2]], 9)  # which waits for the election
    for number in (5, 9):
        carry_data(links[1:], number)
    wait_for_all(members[1:])
    members[1].child.send_signal(signal.SIGSTOP)  # as silent as a machine without power
    connect([links[2]] * 3, 10)
    assert members[2].stop()["dropped"] == {}


def test_quotas_are_the_groups_and_a_refusal_leaves_by_the_same_link(group, links, policy):
    start(group, policy(keys=CM + "max_qps = 2"))
    connect([links[1]] * 3)
    links[2].send(message(REQ, 0, 6))
    refusal, = links[2].wires[0].receive(1)
    assert refusal[:12] == b"".join(links[2].macs) and b"quota" in refusal


@pytest.mark.parametrize("first_dies", [False, True], ids=["by the REQ's link", "by another"])
def test_one_member_tells_the_hosts_and_any_takes_the_answers(first_dies, group, links, policy):
    members = start(group, policy(keys=CM))
    connect([links[2], links[1], links[2]])
    carry_data(links[1:])
    if first_dies:
        members.pop().child.kill()
        wait_until(lambda: len(members[0].status()["ha"]["peers"]) == 1, "its death")
    assert ask(members[0], "remove-qp", CLIENT, SERVER, 5).returncode == 0
    teller = links[1 if first_dies else 2]
    for side in (0, 1):
        request, = teller.wires[side].receive(1)
        assert (cm_kind(request), request[:12]) == (DREQ, teller.macs[side] + teller.macs[1 - side])
        links[side].send(message(DREP, side), side)
    wait_until(lambda: not any(each.status()["disconnecting"] for each in members), "the DREPs", 3)
    links[1].send(roce(CLIENT, SERVER, 5))
    expect({wire: [] for link in links for wire in link.wires})
    assert members[1].status()["dropped"] == {"unknown_qp": 1}


def test_a_tunnel_is_shared_too(group, links, tmp_path):
    def unbound(text):
        return "\n".join(line for line in text.splitlines() if "mac =" not in line)

    path = tmp_path / "policy.toml"
    path.write_text(unbound(BOTH))
    members = start(group, path)
    for link, (side, kind) in zip(links[::-1], [(0, REQ), (1, REP), (0, RTU)]):
        link.carry(in_vni(RED)(message(kind, side), side), side)
    members[0].child.kill()
    wait_for_all(members[1:])
    links[1].carry(in_vni(RED)(roce(CLIENT, SERVER, 5), 0))
    path.write_text(unbound(ONLY_BLUE))
    for member in members[:0:-1]:
        member.ask("reload")
    for side in (0, 1):
        vni, request = unwrapped(links[2].wires[side].receive(1)[0])
        assert (vni, cm_kind(request)) == (RED, DREQ)
        links[2].send(in_vni(RED)(message(DREP, side), side), side)
    wait_until(lambda: members[1].status()["disconnecting"] == 0, "the DREPs", 3)


def assert_refuses_requests(link, number):
    link.send(message(REQ, 0, number))
    refusal, = link.wires[0].receive(1)
    assert cm_kind(refusal) == REJ and b"cut_off" in cm_body(refusal)


def test_only_a_member_of_the_set_becomes_master(group, links, policy):
    members = start(group, policy(keys=CM))
    connect(links)
    members[2].child.send_signal(signal.SIGSTOP)
    connect([links[1], links[0], links[1]], 6)  # which leaves the silent member out
    assert "silent_member" in members[0].status()["ha"]["problems"]
    for member in members[:2]:
        member.child.send_signal(signal.SIGSTOP)
    members[2].child.send_signal(signal.SIGCONT)
    members[2].wait_for("this member is cut off")
    assert "cut off" in members[2].status()["ha"]["reason"]
    carry_data(links[2:])
    assert_refuses_requests(links[2], 7)

    def advice():
        return members[2].status()["ha"]["problems"]["cut_off"].partition("delete the key ")[2]

    wait_until(advice, "the way out")
    group.etcd.ctl("del", advice().split('"')[1])
    wait_for_all(members[2:])
    connect([links[2]] * 3, 8)
    # The others hand in the connection that only they had.
    for member in members[:2]:
        member.child.send_signal(signal.SIGCONT)
    wait_for_all(members)
    for number in (5, 6, 8):
        carry_data(links, number)


def test_without_etcd_a_whole_group_carries_on_and_no_other_confirms_anything(group, links, policy):
    members = start(group, policy(keys=CM))
    group.etcd.kill()
    members[1].wait_for("the master and the set of members cannot change")
    for number in (5, 6):
        connect(links, number)
    members[2].child.send_signal(signal.SIGSTOP)
    answer = ask(members[0], "remove-qp", CLIENT, SERVER, 6)
    assert answer.returncode == 2 and "has not confirmed" in answer.stderr
    assert [cm_kind(wire.receive(1)[0]) for wire in links[0].wires] == [DREQ] * 2
    for side in (0, 1):
        links[0].send(message(DREP, side, 6), side)
    assert_refuses_requests(links[1], 7)
    carry_data(links[:2])
    group.etcd.start()
    for member in members[:2]:
        wait_until(lambda: "cut_off" not in member.status()["ha"]["problems"], "the smaller set")
    connect([links[1], links[0], links[1]], 8)


@pytest.mark.parametrize("loss", ["kill", "freeze"])
def test_the_master_may_die_together_with_etcds_leader(loss, namespace, group, links, policy,
                                                       tmp_path):
    with Cluster(tmp_path, prefix=namespace.prefix) as cluster:
        cluster.start()
        leader = cluster.leader()
        group.url = cluster.url_from(leader)
        members = start(group, policy(keys=CM))
        connect(links)
        getattr(leader, loss)()
        members[0].child.kill()
        wait_for_all(members[1:])
        connect([links[2], links[1], links[2]], 6)
        carry_data(links[1:])


def test_groups_that_follow_one_policy_keep_their_records_beside_it(namespace, group, policy):
    assert namespace.run(str(ROCEGATE), "push", str(policy()), group.url).returncode == 0
    for first in (7001, 7101):
        addresses = [f"127.0.0.1:{first + number}" for number in range(2)]
        wait_for_all([group.enter_context(Gateway(
            "--policy", group.url, "--port=net_null0,no-rx=1", "--ha-guid", f"{number + 1:#x}",
            "--ha-key", group.key, "--ha-listen", address,
            *(f"--ha-peer={each}" for each in addresses), prefix=namespace.prefix))
            for number, address in enumerate(addresses)])
    assert group.etcd.ctl("get", "--prefix", "--keys-only", "policy/groups/").split() == [
        b"policy/groups/127.0.0.1:7001", b"policy/groups/127.0.0.1:7101"]


def test_a_connection_that_one_member_refuses_is_ended_towards_its_hosts(group, links, policy):
    members = start(group, policy(keys=CM))
    connect(links)
    policy(keys=CM, client="none")
    members[2].ask("reload")
    assert [cm_kind(wire.receive(1)[0]) for wire in links[0].wires] == [DREQ] * 2


def test_a_member_with_another_key_says_so_and_never_takes_the_group(group, policy):
    master = group.join(0, policy(), *IDLE)
    wait_for_all([master])
    group.key.write_text("the key of another group")
    other = group.join(1, policy(), *IDLE)
    other.wait_for("this member is cut off")
    for member in (master, other):
        assert "has a different key" in member.status()["ha"]["problems"]["foreign_key"]
    assert "delete the key" not in other.log
    for _ in range(3):
        group.etcd.ctl("del", "--prefix", "policy/groups/")
        wait_until(lambda: group.etcd.ctl("get", "--prefix", "policy/groups/"), "a new record")
        assert master.status()["role"] == "master" and other.status()["role"] == "standby"


def test_a_member_with_another_key_in_etcd_says_so(group, policy):
    wait_for_all([group.join(0, policy(), *IDLE)])
    group.url += "-too"
    group.join(1, policy(), *IDLE).wait_for("give all members the same --ha-etcd")


def test_doctor_tries_the_groups_key_and_changes_nothing(namespace, group, policy):
    def findings():
        return namespace.run(str(ROCEGATE), "doctor", "--policy", str(policy()), *IDLE, PEER,
                             "--ha-etcd", group.url, check=False).stdout

    before = findings()
    assert "This machine is ready" in before and "KEY/groups/" not in before
    assert not group.etcd.ctl("get", "--prefix", "")
    group.etcd.kill()
    assert "cannot read and write the prefix KEY/groups/" in findings()


def test_a_member_that_hears_another_version_neither_leads_nor_forwards(namespace, group, policy):
    with namespace.entered(), socket.socket(type=socket.SOCK_DGRAM) as other:
        member = group.join(0, policy(), *IDLE)
        other.bind(("127.0.0.1", 7002))
        announcement = bytearray(other.recv(2000))
        member.stop()
        announcement[VERSION] = 0x20
        sending = threading.Event()
        sender = threading.Thread(target=lambda: [
            other.sendto(announcement, ("127.0.0.1", 7001)) for _ in range(3000)
            if not sending.wait(0.02)])
        sender.start()
        try:
            member = group.join(0, policy(), *IDLE)
            member.wait_for("announces protocol version 2, and this member has 1")
            time.sleep(3)  # longer than it takes to become master, or to be cut off
            status = member.status()["ha"]
            assert (status["state"], status["forwards"]) == ("NOTACTIVE", False)
        finally:
            sending.set()
            sender.join()
    wait_for_all([member])


def test_use_on_another_link_keeps_a_claim(group, links, policy):
    members = start(group, policy(keys=CM, top="limits = {idle_seconds = 2}"))
    for number in (5, 6):
        connect(links, number)

    def claims():
        links[2].carry(roce(CLIENT, SERVER, 5))
        return Counter(row["qpn"] for row in rows_of(members[1], "qps") if row["claims"])

    wait_until(lambda: 6 not in claims(), "the idle claim to lapse")
    assert Counter(row["qpn"] for row in rows_of(members[1], "qps")) == {5: 2, 6: 2}
    for _ in range(5):
        assert claims() == {5: 2}


def test_draining_the_last_forwarding_member_warns(group, policy):
    *others, master = sorted(start(group, policy(keys=CM)),
                             key=lambda member: member.status()["role"] == "master")
    assert [ask(member, "drain").stderr for member in others] == ["", ""]
    wait_until(lambda: all(peer["state"] == "NOTACTIVE" for peer in master.status()["ha"]["peers"]),
               "the drains")
    assert "hears no other that can forward" in ask(master, "drain").stderr


def test_a_drained_member_stops_and_the_rest_go_on(group, links, policy):
    members = start(group, policy(keys=CM))
    assert not json.loads(ask(members[0], "drain", "--json").output)["forwards"]
    connect([links[1], links[2], links[1]])
    links[0].send(roce(CLIENT, SERVER, 5))
    wait_until(lambda: members[0].status()["dropped"], "the drop")
    assert links[0].wires[1].receive(0) == []
    members[0].ask("resume")
    wait_for_all(members)
    carry_data(links)


def test_a_second_member_on_a_shared_segment_stays_out(namespace, group, links, policy):
    for side in ("left", "right"):
        namespace.ip(f"link add {side} up type bridge mcast_snooping 0")
        for number in (0, 1, 2):
            namespace.ip(f"link set {side}-router{number} master {side}")
    wait_for_all([group.join(1, policy())])
    second = group.join(0, policy())
    second.wait_for("both cannot forward without a loop")
    time.sleep(1.5)  # longer than it remembers an announcement
    broadcast = ethernet(b"\xff" * 6, mac_of(1))
    HostWire(namespace, "left-2").send([broadcast])
    wait_until(lambda: second.status()["dropped"].get("standby", 0) >= 2, "both copies")
    assert second.stop()["forwarded"] == 0


ETCD = "--ha-etcd=etcd://127.0.0.1:1/key"
PEER = "--ha-peer=127.0.0.1:1"


@pytest.mark.parametrize("options, cause", [
    ([PEER], "--ha-peer needs an etcd"), ([ETCD], "--ha-etcd goes with --ha-peer"),
    ([PEER, "--ha-etcd=127.0.0.1:1"], "--ha-etcd: \"127.0.0.1:1\" is not of the form"),
    ([ETCD, PEER, "--forwarding", "bridge"], "leave out --ha-peer"),
    ([ETCD, "--ha-peer", "x"], "ADDRESS:PORT"),
    ([ETCD, *(f"--ha-peer=127.0.0.1:{port}" for port in range(1, 9))], "limit of 8 members")])
def test_a_bad_group_is_refused(options, cause, namespace, policy, group_key):
    with namespace.entered():
        namespace.ip("link set lo up")
        result = rocegate("run", "--policy", policy(), "--port=net_null0", "--port=net_null1",
                          "--ha-guid", "0x0000000000000001", "--ha-key", group_key, "--duration", 0,
                          "--ha-listen", "127.0.0.1:0", *options)
    assert result.returncode == 2 and cause in result.stderr
