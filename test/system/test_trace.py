"""trace and capture, and the filters that they share with events."""

import json
import re
import signal
from contextlib import ExitStack

import pytest

from lab.paths import ROCEGATE
from lab.process import Gateway, Process, wait_until
from support.commands import ask, gen
from support.frames import (arp, corrupt, gre, mac_of, read_pcap, roce, routed, tagged, udp,
                            with_macs)
from support.memif import gateway_on_memif
from support.policies import CLIENT, CM, RIVAL, SERVER, policy_text
from support.recordings import tshark
from support.routers import A, B, TWIN_MACS
from support.streams import following, stages_of
from support.wires import connect

pytestmark = pytest.mark.threads


def pairs(path, namespace, *options):
    return Gateway("--policy", path, "--port", "left", "--port", "right", *options,
                   prefix=namespace.prefix)


def test_a_trace_follows_a_connection_from_its_handshake_into_the_cache(policy, namespace, wires):
    with pairs(policy(keys=CM + 'rate = "2.5Gbit"'), namespace) as gateway:
        with following(gateway, "trace", 202, "qpn", 9) as traced:
            connect(wires, 8)
            connect(wires, 9)
            wires[0].send(roce(CLIENT, SERVER, 9, psn=psn) for psn in range(200))
            assert len(wires[1].receive(200)) == 200
        hits = gateway.status()["flow_cache"]["hits"]
    handshake = [frame for frame in traced if "cm" in frame]
    assert [(frame["cm"], frame["egress_ports"]) for frame in handshake] \
        == [("REQ", ["right"]), ("REP", ["left"])]
    data = [frame for frame in traced if "cm" not in frame]
    assert [frame["psn"] for frame in data] == list(range(200))
    cached = [frame for frame in data if frame["flow_cache"] == "hit"]
    assert data[0]["flow_cache"] == "miss" and len(cached) == hits
    assert stages_of(cached[0]) == {
        "receive": "62 bytes by port left, MAC 02:00:00:00:00:01", "flow cache": "hit",
        "parse": f"RoCEv2 opcode 0x04, QP 0x9, PSN {cached[0]['psn']}, P_Key 0xffff",
        "ICRC": "good",
        "endpoints": f"{CLIENT} is client; {SERVER} is server",
        "partition": "star (0x0010), with a limited key", "entry": "connection, in star",
        "rate": "2.5Gbit for partition star (both ways together)",
        "way out": "port right, MAC 02:00:00:00:00:02"}


def test_a_trace_ends_at_the_stage_that_refuses(policy, namespace, wires):
    cases = [
        (roce(CLIENT, SERVER, 9)[:-2], "truncated", "parse", ""),
        (corrupt(roce(CLIENT, SERVER, 9)), "bad_icrc", "ICRC", ""),
        (roce("203.0.113.1", SERVER, 9), "unknown_source", "endpoints", "is in no endpoint"),
        (roce(SERVER, CLIENT, 9), "spoofed_source", "endpoints", "server is bound to port right"),
        (arp(SERVER, CLIENT, mac_of(7)), "spoofed_source", "endpoints", "server is bound to"),
        (roce(CLIENT, RIVAL, 9), "limited_pair", "partition", ""),
        (roce(CLIENT, SERVER, 7), "unknown_qp", "entry", "none"),
        (roce(RIVAL, SERVER, 9), "qp_mismatch", "entry", f"set up for {CLIENT} (connection")]
    with pairs(policy(keys=CM, ports=["left", "right", "left"]), namespace) as gateway:
        connect(wires, 9)
        with following(gateway, "trace", len(cases)) as traced:
            wires[0].send(case[0] for case in cases)
    for frame, (_, reason, stage, words) in zip(traced, cases):
        last = frame["stages"][-1]
        assert (frame["verdict"], frame["reason"], last["stage"]) == ("drop", reason, stage)
        assert reason in last["text"] and words in last["text"]


FILTERS = [(("endpoint", "rival"), [3, 5]), (("tenant", "blue"), [6]),
           (("partition", "blue"), [6]), (("address", "192.0.2.2/31"), [2, 3, 4, 5]),
           (("qpn", 4), [4]), (("port", "right", "verdict", "drop"), [4]),
           (("verdict", "limited_pair,unknown_qp", "endpoint", "server"), [2, 4, 5])]


@pytest.mark.parametrize("command", ["trace", "capture", "events"])
def test_the_three_commands_filter_alike(command, namespace, wires, tmp_path):
    folder = tmp_path / "policy"
    folder.mkdir()
    (folder / "base.toml").write_text(policy_text(keys=CM) + """[[grant]]
        addresses = "10.0.0.0/8"
        pkeys = "0x100-0x200" """)
    (folder / "blue.toml").write_text("""endpoint = [{name = "b", addresses = ["10.0.0.0/24"]}]
        partition = [{name = "blue", full = ["b"], qps = "cm"}]""")
    with pairs(folder, namespace) as gateway, ExitStack() as streams:
        found = [streams.enter_context(following(gateway, command, 2 * len(qpns), *options))
                 for options, qpns in FILTERS]
        # The second round shows that nothing else of the first has matched.
        for turn in (1, 2):
            wires[0].send([roce(CLIENT, SERVER, 2), roce(CLIENT, RIVAL, 3)])
            wait_until(lambda: gateway.status()["received"] == 5 * turn - 3, "the frames")
            wires[1].send([roce(SERVER, CLIENT, 4)])
            wait_until(lambda: gateway.status()["received"] == 5 * turn - 2, "the frame")
            wires[0].send([roce(RIVAL, SERVER, 5), roce("10.0.0.1", "10.0.0.2", 6)])
    assert [[item["qpn"] for item in items] for items in found] == [2 * qpns for _, qpns in FILTERS]


def test_a_router_captures_both_directions_as_they_were_received(router, tmp_path):
    frames = [with_macs(roce(A, B, 9, bytes(range(200)) * 20), TWIN_MACS["left"]),
              with_macs(tagged(roce(B, A, 8, bytes(range(100))), 0x6000), TWIN_MACS["right"])]
    with router.running() as gateway:
        router.pin((A, "left"))
        with Process([ROCEGATE, "capture", "--control", gateway.control, "--verdict", "all",
                      "--partition", "star", "--count", 2, tmp_path / "both"]) as capture, \
                following(gateway, "trace", 2, "partition", "star") as traced:
            capture.wait_for("listening")
            router.wires["left"].send(frames[:1])
            wait_until(lambda: B in router.ip("neighbour"), "the request for the neighbour")
            router.pin((B, "right"))
            assert router.wires["right"].receive(1) \
                == [routed(frames[0], mac_of(2), TWIN_MACS["right"])]
            router.wires["right"].send(frames[1:])
            capture.wait()
    assert stages_of(traced[0])["way out"] \
        == "port right, MAC 02:00:00:00:00:02, after waiting for that neighbour"
    assert tshark(tmp_path / "both", "frame.comment",
                  options=["-F", "pcap", "-w", tmp_path / "both.pcap", "-P"]) \
        == [["forwarded from port left"], ["forwarded from port right"]]
    assert read_pcap(tmp_path / "both.pcap") == frames


def test_a_bridge_traces_what_its_ports_refuse(policy, namespace, wires):
    namespace.ip("link set right mtu 1500")
    fits, too_long = (roce(CLIENT, SERVER, 9, bytes(size)) for size in (1456, 1480))
    with pairs(policy(ports=["left", "right", "left"]), namespace, "--forwarding", "bridge",
               "--access", "left=10", "--access", "right=10") as gateway:
        with following(gateway, "trace", 4) as traced:
            wires[0].send([tagged(fits, 11), fits, too_long, roce(CLIENT, RIVAL, 9)])
        assert wires[1].receive(1) == [fits]
        assert gateway.stop()["dropped"] == {"wrong_vlan": 1, "oversize": 1, "limited_pair": 1}
    assert [(frame["reason"], frame["stages"][-1]["stage"]) for frame in traced] == [
        ("wrong_vlan", "receive"), (None, "way out"), ("oversize", "way out"),
        ("limited_pair", "partition")]


def test_a_trace_tells_of_delays_and_of_monitor_mode(policy, namespace, wires):
    with pairs(policy(keys='rate = "1Mbit"'), namespace) as gateway:
        with following(gateway, "trace", 60) as traced:
            wires[0].send(roce(CLIENT, SERVER, 9, bytes(4096), psn=psn) for psn in range(60))
        summary = gateway.status()
        assert sorted(frame["psn"] for frame in traced) == list(range(60))
        assert any(stages_of(frame)["rate"].endswith("; delayed") for frame in traced)
        assert sum(frame["reason"] == "over_rate" for frame in traced) \
            == summary["dropped"]["over_rate"]
        policy(top='mode = "monitor"')
        gateway.ask("reload")
        with following(gateway, "trace", 1, "verdict", "forward") as traced:
            wires[0].send([roce(CLIENT, RIVAL, 9)])
    assert (traced[0]["verdict"], traced[0]["reason"]) == ("forward", "limited_pair")
    assert "only monitor mode" in stages_of(traced[0])["way out"]


def test_the_command_prints_stages_and_names_what_is_wrong(policy, namespace, wires, tmp_path):
    with pairs(policy(), namespace) as gateway:
        with Process([ROCEGATE, "trace", "--control", gateway.control, "--count", 1]) as trace:
            trace.wait_for("listening")
            wires[0].send([roce(CLIENT, SERVER, 9)] * 3)
            trace.wait()
            assert trace.output.count("  entry        none yet, so one is learned") == 1
        result = ask(gateway, "trace", "--endpoint", "clinet", "--duration", 0.3)
        assert 'no endpoint "clinet" now; did you mean "client"?' in result.stderr
        assert "no frame matched" in result.stderr
        (tmp_path / "earlier").write_text("kept")
        for option, value, words in [("--verdict", "bad_crc", 'did you mean "bad_icrc"?'),
                                     ("--address", "host", "not an IP address"),
                                     ("--qpn", "0x1000000", "from 1 to 16777215"),
                                     ("--tenant", "", "empty")]:
            result = ask(gateway, "capture", option, value, tmp_path / "earlier")
            assert result.returncode == 2 and words in result.stderr
        assert (tmp_path / "earlier").read_text() == "kept"


def test_only_eight_traces_run_at_once(policy):
    with Gateway("--policy", policy(), "--port", "net_null0,no-rx=1") as gateway:
        with ExitStack() as streams:
            for _ in range(8):
                streams.enter_context(following(gateway, "trace", 0))
            assert "which is the limit" in ask(gateway, "trace").error
        wait_until(lambda: ask(gateway, "trace", "--duration", 0.1).returncode == 0, "room")


def test_a_trace_under_load_loses_no_traffic_and_counts_what_it_leaves_out(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path) as (gateway, ports):
        with gateway.connect() as client, client.makefile() as lines:
            client.sendall(b'{"version": 1, "command": "capture", "verdict": "all"}\n')
            next(lines)
            assert gen("--policy", path, *ports, "--no-cm", "--payload", 4096, "--count",
                       20000)["passed"]
            seen, missed, total = 0, 0, gateway.status()["received"]
            while seen + missed < total:
                item = json.loads(next(lines))["item"]
                missed += item.get("count", 0)
                seen += "frame" in item
    assert seen + missed == total and seen > 3000 and missed > 0


def test_an_interrupted_capture_accounts_for_every_frame(policy, namespace, wires, tmp_path):
    with pairs(policy(), namespace) as gateway, \
            Process([ROCEGATE, "capture", "--control", gateway.control, "--verdict", "all",
                     tmp_path / "all"]) as capture:
        capture.wait_for("listening")
        capture.child.send_signal(signal.SIGSTOP)
        wires[0].send([roce(CLIENT, SERVER, 9, bytes(1024))] * 500)
        assert len(wires[1].receive(500)) == 500
        capture.child.send_signal(signal.SIGINT)
        capture.child.send_signal(signal.SIGCONT)
        capture.wait()
        assert sum(map(int, re.findall(r"^(\d+) frames", capture.log, re.M))) == 500


def test_one_tenants_drops_do_not_crowd_out_anothers(policy, namespace, wires):
    with pairs(policy(), namespace) as gateway, gateway.connect() as client, \
            client.makefile() as lines:
        client.sendall(b'{"version": 1, "command": "capture"}\n')
        next(lines)
        for turn in range(1, 16):
            wires[0].send([udp(CLIENT, RIVAL, 53)] * 200 + [udp(RIVAL, CLIENT, 53)])
            wait_until(lambda: gateway.status()["received"] == 201 * turn, "the frames")
        items = []
        while sum(item.get("count", 1) for item in items) < 201 * 15:
            items.append(json.loads(next(lines))["item"])
    assert [item.get("source") for item in items].count(RIVAL) == 15


def test_a_tap_does_not_make_up_what_the_mirror_has_cut(policy, namespace, wires, tmp_path):
    frame = roce(CLIENT, SERVER, 9, bytes(range(200)))
    with pairs(policy(), namespace, "--forwarding", "tap") as gateway, \
            Process([ROCEGATE, "capture", "--control", gateway.control, "--verdict", "all",
                     "--count", 2, tmp_path / "cut"]) as capture:
        capture.wait_for("listening")
        with following(gateway, "trace", 2) as traced:
            wires[0].send([gre(frame[:128], 0x88be), gre(frame, 0x88be)])
        capture.wait()
    assert [stages_of(each)["ICRC"] for each in traced] \
        == ["not checked, since the mirror has kept only 128 bytes", "good"]
    assert tshark(tmp_path / "cut", "frame.cap_len", "frame.len") == [["128", "258"], ["258"] * 2]
