"""The control socket, and the commands on top of it."""

import fcntl
import json
import os
import pty
import select
import signal
import stat
import struct
import subprocess
import termios
import time

import pytest

from lab.paths import ROCEGATE
from lab.process import Gateway, Process, wait_until
from support.commands import ask, json_lines, rocegate
from support.frames import DREQ, REJ, REQ, arp, cm_frame, cm_kind, corrupt, mac_of, read_pcap, roce
from support.policies import CLIENT, CM, RIVAL, SERVER
from support.recordings import SOFTROCE, tshark
from support.wires import shake_hands

pytestmark = pytest.mark.threads


@pytest.fixture
def gateway(policy, namespace, wires, tmp_path):
    with Gateway("--policy", policy(keys=CM), "--port", "left", "--port", "right", "--flows",
                 "--audit-log", tmp_path / "log", prefix=namespace.prefix) as running:
        yield running


def test_tables_are_listed_and_filtered(gateway, wires):
    shake_hands(wires)
    [connection] = json_lines(ask(gateway, "connections", "--json", "--endpoint", "client").output)
    assert (connection["state"], connection["service"]) == ("established", 7174)
    assert ask(gateway, "qps", "--qpn", "0x14").output.split() \
        == ["star", "connection", CLIENT, "->", SERVER, "QP", "0x14"]
    assert ask(gateway, "qps", "--address", RIVAL).output == ""
    assert 'did you mean "star"?' in ask(gateway, "qps", "--partition", "stra").error
    assert "3 frames: 3 forwarded" in ask(gateway, "status").output


def test_an_operator_opens_and_closes_a_qp(gateway, wires):
    frame = roce(CLIENT, SERVER, 0x99)
    assert ask(gateway, "add-qp", CLIENT, SERVER, "0x99").returncode == 0
    assert ask(gateway, "add-qp", CLIENT, RIVAL, 5).stdout == "refused: limited_pair\n"
    assert ask(gateway, "reload").returncode == 0
    wires[0].send([roce(RIVAL, SERVER, 0x99), frame])
    assert wires[1].receive(1) == [frame]
    assert [ask(gateway, "remove-qp", CLIENT, SERVER, 0x99).returncode for _ in range(2)] == [0, 1]
    wires[0].send([frame])
    assert wires[1].receive(0) == []
    assert gateway.stop()["dropped"] == {"qp_mismatch": 1, "unknown_qp": 1}


def test_a_reload_revokes_and_a_bad_file_changes_nothing(gateway, wires, policy, tmp_path):
    shake_hands(wires)
    policy(keys="colour = 1")
    refused = ask(gateway, "reload")
    assert refused.returncode == 2
    assert 'unknown key "colour"' in refused.stderr
    assert gateway.status()["connections"] == 1

    policy(client="none")
    gateway.child.send_signal(signal.SIGHUP)
    assert [[cm_kind(frame) for frame in wire.receive(1)] for wire in wires] == [[DREQ], [DREQ]]
    wires[0].send([next(filter(cm_kind, read_pcap(SOFTROCE / "rping-v4.pcap")))])
    assert [cm_kind(frame) for frame in wires[0].receive(1)] == [REJ]
    assert gateway.stop()["qps"] == 0
    first, *others, last = (line["event"] for line in json_lines((tmp_path / "log").read_text()))
    assert (first, last) == ("started", "stopped")
    assert set(others) == {"connected", "policy_refused", "revoked", "disconnected",
                           "policy_reloaded", "refused"}


def test_one_flood_does_not_fill_the_log(gateway, wires, tmp_path):
    for sent in (500, 1000, 1500):  # no more at once than the port's ring holds
        wires[0].send([roce(CLIENT, SERVER, 9)] * 500)
        wait_until(lambda: gateway.status()["received"] == sent, "the frames")
    wires[0].send([roce(RIVAL, SERVER, 9)])
    wait_until(lambda: gateway.status()["received"] == 1501, "the frames")
    gateway.stop()
    senders = [line.get("source_endpoint") for line in json_lines((tmp_path / "log").read_text())]
    assert senders.count("rival") == 1
    assert 10 <= senders.count("client") < 200


def test_events_and_dropped_frames_can_be_followed(gateway, wires, tmp_path):
    control = ["--control", gateway.control]
    with Process([ROCEGATE, "events", *control, "--count", 1]) as events, \
            Process([ROCEGATE, "capture", *control, "--count", 51, tmp_path / "drops"]) as capture:
        events.wait_for("listening")
        capture.wait_for("listening")
        wires[0].send([roce(CLIENT, RIVAL, 7)] * 50 +
                      [corrupt(roce(CLIENT, SERVER, 8, bytes(4096)))])
        events.wait()
        capture.wait()
        assert f"{CLIENT} -> {RIVAL} QP 0x7 reason=limited_pair" in events.output
    assert tshark(tmp_path / "drops", "frame.cap_len", "frame.comment") == \
        [["62", "limited_pair: dropped on port left"]] * 50 + \
        [["4154", "bad_icrc: dropped on port left"]]


@pytest.mark.parametrize("service, shown", [(4420, "service=4420"),
                                            (1 << 40, "service_id=0x0000010001060000")])
def test_a_refusal_names_the_service(service, shown, gateway, wires):
    with Process([ROCEGATE, "events", "--control", gateway.control, "--count", 1]) as events:
        events.wait_for("listening")
        wires[0].send([cm_frame(REQ, CLIENT, RIVAL, 5, qpn=5, service=service)])
        events.wait()
        assert "refused" in events.output and shown in events.output


def test_the_event_for_a_forged_arp_names_the_claim(gateway, wires, policy):
    policy(ports=["left", "right", "left"])
    gateway.ask("reload")
    with Process([ROCEGATE, "events", "--control", gateway.control, "--count", 1]) as events:
        events.wait_for("listening")
        wires[0].send([arp(SERVER, CLIENT, mac_of(7))])
        events.wait()
        assert f"claimed={SERVER}" in events.output
        assert f"source_mac={mac_of(7).hex(':')}" in events.output


def test_monitor_mode_counts_and_forwards(gateway, wires, policy):
    request = next(filter(cm_kind, read_pcap(SOFTROCE / "rping-v4.pcap")))
    frames = [request, roce(CLIENT, RIVAL, 7), roce("203.0.113.1", SERVER, 7)]
    policy(server="limited", top='mode = "monitor"')
    gateway.ask("reload")
    wires[0].send(frames + [corrupt(frames[1])])
    assert (wires[1].receive(3), wires[0].receive(0)) == (frames, [])
    summary = gateway.stop()
    assert summary["would_drop"] == {"unknown_source": 1, "limited_pair": 2}
    assert summary["dropped"] == {"bad_icrc": 1}


@pytest.mark.parametrize("line, complaint", [
    (b"hello", "parse error"), (b'{"command": "status"}', '"version": 1'),
    (b'{"version": 2, "command": "status"}', '"version": 1'), (b"[" * 4000, "parse error"),
    (b'{"version": 1, "command": "dance"}', 'unknown command "dance"'),
    (b'{"version": 1, "command": "add-qp", "qpn": -1}', "qpn must be"),
    (b" " * 5000, "longer than the limit of 4096")], ids=range(7))
def test_a_bad_request_gets_an_error(line, complaint, policy):
    with Gateway("--policy", policy(), "--port",
                 "net_null0,no-rx=1") as idle, idle.connect() as client:
        client.sendall(line + b"\n")
        assert complaint in json.loads(client.makefile().readline())["error"]
        assert idle.status()["role"] == "master"


def test_the_socket_is_the_owners_and_is_not_taken_from_a_running_gateway(policy):
    arguments = ["--policy", policy(), "--port", "net_null0,no-rx=1"]
    with Gateway(*arguments) as first:
        assert stat.S_IMODE(os.stat(first.control).st_mode) == 0o600
        second = ["run", *arguments, "--control", first.control, "--duration", 0]
        assert "another gateway" in rocegate(*second).error
        first.child.kill()
        first.child.wait()
        assert rocegate(*second).returncode == 0
        assert not os.path.exists(first.control)


def test_a_flag_beats_the_environment_which_beats_the_file(policy, tmp_path):
    (tmp_path / "run.toml").write_text(f'control = "{tmp_path}/absent/file"')
    environment = os.environ | {"ROCEGATE_CONTROL": f"{tmp_path}/absent/variable"}
    run = ["run", "--config", tmp_path / "run.toml", "--policy", policy(), "--port", "net_null0"]
    assert "absent/file: cannot listen" in rocegate(*run).error
    pair = [CLIENT, SERVER, 9]
    for command in [run, ["status"], ["top"], ["reload"], ["drain"], ["resume"], ["qps"],
                    ["connections"], ["add-qp", *pair], ["remove-qp", *pair], ["events"],
                    ["capture", "-"]]:
        assert "absent/flag: cannot" in rocegate(*command, "--control", tmp_path / "absent/flag",
                                                 env=environment).error
    for command in [run, ["drain"]]:
        assert "absent/variable: cannot" in rocegate(*command, env=environment).error
    result = rocegate("drain", env=os.environ | {"ROCEGATE_CONTROL": ""})
    assert result.returncode == 2 and "--control is required" in result.stderr


def test_control_characters_in_names_are_shown_escaped(policy, tmp_path):
    odd, escaped = "\x9b\u202e\u2066é", r"\x9b\u202e\u2066é"
    path = tmp_path / f"p\x1b{odd}"
    path.write_text(policy().read_text().replace("star", f"star{odd}").replace("rival", f"r{odd}"))
    with Gateway("--policy", path, "--port", f"in\x1b{odd}=net_null0,no-rx=1") as gateway:
        outputs = [ask(gateway, "add-qp", CLIENT, SERVER, 9), ask(gateway, "qps"),
                   ask(gateway, "status"), rocegate("explain", "--policy", path, RIVAL, SERVER),
                   rocegate("check", path),
                   rocegate("audit", "--policy", path, SOFTROCE / "rping-v4.pcap"),
                   rocegate("status", f"--\x1b{odd}", "--control", gateway.control)]
        as_json = ask(gateway, "status", "--json").output
        path.write_text("colour = 1")
        outputs.append(ask(gateway, "reload"))
        gateway.stop()
        for text in [gateway.log, *(each.stdout + each.stderr for each in outputs)]:
            assert escaped in text and text.replace("\n", "").isprintable(), ascii(text)
    assert as_json.strip().isprintable()
    assert json.loads(as_json)["ports"][0]["name"] == f"in\x1b{odd}"


def test_top_shows_ports_partitions_qps_and_drops(gateway, wires):
    shake_hands(wires)
    terminal, its_end = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    top = subprocess.Popen([ROCEGATE, "top", "--control", gateway.control], stdin=its_end,
                           stdout=its_end, env=os.environ | {"TERM": "vt100"})
    screen = b""
    wanted = [b"right", b"star", b"QP 0x14", b"limited_pair", b"FLOWS"]
    deadline = time.monotonic() + 20
    while not all(word in screen for word in wanted) and time.monotonic() < deadline:
        wires[0].send([roce(CLIENT, SERVER, 0x14), roce(CLIENT, RIVAL, 7)])
        if select.select([terminal], [], [], 0.1)[0]:
            screen += os.read(terminal, 65536)
    os.write(terminal, b"q")
    assert top.wait(20) == 0
    assert [word for word in wanted if word in screen] == wanted


def test_a_request_that_had_no_way_out_is_not_cancelled_at_the_other_port(gateway, wires, policy):
    policy(keys=CM, ports=["left"] * 3)
    gateway.ask("reload")
    wires[0].send([cm_frame(REQ, CLIENT, SERVER, 5, qpn=5, service=7174)])
    wait_until(lambda: gateway.status()["dropped"] == {"no_route": 1}, "the drop")
    assert gateway.status()["connections"] == 1
    policy(keys=CM, ports=["left"] * 3, client="none")
    gateway.ask("reload")
    wait_until(lambda: gateway.status()["disconnecting"] == 0, "the end of the teardown")
    assert gateway.status()["connections"] == 0
    assert wires[1].receive(0) == []
