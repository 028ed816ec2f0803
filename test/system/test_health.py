"""/healthz and /readyz."""

import os
import re
import signal
import urllib.error
import urllib.request

import pytest

from lab.paths import ROCEGATE
from lab.process import Gateway, Process, wait_until
from lab.segments import Segments, wait_for_master
from support.policies import policy_text

pytestmark = pytest.mark.threads
OPTIONS = ["--port", "net_null0,no-rx=1", "--metrics", 0]
OK = (200, "ok\n")


def get(gateway, path):
    url = re.search(r"metrics at (\S+)/metrics", gateway.log)[1] + path
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        answer = opener.open(url, timeout=30)
    except urllib.error.HTTPError as error:
        answer = error
    with answer:
        return answer.status, answer.read().decode()


def wait_for_answer(gateway, path, answer):
    wait_until(lambda: get(gateway, path) == answer, f"{answer} from {path}")


def test_a_gateway_is_ready_once_it_has_its_policy(tmp_path):
    os.mkfifo(tmp_path / "policy")
    with Process([ROCEGATE, "run", "--policy", tmp_path / "policy", "--no-state",
                  *OPTIONS]) as gateway:
        gateway.wait_for("metrics at")
        for path in ("/healthz", "/readyz", "/metrics"):
            assert get(gateway, path) == (503, "starting\n")
        (tmp_path / "policy").write_text(policy_text())
        gateway.wait_for("info: ready", seconds=60)
        assert get(gateway, "/healthz") == get(gateway, "/readyz") == OK
        assert get(gateway, "/health")[0] == 404


@pytest.mark.plain_build
def test_a_control_core_that_hangs_is_reported_even_after_a_scrape(policy):
    with Gateway("--policy", policy(), *OPTIONS) as gateway:
        with gateway.frozen("control"):
            for path in ("/metrics", "/healthz", "/readyz"):
                assert get(gateway, path) == (503, "stuck\n")
        wait_for_answer(gateway, "/healthz", OK)
        gateway.ask("reload")
        assert "\nrocegate_policy_generation 2\n" in get(gateway, "/metrics")[1]
        gateway.stop()


@pytest.mark.plain_build
def test_a_worker_that_hangs_is_reported_and_so_is_the_stop(policy):
    with Gateway("--policy", policy(), *OPTIONS, "--spin") as gateway:
        with gateway.frozen("worker"):
            wait_for_answer(gateway, "/healthz", (503, "stuck\n"))
            gateway.child.send_signal(signal.SIGTERM)
            wait_for_answer(gateway, "/readyz", (503, "stopping\n"))
        gateway.summary()


def test_a_standby_is_healthy_but_not_ready(namespace, wires, policy):
    with Segments(namespace) as segments, namespace.entered():
        master = segments.join("a", policy(), 9, 1, "--metrics", 0)
        standby = segments.join("b", policy(), 1, 2, "--metrics", 0)
        wait_for_master(master, standby)
        wait_for_answer(master, "/readyz", OK)
        wait_for_answer(standby, "/readyz", (503, "not forwarding: STANDBY\n"))
        assert get(standby, "/healthz") == OK
        master.ask("drain")
        wait_for_answer(standby, "/readyz", OK)
        wait_for_answer(master, "/readyz", (503, "not forwarding: NOTACTIVE: drained\n"))


def test_a_router_listens_on_the_saved_address_of_a_twin(namespace, tmp_path):
    namespace.add_veth("left", "client")
    namespace.ip("link set lo up")
    (tmp_path / "policy.toml").write_text(policy_text(ports="***"))
    options = ["--forwarding", "route", "--policy", tmp_path / "policy.toml", "--port", "left",
               "--state", tmp_path / "state"]
    with Gateway(*options, prefix=namespace.prefix) as gateway:
        namespace.ip("address add 10.1.0.1/24 dev rg-left")
        saved = tmp_path / "state/twins"
        wait_until(lambda: saved.exists() and "10.1.0.1" in saved.read_text(), "the save")
        gateway.stop()
    assert "10.1.0.1" not in namespace.ip("address")
    with Gateway(*options, "--metrics", "10.1.0.1:0", prefix=namespace.prefix) as gateway:
        with namespace.entered():
            assert get(gateway, "/healthz") == OK
