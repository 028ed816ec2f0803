"""Inputs past the limits of doc/limits.md, each under a cap on memory."""

import os
import subprocess

import pytest

from lab.paths import ROCEGATE
from support.commands import IDLE
from support.frames import write_pcap

pytestmark = pytest.mark.plain_build
MIB = 1 << 20


def refusal(*arguments, mebibytes=512):
    result = subprocess.run(["prlimit", f"--as={mebibytes * MIB}", ROCEGATE, *map(str, arguments)],
                            capture_output=True, text=True, timeout=60)
    assert result.returncode == 2, result.stderr
    return result.stderr


def test_an_endless_file(policy, tmp_path):
    group = ["--ha-guid", "0x1", "--ha-listen", "127.0.0.1:0", "--ha-key", tmp_path / "key"]
    (tmp_path / "key").symlink_to("/dev/zero")
    for arguments in (["check", "/dev/zero"], ["run", "--config", "/dev/zero"],
                      ["check", policy(top='partitions_conf = "/dev/zero"')]):
        assert "/dev/zero: larger than the limit of 64 MiB" in refusal(*arguments)
    assert "key: larger than the limit" in refusal("run", "--policy", policy(), *IDLE, *group)
    assert "not a readable pcap" in refusal("audit", "/dev/zero")


@pytest.mark.parametrize("text, words", [
    pytest.param(lambda: "a = [" + "1," * 30_000_000, "10000000 values", id="values"),
    pytest.param(lambda: "a." * 30_000_000, "8 nested keys", id="nested keys"),
    pytest.param(lambda: "".join(f"a{n}.b = 1\n" for n in range(60_000)), "50000 dots", id="dots"),
    pytest.param(lambda: "a = " + "[" * 1_000_000, "nested value depth of 256", id="nested lists"),
    pytest.param(lambda: f'[[endpoint]]\nname = "{"n" * 9_000_000}"', "128 bytes", id="name"),
])
def test_a_policy(text, words, tmp_path):
    (tmp_path / "p.toml").write_text(text())
    message = refusal("check", tmp_path / "p.toml")
    assert "p.toml:" in message and words in message and len(message) < 500


def test_too_many_endpoints(tmp_path):
    (tmp_path / "p.toml").write_text("endpoint = [" + "".join(
        f'{{name="{n}",addresses=["::{n >> 16:x}:{n & 0xffff:x}"]}},'
        for n in range(1_000_001)) + "]")
    assert "limit of 1000000 endpoints" in refusal("check", tmp_path / "p.toml", mebibytes=2048)


def test_too_many_partitions_or_memberships(policy, tmp_path):
    twins = "".join(f'[[endpoint]]\nname = "t{n}"\naddresses = ["::1:{n:x}"]\nguid = "0x1"\n'
                    for n in range(1000))
    path = policy(top='partitions_conf = "p.conf"\n' + twins)
    for rules, words in [("".join(f"p{n} : ALL ;\n" for n in range(40_000)), "no P_Key is left"),
                         ("".join(f"p{n} : 1 ;\n" for n in range(30_000)), "10000000 memberships")]:
        (tmp_path / "p.conf").write_text(rules)
        assert words in refusal("check", path)


@pytest.mark.parametrize("form", ["--json", "--all"])
def test_check_holds_one_row_of_its_output_at_a_time(form, tmp_path):
    guids = "\n".join(map(str, range(1, 1001)))
    (tmp_path / "p.conf").write_text(f"p=1 : {guids};\n" + "".join(
        f"p{key}={key} : ALL=full;\n" for key in range(2, 1001)))
    # The whole JSON document would take about 400 MiB.
    result = subprocess.run(["prlimit", f"--data={32 * MIB}", ROCEGATE, "check", form,
                             tmp_path / "p.conf"], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    # The last endpoint has its own row, and is in Default and in every other partition.
    assert result.stdout.count("0x00000000000003e8") == 1002


def test_a_frame_that_claims_to_be_huge(tmp_path):
    capture = write_pcap(tmp_path / "huge.pcap", [bytes(60)])
    with open(capture, "r+b") as file:
        file.seek(32)
        file.write(b"\xff\xff\xff\x7f" * 2)
    os.truncate(capture, 4096 * MIB)
    assert "frame 1" in refusal("audit", capture, mebibytes=2048)


@pytest.mark.parametrize("option, value", [("--max-qps", 2**28 + 1), ("--workers", 128),
                                           ("--queues", 129)])
def test_an_option(option, value, policy):
    assert f"to {value - 1}" in refusal("run", "--policy", policy(), *IDLE, option, value)
