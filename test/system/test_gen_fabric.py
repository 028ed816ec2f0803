"""The generator as a tester of other people's networks."""

import json
import re
import struct
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from select import select

import pytest

from lab.namespace import Namespace
from lab.paths import ROCEGATE, ROOT
from lab.process import Process
from support.commands import gen, rocegate
from support.frames import bth_offset, checksum, cm_kind, icrc, read_pcap, write_pcap
from support.memif import gateway_on_memif
from support.recordings import tshark

PORTS = ["--port", "left", "--port", "right"]


def gen_in(namespace, *arguments):
    result = subprocess.run([*namespace.prefix, ROCEGATE, "gen", "--json", *map(str, arguments)],
                            capture_output=True, text=True, timeout=120)
    assert result.returncode in (0, 1), result.stderr
    answer = json.loads(result.stdout)
    assert answer["passed"] == (result.returncode == 0)
    return answer


@pytest.fixture
def router(namespace):
    """A Linux router between the interfaces "left" and "right"."""
    with Namespace() as made:
        for number, port in enumerate(["left", "right"], 1):
            namespace.add_cable(port, made, port)
            made.enable_ipv6(port)
            made.ip(f"address add 10.{number}.0.1/24 dev {port}")
            made.ip(f"address add fd0{number}::1/64 dev {port}")
        made.run("sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
        yield made


@pytest.mark.parametrize("prefix, length", [("10.{}.0.", 24), ("fd0{}::", 64)])
def test_through_a_linux_router(prefix, length, namespace, router):
    options = [word for number, port in enumerate(["left", "right"], 1) for word in (
        "--address", f"{port}={prefix.format(number)}2/{length}",
        "--next-hop", f"{port}={prefix.format(number)}1")]
    result = gen_in(namespace, *PORTS, *options, "--hosts", 6, "--count", 500, "--rate", 5000,
                    "--op", "send,send_imm,write_imm,read,fetch_add,cmp_swap,cnp,ud", "--ack")
    assert result["passed"] and result["received"] == result["sent_data"] > 500
    assert f"{prefix.format(2)}4 dev right lladdr" in router.ip("neighbour")


def test_the_example_scenario_answers_a_router_that_forgets(namespace, router):
    with Process([*namespace.prefix, ROCEGATE, "gen", "--json", "--scenario",
                  ROOT / "conf/scenario.toml", "--duration", 2, "--rate", 2000]) as run:
        run.wait_for("1 s ")
        router.ip("neighbour flush all")
        run.wait()
        assert json.loads(run.output)["reliable"]["completed"] > 100
    assert "10.2.0.2 dev right lladdr" in router.ip("neighbour")


def test_it_says_how_far_things_got(namespace, router):
    # The router's own neighbour discovery may arrive.
    assert re.search(r"no REQ came back.* received \d\..*--next-hop",
                     gen_in(namespace, *PORTS, "--count", 10)["diagnosis"])
    addresses = [*PORTS, "--count", 10, "--address", "left=10.1.0.2/24", "--address",
                 "right=10.2.0.2/24", "--next-hop", "right=10.2.0.1", "--next-hop"]
    assert '10.1.0.9 did not answer 8 ARP requests from 10.1.0.2 on port "left"' in \
        gen_in(namespace, *addresses, "left=10.1.0.9")["diagnosis"]
    router.ip("link set right mtu 1500")
    assert "handshakes pass, but no good data came back" in \
        gen_in(namespace, *addresses, "left=10.1.0.1", "--payload", 4096)["diagnosis"]


def test_two_generators_as_the_two_ends(namespace, router):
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


def test_a_scenario_gives_each_port_its_classes(namespace, wires, tmp_path):
    (tmp_path / "s.toml").write_text("""pattern = "ring"
        hosts = 2
        qps = 4
        rounds = 2
        retry_timeout = 2000
        pcp = ["b=5"]
        port = [{name = "a", device = "left", dscp = [3, 4]},
                {name = "b", device = "right", dscp = 26, ecn = "ect1"}]""")
    seen = set()
    with relay(wires, lambda frame, _: (seen.add(frame[15]) or [frame], [])):
        result = gen_in(namespace, "--scenario", tmp_path / "s.toml")
    assert result["passed"] and result["dscp_changed"] == 0
    assert [(qp["dscp"], qp["pcp"]) for qp in result["qps"]] == [(3, 0), (26, 5), (4, 0), (26, 5)]
    assert seen == {3 << 2 | 2, 4 << 2 | 2, 26 << 2 | 1}


def test_a_rate_in_bits_and_bursts(tmp_path):
    gen("--write", tmp_path / "out", *"--no-cm --count 12 --payload 1168 --rate 10Mbit".split(),
        "--burst", 4)
    assert {len(frame) for frame in read_pcap(tmp_path / "out")} == {1250 - 24}
    times = [round(1000 * float(row[0])) for row in tshark(tmp_path / "out", "frame.time_relative")]
    assert times == [0] * 4 + [4] * 4 + [8] * 4
    share = gen("--port", "net_null0", *"--no-cm --count 10 --payload 1168 --rate 0.1%".split())
    assert share["target_pps"] == pytest.approx(1000)  # of the 10 Gbit/s that the port claims


def changed(frame, offset, mask, mends_checksum=True):
    """With the IP checksum and the ICRC made right again."""
    frame = bytearray(frame)
    frame[offset] ^= mask
    if mends_checksum:
        frame[24:26] = struct.pack(">H", checksum(frame[14:24] + frame[26:34]))
    return bytes(frame[:-4]) + icrc(frame[14:-4])


@contextmanager
def relay(wires, harm):
    """`harm(frame, number)` gives what to pass on and what to send back for a client's frame."""
    def work():
        number = 0
        while not done.is_set():
            for near in select([wire.socket for wire in wires], [], [], 0.02)[0]:
                side = [wire.socket for wire in wires].index(near)
                frame = near.recv(65536)
                is_data = bth_offset(frame) and not cm_kind(frame)
                number += bool(is_data)
                onwards, back = harm(frame, number) if is_data else ([frame], [])
                wires[1 - side].send(onwards)
                wires[side].send(back)

    done = threading.Event()
    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


HARMS = [
    ("altered", lambda frame: ([changed(frame, 70, 1)], [])),  # the payload
    ("altered", lambda frame: ([changed(frame, 42, 4)], [])),  # SEND ONLY becomes FIRST
    ("altered", lambda frame: ([changed(frame, 44, 0x80)], [])),  # the P_Key
    ("ecn_cleared", lambda frame: ([changed(frame, 15, 2)], [])),
    ("bad_checksum", lambda frame: ([changed(frame, 24, 1, False)], [])),
    ("misaddressed", lambda frame: ([frame, changed(frame, 33, 8)], [])),
    ("misaddressed", lambda frame: ([frame, changed(frame, 5, 8)], [])),
    ("wrong_port", lambda frame: ([], [frame])),
    ("duplicated", lambda frame: ([frame, frame], []))]
WRONG = {name for name, _ in HARMS} | {"reordered", "damaged"}


@pytest.mark.parametrize("name, harm", HARMS)
def test_a_faulty_relay_is_found_out(name, harm, namespace, wires):
    with relay(wires, lambda frame, number: harm(frame) if number % 10 == 0 else ([frame], [])):
        result = gen_in(namespace, *PORTS, "--count", 50, "--rate", 2000, "--mtu", 1024,
                        "--payload", 1024)
    assert not result["passed"]
    assert {key: result[key] for key in WRONG if result[key]} == {name: 5}


@pytest.mark.parametrize("verb", ["send", "cnp"])
def test_a_duplicate_hides_no_loss(verb, namespace, wires):
    with relay(wires, lambda frame, number: ([frame] * {10: 0, 20: 2}.get(number, 1), [])):
        result = gen_in(namespace, *PORTS, "--count", 50, "--rate", 2000, "--qps", 1, "--op", verb)
    assert (result["lost"], result["duplicated"], result["reordered"]) == (1, 1, 0)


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


def test_marks_new_classes_and_pauses_are_counted_but_are_no_fault(namespace, wires):
    pause = bytes.fromhex("0180c2000001 020000000009 8808 0101 0008").ljust(60, b"\0")
    with relay(wires, lambda frame, _: ([changed(frame, 15, 0x21)], [pause])):
        result = gen_in(namespace, *PORTS, "--count", 50, "--rate", 2000)
    assert result["passed"]
    assert result["ecn_marked"] == result["dscp_changed"] == result["pause_frames"] == 50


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


@pytest.mark.parametrize("text, complaint", [
    ('qps = 4\nrate = "25GBps"', 's.toml:2: --rate: "25GBps" is not'),
    ("\n\ndcsp = 4", 's.toml:3: unknown key "dcsp"; did you mean "dscp"'),
    ('[[port]]\ndevice = "net_null0"\n\nnext_hop = "10.0.0"', "s.toml:4: --next-hop"),
    ('[[port]]\ndevice = "net_null0"\nadresses = []', 's.toml:3: unknown key "adresses"'),
    ('[[port]]\nname = "a"', "s.toml:1: [[port]] has no device"),
    ('[port]\ndevice = "net_null0"', "s.toml:1: write [[port]]"),
    ('op = ["send", "sned"]', 's.toml:1: --op: "sned" is not one of'),
    ('port = "net_null0"\ndscp = "a=3,64"', 's.toml:2: --dscp: "a=3,64" is not a number from 0'),
    ('port = "left=net_null0"\npcp = "lefft=3"', 'nor an address; did you mean "left"'),
    ('port = "net_null0"\ndscp = "10.0.0.1=3"', """no QP's sender is "10.0.0.1\""""),
    ('port = "net_null0"\nqps = 2\ndscp = [3, 4, 5]', "has 3 values, but its QPs take only 2"),
    ("qps = 4", "needs either --write FILE or --port"),
    ('port = "net_null0"\nreliable = true', "needs ports on which frames come back"),
    ('port = "net_null0"\npattern = "incast"\nqps = 9', "must be a multiple"),
    ('port = "net_null0"\naddress = "lefft=10.0.0.1"', 'there is no port "lefft"'),
    ('port = "net_null0"\nworkers = 2\npeer = "10.0.0.1"', "needs an --address")])
def test_a_bad_scenario_gets_a_clear_message(text, complaint, tmp_path):
    (tmp_path / "s.toml").write_text(text)
    result = rocegate("gen", "--scenario", "s.toml", cwd=tmp_path)
    assert result.returncode == 2 and complaint in result.stderr


def test_a_scenario_is_the_same_as_its_flags_which_outrank_it(tmp_path):
    (tmp_path / "s.toml").write_bytes(
        b'\xef\xbb\xbfop = ["SEND", "read"]\r\n\r\nno_cm = true\r\ndscp=9\r\nseed = 3\r\n')
    gen("--scenario", tmp_path / "s.toml", "--seed", 4, "--write", tmp_path / "a")
    gen(*"--op send,read --no-cm --dscp 9 --seed 4 --write".split(), tmp_path / "b")
    assert read_pcap(tmp_path / "a") == read_pcap(tmp_path / "b")


def test_the_scenarios_of_24c9444_still_run(namespace, router, tmp_path):
    samples = ROOT / "test/data/scenarios/24c9444"
    result = gen_in(namespace, "--scenario", samples / "scenario.toml", "--duration", 0.3,
                    "--rate", 2000)
    assert result["reliable"]["completed"] > 0 and len(result["qps"]) == 8
    namespace.add_veth("one", "other")
    result = gen_in(namespace, "--scenario", samples / "incast-scenario.toml", "--port", "one",
                    "--port", "other", "--duration", 1)
    assert len({qp["destination"] for qp in result["qps"]}) == 1 < len(result["qps"])
