"""Several active gateways behind a link aggregation."""

from contextlib import ExitStack

from lab.process import Gateway
from support.commands import dpdk_is_at_least, gen, rocegate
from support.frames import read_pcap, write_pcap
from support.policies import CM


def test_a_symmetric_hash_completes_every_handshake_and_leaks_nothing(namespace, policy):
    """DPDK's bonding driver stands in for the switches."""
    path = policy(keys=CM, client="full")
    path.write_text(path.read_text().replace('"198.51.100.1"', '"198.51.100.64/26"'))
    bond, links, gateways = "net_bonding0,mode=2,xmit_policy=l23", [], []
    member = "member" if dpdk_is_at_least("23.11") else "slave"
    with ExitStack() as cleanup:
        for n in range(3):
            namespace.add_veth(f"switch{n}", f"gateway{n}")
            links.append(f"--vdev=net_af_packet{n},iface=switch{n},framecnt=8192")
            bond += f",{member}=net_af_packet{n}"
            gateways.append(cleanup.enter_context(
                Gateway("--policy", path, "--port", f"gateway{n}", prefix=namespace.prefix)))
        with namespace.entered():
            result = gen("--policy", path, "--port", bond, "--qps", 300, "--count", 10000, "--ack",
                         "--churn", 30, "--faults", 0.05, "--rate", 10000, "--payload", 64,
                         "--", "--no-huge", "--no-pci", "-m", 512, *links)
        summaries = [gateway.stop() for gateway in gateways]
    # Churn passes over a QP that is still shaking hands, which a busy machine makes more likely.
    assert result["passed"] and result["handshakes"]["completed"] > 450, result
    for summary in summaries:
        assert summary["connections"] > 50 and summary["dropped"]["unknown_qp"] > 0
        assert summary["replies_without_request"] == summary["rtus_without_reply"] == 0


def test_an_asymmetric_hash_is_counted_and_opens_nothing(policy, tmp_path):
    path = policy(keys=CM)
    gen("--policy", path, "--write", tmp_path / "both", "--qps", 10, "--pairs", 1, "--count", 50)
    frames = read_pcap(tmp_path / "both")
    client = frames[0][26:30]
    for is_clients, words in [(True, "request: 0. RTUs without a reply: 10."),
                              (False, "request: 10. RTUs without a reply: 0.")]:
        half = [frame for frame in frames if (frame[26:30] == client) == is_clients]
        summary = rocegate("run", "--policy", path, "--port", write_pcap(tmp_path / "half", half))
        assert words in summary.stdout and "QP entries: 0." in summary.stdout
