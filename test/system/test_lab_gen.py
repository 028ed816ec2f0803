"""The generator and the analysis of flows, against Linux's own RDMA stack and its counters."""

import base64
import gzip
import ipaddress
import json
import time
from contextlib import ExitStack, contextmanager

import pytest

from lab.paths import ROCEGATE
from lab.process import Gateway, Process, wait_until
from support.commands import flows, kinds_in, rocegate, rows_of
from support.frames import bth_offset, write_pcap
from support.guests import gateway_in, gid_of, run_pair, start_server
from support.policies import CLIENT, CM, RIVAL, SERVER

pytestmark = [pytest.mark.plain_build, pytest.mark.guests]
COUNTERS = "/sys/class/infiniband/rxe0/ports/1/hw_counters"


def host_counters(guest):
    lines = guest.run(f"cd {COUNTERS}; sleep 0.1; grep . *").output.split()
    return {name: int(count) for name, count in (line.split(":") for line in lines)}


@contextmanager
def counted(guest):
    """Yields a dictionary that ends up with what the guest's counters have grown by."""
    grown, before = {}, host_counters(guest)
    yield grown
    grown.update({name: count - before[name] for name, count in host_counters(guest).items()})


@contextmanager
def gateway_to_server(lab, policy, *options):
    """Yields a gateway in front of the server, and a function that runs a generator through it."""
    def send(*arguments):
        options = f"""--json --port tester --address {RIVAL} --peer {SERVER} --service 7471
            --retry-timeout 2000 --window 8""".split()
        result = lab.namespace.run(str(ROCEGATE), "gen", *options, *map(str, arguments),
                                   check=False)
        assert result.returncode in (0, 1), result.stderr
        return json.loads(result.stdout)

    with ExitStack() as cleanup:
        lab.namespace.add_veth("tester", "tested")
        cleanup.callback(lab.namespace.ip, "link delete tester")
        with Gateway("--policy", policy(keys=CM), "--port", "tested", "--port", "right", "--flows",
                     *options, prefix=lab.namespace.prefix) as gateway:
            yield gateway, send


class Recording:
    """Captures the RoCE frames at a guest's end of its cable. `loses` sees each of them first."""

    def __init__(self, guest, loses=lambda frame: False):
        self.seen, self._loses = [], loses
        guest.cable.loses = self._pass

    def _pass(self, frame):
        if bth_offset(frame) is None:
            return False
        if self._loses(frame):
            return True
        self.seen.append((time.monotonic_ns() // 1000, frame))
        return False

    def save(self, path):
        times, frames = zip(*sorted(self.seen, key=lambda each: each[0]))
        return write_pcap(path, frames, times=times)


def cm_frames_to(address, rows):
    """A host counts these among the messages that it receives."""
    return sum(row["frames"] for row in rows if (row["destination"], row["qpn"]) == (address, 1))


def heap_of(guest, program):
    script = f"""pid=$(pidof {program}); range=$(awk '/heap/ {{print $1}}' /proc/$pid/maps)
        first=$((0x${{range%-*}} / 4096)); last=$((0x${{range#*-}} / 4096))
        dd if=/proc/$pid/mem bs=4096 skip=$first count=$((last - first)) 2>/dev/null |
            gzip | uuencode -m heap""".replace("|\n", "|").replace("\n", ";")
    return gzip.decompress(base64.b64decode("".join(guest.run(script).output.split()[3:-1])))


@pytest.mark.parametrize("verb, last_opcode", [("send", b"\2"), ("send_imm", b"\3")])
def test_a_host_receives_the_messages_intact(verb, last_opcode, lab, policy):
    with gateway_to_server(lab, policy) as (gateway, send), counted(lab.server) as grown:
        # It waits for one more message than it gets, and so its memory can be read.
        job = start_server(lab, f"ucmatose -b {SERVER} -C 11 -S 10000")
        result = send("--count", 10, "--payload", 10000, "--op", verb)
        heap = heap_of(lab.server, "ucmatose")
        lab.server.stop(job)
        cm_frames = cm_frames_to(SERVER, rows_of(gateway, "flows"))
        assert gateway.stop()["dropped"] == {}
    assert result["passed"] and result["reliable"]["completed"] == 10
    assert result["reliable"]["delivered"] == 11  # the host's own messages
    assert grown["rdma_recvs"] - cm_frames == 10
    pattern = bytes((0x41 + offset) % 256 for offset in range(1, 4096))
    assert (b"\0" + pattern + b"\1" + pattern + last_opcode + pattern)[:10000] in heap


def test_a_host_gets_each_message_once_in_spite_of_loss(lab, policy):
    loss = ["--impair", f"drop,share=0.01,source={RIVAL}"]
    with gateway_to_server(lab, policy, *loss) as (gateway, send), counted(lab.server) as grown:
        job = start_server(lab, f"ucmatose -b {SERVER} -c 2 -C 100 -S 3000")
        result = send("--qps", 2, "--count", 200, "--payload", 3000, "--mtu", 1024)
        assert "return status 0" in lab.server.finish(job).output
        cm_frames = cm_frames_to(SERVER, rows_of(gateway, "flows"))
        assert gateway.stop()["dropped"]["impaired"] > 3
    assert result["passed"] and result["reliable"]["completed"] == 200
    assert grown["rdma_recvs"] - cm_frames == 200
    assert result["reliable"]["naks"] == grown["out_of_seq_request"] > 0


def test_a_host_connects_to_the_generator(lab):
    with Process([*lab.namespace.prefix, ROCEGATE, "gen", "--json", "--role", "server", "--port",
                  "left", "--address", RIVAL, "--service", 7471]) as server:
        server.wait_for("listening")
        job = lab.client.start(f"rping -c -a {RIVAL} -p 7471 -C 1", seconds=6)
        lab.client.finish(job)  # it waits in vain for its peer's next step
        server.wait()
        result = json.loads(server.output)
    assert result["handshakes"]["completed"] == 1
    assert (result["reliable"]["delivered"], result["reliable"]["delivered_bytes"]) == (1, 16)


def test_flows_count_loss_as_the_hosts_do(lab, policy, tmp_path):
    recordings = {"client": Recording(lab.client), "server": Recording(lab.server)}
    loss = ["--impair", f"drop,share=0.03,source={CLIENT}"]
    with gateway_in(lab, policy(), "--flows", *loss) as gateway, \
            counted(lab.client) as client, counted(lab.server) as server:
        run_pair(lab, *(f"ucmatose {role} {SERVER} -C 40 -S 16000" for role in ("-b", "-s")))
        rows = rows_of(gateway, "flows")
    [naks] = [row["naks"] for row in rows if row["source"] == SERVER and row["qpn"] > 1]
    print("NAKs:", naks, end=" ")
    assert naks == server["out_of_seq_request"] > 0
    assert sum(row["frames"] for row in rows if row["source"] == SERVER) == client["rcvd_pkts"]
    assert sum(row["messages"] for row in rows if row["source"] == CLIENT) == \
        server["rdma_recvs"] - cm_frames_to(SERVER, rows) == 40
    assert "loss_after" in kinds_in(rows) and sum(row["gaps"] for row in rows) == 0
    before, after = (each.save(tmp_path / name) for name, each in recordings.items())
    assert "loss_after" in kinds_in(flows(before))
    assert "loss_before" in kinds_in(flows(after))
    assert not {"reordering", "peer_silent", "copies"} & kinds_in(flows(before) + flows(after))
    assert f"lost between {before} and {after}" in rocegate("flows", after, before).output


def test_flows_tell_a_slow_answer_from_a_peer_that_falls_silent(lab, policy, tmp_path):
    answers = []

    def is_silent():
        """From an ACK on, so that the client is left waiting for one."""
        return any(each[42] == 17 for each in answers[80:])

    def loses(frame):
        """It holds one answer back for three of the client's timeouts, and later loses all."""
        if frame[26:30] != ipaddress.ip_address(SERVER).packed:
            return False
        answers.append(frame)
        if len(answers) == 5:
            time.sleep(0.25)
        return is_silent()

    recording = Recording(lab.client, loses)
    command = "ibv_rc_pingpong -e -n 1000 -s 100 -g"
    with gateway_in(lab, policy()):
        job = start_server(lab, f"{command} {gid_of(lab.server, SERVER)}")
        client = lab.client.start(f"{command} {gid_of(lab.client, CLIENT)} {SERVER}")
        wait_until(is_silent, "the silence", 60)
        # Soft-RoCE takes this program's 7 retries to mean for ever.
        before = len(recording.seen)
        wait_until(lambda: len(recording.seen) > before + 8, "the retransmissions", 60)
        lab.client.stop(client)
        lab.server.stop(job)
    rows = flows(recording.save(tmp_path / "client"))
    assert kinds_in(row for row in rows if row["source"] == CLIENT) == \
        {"early_retransmission", "peer_silent"}


def test_flows_see_a_host_without_buffers_and_one_that_refuses_access(lab, policy):
    with gateway_to_server(lab, policy) as (gateway, send), counted(lab.server) as grown:
        job = start_server(lab, f"ucmatose -b {SERVER} -c 5 -C 1")  # it waits for one more
        starved = send("--count", 2, "--payload", 100, "--rnr-retries", 2,
                       "--retries", 0)
        guessed = send("--qps", 3, "--count", 3, "--op", "write", "--rkey", 0xbad)
        rows = rows_of(gateway, "flows")
        lab.server.stop(job)
    assert "no receive buffer" in starved["reliable"]["failure"]
    assert sum(row["rnr_naks"] for row in rows) == grown["send_rnr_err"] == 3
    assert "refused access" in guessed["reliable"]["failure"]
    assert sum(row["nak_kinds"]["access"] for row in rows) == guessed["reliable"]["failed_qps"] == 3
    assert kinds_in(rows) == {"no_receive_buffers", "repeated_access_errors"}
