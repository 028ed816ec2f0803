"""A gateway under the generator's load, while its control core is kept busy."""

import json

import pytest

from lab.paths import ROCEGATE
from lab.process import Process, wait_until
from support.commands import assert_clean_until_interrupted, gen
from support.memif import gateway_on_memif
from support.policies import CM

pytestmark = pytest.mark.threads


def test_stuck_clients_hold_nothing_up(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path) as (gateway, ports):
        assert gen("--policy", path, *ports, "--no-cm", "--qps", 20000, "--count", 200000)["passed"]
        stuck = [gateway.connect() for _ in range(4)]
        for client, command in zip(stuck, ["events", "capture", "qps"]):
            client.sendall(json.dumps({"version": 1, "command": command}).encode() + b"\n")
        assert gen("--policy", path, *ports, "--count", 200000, "--churn", 100, "--faults",
                   0.1)["passed"]
        assert all(b'"item"' in client.recv(100) for client in stuck[:3])
        assert gateway.stop()["mbufs_in_use"] == 0


def test_a_thousand_reloads_under_load_lose_and_leak_nothing(policy, tmp_path):
    # Both allow the same traffic, but number the endpoints differently and change every pass.
    versions = [{"keys": CM}, {"keys": CM + '\nallow = ["send", "read"]',
                               "top": '[[endpoint]]\nname = "new"\naddresses = ["10.0.0.1"]'}]
    path = policy(**versions[0])
    with gateway_on_memif(path, tmp_path) as (gateway, ports), \
        Process([ROCEGATE, "gen", "--json", "--policy", path, *ports, "--qps", 500,
                 "--op", "send,read,ud", "--payload", 64, "--faults", 0.05, "--churn", 2000,
                 "--duration", 600]) as load:
        wait_until(lambda: gateway.status()["forwarded"] > 10000, "the load")
        for reload in range(1000):
            policy(**versions[reload % 2])
            gateway.ask("reload")
        assert load.child.poll() is None
        load.child.terminate()
        assert load.child.wait(60) == 1
        result = json.loads(load.output)
        assert gateway.stop()["policy_generation"] == 1001
    assert_clean_until_interrupted(result)
    assert 0 < min(result["faults"].values())


def test_a_flood_costs_other_tenants_nothing(policy, tmp_path):
    path = policy(top="limits = {max_qps = 5000, max_half_open = 1000}")
    with gateway_on_memif(path, tmp_path) as (gateway, ports):
        result = gen("--policy", path, *ports, "--flood", "rival", "--qps", 100, "--churn", 1000,
                     "--count", 500000)
        assert gateway.stop()["dropped"]["quota"] > 100000
    assert result["passed"] and result["handshakes"]["completed"] > 150
