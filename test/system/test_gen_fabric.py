"""The generator as a tester of other people's networks."""

import json
import re
from contextlib import ExitStack

import pytest

from lab.paths import ROCEGATE
from lab.process import Process
from support.commands import gen
from support.frames import read_pcap, write_pcap
from support.generator import PORTS, gen_in, relay
from support.memif import gateway_on_memif
from support.recordings import tshark


@pytest.mark.parametrize("prefix, length", [("10.{}.0.", 24), ("fd0{}::", 64)])
def test_through_a_linux_router(prefix, length, namespace, linux_router):
    options = [word for number, port in enumerate(["left", "right"], 1) for word in (
        "--address", f"{port}={prefix.format(number)}2/{length}",
        "--next-hop", f"{port}={prefix.format(number)}1")]
    result = gen_in(namespace, *PORTS, *options, "--hosts", 6, "--count", 500, "--rate", 5000,
                    "--op", "send,send_imm,write_imm,read,fetch_add,cmp_swap,cnp,ud", "--ack")
    assert result["passed"] and result["received"] == result["sent_data"] > 500
    assert f"{prefix.format(2)}4 dev right lladdr" in linux_router.ip("neighbour")


def test_it_says_how_far_things_got(namespace, linux_router):
    # The router's own neighbour discovery may arrive.
    assert re.search(r"no REQ came back.* received \d\..*--next-hop",
                     gen_in(namespace, *PORTS, "--count", 10)["diagnosis"])
    addresses = [*PORTS, "--count", 10, "--address", "left=10.1.0.2/24", "--address",
                 "right=10.2.0.2/24", "--next-hop", "right=10.2.0.1", "--next-hop"]
    assert '10.1.0.9 did not answer 8 ARP requests from 10.1.0.2 on port "left"' in \
        gen_in(namespace, *addresses, "left=10.1.0.9")["diagnosis"]
    linux_router.ip("link set right mtu 1500")
    assert "handshakes pass, but no good data came back" in \
        gen_in(namespace, *addresses, "left=10.1.0.1", "--payload", 4096)["diagnosis"]
    namespace.ip("link set left mtu 1400")
    assert re.search(r'Port "left" [^.]*\. Its MTU allows frames of up to 1418 bytes',
                     gen_in(namespace, *addresses, "left=10.1.0.1", "--payload", 4096)["diagnosis"])


def test_two_generators_as_the_two_ends(namespace, linux_router):
    with Process([*namespace.prefix, ROCEGATE, "gen", "--json", "--role", "server", "--port",
                  "right", "--address", "10.2.0.2/24", "--next-hop", "10.2.0.1"]) as server:
        server.wait_for("listening")
        ask = ["--port", "left", "--address", "10.1.0.2/24", "--next-hop", "10.1.0.1", "--peer",
               "10.2.0.2", "--qps", 3, "--count", 300, "--window", 16, "--retries", 100]
        assert gen_in(namespace, *ask, "--service", 9)["handshakes"]["refused"] == 3
        client = gen_in(namespace, *ask, "--op", "write,read,cmp_swap", "--payload", "9,9000")
        server.wait()
        served = json.loads(server.output)
    assert client["passed"] and client["reliable"]["completed"] == 300
    assert [(qp["messages"], qp["bytes"]) for qp in served["qps"]] == \
        [(100, qp["bytes"]) for qp in client["qps"]]


def test_tshark_reads_each_class_and_the_source_ports(tmp_path):
    gen("--write", tmp_path / "out",
        *"""--op write_imm,fetch_add,cnp --ack --no-cm --vlan 5 --qps 99
        --dscp 26 --pcp 3 --ack-dscp 27 --cnp-dscp 48 --cnp-pcp 6 --cnp-ecn not-ect --ack-ecn ect1
        --udp-ports 50000-50002""".split())
    rows = tshark(tmp_path / "out", "infiniband.bth.opcode", "ip.dsfield.dscp", "vlan.priority",
                  "ip.dsfield.ecn", "udp.srcport", "infiniband.immdt",
                  "infiniband.atomiceth.swapdt")
    assert {tuple(map(int, row[:4])) for row in rows} == {
        (11, 26, 3, 2), (20, 26, 3, 2), (17, 27, 3, 1), (18, 27, 3, 1), (129, 48, 6, 0)}
    assert {row[4] for row in rows} == {"50000", "50001", "50002"}
    assert {(row[0], row[5][:8], row[6]) for row in rows if row[5] or row[6]} == {
        ("11", "726f6365", ""), ("20", "", "1")}


def test_each_sender_has_its_own_classes(tmp_path):
    """As in SONiC's incast test, one sender has a QP in each of two classes."""
    result = gen("--write", tmp_path / "out", *"""--pattern incast --hosts 4 --qps 6 --op send,cnp
        --ack --vlan 5 --dscp 3 --dscp 198.18.0.2/31=4 --dscp 198.18.0.3=0,47 --pcp 198.18.0.1=3
        --cnp-dscp 48""".split())
    rows = tshark(tmp_path / "out", "infiniband.bth.opcode", "ip.src", "ip.dst", "ip.dsfield.dscp",
                  "vlan.priority", "infiniband.bth.destqp")
    expected = {("198.18.0.1", "3", "3"), ("198.18.0.2", "4", "0"), ("198.18.0.3", "0", "0"),
                ("198.18.0.3", "47", "0")}
    assert result["passed"]
    assert {(row[1], *row[3:5]) for row in rows if row[0] == "4"} == expected
    assert {(row[2], *row[3:5]) for row in rows if row[0] == "17"} == expected
    assert {row[3] for row in rows if row[0] == "129"} == {"48"}
    assert len({(row[5], row[3]) for row in rows if row[0] == "4"}) == 6  # each QP keeps to one


def test_a_rate_in_bits_and_bursts(tmp_path):
    gen("--write", tmp_path / "out", *"--no-cm --count 12 --payload 1168 --rate 10Mbit".split(),
        "--burst", 4)
    assert {len(frame) for frame in read_pcap(tmp_path / "out")} == {1250 - 24}
    times = [round(1000 * float(row[0])) for row in tshark(tmp_path / "out", "frame.time_relative")]
    assert times == [0] * 4 + [4] * 4 + [8] * 4
    share = gen("--port", "net_null0", *"--no-cm --count 10 --payload 1168 --rate 0.1%".split())
    assert share["target_pps"] == pytest.approx(1000)  # of the 10 Gbit/s that the port claims


@pytest.mark.parametrize("mode", ["--ack", "--reliable"])
def test_tshark_reads_sends_with_immediate_data(mode, namespace, wires, tmp_path):
    seen = []
    with relay(wires, lambda frame, _: (seen.append(frame) or [frame], [])):
        result = gen_in(namespace, *PORTS, mode, *"""--op send_imm --payload 0,5,601 --mtu 256
            --qps 1 --count 20 --rate 2000 --retry-timeout 2000""".split())
    assert result["passed"]
    write_pcap(tmp_path / "seen", seen)
    rows = tshark(tmp_path / "seen", "infiniband.bth.opcode", "infiniband.immdt", "udp.length")
    # UDP, the BTH and the ICRC take 24 bytes, and a payload is padded to a multiple of four.
    assert {(int(opcode), data[:8], int(length) - 24) for opcode, data, length in rows} == {
        (5, "726f6365", 4), (5, "726f6365", 4 + 8), (0, "", 256), (1, "", 256),
        (3, "726f6365", 4 + 92), (17, "", 4)}


def test_a_trunk_may_put_in_the_real_key(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path, "--trunk", "net_memif1", ports=2) as (_, ports):
        result = gen("--policy", path, *ports, "--count", 500, "--ack")
        assert result["passed"] and result["received"] == 1000


@pytest.mark.threads
@pytest.mark.parametrize("ports, options", [(4, ""), (2, "--queues 2"), (2, "--reliable")])
def test_several_workers(ports, options, policy, tmp_path):
    path = policy()
    with ExitStack() as cleanup:
        queues = options.split() if "queues" in options else []
        gateway, vdevs = cleanup.enter_context(gateway_on_memif(path, tmp_path, *queues,
                                                                ports=ports))
        result = gen("--policy", path, *vdevs, "--workers", 2, "--count", 5000, "--op", "send,read",
                     "--retries", 255, *options.split())
        assert gateway.stop()["dropped"] == {}
    assert result["passed"] and result["received"] > 5000
    assert all(port["sent"] > 1000 for port in result["ports"][::2])
    assert all(qp["frames"] > 300 for qp in result["qps"]) and len(result["qps"]) == 16


def test_a_sweep_searches_for_each_size(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path) as (_, ports):
        result = gen("--policy", path, *ports, "--sweep", "--payload", "100,1000", "--rate",
                     "50Mbit",
                     "--count", 500, "--html", tmp_path / "report")
    assert [step["payload"] for step in result["sweep"]] == [100, 1000]
    assert [step["target_pps"] for step in result["sweep"]] == pytest.approx(
        [50e6 / 8 / 182, 50e6 / 8 / 1082])
    assert all(step["zero_loss_pps"] > 0 for step in result["sweep"])
    assert "Zero-loss rate by size" in (tmp_path / "report").read_text()
