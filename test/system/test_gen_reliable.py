"""The generator's reliable mode, through a gateway that impairs or polices its traffic."""

import re

import pytest

from lab.paths import ROOT
from support.commands import ask, gen, json_lines, rocegate
from support.frames import REQ, cm_frame, corrupt, read_pcap, roce, write_pcap
from support.memif import gateway_on_memif
from support.policies import CLIENT, SERVER

MOST_RETRIES = ["--retries", 255]  # a busy machine must not fail a QP


@pytest.fixture
def fabric(tmp_path):
    """A policy for the generator's own addresses, with no limit on the rate."""
    text = (ROOT / "conf/incast.toml").read_text()
    (tmp_path / "fabric.toml").write_text(text.split("rate =")[0])
    return tmp_path / "fabric.toml"


@pytest.mark.parametrize("action", ["drop", "corrupt"])
def test_every_message_survives_one_percent_of_loss(action, fabric, tmp_path):
    with gateway_on_memif(fabric, tmp_path, "--impair", f"{action},share=0.01",
                          ports=2) as (gateway, ports):
        result = gen(*ports, "--reliable", "--count", 5000, "--op", "send,write,read,fetch_add",
                     "--payload", "64,4096,20000", "--window", 32, "--retry-timeout", 20,
                     *MOST_RETRIES)
        harmed = gateway.stop()["impairments"][0]["frames"]
    counts = result["reliable"]
    assert result["passed"] and counts["completed"] == counts["delivered"] == 5000
    assert counts["completed_bytes"] == counts["delivered_bytes"] > 5000 * 4096
    assert result["lost"] == harmed == pytest.approx(result["sent_data"] / 100, rel=0.3)
    assert result["damaged"] == (harmed if action == "corrupt" else 0)
    assert counts["retransmitted"] > counts["naks"] > 0
    assert 0 < counts["completion_us"]["p50"] < counts["completion_us"]["max"]


def test_an_incast_draws_cnps_and_reports_its_shares(tmp_path):
    """How fair they are depends on the scheduler here, so a unit test sees to that."""
    with gateway_on_memif(ROOT / "conf/incast.toml", tmp_path, ports=2) as (_, ports):
        result = gen(*ports, "--scenario", ROOT / "conf/incast-scenario.toml", *MOST_RETRIES,
                     "--html", tmp_path / "report")
    shares = [qp["bytes"] for qp in result["qps"]]
    assert result["passed"]
    assert result["fairness"] == pytest.approx(sum(shares) ** 2 / sum(n * n for n in shares) / 8)
    assert result["fairness"] != result["settled_fairness"] > 1 / 8
    assert len({qp["source"] for qp in result["qps"]}) == 8
    assert len({qp["destination"] for qp in result["qps"]}) == 1
    assert all(qp["cnps"] > 0 for qp in result["qps"])
    plot = re.search("Goodput of each QP.*?</svg>", (tmp_path / "report").read_text())[0]
    assert plot.count("<polyline") == 8


@pytest.mark.parametrize("pattern, pairs, messages", [("ring", 5, 80), ("all-to-all", 20, 10)])
@pytest.mark.parametrize("has_policy", [False, True])
def test_collectives(pattern, pairs, messages, has_policy, fabric, tmp_path):
    with gateway_on_memif(fabric, tmp_path) as (_, ports):
        result = gen(*ports, *["--policy", fabric] * has_policy, "--pattern", pattern, "--hosts",
                     5, "--rounds", 10, "--payload", 10000, *MOST_RETRIES)
    assert result["collective"] == {"rounds": 10, "seconds": result["seconds"]}
    assert len({(qp["source"], qp["destination"]) for qp in result["qps"]}) == pairs
    assert {qp["messages"] for qp in result["qps"]} == {messages}


def test_a_qp_whose_frames_never_pass_fails_alone(fabric, tmp_path):
    with gateway_on_memif(fabric, tmp_path, "--impair", "drop,every=1,qpn=0x400101") as (_, ports):
        result = gen(*ports, "--reliable", "--qps", 3, "--count", 30, "--retry-timeout", 200)
    assert not result["passed"] and result["reliable"]["completed"] == 20
    assert [qp["failure"] for qp in result["qps"]] == [None, "no answer came at any retry", None]


def test_a_ring_with_a_missing_link_ends(fabric, tmp_path):
    fabric.write_text(fabric.read_text() + "max_qps = 6")
    with gateway_on_memif(fabric, tmp_path) as (_, ports):
        result = gen(*ports, "--pattern", "ring", *MOST_RETRIES)
    assert (result["handshakes"]["refused"], result["reliable"]["failed_qps"]) == (1, 1)
    assert not result["passed"] and "collective" not in result
    assert result["cut_short"] == "a QP of the ring failed"


def impair(policy, tmp_path, frames, *rules):
    result = rocegate("run", "--json", "--policy", policy(), "--port",
                      f"{write_pcap(tmp_path / 'in.pcap', frames)},tx_pcap={tmp_path}/out.pcap",
                      *(f"--impair={rule}" for rule in rules))
    assert result.stderr.count("good frames are harmed on purpose") == len(rules)
    return read_pcap(tmp_path / "out.pcap"), json_lines(result.stdout)[0]


def test_an_impairment_harms_just_the_chosen_frames(policy, tmp_path):
    def data(psn, qpn=5, **options):
        return roce(CLIENT, SERVER, qpn, psn=psn, **options)
    back = [roce(SERVER, CLIENT, 5, psn=psn) for psn in range(2)]
    request = cm_frame(REQ, CLIENT, SERVER, 9, qpn=9)
    out, summary = impair(policy, tmp_path, [request, *back, *map(data, range(4)), data(0, 6)],
                          f"drop,nth=2,qpn=5,source={CLIENT}", "Mark, every=1, qpn=0x6",
                          f"corrupt,every=2,destination={CLIENT}/32")
    spoiled = back[1][:-4] + corrupt(back[1][:-3])[-1:] + back[1][-3:]
    assert sorted(out) == sorted([request, back[0], spoiled, data(0), data(2), data(3),
                                  data(0, 6, tos=3)])
    assert summary["dropped"] == {"impaired": 1}
    assert [each["frames"] for each in summary["impairments"]] == [1, 1, 1]


def test_a_seed_chooses_the_same_share(policy, tmp_path):
    frames = [roce(CLIENT, SERVER, 5, psn=psn) for psn in range(1000)]
    one, same, other = (impair(policy, tmp_path, frames, f"drop,share=0.2,seed={seed}")[0]
                        for seed in (1, 1, 2))
    assert one == same != other and 750 < len(one) < 850


def test_an_impairment_is_loud_and_off_by_default(policy, tmp_path):
    with gateway_on_memif(policy(), tmp_path, "--impair", "mark,nth=1") as (gateway, _):
        assert "Problem: --impair mark,nth=1" in ask(gateway, "status").output
    assert "impairments" not in impair(policy, tmp_path, [roce(CLIENT, SERVER, 5)])[1]


@pytest.mark.parametrize("rule", ["drop", "drop,share=2", "lose,nth=1", "drop,nth=1,every=2",
                                  "drop,nth=1,qp=5", "drop,nth=1,qpn=0x1000000", "drop,nth=-1"])
def test_a_bad_impairment_is_refused(rule, policy):
    result = rocegate("run", "--policy", policy(), "--port", "net_null0", "--impair", rule)
    assert result.returncode == 2 and "is not drop, mark or corrupt" in result.stderr
