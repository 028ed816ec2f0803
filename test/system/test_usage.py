"""Rates of endpoints and parts, and what `usage` and the metrics bill."""

import json
import re

from lab.process import Gateway, wait_until
from support.commands import ask, rocegate, rows_of
from support.frames import read_pcap, roce, udp, write_pcap
from support.metrics import metrics_of
from support.policies import CLIENT, RIVAL, SERVER
from support.wires import Wire

BASE = f"""
    [[endpoint]]
    name = "server"
    addresses = ["{SERVER}"]
    port = "*"
    [[partition]]
    name = "storage"
    pkey = 0x10
    full = ["server"]
    [[grant]]
    addresses = ["192.0.2.0/24"]
    ports = ["*"]
    join = ["storage"]
    rate = "1Mbit"
    """


def write_part(folder, name, address):
    (folder / f"{name}.toml").write_text(f"""
        [[endpoint]]
        name = "{name}-node"
        addresses = ["{address}"]
        port = "*"
        [[join]]
        partition = "storage"
        limited = ["{name}-node"]
        """)


def bytes_by_endpoint(gateway):
    return {(row["endpoint"], row["partition"]): (row["sent_bytes"], row["received_bytes"])
            for row in rows_of(gateway, "usage")}


def wait_for_verdicts(gateway, count):
    def has_all():
        status = gateway.status()
        return status["forwarded"] + sum(status["dropped"].values()) == count
    wait_until(has_all, "the frames")


def test_a_job_is_billed_for_what_left_even_after_its_end(tmp_path):
    parts = tmp_path / "parts"
    parts.mkdir()
    (parts / "base.toml").write_text(BASE)
    write_part(parts, "job-1", CLIENT)
    write_part(parts, "job-2", RIVAL)
    # The first job reads, and the second tries whether UDP escapes its limit.
    reads = [roce(SERVER, CLIENT, 9, bytes(1000), opcode=0x0e, psn=psn) for psn in range(500)]
    capture = write_pcap(tmp_path / "in", reads + [udp(RIVAL, SERVER, 5001, bytes(1000))] * 500)
    with Gateway("--policy", parts, "--port", f"in=net_pcap0,rx_pcap={capture}", "--metrics", 0,
                 "--port", f"out=net_pcap1,tx_pcap={tmp_path}/out") as gateway:
        wait_for_verdicts(gateway, 1000)
        (parts / "job-1.toml").unlink()
        gateway.ask("reload")
        rows = rows_of(gateway, "usage")
        text = ask(gateway, "usage").output
        page = metrics_of(gateway)
        summary = gateway.stop()
    out = read_pcap(tmp_path / "out")
    read, sent = (sum(len(frame) for frame in out if frame[29] == host) for host in (2, 3))
    assert 0 < read < 250_000 and 0 < sent < 250_000
    assert list(summary["dropped"]) == ["over_rate"]
    assert [list(row.values()) for row in rows] == [
        ["server", None, "storage", read, sent, True],
        ["job-1-node", "job-1", "storage", 0, read, False],
        ["job-2-node", "job-2", "storage", sent, 0, True]]
    assert re.search(rf"(?m)^job-1 +job-1-node +storage +0 +{read} +ended$", text)
    for line in [f'tenant_received_bytes_total{{tenant="job-1",kind="part"}} {read}',
                 f'tenant_sent_bytes_total{{tenant="server",kind="endpoint"}} {read}',
                 f'partition_bytes_total{{partition="storage",pkey="0x0010"}} {read + sent}']:
        assert f"\nrocegate_{line}\n" in page


def test_check_shows_the_rates(tmp_path):
    (tmp_path / "base.toml").write_text(BASE.replace('port = "*"', 'port = "*"\nrate = 2.5e10')
                                        .replace("0x10", '0x10\nrate = "1500 kbit/s"'))
    write_part(tmp_path, "job", CLIENT)
    text = rocegate("check", tmp_path).output
    assert re.findall(r"(?m)^  (\w+) +(\w+) +(\S+bit) ", text) == [
        ("partition", "storage", "1.5Mbit"), ("part", "job", "1Mbit"),
        ("endpoint", "server", "25Gbit")]
    report = json.loads(rocegate("check", "--json", tmp_path).output)
    assert {row["name"]: row.get("rate") for kind in ("endpoints", "parts", "partitions")
            for row in report[kind]} == {"server": 25e9, "job-node": None, "job": 1e6,
                                         "storage": 1.5e6}


def test_nobody_pays_for_a_forged_source_outside_partitions(policy, tmp_path):
    path = policy(top='other = "forward"', ports=["in", "out", "out"])
    own, forged = (udp(source, SERVER, 5001) for source in (CLIENT, RIVAL))
    capture = write_pcap(tmp_path / "in", [own, forged])
    with Gateway("--policy", path, "--port", f"in=net_pcap0,rx_pcap={capture}",
                 "--port", f"out=net_pcap1,tx_pcap={tmp_path}/out") as gateway:
        wait_for_verdicts(gateway, 2)
        assert {key: row for key, row in bytes_by_endpoint(gateway).items() if any(row)} == {
            ("client", None): (len(own), 0), ("server", None): (0, 2 * len(own))}


def test_each_family_is_billed_without_the_flow_cache(policy, tmp_path):
    up, down = roce("2001:db8::1", "2001:db8::2", 9), roce(SERVER, CLIENT, 9)
    capture = write_pcap(tmp_path / "in", [up, down, down] * 50)
    with Gateway("--policy", policy(), "--port", f"net_pcap0,rx_pcap={capture}",
                 "--flow-cache", "off") as gateway:
        wait_for_verdicts(gateway, 150)
        assert bytes_by_endpoint(gateway) == {("client", "star"): (50 * len(up), 100 * len(down)),
                                              ("server", "star"): (100 * len(down), 50 * len(up)),
                                              ("rival", "star"): (0, 0)}


def test_a_bridge_bills_a_flood_once_and_no_frame_without_a_way_out(policy, namespace, wires):
    namespace.add_veth("third", "rival")
    path = policy(ports=["left", "*", "absent"], client="full")
    flooded, lost = roce(CLIENT, SERVER, 9), roce(CLIENT, RIVAL, 9)
    with Gateway("--forwarding", "bridge", "--policy", path, "--port", "left", "--port", "right",
                 "--port", "third", prefix=namespace.prefix) as gateway:
        third = Wire(namespace, "rival")
        wires[0].send([lost, flooded])
        assert wires[1].receive(1) == third.receive(1) == [flooded]
        assert bytes_by_endpoint(gateway) == {("client", "star"): (len(flooded), 0),
                                              ("server", "star"): (0, len(flooded)),
                                              ("rival", "star"): (0, 0)}
        assert gateway.stop()["partitions"][0]["bytes"] == len(flooded)
