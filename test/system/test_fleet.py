"""One policy for many gateways, from a real etcd."""

import json
import os
import random
import subprocess
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from lab.etcd import Etcd, spare_address
from lab.namespace import Namespace
from lab.paths import ROCEGATE, ROOT
from lab.process import Gateway, Process, wait_until
from support.commands import IDLE, ask, assert_clean_until_interrupted, rocegate
from support.policies import CLIENT, SERVER, policy_text

SAMPLE_PARTITIONS = ["star", "Default", "all"]


@pytest.fixture
def etcd(tmp_path):
    with Etcd(tmp_path / "etcd") as server:
        server.start()
        yield server


def push(path, url, *options):
    result = rocegate("push", path, url, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["revision"]


def etcd_status(gateway):
    return gateway.status()["etcd"]


def wait_for_revision(gateway, revision):
    wait_until(lambda: etcd_status(gateway)["revision"] == revision, f"revision {revision}")


def allows_client(gateway):
    result = ask(gateway, "add-qp", CLIENT, SERVER, 9)
    assert result.returncode in (0, 1), result.stderr
    return result.returncode == 0


def test_push_validates_and_keeps_to_a_revision(etcd, policy):
    assert 'unknown key "colour"' in rocegate("push", policy(keys="colour = 1"), etcd.url).error
    assert etcd.ctl("get", "policy") == b""
    first = push(policy(), etcd.url, "--if-revision", 0)
    second = push(policy(client="full"), etcd.url, "--if-revision", first)
    for stale in (0, first):
        refused = rocegate("push", policy(), etcd.url, "--if-revision", stale)
        assert refused.returncode == 1 and f"at revision {second}" in refused.stdout
    assert etcd.ctl("get", "--print-value-only", "policy").decode()[:-1] == policy_text(
        client="full")


def test_an_empty_policy_is_pushed_only_by_force(etcd, policy, tmp_path):
    first = push(policy(), etcd.url)
    (tmp_path / "empty").write_text("# nothing")
    arguments = "--policy", etcd.url, *IDLE, "--state", tmp_path / "state"
    with Gateway(*arguments):
        assert "give --force" in rocegate("push", tmp_path / "empty", etcd.url).error
    etcd.put(b"# nothing")
    with Gateway(*arguments) as gateway:
        assert etcd_status(gateway)["revision"] == first and allows_client(gateway)
        wait_for_revision(gateway, push(tmp_path / "empty", etcd.url, "--force"))
        assert not allows_client(gateway)


def test_a_partitions_conf_travels_with_its_policy(etcd, policy, tmp_path):
    (tmp_path / "p.conf").write_bytes(b"# \xe9\r\nall=0x20 : ALL=full ;\r\n")
    path = policy(client="none", top='partitions_conf = "p.conf"')
    push(path, etcd.url)
    with Gateway("--policy", etcd.url, *IDLE) as gateway:
        assert allows_client(gateway)
        etcd.put(path.read_bytes())
        gateway.wait_for("lacks its partitions_conf")


@pytest.mark.parametrize("sample", sorted((ROOT / "test/data/fleet").glob("value-*")),
                         ids=lambda path: path.name)
def test_each_released_form_of_the_value_opens(sample, etcd):
    etcd.put(sample.read_bytes())
    with Gateway("--policy", etcd.url, *IDLE) as gateway:
        assert [each["name"] for each in gateway.status()["partitions"]] == SAMPLE_PARTITIONS


def test_the_released_form_of_the_cache_opens(tmp_path):
    (tmp_path / "policy").write_bytes((ROOT / "test/data/fleet/cache-1").read_bytes())
    with Gateway("--policy", f"etcd://{spare_address()}/policy", *IDLE, "--state",
                 tmp_path) as gateway:
        assert etcd_status(gateway)["revision"] == 2
        assert [each["name"] for each in gateway.status()["partitions"]] == SAMPLE_PARTITIONS


def test_a_bad_or_deleted_value_changes_nothing(etcd, policy, tmp_path):
    good = push(policy(), etcd.url)
    arguments = ["--policy", etcd.url, *IDLE, "--state", tmp_path / "state", "--name", "g\x1b1"]
    foreign_port = b'[[endpoint]]\nname = "a"\naddresses = ["::1"]\nport = "nowhere"'
    with Gateway(*arguments) as gateway:
        for value, words in [(b"other = ", ":1: Error while parsing"), (b"", "is empty"),
                             (b"\xef\xbb\xbf# nothing\n", "is empty"),
                             (b"\x28\xb5\x2f\xfd\x20\x09junk", "damaged"),
                             (b"\x28\xb5\x2f\xfd\xe0" + b"\x7f" * 8, "more than 128 MiB"),
                             (foreign_port, "nowhere")]:
            etcd.put(value)
            result = rocegate("fleet", etcd.url, "--wait")
            assert result.returncode == 1 and words in result.stdout
            assert r"g\x1b1" in result.stdout
        assert gateway.stop()["policy_generation"] == 1
    with Gateway(*arguments) as gateway:
        etcd.ctl("del", "policy")
        gateway.wait_for("etcd has no key")
        assert etcd_status(gateway)["revision"] == good and allows_client(gateway)
        wait_for_revision(gateway, push(policy(client="none"), etcd.url))
        assert etcd_status(gateway)["refusal"] is None and not allows_client(gateway)


def test_it_starts_from_its_cache_and_catches_up_after_a_compaction(etcd, policy, tmp_path):
    arguments = ["--policy", etcd.url, *IDLE, "--state", tmp_path / "state"]
    first = push(policy(), etcd.url)
    with Gateway(*arguments):
        etcd.kill()
    assert "with --state" in rocegate("run", *arguments[:-2], "--no-state").error
    with Gateway(*arguments) as gateway:
        assert etcd_status(gateway)["revision"] == first and allows_client(gateway)
        assert etcd.address in etcd_status(gateway)["outage"]
        address, etcd.address = etcd.address, spare_address()  # out of the gateway's sight
        etcd.start()
        second = push(policy(client="none"), f"etcd://{etcd.address}/policy")
        etcd.ctl("compact", "--physical", etcd.put(b"later", "other"))
        etcd.kill()
        etcd.address = address
        etcd.start()
        wait_for_revision(gateway, second)
        assert not allows_client(gateway)
        assert rocegate("fleet", etcd.url, "--wait", "--timeout", 20).returncode == 0
    etcd.kill()
    cache = tmp_path / "state" / "policy"
    cache.write_bytes(cache.read_bytes()[:-20])
    result = rocegate("run", *arguments)
    assert result.returncode == 2 and "is damaged" in result.stderr


def test_a_hung_cache_holds_up_no_policy(etcd, policy, tmp_path):
    push(policy(), etcd.url)
    with Gateway("--policy", etcd.url, *IDLE, "--state", tmp_path / "state") as gateway:
        os.mkfifo(tmp_path / "state" / "policy.new")
        for client in ("none", "limited"):
            wait_for_revision(gateway, push(policy(client=client), etcd.url))
            assert allows_client(gateway) == (client == "limited")
        assert "the disk has not answered" in etcd_status(gateway)["cache_error"]
        assert "cannot cache the policy" in ask(gateway, "reload").stderr


def test_a_report_outlives_its_lease_and_ends_with_its_gateway(etcd, policy):
    revision = push(policy(), etcd.url)
    with Gateway("--policy", etcd.url, *IDLE, "--name", "one") as gateway:
        assert rocegate("fleet", etcd.url, "--wait").returncode == 0
        assert rocegate("fleet", etcd.url, "--wait", "--expect", 2, "--timeout", 0).returncode == 1
        etcd.ctl("lease", "revoke", etcd.ctl("lease", "list", text=True).split()[-1])
        report, = json.loads(rocegate("fleet", etcd.url, "--wait", "--json").output)["gateways"]
        assert (report["name"], report["revision"], report["healthy"]) == ("one", revision, True)
        gateway.stop()
    assert json.loads(rocegate("fleet", etcd.url, "--json").output)["gateways"] == []


def test_the_report_of_release_0_1_0_is_read(etcd, policy):
    revision = push(policy(), etcd.url)
    old = {"name": "old", "release": "0.1.0", "role": "master", "mode": "enforce",
           "revision": revision, "refused_revision": 0, "healthy": True, "problems": []}
    etcd.put(json.dumps(old).encode(), "policy/gateways/1")
    with Gateway("--policy", etcd.url, *IDLE, "--name", "new") as gateway:
        wait_until(lambda: "new" in rocegate("fleet", etcd.url).stdout, "its report")
        result = rocegate("fleet", etcd.url, "--wait", "--timeout", 0)
        status = gateway.status()
        assert result.returncode == 1  # it cannot show that it has every removal
        assert [line.split()[4:] for line in result.stdout.splitlines()[1:3]] == [
            [status["version"], status["commit"], "ok"], ["0.1.0", "unknown", "ok"]]


def test_a_large_policy_is_compressed_and_a_larger_one_refused(etcd, policy):
    hosts = "".join(f'[[endpoint]]\nname = "h{n}"\naddresses = ["2001:db8:1::{n:x}"]\n'
                    for n in range(50_000))
    path = policy(top=hosts)
    assert path.stat().st_size > 2 << 20
    push(path, etcd.url)
    with Gateway("--policy", etcd.url, *IDLE) as gateway:
        assert gateway.ask("reload")["endpoints"] == 50_003
    for size in (1_700_000, 3_000_000):  # etcd has two limits, with different words
        noise = random.Random(1).randbytes(size).hex()
        result = rocegate("push", policy(top="#" + noise), etcd.url)
        assert result.returncode == 2 and "--max-request-bytes" in result.stderr


def test_an_error_in_the_form_of_etcd_3_6_is_understood(policy):
    """Debian has no etcd 3.6, so this server only answers as that does."""
    class Refuser(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(400)
            self.end_headers()
            self.wfile.write(b'{"code":3,"message":"etcdserver: request is too large"}')

    with HTTPServer(("127.0.0.1", 0), Refuser) as server:
        Thread(target=server.handle_request, daemon=True).start()
        result = rocegate("push", policy(), f"etcd://127.0.0.1:{server.server_port}/policy")
    assert result.returncode == 2
    assert 'request is too large"; raise etcd\'s --max-request-bytes' in result.stderr


def test_tls_with_client_certificates(policy, tmp_path):
    def certify(name, *options):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj",
                        f"/CN={name}", "-keyout", f"{name}.key", "-out", name, *options],
                       cwd=tmp_path, check=True, capture_output=True)
        return tmp_path / name

    authority, stranger = certify("authority"), certify("stranger")
    server, client = (certify(name, "-CA", "authority", "-CAkey", "authority.key", "-addext",
                              "subjectAltName=IP:127.0.0.1") for name in ("server", "client"))
    own = ["--etcd-cert", client, "--etcd-key", f"{client}.key"]
    with Etcd(tmp_path / "etcd", "--cert-file", server, "--key-file", f"{server}.key",
              "--client-cert-auth", "--trusted-ca-file", authority, scheme="https") as etcd:
        etcd.start()
        for wrong in (["--etcd-ca", authority], ["--etcd-ca", stranger, *own], own):
            result = rocegate("push", policy(), etcd.url, *wrong)
            assert result.returncode == 2 and "https://" in result.stderr
        tls = ["--etcd-ca", authority, *own]
        push(policy(), etcd.url, *tls)
        with Gateway("--policy", etcd.url, *IDLE, *tls) as gateway:
            push(policy(client="none"), etcd.url, *tls)
            assert rocegate("fleet", etcd.url, "--wait", *tls).returncode == 0
            assert not allows_client(gateway)


@pytest.mark.parametrize("url, words", [("etcd://127.0.0.1:1", "etcd://HOST:PORT/KEY"),
                                        ("http://127.0.0.1:1/key", "etcd://HOST:PORT/KEY"),
                                        ("etcd://127.0.0.1/key", "is not HOST:PORT"),
                                        ("etcd://a@127.0.0.1:1/key", "is not HOST:PORT")])
def test_a_bad_url_is_named(url, words, policy):
    result = rocegate("push", policy(), url)
    assert result.returncode == 2 and words in result.stderr


def test_three_gateways_follow_and_lose_no_frame_while_etcd_dies(namespace, policy, tmp_path):
    def at_etcd(*arguments):
        return subprocess.run([*namespace.prefix, ROCEGATE, *arguments]).returncode

    with ExitStack() as cleanup:
        namespace.ip("link set lo up")
        etcd = cleanup.enter_context(Etcd(tmp_path / "etcd", prefix=namespace.prefix))
        etcd.address = "0.0.0.0:2379"
        url, path = "etcd://127.0.0.1:2379/policy", policy()
        etcd.start()
        assert at_etcd("push", path, url) == 0
        gateways, testers = [], []
        for n in range(3):
            own = cleanup.enter_context(Namespace())
            namespace.add_veth(f"to{n}", "uplink")
            namespace.ip(f"link set uplink netns {own.name}")
            namespace.ip(f"address add 198.18.{n}.1/24 dev to{n}")
            own.ip(f"address add 198.18.{n}.2/24 dev uplink")
            own.ip("link set uplink up")
            port = f"net_memif0,socket={tmp_path}/{n},socket-abstract=no"
            gateways.append(cleanup.enter_context(Gateway(
                "--policy", f"etcd://198.18.{n}.1:2379/policy", "--port", f"{port},role=server",
                prefix=own.prefix)))
            testers.append(cleanup.enter_context(Process([
                ROCEGATE, "gen", "--json", "--policy", path, "--port", port, "--rate", 1000,
                "--churn", 50, "--faults", 0.05, "--duration", 120])))
        wait_until(lambda: all(each.status()["forwarded"] > 100 for each in gateways), "traffic")
        for change in ('other = "drop"', 'other = "members"'):
            assert at_etcd("push", policy(top=change), url) == 0
            assert at_etcd("fleet", url, "--wait", "--expect", "3") == 0
            etcd.kill()
            wait_until(lambda: all(etcd_status(each)["outage"] for each in gateways), "the outage")
            time.sleep(0.5)
            etcd.start()
        for tester in testers:
            tester.child.terminate()
            assert tester.child.wait(60) == 1
            assert_clean_until_interrupted(json.loads(tester.output))
