"""The generator's scenario files."""

import json

import pytest

from lab.paths import ROCEGATE, ROOT
from lab.process import Process
from support.commands import gen, rocegate
from support.frames import read_pcap
from support.generator import gen_in, relay


def test_the_example_scenario_answers_a_router_that_forgets(namespace, linux_router):
    with Process([*namespace.prefix, ROCEGATE, "gen", "--json", "--scenario",
                  ROOT / "conf/scenario.toml", "--duration", 2, "--rate", 2000]) as run:
        run.wait_for("1 s ")
        linux_router.ip("neighbour flush all")
        run.wait()
        assert json.loads(run.output)["reliable"]["completed"] > 100
    assert "10.2.0.2 dev right lladdr" in linux_router.ip("neighbour")


def test_a_scenario_gives_each_port_its_classes(namespace, wires, tmp_path):
    (tmp_path / "s.toml").write_text("""pattern = "ring"
        hosts = 2
        qps = 4
        rounds = 2
        retry_timeout = 2000
        pcp = ["b=5"]
        port = [{name = "a", device = "left", dscp = [3, 4]},
                {name = "b", device = "right", dscp = 26, ecn = "ect1"}]""")
    seen = set()
    with relay(wires, lambda frame, _: (seen.add(frame[15]) or [frame], [])):
        result = gen_in(namespace, "--scenario", tmp_path / "s.toml")
    assert result["passed"] and result["dscp_changed"] == 0
    assert [(qp["dscp"], qp["pcp"]) for qp in result["qps"]] == [(3, 0), (26, 5), (4, 0), (26, 5)]
    assert seen == {3 << 2 | 2, 4 << 2 | 2, 26 << 2 | 1}


@pytest.mark.parametrize("text, complaint", [
    ('qps = 4\nrate = "25GBps"', 's.toml:2: --rate: "25GBps" is not'),
    ("\n\ndcsp = 4", 's.toml:3: unknown key "dcsp"; did you mean "dscp"'),
    ('[[port]]\ndevice = "net_null0"\n\nnext_hop = "10.0.0"', "s.toml:4: --next-hop"),
    ('[[port]]\ndevice = "net_null0"\nadresses = []', 's.toml:3: unknown key "adresses"'),
    ('[[port]]\nname = "a"', "s.toml:1: [[port]] has no device"),
    ('[port]\ndevice = "net_null0"', "s.toml:1: write [[port]]"),
    ('op = ["send", "sned"]', 's.toml:1: --op: "sned" is not one of'),
    ('port = "net_null0"\ndscp = "a=3,64"', 's.toml:2: --dscp: "a=3,64" is not a number from 0'),
    ('port = "left=net_null0"\npcp = "lefft=3"', 'nor an address; did you mean "left"'),
    ('port = "net_null0"\ndscp = "10.0.0.1=3"', """no QP's sender is "10.0.0.1\""""),
    ('port = "net_null0"\nqps = 2\ndscp = [3, 4, 5]', "has 3 values, but its QPs take only 2"),
    ("qps = 4", "needs either --write FILE or --port"),
    ('port = "net_null0"\nreliable = true', "needs ports on which frames come back"),
    ('port = "net_null0"\npattern = "incast"\nqps = 9', "must be a multiple"),
    ('port = "net_null0"\naddress = "lefft=10.0.0.1"', 'there is no port "lefft"'),
    ('port = "net_null0"\nworkers = 2\npeer = "10.0.0.1"', "needs an --address")])
def test_a_bad_scenario_gets_a_clear_message(text, complaint, tmp_path):
    (tmp_path / "s.toml").write_text(text)
    result = rocegate("gen", "--scenario", "s.toml", cwd=tmp_path)
    assert result.returncode == 2 and complaint in result.stderr


def test_a_scenario_is_the_same_as_its_flags_which_outrank_it(tmp_path):
    (tmp_path / "s.toml").write_bytes(
        b'\xef\xbb\xbfop = ["SEND", "read"]\r\n\r\nno_cm = true\r\ndscp=9\r\nseed = 3\r\n')
    gen("--scenario", tmp_path / "s.toml", "--seed", 4, "--write", tmp_path / "a")
    gen(*"--op send,read --no-cm --dscp 9 --seed 4 --write".split(), tmp_path / "b")
    assert read_pcap(tmp_path / "a") == read_pcap(tmp_path / "b")


def test_the_scenarios_of_24c9444_still_run(namespace, linux_router, tmp_path):
    samples = ROOT / "test/data/scenarios/24c9444"
    result = gen_in(namespace, "--scenario", samples / "scenario.toml", "--duration", 0.3,
                    "--rate", 2000)
    assert result["reliable"]["completed"] > 0 and len(result["qps"]) == 8
    namespace.add_veth("one", "other")
    result = gen_in(namespace, "--scenario", samples / "incast-scenario.toml", "--port", "one",
                    "--port", "other", "--duration", 1)
    assert len({qp["destination"] for qp in result["qps"]}) == 1 < len(result["qps"])
