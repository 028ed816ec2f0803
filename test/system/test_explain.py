"""explain, compared with what a gateway does with real frames."""

import itertools
import json

import pytest

from lab.process import Gateway, wait_until
from support.commands import ask, rocegate
from support.frames import mac_of, roce, tagged, with_macs
from support.policies import CLIENT, CM, RIVAL, SERVER
from support.routers import A, B, FAR, policy_text
from support.wires import connect

BOUND = f"""endpoint = [
    {{name = "client", addresses = ["{CLIENT}"], port = "left", vlan = 10, rate = "1Gbit", \
      mac = "02:00:00:00:00:01"}},
    {{name = "server", addresses = ["{SERVER}"], port = "right"}},
    {{name = "rival", addresses = ["{RIVAL}"], port = "left"}}]
    partition = [{{name = "star", pkey = 0x10, full = ["client", "server", "rival"]}}]"""


def answer_of(result):
    answer = json.loads(result.stdout)
    assert result.returncode == (answer["verdict"] == "drop")
    return answer


def explain(gateway, *arguments):
    return answer_of(ask(gateway, "explain", "--json", *arguments))


def reason_for(gateway, wire, frame):
    """Sends the frame, and reads its fate from the counters."""
    def fates():
        status = gateway.status()
        return {None: status["forwarded"], **status["dropped"]}
    before = fates()
    wire.send([frame])
    wait_until(lambda: fates() != before, "the verdict")
    [reason] = [name for name, count in fates().items() if count != before.get(name)]
    return reason


@pytest.mark.parametrize("options", [[], ["--forwarding", "bridge", "--vlans", "left=10,20",
                                          "--access", "right=10"]])
def test_it_foretells_the_fate_of_frames_by_any_port_vlan_and_mac(options, namespace, wires,
                                                                  tmp_path):
    (path := tmp_path / "policy.toml").write_text(BOUND)
    reasons = set()
    with Gateway("--policy", path, "--port", "left", "--port", "right", *options,
                 prefix=namespace.prefix) as gateway:
        for side, vlan, mac, (source, destination) in itertools.product(
                (0, 1), (0, 10, 20), (1, 7), [(CLIENT, SERVER), (RIVAL, CLIENT), (SERVER, RIVAL)]):
            answer = gateway.ask("explain", source=source, destination=destination, vlan=vlan,
                                 port=["left", "right"][side], mac=mac_of(mac).hex(":"))
            frame = roce(source, destination, 9)
            frame = with_macs(tagged(frame, vlan) if vlan else frame, frame[:6], mac_of(mac))
            assert answer["reason"] == reason_for(gateway, wires[side], frame), answer["lines"]
            reasons.add(answer["reason"])
    assert reasons >= {None, "spoofed_source", "no_route"} | ({"wrong_vlan"} if options else set())


def test_a_policy_alone_checks_bindings_and_names_rates(tmp_path):
    (path := tmp_path / "policy.toml").write_text(BOUND)

    def offline(*arguments):
        return rocegate("explain", "--policy", path, "client", "server", *arguments)

    answer = answer_of(offline("--json"))
    assert answer["ingress"] == {"port": "left", "vlan": 10, "mac": "02:00:00:00:00:01"}
    assert answer["rates"] == [{"of": "endpoint", "name": "client", "direction": "sending",
                                "bps": 1e9}]
    assert "1Gbit for endpoint client (sending)" in offline().stdout
    for wrong in [("--port", "right"), ("--vlan", 0), ("--mac", "02:00:00:00:00:09")]:
        assert answer_of(offline("--json", *wrong))["reason"] == "spoofed_source"
        assert "client is bound to port left, VLAN 10, MAC 02:00" in offline(*wrong).stdout
    for bad, words in [(("--mac", "02:00"), "is not a MAC"), (("--vlan", 4095), "from 0 to 4094"),
                       (("--qpn", 1), "from 2 to"), (("--qpn", 9, "--service", 1), "one of them")]:
        result = offline(*bad)
        assert result.returncode == 2 and words in result.stderr


def test_it_tells_roce_from_other_ip_and_lists_services(policy):
    def offline(path, *arguments):
        return rocegate("explain", "--policy", path, *arguments)

    assert answer_of(offline(policy(), "--json", "--other", CLIENT, SERVER))["partition"] == "star"
    assert offline(policy(), "--other", CLIENT, RIVAL).returncode == 1
    path = policy(top='other = "forward"', keys="services = [4420]")
    assert offline(path, "--other", CLIENT, RIVAL).returncode == 0
    assert "see --other" in offline(path, CLIENT, RIVAL).stdout
    assert "star offers [4420]" in offline(path, CLIENT, SERVER, "--service", 22).stdout
    assert offline(path, CLIENT, SERVER, "--service", "04420").returncode == 0
    assert "2001:db8::2 was replaced" in offline(path, CLIENT, "2001:db8::2").stdout
    assert "only other IP" in offline(policy(keys="services = []"), CLIENT, SERVER).stdout


def test_it_tells_of_frames_that_do_not_come_as_assumed(namespace, wires, tmp_path):
    (path := tmp_path / "policy.toml").write_text(BOUND)
    with Gateway("--policy", path, "--port", "left", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        assert "recent_drop" not in explain(gateway, "client", "server")
        wires[0].send([tagged(roce(CLIENT, SERVER, 9), 11)])
        wait_until(lambda: gateway.ask("drops"), "the event")
        assert "recent_drop" in explain(gateway, "client", "server")
        assert "came by port left, VLAN 11, MAC 02:00:00:00:00:01, and was refused as spoofed" \
            in ask(gateway, "explain", "client", "server").stdout
        path.write_text(f'other = "forward"\n{BOUND}')
        gateway.ask("reload")
        assert gateway.ask("drops") and "recent_drop" not in explain(gateway, "client", "server")
        assert 'did you mean "left"?' in ask(gateway, "explain", CLIENT, SERVER, "--port",
                                             "lefy").error
        namespace.ip("link set server down")
        wait_until(lambda: explain(gateway, "client", "server")["reason"] == "link_down", "a link")


def test_it_goes_by_the_gateways_qps_and_changes_none(policy, namespace, wires):
    path = policy(keys=CM)
    with Gateway("--policy", path, "--port", "left", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        connect(wires, 9)
        for source, qpn, reason in [(CLIENT, 9, None), (CLIENT, 8, "unknown_qp"),
                                    (RIVAL, 9, "qp_mismatch")]:
            answer = explain(gateway, source, SERVER, "--qpn", qpn)
            assert answer["reason"] == reason_for(gateway, wires[0], roce(source, SERVER, qpn))
            assert answer["reason"] == reason
        assert answer["entry"] == {"source": CLIENT, "kind": "connection", "claim": "peer",
                                   "partition": "star"}
        policy()
        gateway.ask("reload")
        assert explain(gateway, CLIENT, SERVER, "--qpn", 8)["verdict"] == "forward"
        assert gateway.status()["qps"] == 2


def test_it_knows_of_a_quota_that_is_used_up(policy, namespace, wires):
    with Gateway("--policy", policy(keys="max_qps = 2"), "--port", "left", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        connect(wires, 9)
        wait_until(lambda: reason_for(gateway, wires[0], roce(CLIENT, SERVER, 8)) == "quota", "it")
        for question in [("--qpn", 8), ("--service", 4420)]:
            assert explain(gateway, CLIENT, SERVER, *question)["reason"] == "quota"


def test_a_router_names_why_there_is_no_way_out(router):
    def reason_and_why(destination):
        router.settle()
        answer = explain(router.gateway, A, destination)
        return answer["reason"], answer["way_out"]["why"]

    with router.running() as gateway:
        reason, why = reason_and_why(B)
        assert reason is None and f"the MAC of {B} is not known" in why
        router.pin((B, "right"))
        assert reason_and_why(B) == (None, "the route is 10.0.1.0/24")
        assert reason_and_why(FAR) == ("no_route", "there is no route")
        both = answer_of(ask(gateway, "explain", "--json", "--policy", router.path, A, FAR))
        assert both["reason"] == "no_route"
        router.ip("link set lo up")
        router.ip(f"route add {FAR} dev lo")
        reason, why = reason_and_why(FAR)
        assert reason == "no_route" and "by no twin" in why
        router.ip("link set rg-left down")
        wait_until(lambda: explain(gateway, A, B)["reason"] == "wrong_vlan", "the twin")
        assert "twin is down" in ask(gateway, "explain", A, B).stdout


def test_a_router_says_what_reaches_its_own_machine(router):
    with router.running(other="members") as gateway:
        router.ip("link set lo up")
        router.ip("address add 10.77.0.1/32 dev lo")
        router.settle()
        assert explain(gateway, A, "10.0.0.254", "--other")["verdict"] == "local"
        assert explain(gateway, B, "10.0.1.254", "--other")["verdict"] == "local"
        assert explain(gateway, A, "10.77.0.1", "--other")["reason"] == "no_route"
        assert explain(gateway, A, "10.0.0.254")["reason"] == "unknown_destination"

        # A policy that is only planned still decides whether the source is what it claims to be.
        planned = router.path.with_name("planned.toml")
        planned.write_text(policy_text(other="members").replace(
            'port = "left"', 'port = "left", mac = "02:00:00:00:00:01"'))
        question = ("--policy", planned, A, "10.0.0.254", "--other", "--mac")
        assert explain(gateway, *question, "02:00:00:00:00:01")["verdict"] == "local"
        assert explain(gateway, *question, "02:00:00:00:00:02")["reason"] == "spoofed_source"
