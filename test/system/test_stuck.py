"""Logs, disks and peers that do not answer."""

import fcntl
import json
import os
import re
import signal
import socket
from contextlib import ExitStack, contextmanager, suppress

import pytest

from lab.paths import ROOT
from lab.process import Gateway, wait_until
from lab.segments import Segments, wait_for_master
from support.commands import IDLE, ask
from support.metrics import metrics_of
from support.policies import CLIENT, SERVER

pytestmark = pytest.mark.threads


class Fifo:
    """A FIFO that the test holds open, and reads only when it wants to."""

    def __init__(self, path):
        os.mkfifo(path)
        self.path, self.text = path, ""
        self.file = open(os.open(path, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0)

    def fill(self):
        for size in (4096, 1):
            while self.file.write(b"\n" * size):
                pass

    def has_brought(self, words):
        self.text += (self.file.read(1 << 20) or b"").decode()
        return words in self.text

    def as_log(self):
        """A prefix for a gateway whose stderr is read up to `ready`, and no further."""
        return ["sh", "-c", 'sed -u "/info: ready/q" <"$0" >&2 & exec "$@" 2>"$0"', self.path]


@pytest.fixture
def fifo(tmp_path):
    made = Fifo(tmp_path / "fifo")
    with made.file:
        yield made


def make_hang(path):
    """Opening a FIFO waits for its other end, as it would for a hung disk."""
    os.mkfifo(path.with_name("hung"))
    path.with_name("hung").replace(path)


@contextmanager
def leased(path):
    """Whoever opens the file for writing meanwhile has to wait."""
    path.touch()
    with open(path) as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored, unlike SIGIO
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        yield


def test_a_stuck_log_and_policy_file_stop_no_failover(fifo, namespace, wires, policy, monkeypatch):
    with Segments(namespace) as segments:
        path = policy()
        standby = segments.join("b", path, 1, 2)
        monkeypatch.setattr(namespace, "prefix", [*namespace.prefix, *fifo.as_log()])
        master = segments.join("a", path, 9, 1)
        wait_for_master(master, standby)
        fifo.fill()
        assert master.ask("reload")["policy_generation"] == 2
        make_hang(path)
        master.child.send_signal(signal.SIGHUP)
        namespace.ip("link set right-a down")
        wait_for_master(standby)
        assert master.stop()["ha"]["reason"] == "a link is down"


def test_lost_log_lines_and_events_are_counted(fifo, policy):
    with Gateway("--policy", policy(), *IDLE, "--metrics", 0, "--audit-log", "/dev/full",
                 prefix=fifo.as_log()) as gateway:
        fifo.file.close()
        wait_until(lambda: gateway.ask("reload") and gateway.status()["lost_log_lines"] > 0
                   and gateway.status()["lost_audit_events"] > 0, "the counts")
        shown = ask(gateway, "status").output
        assert re.search(r"Log lines lost: [1-9].*\nEvents missing .*: [1-9]", shown)
        for name in ("log_lines", "audit_events"):
            assert re.search(rf"\nrocegate_lost_{name}_total [1-9]", metrics_of(gateway))
        gateway.stop()


def test_an_audit_log_may_be_a_fifo_with_a_late_or_slow_reader(fifo, policy, tmp_path):
    log = tmp_path / "log"
    os.mkfifo(log)
    with Gateway("--policy", policy(), *IDLE, "--audit-log", log) as gateway:
        with open(log) as late_reader:
            assert json.loads(late_reader.readline())["event"] == "started"
            gateway.ask("reload")
            assert json.loads(late_reader.readline())["event"] == "policy_reloaded"
        fifo.fill()
        fifo.path.replace(log)
        assert ask(gateway, "add-qp", CLIENT, SERVER, 9).returncode == 0
        wait_until(lambda: fifo.has_brought("qp_added"), "the event")
        assert gateway.stop()["lost_audit_events"] == 0


def test_a_hung_disk_is_reported_and_holds_up_neither_commands_nor_the_end(policy, tmp_path):
    path, state = policy(), tmp_path / "state"
    os.mkfifo(tmp_path / "log")
    with Gateway("--policy", path, *IDLE, "--state", state, "--audit-log",
                 tmp_path / "log") as gateway, leased(state / "connections.new"):
        make_hang(path)
        gateway.child.send_signal(signal.SIGHUP)
        (state / "connections").unlink()
        added = ask(gateway, "add-qp", CLIENT, SERVER, 9)
        assert added.returncode == 0 and "the disk has not answered" in added.stderr
        assert "the disk has not answered" in gateway.status()["saved_state"]["error"]
        gateway.wait_for("policy.toml: it could not be read in 5 s")
        policy(client="none")
        assert "the disk has not answered" in gateway.ask("reload")["save_error"]
        assert gateway.stop()["qps"] == 0
        assert "ending by force" in gateway.log


def test_a_silent_etcd_is_not_waited_for(tmp_path):
    cached = (ROOT / "test/data/fleet/cache-1").read_bytes()
    (tmp_path / "policy").write_bytes(cached)
    with socket.create_server(("127.0.0.1", 0)) as silent, \
            Gateway("--policy", f"etcd://127.0.0.1:{silent.getsockname()[1]}/policy", *IDLE,
                    "--state", tmp_path) as gateway, gateway.connect() as client:
        # libcurl says how long it has waited. The usual limit is 8,000 ms.
        waited, = re.findall(r"cached revision 2: .* after (\d+) milliseconds", gateway.log)
        assert int(waited) < 8000
        (tmp_path / "policy").unlink()
        wait_until((tmp_path / "policy").exists, "the cache")
        assert (tmp_path / "policy").read_bytes() == cached
        client.sendall(b'{"version": 1, "command": "reload"}\n')
        gateway.ask("busiest")  # which takes long enough for the reload to have begun
        gateway.stop()
        assert "the request was cancelled" in gateway.log


def test_idle_connections_keep_no_scrape_out(policy):
    with Gateway("--policy", policy(), *IDLE, "--metrics", 0) as gateway, ExitStack() as idle:
        port = int(re.findall(r"metrics at http://127\.0\.0\.1:(\d+)", gateway.log)[0])
        for number in range(400):
            client = idle.enter_context(socket.create_connection(("127.0.0.1", port), timeout=20))
            with suppress(ConnectionError):
                client.sendall(b"GET /metrics HTTP/1.1\r\n" * (number % 2))
        assert "\nrocegate_qps 0\n" in metrics_of(gateway)
        assert "\nexposer_scrapes_total 1\n" in metrics_of(gateway)
        gateway.stop()
