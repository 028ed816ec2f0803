"""The generator as one end of a connection, whose other end the test plays frame by frame."""

import json
import struct
from contextlib import contextmanager

import pytest

from lab.paths import ROCEGATE
from lab.process import Process
from support.frames import (DREP, DREQ, REP, REQ, RTU, bth_offset, cm_body, cm_frame, cm_kind, icrc,
                            roce, with_macs, write_pcap)
from support.policies import CLIENT, SERVER
from support.recordings import tshark

MAC = "02:00:00:00:00:09"
PEER_QP = 0x77


def with_fields(frame, fields):
    """A CM message with other bytes at these offsets of its body."""
    frame = bytearray(frame)
    for offset, value in fields.items():
        frame[-4 - 232 + offset] = value
    return bytes(frame[:-4]) + icrc(frame[14:-4])


class Peer:
    def __init__(self, wire, run):
        self.wire, self.run, self.unread = wire, run, []

    def send(self, *frames):
        self.wire.send([with_macs(frame, bytes.fromhex(MAC.replace(":", ""))) for frame in frames])

    def expect(self, is_wanted):
        while True:
            self.unread = self.unread or self.wire.receive(1, linger=0)
            assert self.unread, self.run.log
            frame = self.unread.pop(0)
            if bth_offset(frame) and is_wanted(frame):
                return frame

    def expect_cm(self, kind):
        return self.expect(lambda frame: cm_kind(frame) == kind)

    def expect_opcode(self, opcode):
        return self.expect(lambda frame: frame[bth_offset(frame)] == opcode)

    def accept(self, fields):
        """Answers the generator's REQ, and returns it with the number of the generator's QP."""
        request = self.expect_cm(REQ)
        number = struct.unpack_from(">I", cm_body(request))[0]
        self.send(with_fields(cm_frame(REP, SERVER, CLIENT, 5, number, qpn=PEER_QP), fields))
        self.expect_cm(RTU)
        return request, number

    def result(self):
        ours, theirs = struct.unpack_from(">II", cm_body(self.expect_cm(DREQ)))[::-1]
        self.send(cm_frame(DREP, SERVER, CLIENT, ours, theirs))
        assert self.run.child.wait(60) in (0, 1), self.run.log
        return json.loads(self.run.output)


@contextmanager
def peer_of(namespace, wires, options):
    with Process([*namespace.prefix, ROCEGATE, "gen", "--json", "--port", "left", "--port-mac", MAC,
                  "--next-hop", "02:00:00:00:00:08", *options.split()]) as run:
        yield Peer(wires[0], run)


AS_CLIENT = f"--address {CLIENT} --peer {SERVER} "
AS_SERVER = f"--address {SERVER} --role server "


def decoded(tmp_path, frame, kind, *fields):
    write_pcap(tmp_path / "cm", [frame])
    [row] = tshark(tmp_path / "cm", *(f"infiniband.cm.{kind}.{field}" for field in fields))
    return dict(zip(fields, (int(each, 0) for each in row)))


def test_a_rep_answers_each_depth_of_the_req_with_the_other(namespace, wires, tmp_path):
    with peer_of(namespace, wires, AS_SERVER) as peer:
        peer.run.wait_for("listening")
        for number, (resources, depth), expected in [(7, (0, 4), (4, 0)), (8, (200, 1), (1, 16))]:
            peer.send(with_fields(cm_frame(REQ, CLIENT, SERVER, number, qpn=number, service=4420),
                                  {35: resources, 39: depth}))
            assert decoded(tmp_path, peer.expect_cm(REP), "rep", "respres", "initdepth",
                           "tgtackdelay") == {"respres": expected[0], "initdepth": expected[1],
                                              "tgtackdelay": 15}


@pytest.mark.parametrize("options, dscp", [("", 26), (f"--dscp {CLIENT}=9", 9)])
def test_a_server_takes_its_class_from_the_req(options, dscp, namespace, wires):
    with peer_of(namespace, wires, AS_SERVER + options) as peer:
        peer.run.wait_for("listening")
        peer.send(with_fields(cm_frame(REQ, CLIENT, SERVER, 7, qpn=7, service=4420), {92: 26 << 2}))
        assert peer.expect_cm(REP)[15] == dscp << 2 | 2


def test_a_req_declares_its_settings_and_a_rep_may_forbid_reads(namespace, wires, tmp_path):
    with peer_of(namespace, wires, AS_CLIENT + """--op read --count 1 --retries 3 --mtu 512
            --retry-timeout 500 --dscp 26 --pcp 3""") as peer:
        request, _ = peer.accept({24: 0, 25: 16})
        result = peer.result()
    expected = {"retrcount": 3, "prim_localacktout": 17, "prim_sl": 3, "prim_tfcclass": 26 << 2 | 2,
                "pppmtu": 2, "responderres": 16, "initdepth": 16}
    assert decoded(tmp_path, request, "req", *expected) == expected
    assert result["reliable"]["failure"] == "the peer's REP allows no READs or atomics"
    assert result["sent_data"] == 0


def psn_of(frame):
    return int.from_bytes(frame[bth_offset(frame) + 9:][:3], "big")


@pytest.mark.parametrize("allowed, refusals, passes", [(1, 2, False), (7, 8, True)])
def test_the_rep_gives_the_count_of_rnr_retries(allowed, refusals, passes, namespace, wires):
    with peer_of(namespace, wires, AS_CLIENT + "--count 1 --retries 0 --retry-timeout 999") as peer:
        _, qpn = peer.accept({27: allowed << 5})
        for syndrome in [0x21] * refusals + [0x1f] * passes:
            peer.send(roce(SERVER, CLIENT, qpn, bytes([syndrome, 0, 0, 0]), opcode=17,
                           psn=psn_of(peer.expect_opcode(4))))
        result = peer.result()
    assert (result["passed"], result["reliable"]["rnr_naks"]) == (passes, refusals)


def test_a_peer_whose_read_responses_are_marked_gets_a_cnp(namespace, wires):
    with peer_of(namespace, wires, AS_CLIENT + """--op read --count 1 --payload 1024 --mtu 256
            --retry-timeout 5000 --cnp-interval 1e6 --cnp-dscp 48""") as peer:
        _, qpn = peer.accept({24: 1})
        psn = psn_of(peer.expect_opcode(12))
        peer.send(*(roce(SERVER, CLIENT, qpn, bytes(256 if opcode == 14 else 260), opcode=opcode,
                         psn=(psn + step) % 2**24, tos=3 if opcode == 14 else 2)
                    for step, opcode in enumerate([13, 14, 14, 15])))
        cnp = peer.expect_opcode(0x81)
        counts = peer.result()["reliable"]
    assert (cnp[15] >> 2, cnp[47:50]) == (48, PEER_QP.to_bytes(3, "big"))
    assert (counts["completed"], counts["cnps_sent"]) == (1, 1)


def test_the_generator_does_not_take_an_address_of_its_machine(namespace, wires):
    for address in ("192.0.2.7/24", "192.0.2.8/24"):
        namespace.ip(f"address add {address} dev left")
    command = [str(ROCEGATE), "gen", "--port", "left", "--count", "1", "--send-only",
               "--next-hop", MAC, "--address", "192.0.2.20/24", "--address"]
    refused = namespace.run(*command, "192.0.2.8/24", check=False)
    assert refused.returncode == 2 and 'has the address 192.0.2.8 on "left"' in refused.stderr
    namespace.run(*command, "192.0.2.9/24")
    namespace.ip("link set left address 02:00:00:00:07:01")
    namespace.run(*command, "192.0.2.8/24", "--port-mac", "02:00:00:00:07:01")
    assert namespace.run(*command, "192.0.2.8/24", "--port-mac", "02:00:00:00:07:02",
                         check=False).returncode == 2
    namespace.ip("link add above type bridge")
    namespace.ip("link set left master above")
    namespace.ip("address add 192.0.2.10/24 dev above")
    assert '192.0.2.10 on "above" above "left"' in \
        namespace.run(*command, "192.0.2.10/24", check=False).stderr


def test_nor_does_it_take_one_that_it_counts_up_to_or_finds_in_a_policy(namespace, wires, policy):
    command = [str(ROCEGATE), "gen", "--port", "left", "--count", "1", "--send-only"]
    for address, options in [("203.0.113.3", ["--address", "203.0.113.1/24", "--hosts", "4"]),
                             ("198.18.0.2", []), (SERVER, ["--policy", str(policy())])]:
        namespace.run(*command, "--next-hop", MAC, *options)
        namespace.ip(f"address add {address}/32 dev left")
        refused = namespace.run(*command, "--next-hop", MAC, *options, check=False)
        assert refused.returncode == 2 and f'has the address {address} on "left"' in refused.stderr
    # Without a next hop, it does not answer for a policy's addresses.
    namespace.run(*command, "--policy", str(policy()))
