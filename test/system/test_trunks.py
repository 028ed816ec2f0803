"""Trunks, which carry the real P_Key between gateways."""

import struct

import pytest

from support.commands import replay
from support.frames import bth_offset, checksum, cm_kind, corrupt, icrc, read_pcap, roce
from support.policies import CLIENT, SERVER
from support.recordings import SOFTROCE


def udp_sum(frame):
    udp = bth_offset(frame) - 8
    addresses = frame[udp - (32 if frame[12] == 0x86 else 8):udp]
    return checksum(addresses + struct.pack(">HH", 17, len(frame) - udp) + frame[udp:])


def with_udp_checksum(frame):
    field = bth_offset(frame) - 2
    return frame[:field] + struct.pack(">H", udp_sum(frame)) + frame[field + 2:]


@pytest.mark.parametrize("recording", ["rping-mtu4096", "rping-v6", "udaddy"])
@pytest.mark.parametrize("mbufs", [[], ["--mbuf-size", 256]], ids=["whole", "chained"])
def test_a_trunk_carries_the_real_key_and_gives_it_back(recording, mbufs, policy, tmp_path):
    path = policy(keys='qps = "cm"')
    frames = [with_udp_checksum(frame) for frame in read_pcap(SOFTROCE / f"{recording}.pcap")
              if bth_offset(frame)]
    _, stamped = replay(path, tmp_path, frames, "--trunk", "out", *mbufs)
    for frame in stamped:
        bth = bth_offset(frame)
        from_client = frame[bth - (25 if frame[12] == 0x86 else 13)] == 1
        key = b"\x00\x10" if from_client else b"\x80\x10"
        in_body = {0x10: bth + 92, 0x17: bth + 48}.get(cm_kind(frame), bth + 2)
        assert frame[bth + 2:bth + 4] == frame[in_body:in_body + 2] == key
        assert (icrc(frame[14:-4]), udp_sum(frame)) == (frame[-4:], 0)
    assert replay(path, tmp_path, stamped, "--trunk", "in", *mbufs)[1] == frames


def test_a_trunk_checks_keys_and_heals_nothing(policy, tmp_path):
    frames = [roce(CLIENT, SERVER, 9, pkey=0x8010), corrupt(roce(CLIENT, SERVER, 9, pkey=0x0010))]
    summary, out = replay(policy(), tmp_path, frames, "--trunk", "in")
    assert (summary["dropped"], out) == ({"bad_icrc": 1, "bad_pkey": 1}, [])
    _, out = replay(policy(), tmp_path, frames, "--trunk", "in", "--monitor")
    assert out == [roce(CLIENT, SERVER, 9)]
