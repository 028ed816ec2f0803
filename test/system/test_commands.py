"""check, explain, and what every command does with bad input."""

import json
import subprocess
from pathlib import Path

import pytest

from lab.paths import PROBE, ROOT
from support.commands import rocegate
from support.frames import write_pcap
from support.policies import CLIENT, RIVAL, SERVER
from support.recordings import SOFTROCE


@pytest.mark.parametrize("name", ["policy.toml", "lab.toml"])
def test_the_examples_are_valid(name):
    assert rocegate("check", ROOT / "conf" / name).returncode == 0


@pytest.mark.parametrize("release", ["e3f13b0", "24c9444"])
def test_the_configuration_and_policy_of_each_release_open(release):
    result = rocegate("run", "--json", "--config", "rocegate.toml", "--duration", 0,
                      cwd=ROOT / "test/data/conf" / release)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert [each["name"] for each in summary["ports"]] == ["left", "right"]
    assert [each["name"] for each in summary["partitions"]] == ["nvme", "training-a"]


def test_check_shows_tables_and_reach(policy):
    report = json.loads(rocegate("check", "--json", policy()).stdout)
    assert [each["pkeys"] for each in report["endpoints"]] == [["0x0010"], ["0x8010"], ["0x0010"]]
    assert "full members only: client, rival" in rocegate("check", policy()).stdout


@pytest.mark.parametrize("arguments, reason, index", [
    ([CLIENT, SERVER], None, 0),
    (["client", "2001:db8::2", "--service", 4420], None, 0),
    ([CLIENT, SERVER, "--service", 22], "denied", None),
    ([CLIENT, RIVAL], "limited_pair", None),
    ([CLIENT, SERVER, "--pkey", "0x8010"], "bad_pkey", None),
    ([SERVER, CLIENT, "--pkey", "0010"], "limited_pair", None),
    ([SERVER, CLIENT, "--pkey", 0x8010], None, 0),
    (["203.0.113.1", SERVER], "unknown_source", None),
])
def test_explain(arguments, reason, index, policy):
    path = policy(keys='qps = "cm"\nservices = [4420]')
    result = rocegate("explain", "--json", "--policy", path, *arguments)
    answer = json.loads(result.stdout)
    assert (answer["reason"], answer["pkey_index"]) == (reason, index)
    assert (answer["verdict"], result.returncode) == (("drop", 1) if reason else ("forward", 0))


@pytest.mark.parametrize("command, complaint", [
    ("check absent.toml", "absent.toml: No such file"),
    ("check /dev/zero", "larger than the limit of 64 MiB"),
    ("check .", ". is a directory with no base.toml"),
    ("check bad.toml", 'bad.toml:2: unknown key "colour"'),
    ("audit policy.toml", "policy.toml: not a readable pcap or pcapng file"),
    ("audit raw.pcap", "raw.pcap: the link type is 802.11"),
    ("audit in.pcap --dropped in.pcap", "would overwrite"),
    ("explain --policy policy.toml clinet server", 'did you mean "client"?'),
    ("explain --policy policy.toml client server --pkey 0x10000", "not a key"),
    ("run --policy bad.toml --port net_null0", "bad.toml:2"),
    ("run --policy policy.toml", "at least one --port"),
    ("run --policy policy.toml --port nosuch0", 'port "nosuch0": it is no network interface'),
    ("run --policy policy.toml --port ffff:ff:1f.7", "no such PCI device"),
    ("run --policy policy.toml --port net_nosuch0", 'port "net_nosuch0"'),
    ("run --policy policy.toml --port net_pcap0,rx_pcap=absent", "absent: No such file"),
    ("run --policy policy.toml --port in.pcap,tx_pcap=in.pcap", "would destroy the capture"),
    ("run --policy policy.toml --port a=net_null0 --port a=net_null1", 'both named "a"'),
    ("run --policy policy.toml --port net_null0 --no-state -- -l 999", "DPDK does not start"),
    ("run --policy bound.toml --port net_null0", 'bound.toml:1: endpoint "a" is bound to port'),
    ("run --config bad.toml", 'bad.toml:2: unknown key "colour"'),
    ("run --config config.toml", 'config.toml:1: --workers: "0" is not a number from 1'),
])
def test_bad_input_gets_one_clear_message(command, complaint, policy, tmp_path):
    policy()
    recording = (SOFTROCE / "rping-v4.pcap").read_bytes()
    (tmp_path / "in.pcap").write_bytes(recording)
    (tmp_path / "bad.toml").write_text("\ncolour = 1")
    (tmp_path / "config.toml").write_text("workers = 0")
    (tmp_path / "bound.toml").write_text("[[endpoint]]\nname='a'\naddresses=['::1']\nport='left'")
    write_pcap(tmp_path / "raw.pcap", [], link_type=105)
    result = rocegate(*command.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr
    assert len(result.stderr.splitlines()) <= 2
    assert (tmp_path / "in.pcap").read_bytes() == recording


@pytest.mark.parametrize("key, mode, url, complaint", [
    ("short", 0o600, None, "openssl rand"), ("long" * 4, 0o644, None, "chmod o-r"),
    ("long" * 4, 0o600, "etcd://192.0.2.1:2379/policy", "in the clear")])
def test_run_and_doctor_refuse_the_same_secrets(key, mode, url, complaint, namespace, policy,
                                                tmp_path):
    path = tmp_path / "secret"
    path.write_text(key)
    path.chmod(mode)
    options = ["--policy", url or policy(), "--port", "net_null0", "--ha-guid", "0x1", "--ha-key",
               path, "--ha-listen", "127.0.0.1:0", "--etcd-user", "a", "--etcd-password-file", path]
    with namespace.entered():  # from which nothing can be reached
        run, doctor = rocegate("run", "--duration", 0, *options), rocegate("doctor", *options)
    assert run.returncode == 2 and complaint in run.stderr
    assert doctor.returncode == 1 and complaint in doctor.stdout


@pytest.mark.parametrize("mode, ports, complaint", [
    ("bridge", None, "has no port"), ("route", None, "has no port or vlan"),
    ("pairs", "aca", 'is bound to port "c"')])
def test_run_and_doctor_refuse_the_same_policies(mode, ports, complaint, namespace, policy):
    options = ["--policy", policy(**{"ports": ports} if ports else {}), "--forwarding", mode,
               "--port", "a=net_null0", "--port", "b=net_null1"]
    with namespace.entered():
        run, doctor = rocegate("run", "--duration", 0, *options), rocegate("doctor", *options)
    assert run.returncode == 2 and complaint in run.stderr
    assert doctor.returncode == 1 and complaint in doctor.stdout


def test_check_warns_of_an_endpoint_on_any_port(policy):
    assert '1 of 3 endpoints have port = "*"' in rocegate("check", policy(ports="ab*")).stderr
    bound = rocegate("check", policy(ports="aba"))
    assert bound.returncode == 0 and '"*"' not in bound.stderr


def test_a_config_file_sets_what_the_command_line_does_not(policy, tmp_path):
    (tmp_path / "run.toml").write_text(f"""
        policy = "{policy()}"
        port = ["left=net_null0,no-rx=1", "right=net_null1,no-rx=1"]
        duration = 1000
        max_qps = 64
        json = true
        eal = ["--no-huge", "--no-pci", "-m", "512"]""")
    summary = json.loads(rocegate("run", "--config", tmp_path / "run.toml", "--duration", 0).stdout)
    assert [port["name"] for port in summary["ports"]] == ["left", "right"]
    assert summary["qp_capacity"] == 64


@pytest.mark.plain_build
def test_the_probe_needs_no_dpdk_and_says_when_there_is_no_device():
    assert "librte" not in subprocess.check_output(["ldd", PROBE], text=True)
    if any(Path("/sys/class/infiniband").glob("*")):
        pytest.skip("this host has an RDMA device")
    result = subprocess.run([PROBE], capture_output=True, text=True)
    assert (result.returncode, result.stderr) \
        == (2, "rocegate-probe: this host has no RDMA device\n")
