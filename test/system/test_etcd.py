"""A real etcd with its roles on, at its space quota, and without its leader."""

import http.client
import json
import os
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from lab.etcd import Cluster, Etcd, program
from lab.paths import ROCEGATE
from lab.process import Gateway, Process, wait_until
from support.commands import IDLE, ask, json_lines, rocegate
from support.manual import commands

QUOTA = 1 << 20
CURE = "compact, defrag and alarm disarm"


@pytest.fixture
def base(tmp_path):
    path = tmp_path / "base.toml"
    path.write_text('[[grant]]\naddresses = ["10.0.0.0/8"]\npkeys = ["1-99"]')
    return path


def part(number):
    return f"""
        endpoint = [{{name = "hosts{number}", addresses = ["10.{number}.0.0/16"]}}]
        partition = [{{name = "t{number}", pkey = {number}, full = ["hosts{number}"]}}]"""


def add(url, number, *options):
    return rocegate("tenant", "add", url, f"t{number}", "-", "--json", *options, input=part(number))


def remove(url, number, *options):
    return rocegate("tenant", "remove", url, f"t{number}", "--json", *options)


def answer_of(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def publish(base, url, numbers, *options):
    answer_of(rocegate("push", base, url, "--json", *options))
    for number in numbers:
        answer_of(add(url, number, *options))


def fleet_waits(url, *options):
    return rocegate("fleet", url, "--wait", "--json", *options)


def in_force(gateway):
    return [each["name"] for each in gateway.status()["partitions"]]


def stored(url):
    return [row["tenant"] for row in json_lines(rocegate("tenant", "list", url, "--json").output)]


def type_in(script, folder, **etcdctl_settings):
    settings = {f"ETCDCTL_{name.upper()}": str(value) for name, value in etcdctl_settings.items()}
    path = f"{program('etcdctl').parent}:{os.environ['PATH']}"
    subprocess.run(["bash", "-e", "-c", script], cwd=folder, check=True,
                   env={**os.environ, **settings, "PATH": path})


def test_with_roles_a_certificate_must_have_no_common_name(base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN={0} -keyout {0}.key -out {0}.pem"
    signed = " -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
    for line in (make.format("ca"), make.format("server") + signed, make.format("root") + signed):
        type_in(line, tmp_path)
    certificate, user, run = commands("fleet.md", "Certificates together with roles")
    (tmp_path / "root.password").write_text("secret")
    as_root = "--etcd-user", "root", "--etcd-password-file", "root.password"
    named, nameless = (["--etcd-ca", "ca.pem", "--etcd-cert", f"{name}.pem", "--etcd-key",
                        f"{name}.key"] for name in ("root", "client"))
    with Etcd(tmp_path / "etcd", "--cert-file", "server.pem", "--key-file", "server.key",
              "--client-cert-auth", "--trusted-ca-file", "ca.pem", "--bcrypt-cost", 4,
              scheme="https") as etcd:
        etcd.start()
        publish(base, etcd.url, [1], *named)
        type_in("etcdctl user add root:secret; etcdctl auth enable\n" + certificate + user,
                tmp_path, endpoints=f"https://{etcd.address}", cacert="ca.pem", cert="root.pem",
                key="root.key")
        for login in ([], as_root):
            result = remove(etcd.url, 1, *named, *login)
            assert result.returncode == 2 and "one without a CN" in result.stderr
            assert "--enable-grpc-gateway" not in result.stderr
        assert "give --etcd-user" in remove(etcd.url, 1, *nameless).error

        run = run.replace("192.0.2.100:2379", etcd.address).replace("\\\n", "")
        with Gateway(*shlex.split(run.replace("--port eth1 --port eth2", ""))[2:],
                     *IDLE) as gateway:
            assert in_force(gateway) == ["t1"]
            answer_of(remove(etcd.url, 1, *nameless, *as_root))
            answer_of(fleet_waits(etcd.url, *nameless, *as_root))
            assert in_force(gateway) == []


@pytest.fixture
def small_etcd(tmp_path, base):
    with Etcd(tmp_path / "etcd", "--quota-backend-bytes", QUOTA, "--bcrypt-cost", 4,
              "--backend-batch-limit", 1) as etcd:
        etcd.start()
        publish(base, etcd.url, [1, 2, 3])
        yield etcd


def fill(etcd):
    with suppress(subprocess.CalledProcessError):
        for _ in range(100):
            etcd.put(bytes(QUOTA // 8), "ballast")
    assert b"NOSPACE" in etcd.ctl("alarm", "list")


def make_space(etcd, folder, **settings):
    script, = commands("fleet.md", "A full etcd")
    type_in(script, folder, endpoints=etcd.address, **settings)


def test_a_full_etcd_still_revokes(small_etcd, base, tmp_path):
    etcd, url = small_etcd, small_etcd.url
    (tmp_path / "password").write_text("secret")
    login = "--etcd-user", "root", "--etcd-password-file", tmp_path / "password"
    etcd.ctl("user", "add", "root:secret")
    options = "--policy", url, *IDLE, *login
    with Gateway(*options, "--state", tmp_path / "state") as gateway:
        answer_of(fleet_waits(url))
        fill(etcd)
        etcd.ctl("auth", "enable")
        for result in (add(url, 4, *login), rocegate("push", base, url, *login)):
            assert result.returncode == 2 and CURE in result.stderr

        result = remove(url, 3, *login)
        removal = answer_of(result)
        assert removal["result"] == "removed" and CURE in result.stderr
        wait_until(lambda: in_force(gateway) == ["t1", "t2"], "the removal", 10)
        assert ask(gateway, "reload").returncode == 0
        assert remove(url, 3, *login).returncode == 1
        choices = [], ["--revision", removal["revision"]]
        with Gateway(*options) as late:
            assert in_force(late) == ["t1", "t2"]
            late.wait_for(CURE)
            for choice in (*choices, ["--revision", 1]):
                result = fleet_waits(url, *login, *choice)
                assert result.returncode == 1 and CURE in result.stderr
                assert json.loads(result.stdout)["etcd_full"]

            make_space(etcd, tmp_path, user="root:secret")
            for choice in choices:
                answer_of(fleet_waits(url, *login, "--expect", 2, *choice))
            answer_of(add(url, 4, *login))
            wait_until(lambda: in_force(late) == ["t1", "t2", "t4"], "the addition", 10)


def test_a_removal_that_raised_no_revision_is_awaited_and_cached(small_etcd, tmp_path):
    etcd, url = small_etcd, small_etcd.url
    options = "--policy", url, *IDLE, "--state", tmp_path / "state"
    with Gateway(*options) as gateway:
        answer_of(fleet_waits(url))
        fill(etcd)
        gateway.child.send_signal(signal.SIGSTOP)
        choices = [], ["--revision", answer_of(remove(url, 1))["revision"]]
        make_space(etcd, tmp_path)
        for choice in choices:
            result = fleet_waits(url, "--timeout", 0, *choice)
            assert (result.returncode, len(json.loads(result.stdout)["gateways"])) == (1, 1)
        gateway.child.send_signal(signal.SIGCONT)
        for choice in choices:
            answer_of(fleet_waits(url, *choice))
        assert in_force(gateway) == ["t2", "t3"]
    etcd.kill()
    with Gateway(*options) as gateway:
        assert in_force(gateway) == ["t2", "t3"]


@pytest.mark.parametrize("lose", [Etcd.kill, Etcd.freeze], ids=["killed", "frozen"])
def test_a_cluster_loses_its_leader(lose, base, tmp_path, cleanup):
    # With etcd's default timers, the election lasts long enough for commands to run into it.
    cluster = cleanup.enter_context(
        Cluster(tmp_path, "--heartbeat-interval", 100, "--election-timeout", 1000))
    cluster.start()
    leader = cluster.leader()
    url = cluster.url_from(leader)
    urls = url, cluster.url_from(next(each for each in cluster.members if each is not leader))
    publish(base, url, [1, 2])
    gateways = [cleanup.enter_context(Gateway("--policy", each, *IDLE)) for each in urls]
    answer_of(fleet_waits(url, "--expect", 2))
    reports = "get", "--prefix", "--keys-only", "policy/gateways/"
    leases = leader.ctl(*reports)
    assert len(leases.split()) == 2 and list(map(in_force, gateways)) == [["t1", "t2"]] * 2

    lose(leader)
    start = time.monotonic()
    for removal in [cleanup.enter_context(Process([ROCEGATE, "tenant", "remove", each, name]))
                    for each, name in zip(urls, ["t1", "t2"])]:
        removal.wait()
    wait_until(lambda: not any(map(in_force, gateways)), "the removals")
    # It takes 7 s. Waiting out one whole time limit on the frozen member would add 8 s.
    assert time.monotonic() - start < 13
    answer_of(add(url, 3))
    pushed = answer_of(rocegate("push", base, url, "--json"))
    gateways.append(cleanup.enter_context(Gateway("--policy", url, *IDLE)))
    answer_of(fleet_waits(url, "--expect", 3, "--revision", pushed["revision"]))
    assert [in_force(each) for each in gateways] == [["t3"]] * 3 and stored(url) == ["t3"]
    assert set(leases.split()) < set(cluster.leader().ctl(*reports).split())


@contextmanager
def losing_a_write(etcd, is_delivered, meanwhile=lambda: None):
    """Yields a URL whose first member relays to etcd, and hangs up on a transaction."""
    lost = []

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["Content-Length"]))
            is_write = self.path.endswith("/txn")
            if is_delivered or not is_write:
                server = http.client.HTTPConnection(etcd.address)
                server.request("POST", self.path, request)
                answer = server.getresponse().read()
            if is_write:
                lost.append(request)
                return meanwhile()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer)

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"etcd://127.0.0.1:{relay.server_port},{etcd.address}/policy"
        finally:
            relay.shutdown()
    assert lost


@pytest.mark.parametrize("is_delivered", [False, True], ids=["request", "answer"])
def test_a_lost_write_is_made_once(is_delivered, small_etcd, base):
    first = revision = small_etcd.put(base.read_bytes())
    for command, key, expected in [
            (lambda url: rocegate("push", base, url, "--json", "--if-revision", first), "pushed",
             True),
            (lambda url: add(url, 4), "result", "added"),
            (lambda url: remove(url, 1), "result", "removed")]:
        revision += 1
        with losing_a_write(small_etcd, is_delivered) as url:
            answer = answer_of(command(url))
        assert (answer[key], answer["revision"]) == (expected, revision)
    assert stored(small_etcd.url) == ["t2", "t3", "t4"]


def test_a_lost_write_does_not_undo_a_revocation(small_etcd, base):
    etcd = small_etcd
    with losing_a_write(etcd, True, lambda: remove(etcd.url, 4)) as url:
        result = add(url, 4)
    assert answer_of(result)["result"] == "added"
    history = json_lines(rocegate("history", etcd.url, "--json", "--count", 2).output)
    assert [row["summary"] for row in history] == ["tenant remove t4", "tenant add t4"]
    assert history[1]["revision"] == answer_of(result)["revision"]
    assert stored(etcd.url) == ["t1", "t2", "t3"]
    stricter = b'other = "drop"\n' + base.read_bytes()
    with losing_a_write(etcd, True, lambda: etcd.put(stricter)) as url:
        result = rocegate("push", base, url)
    assert result.returncode == 0
    assert stricter in etcd.ctl("get", "policy")
