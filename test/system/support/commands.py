"""Runs the commands of rocegate, and reads what they print."""

import json
import subprocess
import tempfile

from lab.paths import ROCEGATE
from lab.process import Gateway, with_state_home
from support.frames import read_pcap, write_pcap

IDLE = ["--port", "net_null0,no-rx=1"]


class Outcome(subprocess.CompletedProcess):
    @property
    def output(self):
        """The stdout of a command that must have succeeded."""
        assert self.returncode == 0, self.stdout + self.stderr
        return self.stdout

    @property
    def error(self):
        """The stderr of a command that must have been refused."""
        assert self.returncode == 2, self.stdout + self.stderr
        return self.stderr


def rocegate(*arguments, **options):
    with tempfile.TemporaryDirectory() as home:
        ran = subprocess.run([ROCEGATE, *map(str, arguments)], capture_output=True, text=True,
                             timeout=120, **{"env": with_state_home(home), **options})
    assert ran.returncode in (0, 1, 2), ran.stderr
    return Outcome(ran.args, ran.returncode, ran.stdout, ran.stderr)


def dpdk_is_at_least(version):
    return subprocess.run(["pkg-config", f"--atleast-version={version}", "libdpdk"]).returncode == 0


def ask(gateway, command, *arguments):
    return rocegate(command, "--control", gateway.control, *arguments)


def rows_of(gateway, command):
    return json_lines(ask(gateway, command, "--json").output)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def audit(*arguments):
    result = rocegate("audit", "--json", *arguments)
    lines = json_lines(result.stdout)
    assert lines, result.stderr
    assert result.returncode == any(line["verdict"] == "drop" for line in lines), result.stderr
    return lines


def flows(*arguments):
    rows = json_lines(rocegate("flows", "--json", *arguments).output)
    assert rows or "--unhealthy" in arguments
    return rows


def kinds_in(rows):
    return {finding["kind"] for row in rows for finding in row["findings"]}


def gen(*arguments):
    result = rocegate("gen", "--json", *arguments)
    assert result.returncode in (0, 1), result.stderr
    answer = json.loads(result.stdout)
    assert answer["passed"] == (result.returncode == 0)
    return answer


def assert_clean_until_interrupted(result):
    """An interrupted generator never passes, so this checks all else that passing would mean."""
    wrong = """lost reordered duplicated damaged altered ecn_cleared bad_checksum misaddressed
        wrong_port leaked""".split()
    assert result["received"] > 0
    assert {key: result[key] for key in wrong if result[key]} == {}
    assert result["handshakes"]["refused"] == result["handshakes"]["timed_out"] == 0
    assert result["cut_short"] == "it was interrupted"


def replay(path, folder, frames, *options):
    """Sends frames from the port "in" to the port "out"."""
    with Gateway("--policy", path, "--port", f"in={write_pcap(folder / 'in', frames)}",
                 "--port", f"out=net_pcap1,tx_pcap={folder}/out", *options) as gateway:
        return gateway.summary(), read_pcap(folder / "out")
