"""rocegate flows, on captures."""

import os
import shutil
import subprocess
from collections import Counter
from html import unescape

import pytest

from lab.paths import ROOT
from support.commands import flows, kinds_in, rocegate
from support.frames import (REJ, bth_offset, cm_frame, corrupt, ethernet, mac_of, read_pcap, roce,
                            tagged, vxlan, write_pcap)
from support.policies import CLIENT, RIVAL, SERVER
from support.rc_frames import (ACCESS, ACK, CNP, RNR, SEQUENCE, WRAP, ack, handshake, read, row_of,
                               send)
from support.recordings import PUBLIC, SOFTROCE, needs_public, read_index, tshark

CASES = ROOT / "test" / "data" / "cases"
TUNNEL_ENDS = "203.0.113.1", "203.0.113.2"


@pytest.fixture
def analyse(tmp_path):
    def run(frames, *options, step=100):
        return flows(write_pcap(tmp_path / "in", frames, step=step), *options)
    return run


@pytest.mark.parametrize("first", [100, WRAP - 2])
@pytest.mark.parametrize("story, gaps, retransmitted, kinds", [
    ("0 1 2 a2", 0, 0, ""),
    ("0 2 3 n1 1 2 3 a3", 1, 3, "loss_before"),
    ("0 1 2 3 n1 1 2 3 a3", 0, 3, "loss_after"),
    ("0 a0 1 2 1 2 a2", 0, 2, "loss_after"),
    ("0 2 3 n1 1 3 n2 2 3 a3", 1, 4, "loss_before"),
    ("0 3 4 a4", 1, 0, "capture_gaps"),
    ("0 3 5", 2, 0, "gaps"),
    ("0 1 r0 0 1 r0 0 1 a1", 0, 4, "no_receive_buffers"),
    ("0 1 n1", 0, 0, "loss")])
def test_loss_is_placed(story, gaps, retransmitted, kinds, first, analyse):
    """A number is a request; a, n and r are an ACK, a NAK and an RNR NAK."""
    syndromes = {"a": ACK, "n": SEQUENCE, "r": RNR}
    rows = analyse([ack(first + int(word[1:]), syndromes[word[0]]) if word[0] in syndromes
                    else send(first + int(word)) for word in story.split()])
    row = row_of(rows)
    assert (row["gaps"], row["retransmitted"], kinds_in(rows)) == \
        (gaps, retransmitted, {*kinds.split()})
    assert row["messages"] == len({word for word in story.split() if word.isdigit()})
    assert sum(each["naks"] for each in rows) == story.count("n")
    assert sum(each["rnr_naks"] for each in rows) == story.count("r")


def test_lost_answers_are_charged_to_their_own_direction(analyse):
    rows = analyse([send(0), ack(0), send(0), ack(0)])
    assert [(row["lost_before"], row["lost_after"]) for row in rows] == [(0, 0), (0, 1)]
    first, last = ack(0, opcode=13, size=256), ack(2, opcode=15, size=9)
    rows = analyse([read(0, 521), first, last, read(1, 265)])
    assert [(row["lost_before"], row["retransmitted"]) for row in rows] == [(0, 1), (1, 0)]


def test_a_read_takes_as_many_psns_as_the_mtu_makes_of_it(analyse):
    for mtu in (256, 1024, 4096):
        psns = -(-10000 // mtu)
        assert row_of(analyse([read(-3, 10000), read(psns - 3, 0), send(psns - 2)]))["gaps"] == 0
    assert row_of(analyse([read(0, 10000), send(11)]))["gaps"] == 1
    # Once a response has shown the MTU, no other will do.
    assert row_of(analyse([read(0, 10000), ack(0, opcode=13, size=4096), send(10)]))["gaps"] == 1
    row = row_of(analyse([read(0, 2**30), send(2**20)]))
    assert (row["gaps"], row["connections"], row["message_bytes"]) == (0, 1, 2**30 + 8)


def test_a_reused_qp_number_is_a_new_connection(analyse):
    old = [send(500), send(501), ack(501)]
    for frames, step in [([*handshake(1), *old, *handshake(2), send(400), ack(400)], 100),
                         ([*old, send(9_000_000), ack(9_000_000)], 100),
                         ([*old, *old], 1_100_000)]:
        rows = analyse(frames, step=step)
        row = row_of(rows)
        assert (row["connections"], row["gaps"], row["retransmitted"], row["peer_qpn"]) == \
            (2, 0, 0, 6)
        assert not kinds_in(rows)


def test_directions_are_paired_only_where_the_psns_allow(analyse):
    rows = analyse([send(10), send(900, qpn=7), send(900, qpn=8), ack(10), ack(900, qpn=9)])
    assert [row["peer_qpn"] for row in rows] == [6, None, None, 5, None]
    assert rows[0]["ack_time_us"] == {"samples": 1, "min": 300, "mean": 300, "max": 300}


def test_messages_rates_and_classes(analyse):
    frames = [send(0, 256, 0, tos=0x6a), send(1, 256, 1, tos=0x6b), send(2, 7, 2, tos=0x6a),
              send(3, 1, tos=0x6a), CNP]
    rows = analyse(frames, step=1000)
    size = sum(map(len, frames[:4]))
    assert rows[0] | {"findings": 0} == rows[0] | {
        "frames": 4, "bytes": size, "messages": 2, "message_bytes": 520, "mtu": 256, "dscp": [26],
        "message_size": {"samples": 2, "min": 1, "mean": 260, "max": 519}, "ecn_marked": 1,
        "seconds": 0.003, "bps": pytest.approx(8 * size / 0.003), "findings": 0}
    assert (rows[1]["cnps"], kinds_in(rows)) == (1, {"congestion"})


@pytest.mark.parametrize("kinds, frames", [
    ("congestion marks_without_cnps", [send(0, tos=3), ack(0)]),
    ("congestion", [send(0, tos=3)]),
    ("wrong_class", [send(0, qpn=5, tos=0x68), send(0, qpn=7, tos=0x68), send(0, source=RIVAL)]),
    ("", [send(0, qpn=qpn, tos=qpn % 2 * 0x68) for qpn in range(4, 8)]),
    ("mtu_mismatch", [*handshake(1), send(0, 4096, 0)]),
    ("mtu_mismatch", [send(0, 4096, 0), ack(0), roce(SERVER, CLIENT, 6, bytes(1024), 0)]),
    ("mtu_mismatch peer_silent", [send(0), ack(0), *[send(1, 4096)] * 4]),
    ("", [send(0, 4096, qpn=qpn, tos=0x68) for qpn in (5, 7)] + [send(0, qpn=8, tos=0xc0)]),
    ("unanswered_handshake", handshake(1)[:1] * 3),
    ("", handshake(1)[:1] * 3 + handshake(1)[1:]),
    ("", handshake(1)[::2]),
    ("refused_handshake", [handshake(1)[0], cm_frame(REJ, SERVER, CLIENT, 0, 1)]),
    ("access_error", [send(0), ack(0, ACCESS)]),
    ("repeated_access_errors", [ack(0, ACCESS, qpn) for qpn in (6, 7, 8)]),
    ("damage", [corrupt(send(0))])])
def test_conclusions(kinds, frames, analyse):
    assert kinds_in(analyse(frames)) == {*kinds.split()}


def test_a_mirror_that_doubles_frames_is_not_taken_for_loss(analyse):
    frames = [*handshake(1), send(0), send(1), ack(1)]
    assert kinds_in(analyse([each for each in frames for _ in "12"], step=2)) == {"copies"}


@pytest.mark.parametrize("row", read_index(CASES), ids=lambda row: row["file"])
def test_each_known_case_gets_just_its_true_conclusions(row):
    capture = CASES / row["file"]
    assert kinds_in(flows("--decapsulate", capture)) == {*row["conclusions"].split()} - {"-"}
    words = {"rnr-from-psn-0.pcap": ["655 ms"], "control-class.pcap": ["is healthy"],
             "pause-storm.pcap": ["02:00:cb:00:71:63", "priority 3"]}.get(row["file"], [])
    report = rocegate("flows", capture).output
    assert all(each in report for each in words), report


def test_pauses_are_named_even_if_nothing_else_passes(tmp_path):
    pause = ethernet(bytes.fromhex("0180c2000001"), mac_of(9), b"\0\1\xff\xff", 0x8808)
    capture = write_pcap(tmp_path / "in", [pause] * 3, step=100)
    assert kinds_in(flows(capture)) == {"pause"}
    assert "02:00:00:00:00:09 holds its link back: it sent 3 pause frames in 200 µs for every " \
        "priority (802.3x)." in rocegate("flows", capture).output


def test_a_brief_pause_is_charged_to_no_flow(analyse):
    pause = ethernet(bytes.fromhex("0180c2000001"), mac_of(9), b"\1\1\0\1\0\1", 0x8808)
    [row] = analyse([send(0), pause, ack(0)], "--unhealthy")
    assert row["frames"] == 0 and "only 64 bytes" in row["findings"][0]["evidence"]


@pytest.mark.parametrize("lag", [1, 9, 25, 41])
def test_without_ip_ids_a_handshake_shows_copies_at_any_distance(lag, analyse):
    frames = list(filter(bth_offset, read_pcap(SOFTROCE / "rping-v6.pcap")))
    both = sorted((i + delay, frame) for i, frame in enumerate(frames) for delay in (0, lag))
    rows = analyse([frame for _, frame in both])
    assert kinds_in(rows) == {"copies"} and sum(row["frames"] for row in rows) == len(frames)


def test_copies_are_no_fault_and_rows_name_their_vlan(tmp_path):
    frames = [tagged(frame, 7) for frame in (send(0), send(1), ack(1))]
    files = [write_pcap(tmp_path / name, frames, step=100) for name in "ab"]
    assert flows("--unhealthy", *files) == []
    report = rocegate("flows", *files).output
    assert "QP 0x5 VLAN 7" in report and report.endswith("The traffic is healthy.\n")


def test_one_direction_alone_is_not_called_healthy(tmp_path):
    report = rocegate("flows", write_pcap(tmp_path / "in", [send(0), send(1)], step=100)).output
    assert "healthy" not in report and f"one direction only, as from {CLIENT}" in report


def test_a_tunnel_that_drops_the_class_is_named(analyse):
    [row] = analyse([vxlan(send(0, tos=0x68), 5, *TUNNEL_ENDS)], "--decapsulate")
    assert (row["dscp"], kinds_in([row])) == ([0, 26], {"wrong_class"})


def test_two_hosts_captures_say_that_the_loss_is_between_them(tmp_path):
    sent = [send(0), ack(0), send(1), send(2), ack(1, SEQUENCE), send(1), send(2), ack(2)]
    files = [write_pcap(tmp_path / "receiver", sent[:2] + sent[3:], step=90),
             write_pcap(tmp_path / "sender", sent, step=100)]
    rows = flows(*files)
    assert kinds_in(rows) == {"copies", "loss"} and row_of(rows)["frames"] == 5
    assert f"lost between {files[1]} and {files[0]}" in rocegate("flows", *files).output


def test_a_summary_quotes_its_worst_flow(tmp_path):
    frames = [send(psn, qpn=qpn, tos=3) for qpn, count in [(5, 1), (7, 9), (8, 2)]
              for psn in range(count)]
    last = rocegate("flows", write_pcap(tmp_path / "in", frames, step=100)).output.splitlines()[-1]
    assert "9 of 9 frames" in last and last.endswith("(QP 0x7, the worst of 3)")


def test_frames_that_were_not_read_are_never_called_healthy(tmp_path):
    capture = write_pcap(tmp_path / "in", [send(0), ack(0), vxlan(send(1), 5, *TUNNEL_ENDS)],
                         step=100)
    report = rocegate("flows", capture).output
    assert "healthy" not in report and "1 frame that was not analysed" in report


@pytest.mark.parametrize("row", read_index(SOFTROCE), ids=lambda row: row["file"])
def test_recordings_of_healthy_hosts_are_called_healthy(row):
    rows = flows(SOFTROCE / row["file"])
    assert sum(each["frames"] for each in rows) == int(row["roce_frames"])
    is_refused = row["file"] == "rej-no-listener.pcap"
    assert kinds_in(rows) == ({"refused_handshake"} if is_refused else set())
    last_line = rocegate("flows", SOFTROCE / row["file"]).output.splitlines()[-1]
    assert (last_line == "The traffic is healthy.") != is_refused


@needs_public
@pytest.mark.parametrize("name", ["mlx-32qp-psn-gaps", "mlx-rocev1-and-v2", "mlx-nvmeof-midstream",
                                  "mlx-uc-ud-truncated", "mlx-rc-sport-rewritten", "rxe-nccl-ring"])
def test_gaps_agree_with_tsharks_psns(name):
    capture = PUBLIC / "captures" / f"{name}.pcap"
    expected, gaps, repeats = {}, Counter(), Counter()
    fields = [f"infiniband.{each}" for each in ("bth.destqp", "bth.opcode", "bth.psn",
                                                "reth.dmalen")]
    for source, target, *numbers in tshark(capture, "ip.src", "ip.dst", *fields):
        qpn, opcode, psn, length = (int(each or "0", 0) for each in numbers)
        if not source or qpn < 2 or opcode >= 0x40 or 13 <= opcode <= 18:
            continue
        key = source, target, qpn
        ahead = (psn - expected.get(key, psn)) % WRAP
        gaps[key] += 0 < ahead < WRAP / 2
        repeats[key] += ahead >= WRAP / 2
        if ahead < WRAP / 2:
            expected[key] = psn + (-(-length // 1024) if opcode == 12 else 1)
    rows = {(row["source"], row["destination"], row["qpn"]): row for row in flows(capture)}
    assert expected and {key: (rows[key]["gaps"], rows[key]["retransmitted"]) for key in expected} \
        == {key: (gaps[key], repeats[key]) for key in expected}
    print(name, "has", gaps.total(), "gaps;", end=" ")


def test_sorting_filtering_and_sums(analyse, policy):
    frames = [send(0, 100), send(0, qpn=7), send(2, qpn=7), send(0, 999, source=RIVAL), ack(0),
              roce("10.0.0.9", SERVER, 5)]

    def column(key, *options):
        return [row[key] for row in analyse(frames, "--policy", policy(), *options)]
    assert column("source", "--sort", "bytes")[:2] == [RIVAL, CLIENT]
    assert column("qpn", "--unhealthy") == [7] and column("frames", "--qpn", 7) == [2]
    assert column("source", "--endpoint", "rival") == column("source", "--address", RIVAL) == \
        [RIVAL]
    assert column("partition") == ["star"] * 4 + [None]
    assert len(column("qpn", "--partition", "star")) == 4
    assert dict(zip(column("endpoint", "--by", "endpoint"),
                    column("frames", "--by", "endpoint"))) == \
        {"client": 3, "rival": 1, "server": 1, "10.0.0.9": 1}
    assert column("gaps", "--by", "partition") == [1, 0]


@pytest.mark.plain_build
def test_the_report_in_a_browser_keeps_names_as_text(policy, tmp_path):
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("it needs chromium, which devtools/setup --tests installs")
    name = "</td><script>document.title='taken'</script><img src=x onerror=alert(1)>"
    path = policy()
    path.write_text(path.read_text().replace('"client"', f'"{name}"').replace("'client'",
                                                                              f'"{name}"'))
    capture = write_pcap(tmp_path / "in", [send(0), send(2, tos=3), ack(1, SEQUENCE), send(1)],
                         step=900)
    rocegate("flows", capture, "--policy", path, "--by", "endpoint", "--html",
             tmp_path / "out.html")
    flags = \
        """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
        --disable-component-update --disable-sync""".split() + ["--no-sandbox"] * (os.geteuid()
                                                                                   == 0)
    page = subprocess.run([browser, *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom",
                           (tmp_path / "out.html").as_uri()], capture_output=True, text=True,
                          timeout=120).stdout
    assert "<title>rocegate flows</title>" in page and "lost before this point" in page
    assert "<script" not in page and "<img" not in page and "http" not in page
    assert unescape(page).count(name) == 3  # a row and a column of the matrix, and the sum
    assert page.count("<svg") == 3
