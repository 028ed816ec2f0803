import random
import struct
import subprocess
from collections import Counter

import pytest

from support.commands import audit, json_lines, rocegate
from support.frames import bth_offset, corrupt, read_pcap, roce, write_pcap
from support.policies import CLIENT, RIVAL, SERVER
from support.recordings import PUBLIC, SOFTROCE, needs_public, read_index, tshark

each_recording = pytest.mark.parametrize("row", read_index(SOFTROCE), ids=lambda row: row["file"])
GROUP = 'groups = ["233.252.0.1"]\n'


def is_tcp(frame):
    return frame[12:14] == b"\x08\x00" and frame[23] == 6


@each_recording
def test_members_lose_no_frame(row, policy):
    lines = audit("--policy", policy(client="full", keys=GROUP), SOFTROCE / row["file"])
    assert [line["verdict"] for line in lines] == ["forward"] * int(row["frames"])
    assert [line["partition"] for line in lines if line["roce"]] \
        == ["star"] * int(row["roce_frames"])


@each_recording
def test_qps_cm_passes_exactly_what_had_a_handshake(row, policy):
    lines = audit("--policy", policy(keys='qps = "cm"'), SOFTROCE / row["file"])
    shook_hands = row["REQ"] != "0" or row["SIDR_REQ"] != "0"
    dropped = sum(line["verdict"] == "drop" for line in lines)
    assert dropped == (0 if shook_hands else int(row["roce_frames"]))


@each_recording
def test_limited_members_get_neither_roce_nor_tcp_through(row, policy):
    capture = SOFTROCE / row["file"]
    lines = audit("--policy", policy(server="limited", keys=GROUP), capture)
    expected = ["limited_pair" if bth_offset(frame) or is_tcp(frame) else None
                for frame in read_pcap(capture)]
    assert [line["reason"] for line in lines] == expected


@needs_public
def test_hardware_captures_give_the_counts_of_their_index():
    for row in read_index(PUBLIC / "captures"):
        lines = audit(PUBLIC / "captures" / row["file"])
        counts = Counter(line["reason"] or ("good" if line["roce"] else "other") for line in lines)
        del counts["other"]
        expected = Counter(good=int(row["icrc_good"]), bad_icrc=int(row["icrc_bad"]),
                           truncated=int(row["icrc_cut_off"]), rocev1=int(row["rocev1_frames"]))
        assert counts == expected, row["file"]


def test_fields_agree_with_tshark():
    capture = SOFTROCE / "rping-v6.pcap"
    theirs = tshark(capture, *(f"infiniband.bth.{name}" for name in ("opcode", "destqp", "psn")))
    assert [[line["opcode"], line["qpn"], line["psn"]] for line in audit(capture) if line["roce"]] \
        == [[int(field, 0) for field in fields] for fields in theirs if fields[0]]


def test_pcapng_on_standard_input(tmp_path):
    capture = SOFTROCE / "rping-v4.pcap"
    subprocess.run(["editcap", "-F", "pcapng", capture, tmp_path / "ng"], check=True)
    with open(tmp_path / "ng") as file:
        assert json_lines(rocegate("audit", "--json", "-", stdin=file).stdout) == audit(capture)


@pytest.mark.parametrize("link_type", [113, 276])
def test_linux_cooked_captures(link_type, tmp_path):
    def cook(frame):
        address = frame[6:12] + bytes(2)
        if link_type == 113:
            return struct.pack(">HHH", 0, 1, 6) + address + frame[12:]
        return frame[12:14] + struct.pack(">HIHBB", 0, 1, 1, 0, 6) + address + frame[14:]
    good = roce(CLIENT, SERVER, 9)
    capture = write_pcap(tmp_path / "cooked", [cook(good), cook(corrupt(good)), b"\0"], link_type)
    assert [line["reason"] for line in audit(capture)] == [None, "bad_icrc", "malformed"]


def test_a_bad_icrc_is_shown_beside_the_right_one(tmp_path):
    good = roce(CLIENT, SERVER, 9)
    right = int.from_bytes(good[-4:], "little")
    result = rocegate("audit", write_pcap(tmp_path / "in", [corrupt(good)]))
    assert f"found {right ^ 1 << 24:#010x}, expected {right:#010x}" in result.stdout


def test_wireshark_shows_dropped_frames_with_their_reasons(policy, tmp_path):
    frames = [roce(CLIENT, SERVER, 9), roce(CLIENT, RIVAL, 7), corrupt(roce(CLIENT, SERVER, 8))]
    audit("--policy", policy(), write_pcap(tmp_path / "in", frames), "--dropped", tmp_path / "out")
    rows = tshark(tmp_path / "out", "infiniband.bth.destqp", "frame.comment")
    assert [(int(qpn, 0), comment.split(":")[0]) for qpn, comment in rows] \
        == [(7, "limited_pair"), (8, "bad_icrc")]


def test_the_summary_names_connections_and_partitions(policy):
    result = rocegate("audit", "--policy", policy(), SOFTROCE / "rping-v4.pcap")
    assert "43 frames: 43 forwarded, 0 dropped" in result.stdout
    assert f"{CLIENT} QP 0x11 -> {SERVER} QP 0x14, port 7174, in star: closed" in result.stdout


def test_a_capture_cut_off_is_judged_as_far_as_it_goes(tmp_path):
    (tmp_path / "cut").write_bytes((SOFTROCE / "rping-v4.pcap").read_bytes()[:-5])
    result = rocegate("audit", "--json", tmp_path / "cut")
    assert (result.returncode, len(json_lines(result.stdout))) == (2, 42)
    assert "cut: frame 43: truncated" in result.stderr


def test_damaged_frames_are_all_judged(policy, tmp_path):
    chance = random.Random(1)
    frames = []
    for frame in read_pcap(SOFTROCE / "rping-v6.pcap") * 200:
        damaged = bytearray(frame[:chance.choice([len(frame), chance.randint(1, len(frame))])])
        damaged[chance.randrange(min(len(damaged), 80))] = chance.randrange(256)
        frames.append(bytes(damaged))
    lines = audit("--policy", policy(top='other = "members"'), write_pcap(tmp_path / "in", frames))
    assert len(lines) == len(frames)


def test_tunnelled_roce_is_counted_and_warned_of_once(tmp_path):
    inner = roce(CLIENT, SERVER, 9)
    mpls = inner[:12] + b"\x88\x47\0\1\1\x40" + inner[14:]
    capture = write_pcap(tmp_path / "mpls.pcap", [inner, mpls, mpls])
    plain, as_json = rocegate("audit", capture), rocegate("audit", "--json", capture)
    assert "RoCE inside a tunnel, which is not inspected: 2" in plain.stdout
    assert [line.get("tunnelled_roce") for line in json_lines(as_json.stdout)] == [None, True, True]
    for result in plain, as_json:
        assert result.returncode == 0
        assert result.stderr.startswith("warning: frame 2 carries RoCE inside a tunnel")
        assert result.stderr.count("warning") == 1
