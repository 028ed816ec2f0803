"""The installed arm64 package under qemu-user. devtools/platforms runs these."""

import os
import re

import pytest

from support.commands import json_lines, rocegate
from support.frames import corrupt, read_pcap, roce, write_pcap
from support.policies import CLIENT, CM, SERVER, policy_text
from support.recordings import SOFTROCE, read_index


def replay(frames, folder, keys="", **environment):
    """Returns the frames that the gateway forwards, and its counts of the others."""
    (folder / "policy.toml").write_text(policy_text(keys=keys))
    result = rocegate("run", "--json", "--policy", folder / "policy.toml", "--port",
                      f"{write_pcap(folder / 'in', frames)},tx_pcap={folder}/out",
                      env=os.environ | environment)
    assert result.returncode == 0, result.stderr
    return read_pcap(folder / "out"), json_lines(result.stdout)[0]["dropped"]


def test_recorded_handshakes_replay_and_a_stranger_does_not(tmp_path):
    frames = [frame for row in read_index(SOFTROCE) if row["REQ"] != "0" or row["SIDR_REQ"] != "0"
              for frame in read_pcap(SOFTROCE / row["file"])]
    stranger = roce(CLIENT, SERVER, 0x9999)
    assert replay([*frames, stranger], tmp_path, CM) == (frames, {"unknown_qp": 1})


@pytest.mark.parametrize("cpu, longest, expected", [
    ("neoverse-n2", 4096, {"crc32", "pmull"}),
    # So the multiplications above come from the long frames, and from nothing else.
    ("neoverse-n2", 64, {"crc32"}),
    # ISA-L does not multiply on the core of BlueField-2.
    ("cortex-a72", 4096, {"crc32"})])
def test_the_icrc_is_computed_by_the_processor(cpu, longest, expected, tmp_path):
    """QEMU lists each instruction when it is about to run it for the first time."""
    good = [roce(CLIENT, SERVER, 9, bytes(range(4)) * words, tos=0)
            for words in range(longest // 4, 0, -7)]
    log = tmp_path / "instructions"
    assert replay(good + list(map(corrupt, good)), tmp_path, QEMU_CPU=cpu, QEMU_LOG="in_asm",
                  QEMU_LOG_FILENAME=str(log)) == (good, {"bad_icrc": len(good)})
    assert set(re.findall(r"  (crc32(?=[bhwx] )|pmull)", log.read_text())) == expected
