"""The DREQs with which a running gateway ends connections."""

from collections import Counter

import pytest

from lab.process import Gateway, wait_until
from support.commands import ask, gen, json_lines
from support.frames import (DREP, DREQ, REP, REQ, RTU, bth_offset, cm_frame, cm_kind, icrc,
                            ip_offset, read_pcap, roce, write_pcap)
from support.policies import CLIENT, CM, SERVER
from support.recordings import tshark
from support.wires import carry

pytestmark = pytest.mark.threads
SHORT = 14  # as a CM timeout, 67 ms


@pytest.fixture
def gateway(policy, namespace, wires, tmp_path):
    with Gateway("--policy", policy(keys=CM), "--port", "left", "--port", "right",
                 "--audit-log", tmp_path / "log", prefix=namespace.prefix) as running:
        yield running


def connect(wires, **timing):
    carry([(*wires, cm_frame(REQ, CLIENT, SERVER, 1, qpn=0x11, service=7174, **timing)),
           (*wires[::-1], cm_frame(REP, SERVER, CLIENT, 2, 1, qpn=0x22)),
           (*wires, cm_frame(RTU, CLIENT, SERVER, 1, 2))])


@pytest.mark.parametrize("how", ["reload", "remove-qp"])
def test_tshark_reads_the_dreqs_and_the_dreps_are_consumed(how, gateway, wires, policy, tmp_path):
    connect(wires, timeout=24)
    if how == "reload":
        policy(client="none")
        gateway.ask("reload")
    else:
        assert ask(gateway, "remove-qp", CLIENT, SERVER, 0x22).returncode == 0
    capture = write_pcap(tmp_path / "dreqs", [wire.receive(1)[0] for wire in wires])
    assert tshark(capture, "ip.dst", "infiniband.cm.dreq.localcommid",
                  "infiniband.cm.dreq.remotecommid") == [[CLIENT, "0x00000002", "0x00000001"],
                                                         [SERVER, "0x00000001", "0x00000002"]]
    assert gateway.status()["disconnecting"] == 1
    wires[0].send([roce(CLIENT, SERVER, 0x22), cm_frame(DREP, CLIENT, SERVER, 1, 2)])
    wires[1].send([cm_frame(DREP, SERVER, CLIENT, 2, 1)])
    wait_until(lambda: gateway.status()["disconnecting"] == 0, "the DREPs")
    assert [wire.receive(0) for wire in wires] == [[], []]
    summary = gateway.stop()
    assert (summary["consumed"], summary["originated"], summary["connections"]) == (2, 2, 0)


def test_silent_hosts_are_asked_again_and_then_given_up(gateway, wires, policy, tmp_path):
    connect(wires, timeout=SHORT, retries=3)
    policy(client="none")
    gateway.ask("reload")
    wait_until(lambda: gateway.status()["unanswered_disconnects"] == 1, "the retries to end")
    assert [[cm_kind(frame) for frame in wire.receive(4)] for wire in wires] == [[DREQ] * 4] * 2
    gateway.stop()
    events = [each["event"] for each in json_lines((tmp_path / "log").read_text())]
    assert events[-2:] == ["disconnect_unanswered", "stopped"]


def without_retries(frame):
    """A REQ's "Max CM Retries" also says how often the gateway repeats a DREQ."""
    if cm_kind(frame) != REQ:
        return frame
    changed = bytearray(frame[:-4])
    changed[bth_offset(frame) + 44 + 51] &= 0x0f
    return changed + icrc(changed[ip_offset(frame):])


@pytest.mark.plain_build
def test_no_dreq_is_lost_when_many_connections_are_revoked_at_once(policy, tmp_path):
    count, path = 135_000, policy(keys=CM)
    gen("--policy", path, "--write", tmp_path / "in", "--qps", count, "--count", 1, "--pairs", 1)
    # A repeat would hide a loss, and would be counted in place of a DREQ that is still to come.
    write_pcap(tmp_path / "in", map(without_retries, read_pcap(tmp_path / "in")))
    port = f"net_pcap0,rx_pcap={tmp_path}/in,tx_pcap={tmp_path}/out"
    with Gateway("--policy", path, "--port", port) as gateway:
        wait_until(lambda: gateway.status()["forwarded"] > 3 * count, "the handshakes", 120)
        policy(client="none")
        gateway.ask("reload")
        wait_until(lambda: gateway.status()["originated"] >= 2 * count, "the DREQs", 120)
    told = Counter(frame[30:34] + frame[90:94] for frame in read_pcap(tmp_path / "out")
                   if cm_kind(frame) == DREQ)
    assert len(told) == told.total() == 2 * count > 1 << 18
