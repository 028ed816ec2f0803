"""The generator finds what a faulty network does to its frames."""

import struct

import pytest

from support.frames import checksum, icrc
from support.generator import PORTS, gen_in, relay


def changed(frame, offset, mask, mends_checksum=True):
    """With the IP checksum and the ICRC made right again."""
    frame = bytearray(frame)
    frame[offset] ^= mask
    if mends_checksum:
        frame[24:26] = struct.pack(">H", checksum(frame[14:24] + frame[26:34]))
    return bytes(frame[:-4]) + icrc(frame[14:-4])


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


def test_marks_new_classes_and_pauses_are_counted_but_are_no_fault(namespace, wires):
    pause = bytes.fromhex("0180c2000001 020000000009 8808 0101 0008").ljust(60, b"\0")
    with relay(wires, lambda frame, _: ([changed(frame, 15, 0x21)], [pause])):
        result = gen_in(namespace, *PORTS, "--count", 50, "--rate", 2000)
    assert result["passed"]
    assert result["ecn_marked"] == result["dscp_changed"] == result["pause_frames"] == 50
