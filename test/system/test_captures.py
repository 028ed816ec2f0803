"""Captures in the forms that people have them."""

import bz2
import gzip
import lzma
import random
import struct
import subprocess

import pytest

from support.commands import audit, flows, json_lines, rocegate
from support.frames import (bth_offset, cm_kind, corrupt, gre, read_pcap, roce, tagged, vxlan,
                            write_pcap)
from support.policies import CLIENT, CM, RIVAL, SERVER
from support.recordings import SOFTROCE, tshark

RECORDING = SOFTROCE / "rping-v4.pcap"
GOOD = list(filter(bth_offset, read_pcap(RECORDING)))
MIXED = [*GOOD, roce(CLIENT, RIVAL, 7), corrupt(roce(CLIENT, SERVER, 8))]
REASONS = [None] * len(GOOD) + ["limited_pair", "bad_icrc"]
MIRRORS = {
    "erspan1": lambda frame: gre(frame, 0x88be),
    "erspan2": lambda frame: gre(frame, 0x88be, 0x10, bytes(4) + b"\x10" + bytes(7)),
    "erspan3": lambda frame: gre(frame, 0x22eb, 0x10, bytes(4) + b"\x20" + bytes(11)),
    "erspan3-subheader": lambda frame: gre(frame, 0x22eb, 0x10,
                                           bytes(4) + b"\x20" + bytes(10) + b"\1\x0c" + bytes(7)),
    "erspan3-ip": lambda frame: gre(frame[14:], 0x22eb, 0, b"\x20" + bytes(9) + b"\x08\0"),
    "bridged": lambda frame: tagged(gre(frame + b"FCS!", 0x6558, 0x20, bytes(4)), 7),
    "mellanox": lambda frame: gre(frame, 0x8949, 0, bytes(22))}
TUNNELS = {
    "vxlan": lambda frame: vxlan(frame, 5, "10.9.9.1", "10.9.9.2"),
    "vxlan6": lambda frame: vxlan(frame, 5, "fd00::1", "fd00::2"),
    "gre": lambda frame: gre(frame[14:], 0x0800),
    "mirrored vxlan": lambda frame: gre(vxlan(frame, 5, "10.9.9.1", "10.9.9.2"), 0x88be)}


def reasons_of(policy, *arguments):
    return [line["reason"] for line in audit("--policy", policy(keys=CM), *arguments)]


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def tap(policy, capture, *options):
    result = rocegate("run", "--json", "--forwarding", "tap", "--policy", policy(keys=CM), "--port",
                      capture, *options)
    return json_lines(result.stdout)[0]


@pytest.mark.parametrize("name", MIRRORS)
def test_frames_are_taken_out_of_a_mirrors_wrapper(name, policy, tmp_path):
    capture = write_pcap(tmp_path / "in.pcap", map(MIRRORS[name], MIXED))
    if name not in ("mellanox", "erspan3-ip"):  # which tshark does not know
        assert all(row[0] for row in tshark(capture, "infiniband.bth.psn"))
    assert reasons_of(policy, capture) == REASONS
    assert sum(row["frames"] for row in flows(capture)) == len(MIXED)
    assert tap(policy, capture)["dropped"] == {"limited_pair": 1, "bad_icrc": 1}


def test_a_gateway_in_line_leaves_the_wrapper_on(policy, tmp_path):
    frames = list(map(MIRRORS["erspan2"], MIXED))
    port = f"{write_pcap(tmp_path / 'in.pcap', frames)},tx_pcap={tmp_path}/out"
    result = rocegate("run", "--json", "--policy", policy(), "--port", port)
    assert json_lines(result.stdout)[0]["dropped"] == {"unknown_tunnel": len(frames)}
    result = rocegate("run", "--json", "--port", port, "--policy",
                      policy(top='other = "forward"\ntunnelled_roce = "other"'))
    assert read_pcap(tmp_path / "out") == frames
    assert json_lines(result.stdout)[0]["tunnelled_roce"] == len(frames)


def test_a_mirror_that_keeps_only_the_first_bytes(policy, tmp_path):
    capture = write_pcap(tmp_path / "in.pcap", [MIRRORS["erspan2"](each[:128]) for each in GOOD])
    assert set(reasons_of(policy, capture)) == {None}
    summary = tap(policy, capture, "--require-handshakes")
    assert (summary["dropped"], summary["partitions"][0]["frames"]) == ({}, len(GOOD))


@pytest.mark.parametrize("name", TUNNELS)
def test_tunnels_are_opened_on_request_and_otherwise_warned_of(name, policy, tmp_path):
    capture = write_pcap(tmp_path / "in.pcap", map(TUNNELS[name], MIXED))
    assert reasons_of(policy, capture, "--decapsulate") == REASONS
    assert tap(policy, capture, "--decapsulate")["dropped"] == {"limited_pair": 1, "bad_icrc": 1}
    assert {row.get("vni") for row in flows(capture, "--decapsulate")} == \
        {5 if "vx" in name else None}
    for command in ("audit", "flows"):
        warning = rocegate(command, "--json", capture).stderr
        assert "--decapsulate" in warning and f"{len(MIXED)} frames in all" in warning


@pytest.mark.parametrize("name, length", [("rping-v4", 128), ("rping-v6", 160), ("udaddy", 128),
                                          ("rping-vlan", 128), ("read-bw-cm", 128)])
def test_a_snap_length_changes_no_verdict_and_no_count(name, length, policy, tmp_path):
    whole, cut = SOFTROCE / f"{name}.pcap", tmp_path / "cut"
    run("editcap", "-s", length, whole, cut)
    lines = audit("--policy", policy(keys=CM), cut)
    assert [line.pop("icrc_checked", True) for line in lines] == \
        [len(frame) <= length or not bth_offset(frame) for frame in read_pcap(whole)]
    assert lines == audit("--policy", policy(keys=CM), whole)
    assert f"snap length of {length}" in rocegate("audit", cut).stdout
    assert [row | {"mtu": 0} for row in flows(cut)] == [row | {"mtu": 0} for row in flows(whole)]


def test_headers_that_are_left_still_decide(policy, tmp_path):
    frames = [roce(CLIENT, RIVAL, 7, bytes(999)), roce(CLIENT, SERVER, 7, bytes(999))[:500]]
    run("editcap", "-s", 64, write_pcap(tmp_path / "in", frames), tmp_path / "cut")
    assert reasons_of(policy, tmp_path / "cut") == ["limited_pair", "truncated"]


@pytest.mark.parametrize("length, complaint", [(40, "passed unread"), (80, "too short to follow")])
def test_too_short_a_snap_length_is_warned_of(length, complaint, policy, tmp_path):
    run("editcap", "-s", length, RECORDING, tmp_path / "cut")
    result = rocegate("audit", "--json", "--policy", policy(), tmp_path / "cut")
    assert result.returncode == 0 and complaint in result.stderr


def test_a_merged_file_whose_interfaces_differ(policy, tmp_path):
    write_pcap(tmp_path / "whole", MIXED[:10])
    run("editcap", "-s", 200, write_pcap(tmp_path / "long", MIXED[10:20]), tmp_path / "cut")
    write_pcap(tmp_path / "raw", [frame[14:] for frame in MIXED[20:]], link_type=101)
    write_pcap(tmp_path / "radio", [bytes(40)], link_type=105)
    run("mergecap", "-a", "-w", tmp_path / "all",
        *(tmp_path / name for name in ("whole", "cut", "raw", "radio")))
    assert reasons_of(policy, tmp_path / "all") == [*REASONS, None]
    assert audit(tmp_path / "all")[-1]["unread"]
    assert "1 frames were passed unread, because their link type is 802.11" in \
        rocegate("audit", "--json", tmp_path / "all").stderr


LINK_TYPES = {
    0: lambda frame: b"\2\0\0\0" + frame[14:], 108: lambda frame: b"\0\0\0\2" + frame[14:],
    101: lambda frame: frame[14:], 228: lambda frame: frame[14:],
    104: lambda frame: b"\x0f\0" + frame[12:],
    192: lambda frame: struct.pack("<2xHI", 8, 1) + frame,
    197: lambda frame: struct.pack(">8xBBH2xH2x", 2, 4, len(frame) + 18, len(frame)) + frame,
    239: lambda frame: b"\2\0\0\0" + struct.pack("<HH4xHH", 8, 1, len(frame) - 10, 9) + frame[14:],
    274: lambda frame: b"\x55" * 7 + b"\xd5" + frame + b"FCS!"}


@pytest.mark.parametrize("link_type", LINK_TYPES)
def test_other_link_types(link_type, policy, tmp_path):
    capture = write_pcap(tmp_path / "in", map(LINK_TYPES[link_type], MIXED), link_type)
    assert reasons_of(policy, capture) == REASONS


@pytest.mark.parametrize("form", ["pcap", "nsecpcap", "pcapng"])
def test_compressed_files_and_pipes(form, tmp_path):
    run("editcap", "-F", form, RECORDING, tmp_path / "plain")
    data, expected = (tmp_path / "plain").read_bytes(), flows(RECORDING)
    for name, packed in [("gz", gzip.compress(data)), ("bz2", bz2.compress(data)),
                         ("xz", lzma.compress(data)),
                         ("zst", subprocess.check_output(["zstd", "-c"], input=data))]:
        (tmp_path / name).write_bytes(packed)
        assert flows(tmp_path / name) == expected
        with open(tmp_path / name) as file:
            assert json_lines(rocegate("flows", "--json", "-", stdin=file).output) == expected
    (tmp_path / "half").write_bytes(gzip.compress(data)[:-99])
    result = rocegate("flows", tmp_path / "half")
    assert result.returncode == 2 and "truncated" in result.stderr.lower()


def test_a_big_endian_pcapng_with_a_binary_clock(tmp_path):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(">II", kind, len(body) + 12) + body + struct.pack(">I", len(body) + 12)
    frame = roce(CLIENT, SERVER, 9)
    (tmp_path / "in").write_bytes(
        block(0x0a0d0d0a, struct.pack(">IHHq", 0x1a2b3c4d, 1, 0, -1))
        + block(1, struct.pack(">HHIHHB3x4x", 1, 0, 0, 9, 1, 0x84)) + block(99, b"other")
        + b"".join(block(6, struct.pack(">5I", 0, 0, ticks, len(frame), len(frame)) + frame)
                   for ticks in (16, 40)))
    assert tshark(tmp_path / "in", "frame.time_relative")[1] == ["1.500000000"]
    assert [(row["frames"], row["seconds"]) for row in flows(tmp_path / "in")] == [(2, 1.5)]


def test_several_files_in_any_order_are_one_capture(policy, tmp_path):
    run("editcap", "-c", 4, RECORDING, tmp_path / "part.pcap")
    parts = sorted(tmp_path.glob("part*"), reverse=True)
    assert len(parts) > 10 and set(reasons_of(policy, *parts)) == {None}
    assert flows(*parts) == flows(RECORDING)
    for host in (CLIENT, SERVER):
        run("tshark", "-r", RECORDING, "-Y", f"ip.src == {host}", "-w", tmp_path / host)
    assert flows(tmp_path / SERVER, tmp_path / CLIENT) == flows(RECORDING)
    assert audit(tmp_path / SERVER, tmp_path / CLIENT)[0]["file"] == str(tmp_path / CLIENT)


@pytest.mark.parametrize("frames, cause", [
    ([frame for frame in GOOD if frame[29] == 1], "has only one direction"),
    ([frame for frame in GOOD if not cm_kind(frame)], "begun mid-connection")])
def test_a_capture_without_the_handshake_says_so(frames, cause, policy, tmp_path):
    capture = write_pcap(tmp_path / "in", frames)
    result = rocegate("audit", "--json", "--policy", policy(keys=CM), capture)
    assert result.returncode == 1 and cause in result.stderr and "--assume-h" in result.stderr
    assert set(reasons_of(policy, capture, "--assume-handshakes")) == {None}


def test_damaged_wrappers_and_files_are_survived(tmp_path):
    chance = random.Random(1)
    frames = []
    for wrap in [*MIRRORS.values(), *TUNNELS.values()] * 8:
        for frame in map(wrap, GOOD):
            damaged = bytearray(frame[:chance.choice([999, chance.randint(1, 200)])])
            damaged[chance.randrange(min(len(damaged), 160))] = chance.randrange(256)
            frames.append(bytes(damaged))
    capture = write_pcap(tmp_path / "in", frames)
    assert len(audit("--decapsulate", capture)) == len(frames)
    assert flows("--decapsulate", capture)
    run("editcap", "-F", "pcapng", "-s", 100, RECORDING, tmp_path / "ng")
    for _ in range(20):
        damaged = bytearray((tmp_path / "ng").read_bytes())
        for _ in range(3):
            damaged[chance.randrange(600)] = chance.choice([0, 1, 9, 255])
        (tmp_path / "bad").write_bytes(damaged)
        assert rocegate("flows", tmp_path / "bad").returncode in (0, 2)
