import re
from collections import Counter, defaultdict
from contextlib import contextmanager
from xml.etree import ElementTree

import pytest

from lab.process import Process, wait_until
from support.commands import audit, gen, rocegate
from support.frames import bth_offset, checksum, cm_kind, icrc, ip_offset, read_pcap
from support.memif import forwarder_command, gateway_on_memif
from support.recordings import tshark

CM = 'qps = "cm"'
EVERYTHING = "--op send,write,read,ud,cnp --ack --payload 0,5,1024 --qps 20"


def write(path, capture, options):
    return gen("--policy", path, "--write", capture, *options.split())


@pytest.mark.parametrize("options", ["", "--ipv6 --vlan 7", "--churn 50 --shuffle"])
def test_every_frame_is_right_and_permitted(options, policy, tmp_path):
    path, capture = policy(keys=CM), tmp_path / "out"
    write(path, capture, f"{EVERYTHING} --count 500 {options}")
    frames = read_pcap(capture)
    for frame in frames:
        packet = frame[ip_offset(frame):]
        assert icrc(packet[:-4]) == packet[-4:]
        assert packet[0] >> 4 == 6 if "ipv6" in options else checksum(packet[:20]) == 0
        assert (frame[12:16] == b"\x81\0\0\7") == ("vlan" in options)
    assert {frame[bth_offset(frame)] for frame in frames} == {4, 10, 12, 16, 17, 0x64, 0x81}
    assert (0x15 in map(cm_kind, frames)) == ("churn" in options)
    assert {line["verdict"] for line in audit("--policy", path, capture)} == {"forward"}


def test_tshark_sees_segments_with_running_psns(policy, tmp_path):
    capture = tmp_path / "out"
    write(policy(), capture, "--qps 1 --count 4 --op write --ack --payload 2501 --mtu 1024")
    rows = tshark(capture, "infiniband.bth.opcode", "infiniband.bth.psn", "infiniband.bth.padcnt",
                  "infiniband.reth.dmalen", "infiniband.cm.rep.startpsn")
    first = int(rows[1][4], 0)
    assert [(int(row[0]), (int(row[1]) - first) % 2**24, row[2], row[3]) for row in rows[3:]] == [
        step for psn in range(0, 12, 3)
        for step in [(6, psn, "0", "2501"), (7, psn + 1, "0", ""), (8, psn + 2, "3",
                                                                    ""), (17, psn + 2, "0", "")]
    ]


def test_a_seed_gives_the_same_file(policy, tmp_path):
    for name, seed in [("a", 5), ("b", 5), ("c", 6)]:
        write(policy(), tmp_path / name, f"{EVERYTHING} --faults 0.1 --seed {seed}")
    assert read_pcap(tmp_path / "a") == read_pcap(tmp_path / "b") != read_pcap(tmp_path / "c")


def test_it_keeps_to_what_the_partition_allows(policy, tmp_path):
    path = policy(keys=CM + '\nallow = ["read"]\nservices = [99]')
    write(path, tmp_path / "out", "--op write,read --qps 64 --count 64 --shuffle")
    requests = defaultdict(int)
    for line in audit("--policy", path, tmp_path / "out"):
        assert line["verdict"] == "forward"
        requests[line["qpn"]] += line["opcode"] == 12
    assert Counter(requests.values())[1] == 64


@pytest.mark.parametrize("binding", ["vlan = [2, 1, 3]",
                                     'mac = ["02:00:00:00:00:01", "02:ff:00:00:00:01"]'])
def test_only_its_spoofed_frames_leave_an_endpoints_lists(binding, tmp_path):
    path, capture = tmp_path / "policy.toml", tmp_path / "out"
    path.write_text(f"""partition = [{{name = "p", pkey = 1, full = ["a", "b"]}}]
        endpoint = [{{name = "a", addresses = ["192.0.2.1"], {binding}}},
                    {{name = "b", addresses = ["192.0.2.2"], {binding}}}]""")
    result = write(path, capture, "--qps 4 --count 200 --faults 0.2 --fault-kinds spoofed_source")
    reasons = Counter(line["reason"] for line in audit("--policy", path, capture))
    assert set(reasons) == {None, "spoofed_source"}
    assert reasons["spoofed_source"] == sum(result["faults"].values())


@pytest.mark.parametrize("options, keys, complaint", [
    ("--no-cm", CM, "without a handshake"), ("--op write", 'allow = ["send"]', "no two addresses"),
    ("--op ud --payload 5000", "", "does not fit the MTU"), ("--qps 0", "", "not a number from 1"),
    ("--faults 0.1 --fault-kinds unknown_qp", "", "would let unknown_qp pass")])
def test_impossible_traffic_is_refused(options, keys, complaint, policy, tmp_path):
    result = rocegate("gen", "--policy", policy(keys=keys), "--write", tmp_path / "out",
                      *options.split())
    assert result.returncode == 2
    assert complaint in result.stderr


def test_the_gateway_stops_exactly_the_faults(policy, tmp_path):
    path = policy(keys=CM)
    with gateway_on_memif(path, tmp_path, ports=2) as (gateway, ports):
        result = gen("--policy", path, *ports, *EVERYTHING.split(), "--count", 50000,
                     "--faults", 0.1, "--churn", 500, "--html", tmp_path / "report")
        dropped = gateway.stop()["dropped"]
    assert result["passed"] and result["received"] == result["sent_data"] > 45000
    assert list(result["faults"].values()) == [
        dropped[reason] for reason in ("bad_icrc", "bad_pkey", "unknown_qp", "unknown_source")]
    assert 0 < result["latency_us"]["p50"] <= result["latency_us"]["p99"]
    report = (tmp_path / "report").read_text()
    assert "http" not in report
    assert ElementTree.fromstring(re.findall("<svg.*</svg>", report)[-1]).findall("polyline")


@contextmanager
def plain_forwarder(folder):
    memif = f"net_memif0,socket={folder}/memif,socket-abstract=no"
    with Process(forwarder_command(f"{memif},role=server,rsize=14")) as testpmd:
        testpmd.type_line("start")
        testpmd.wait_for("packet forwarding")
        yield ["--port", f"{memif},rsize=14"]


def test_a_learning_frame_keeps_the_set_up_of_datagrams_out_of_the_result(policy, tmp_path):
    path = policy(keys=CM)
    with gateway_on_memif(path, tmp_path) as (gateway, ports):
        result = gen("--policy", path, *ports, "--op", "ud", "--qps", 500, "--count", 20000)
        # For each QP a SIDR_REQ, a SIDR_REP and the learning frame.
        assert gateway.stop()["forwarded"] == \
            20000 + 3 * 500 + result["handshakes"]["repeated_messages"]
    assert (result["sent_data"], result["received"]) == (20000, 20000)


def test_it_counts_the_leaks_of_a_plain_forwarder(policy, tmp_path):
    with plain_forwarder(tmp_path) as ports:
        result = gen("--policy", policy(), *ports, "--count", 2000, "--faults", 0.2)
    assert not result["passed"]
    assert result["leaked"] == sum(result["faults"].values()) > 0


def test_long_frames_survive_a_full_memif_ring(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path) as (_, ports):
        result = gen("--policy", path, "--port", ports[1] + ",rsize=3", "--count", 5000,
                     "--payload", "4,4096")
    assert (result["received"], result["damaged"], result["reordered"]) == (5000, 0, 0)


def test_it_counts_loss_and_refusals(policy, tmp_path):
    with gateway_on_memif(policy(keys='allow = ["send"]\nmax_qps = 8'),
                          tmp_path) as (gateway, ports):
        result = gen("--policy", policy(), *ports, "--count", 2000, "--op", "send,write", "--qps",
                     6)
        assert result["lost"] == gateway.stop()["dropped"]["denied"] > 0
    assert (result["handshakes"]["completed"], result["handshakes"]["refused"]) == (4, 2)


def test_the_search_narrows_down_on_a_policed_rate(policy, tmp_path):
    path = policy(keys='rate = "100Mbit"')
    with gateway_on_memif(path, tmp_path) as (_, ports):
        result = gen("--policy", path, *ports, "--search", "--rate", 200000, "--duration", 0.2)
    trials = result["search"]
    assert trials[0]["lost"] > 0
    assert result["zero_loss_pps"] == max(each["pps"] for each in trials if each["lost"] == 0)
    assert result["zero_loss_pps"] < trials[0]["pps"]


def test_it_says_when_it_is_the_limit(policy):
    result = rocegate("gen", "--policy", policy(), "--port", "net_null0", "--count", 100000,
                      "--rate", 1e10)
    assert "The generator itself was the limit" in result.stdout


def test_testpmd_can_loop_its_file_through_the_gateway(policy, tmp_path):
    path, capture = policy(keys=CM), tmp_path / "loop"
    write(path, capture, "--qps 16 --count 1000 --payload 64")
    assert capture.read_bytes()[:4] == bytes.fromhex("d4c3b2a1")  # Pktgen takes no other kind
    loop = f"net_pcap0,rx_pcap={capture},infinite_rx=1"
    with gateway_on_memif(path, tmp_path) as (gateway, ports), \
            Process(forwarder_command(loop, ports[1])) as testpmd:
        testpmd.wait_for("Connected.")
        testpmd.type_line("start")
        wait_until(lambda: gateway.status()["forwarded"] > 20000, "twenty loops")
        status = gateway.status()
    assert (status["connections"], status["qps"]) == (16, 32)
    assert set(status["dropped"]) <= {"tx_full", "quota"}  # testpmd does not wait for anything
