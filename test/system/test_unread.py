"""Frames and files that are not plain RoCEv2 are read, or else counted and named."""

import gzip
import lzma
import random
import re
import struct
import subprocess
import zlib

import pytest

from lab.process import Gateway, wait_until
from support.commands import ask, audit, flows, json_lines, rocegate
from support.frames import (arp, bth_offset, checksum, ethernet, gre, icrc, mac_of, read_pcap, roce,
                            tagged, udp, vxlan, write_pcap)
from support.policies import CLIENT, SERVER
from support.recordings import SOFTROCE, tshark

RECORDING = SOFTROCE / "rping-v4.pcap"
GOOD = list(filter(bth_offset, read_pcap(RECORDING)))


def cisco(frame):
    return frame[:12] + b"\x89\x88" + b"\x81\0\x08\0\x45\0" + frame[12:]


def arista(frame, version=0x10, subtype=1):
    time = b"\x81\0\x08\0\x45\0\1\2"[:8 if version & 0xf0 == 0x10 else 6]
    return frame[:12] + struct.pack(">3H", 0xd28b, subtype, version) + time + frame[12:]


STAMPS = {
    "cisco": cisco,
    "cisco before a tag": lambda frame: cisco(tagged(frame, 0)),
    "arista behind a tag": lambda frame: tagged(arista(frame), 0),
    "both": lambda frame: arista(cisco(frame), 0x20),
    "inside a mirror": lambda frame: gre(arista(frame), 0x88be),
    "around a mirror": lambda frame: arista(gre(cisco(frame), 0x88be)),
    **{f"arista {version:#x}": lambda frame, version=version: arista(frame, version)
       for version in (0x10, 0x11, 0x20, 0x21, 0x110, 0x111, 0x120, 0x121)}}


def run_on(capture, policy, *options):
    result = rocegate("run", "--json", "--policy", policy, "--port", capture, *options)
    return json_lines(result.stdout)[0]


@pytest.mark.plain_build
def test_wireshark_reads_the_same_time_stamp_headers(tmp_path):
    frames = [stamp(GOOD[0]) for name, stamp in STAMPS.items() if not name.endswith("1")]
    rows = tshark(write_pcap(tmp_path / "in", frames), "infiniband.bth.destqp",
                  options=["-d", "ethertype==0x8988,ttag"])
    assert rows == [["0x000001"]] * len(frames)


@pytest.mark.parametrize("name", STAMPS)
def test_a_switchs_time_stamp_changes_nothing(name, tmp_path):
    plain = [tagged(frame, 0) if "tag" in name else frame for frame in GOOD]
    plain = write_pcap(tmp_path / "plain", plain, step=9)
    capture = write_pcap(tmp_path / "in", map(STAMPS[name], GOOD), step=9)
    assert flows(capture) == flows(plain)
    assert [line | {"mirrored": 0} for line in audit(capture)] == \
        [line | {"mirrored": 0} for line in audit(plain)]
    assert rocegate("suggest", capture).output == rocegate("suggest", plain).output
    report = rocegate("flows", capture).output
    assert f"time stamp header: {len(GOOD)}" in report and "The traffic is healthy" in report


def test_a_time_stamp_on_a_cut_frame_or_before_a_tunnel(tmp_path):
    frames = [gre(cisco(vxlan(frame, 5, "10.9.9.1", "10.9.9.2")), 0x88be) for frame in GOOD]
    rows = flows("--decapsulate", write_pcap(tmp_path / "in", frames))
    assert sum(row["frames"] for row in rows if row["vni"] == 5) == len(GOOD)
    subprocess.run(["editcap", "-s", "142", write_pcap(tmp_path / "in", map(arista, GOOD)),
                    tmp_path / "cut"], check=True)
    assert {(line["roce"], line["reason"]) for line in audit(tmp_path / "cut")} == {(True, None)}


def test_only_a_tap_takes_time_stamps_off(policy, tmp_path):
    frames = [stamp(roce(CLIENT, SERVER, 9)) for stamp in STAMPS.values()]
    capture = write_pcap(tmp_path / "in.pcap", frames)
    summary = run_on(capture, policy(), "--forwarding", "tap")
    assert (summary["dropped"], summary["partitions"][0]["frames"]) == ({}, len(frames))
    summary = run_on(capture, policy())
    assert (summary["received"], summary["forwarded"]) == (len(frames), 0)


def ip(protocol, payload):
    start = struct.pack(">BBHHHBB", 0x45, 0, 20 + len(payload), 0, 0, 64, protocol)
    addresses = bytes([192, 0, 2, 1, 192, 0, 2, 2])
    return ethernet(mac_of(2), mac_of(1),
                    start + struct.pack(">H", checksum(start + addresses)) + addresses + payload,
                    0x0800)


def tcp(payload):
    return ip(6, struct.pack(">HH8xBB6x", 40000, 4420, 0x50, 0x10) + payload)


def on_port(port):
    frame = GOOD[3][:36] + struct.pack(">H", port) + GOOD[3][38:-4]
    return frame + icrc(frame[14:])


UNREAD = {
    "RoCEv1": [ethernet(mac_of(2), mac_of(1), kind=0x8915),
               tagged(ethernet(mac_of(2), mac_of(1), kind=0x8915), 3)],
    "sFlow": [udp(CLIENT, SERVER, 6343, b"\0\0\0\5" + GOOD[3])],
    "iWARP": [tcp(b"MPA ID Req Frame\x40\1\0\0"), tcp(b"\0\x16\x41\x43" + bytes(24))],
    "Ultra Ethernet": [udp(CLIENT, SERVER, 4793)],
    "another UDP port": [on_port(1021)],
    "malformed": [roce(CLIENT, SERVER, 0), roce(CLIENT, SERVER, 9, tags=[1, 2, 3])],
    "TZSP": [udp(CLIENT, SERVER, 37008, b"\1\0\0\1\1" + GOOD[3])],
    "IPsec": [ip(50, bytes(40))],
    "MACsec": [ethernet(mac_of(2), mac_of(1), kind=0x88e5)],
    "0x8926": [GOOD[3][:12] + b"\x89\x26" + bytes(4) + GOOD[3][12:]],
    "0xd28b": [arista(GOOD[3], 0x30), arista(GOOD[3], subtype=0xcafe)]}


@pytest.mark.parametrize("name", UNREAD)
def test_what_may_carry_rdma_is_counted_and_named(name, tmp_path):
    capture = write_pcap(tmp_path / "in", GOOD + UNREAD[name] * 3)
    result = rocegate("flows", capture)
    assert re.search(f"{name}.*: {3 * len(UNREAD[name])}$", result.stdout, re.M)
    assert "The traffic is healthy" not in result.stdout and name in result.stderr
    assert not any("unread" in line for line in audit(capture))  # each has its verdict


def test_ordinary_traffic_is_understood(tmp_path):
    chance = random.Random(1)
    frames = [arp(CLIENT, SERVER, mac_of(1)), ethernet(mac_of(2), mac_of(1), kind=0x88cc),
              *(make(chance.randbytes(chance.randrange(99))) for _ in range(500)
                for make in (tcp, lambda data: udp(CLIENT, SERVER, 53, data)))]
    result = rocegate("flows", write_pcap(tmp_path / "in", GOOD + frames))
    assert "The traffic is healthy" in result.stdout and result.stderr == ""


def test_a_tap_names_what_it_does_not_read(policy, tmp_path):
    frames = GOOD + UNREAD["RoCEv1"] + UNREAD["sFlow"]
    with Gateway("--forwarding", "tap", "--flows", "--policy", policy(), "--port",
                 f"net_pcap0,rx_pcap={write_pcap(tmp_path / 'in', frames)}") as gateway:
        wait_until(lambda: "sFlow" in ask(gateway, "flows").output, "the last frame")
        report = ask(gateway, "flows").output
    assert "RoCEv1: 2" in report and "The traffic is healthy" not in report


@pytest.mark.parametrize("link_type, header", [
    (247, b""), (197, struct.pack(">8xBBH2xH", 21, 4, 46, 30))])
def test_native_infiniband_is_counted(link_type, header, tmp_path):
    result = rocegate("flows", write_pcap(tmp_path / "in", [header + bytes(30)] * 3, link_type))
    assert "native InfiniBand: 3" in result.stdout and "healthy" not in result.stdout


@pytest.mark.parametrize("form", ["5views", "snoop", "netmon2", "k12text"])
def test_another_format_is_sent_to_editcap(form, tmp_path):
    subprocess.run(["editcap", "-F", form, RECORDING, tmp_path / "in"], check=True)
    result = rocegate("flows", tmp_path / "in")
    assert result.returncode == 2 and "editcap -F pcapng" in result.stderr


def rotate(folder):
    subprocess.run(["editcap", "-F", "pcap", "-c", "15", RECORDING, folder / "part"], check=True)
    return sorted(folder.glob("part*"))


@pytest.mark.parametrize("content", [b"", gzip.compress(b"")], ids=["plain", "gzip"])
def test_an_empty_file_hides_no_other(content, tmp_path):
    (tmp_path / "empty").write_bytes(content)
    assert flows(tmp_path / "empty", *rotate(tmp_path)) == flows(RECORDING)
    assert "empty: the file is empty" in rocegate("flows", tmp_path / "empty", RECORDING).stderr
    alone = rocegate("flows", tmp_path / "empty")
    assert alone.returncode == 2 and "the file is empty" in alone.stderr


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("length, whole_frames", [(10, 0), (30, 0), (-5, -1)])
def test_a_cut_file_hides_no_other(place, length, whole_frames, tmp_path):
    parts = rotate(tmp_path)
    expected = sum(len(read_pcap(part)[:whole_frames if part == parts[place] else None])
                   for part in parts)
    parts[place].write_bytes(parts[place].read_bytes()[:length])
    results = [rocegate(*command, *parts) for command in (["audit", "--json"], ["flows"],
                                                          ["suggest"])]
    for result in results:
        assert result.returncode == 2 and re.search(f"{parts[place]}: .*truncated", result.stderr)
    assert len(json_lines(results[0].stdout)) == expected
    assert "The traffic is healthy" not in results[1].stdout
    assert "[[partition]]" in results[2].stdout


def test_a_cut_gzip_file_gives_every_frame_that_it_has(tmp_path):
    packed = gzip.compress((SOFTROCE / "write-bw-cm.pcap").read_bytes())
    for length in (len(packed) // 3, len(packed) - 40, len(packed) - 3):
        (tmp_path / "cut.gz").write_bytes(packed[:length])
        (tmp_path / "plain").write_bytes(zlib.decompressobj(31).decompress(packed[:length]))
        result = rocegate("audit", "--json", tmp_path / "cut.gz")
        assert result.returncode == 2 and "truncated: the gzip file" in result.stderr
        assert result.stdout == rocegate("audit", "--json", tmp_path / "plain").stdout != ""


@pytest.mark.plain_build
@pytest.mark.parametrize("level", [0, 9])
def test_a_corrupt_gzip_file_is_named_wherever_the_damage_is(level, tmp_path):
    packed = gzip.compress(RECORDING.read_bytes(), level)
    for place in [15, 48, len(packed) - 6, *random.Random(1).sample(range(20, len(packed)), 12)]:
        damaged = bytearray(packed)
        damaged[place] ^= 0x55
        (tmp_path / "bad.gz").write_bytes(damaged)
        result = rocegate("flows", tmp_path / "bad.gz")
        assert result.returncode == 2 and "gzip file is corrupt" in result.stderr, place
        assert "The traffic is healthy" not in result.stdout


def test_gzip_members_and_padding(tmp_path):
    data = RECORDING.read_bytes()
    (tmp_path / "in").write_bytes(gzip.compress(data[:999]) + gzip.compress(data[999:]) + bytes(9))
    assert flows(tmp_path / "in") == flows(RECORDING)


def test_other_compression_that_is_damaged_is_named(tmp_path):
    (tmp_path / "cut.xz").write_bytes(lzma.compress(RECORDING.read_bytes())[:-99])
    result = rocegate("flows", tmp_path / "cut.xz")
    assert result.returncode == 2 and "compressed file is corrupt or truncated" in result.stderr
