"""rocegate flows, on a running gateway."""

import pytest

from lab.process import Gateway, wait_until
from support.commands import ask, flows, gen, kinds_in, rocegate, rows_of
from support.frames import DREP, DREQ, cm_frame, ethernet, mac_of, roce, write_pcap
from support.memif import gateway_on_memif
from support.policies import CLIENT, RIVAL, SERVER
from support.rc_frames import CNP, SEQUENCE, ack, handshake, row_of, send


def test_a_running_gateway_gives_what_its_capture_would(policy, tmp_path):
    frames = [*handshake(1), send(0), send(2, tos=3), ack(1, SEQUENCE), CNP, send(1), send(2),
              ack(2)]
    capture = write_pcap(tmp_path / "in", [*frames, roce(CLIENT, RIVAL, 9)])
    with Gateway("--policy", policy(), "--flows", "--port", f"net_pcap0,rx_pcap={capture}") \
            as gateway:
        wait_until(lambda: gateway.status()["flows"]["frames"] == len(frames), "the frames")
        rows = rows_of(gateway, "flows")
        assert "lost before this point" in ask(gateway, "flows").output
        assert "Flows: 4. Gaps: 1. Retransmitted: 2." in ask(gateway, "status").output

    def timeless(rows):
        return sorted(str(row | dict.fromkeys(["seconds", "pps", "bps", "ack_time_us"]))
                      for row in rows)
    assert timeless(rows) == timeless(flows(write_pcap(tmp_path / "in", frames), "--policy",
                                            policy()))


@pytest.mark.threads
def test_it_agrees_with_the_generator_across_two_workers(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path, "--flows", "--workers", 2, "--impair",
                          f"drop,every=100,destination={SERVER}", ports=2) as (gateway, ports):
        result = gen("--policy", path, *ports, "--reliable", "--count", 3000, "--payload", 9000,
                     "--retries", 255, "--retry-timeout", 200)["reliable"]
        rows, totals = rows_of(gateway, "flows"), gateway.status()["flows"]
    assert (totals["retransmitted"], totals["naks"]) == (result["retransmitted"], result["naks"])
    assert totals["lost_after"] > 10 and totals["gaps"] == totals["lost_before"] == \
        totals["missed"] == 0
    assert sum(row["message_bytes"] for row in rows) == result["delivered_bytes"]
    assert "loss_after" in kinds_in(rows)


def test_the_analysis_is_off_by_default_and_bounded(policy, tmp_path):
    frames = [cm_frame(DREP, CLIENT, SERVER, 1), *(send(0, qpn=qpn) for qpn in range(2, 41))]
    port = \
        ["--policy", policy(), "--port", f"net_pcap0,rx_pcap={write_pcap(tmp_path / 'in', frames)}"]
    with Gateway(*port) as gateway:
        assert "flows" not in gateway.status()
        assert "start it with --flows" in ask(gateway, "flows").error
    with Gateway(*port, "--flows", "--max-flows", 16) as gateway:
        wait_until(lambda: gateway.status()["flows"]["missed"] == 24, "the frames")
        report = ask(gateway, "flows")
        assert "24 frames were not analysed" in report.stderr and "healthy" not in report.stdout
        assert gateway.stop()["forwarded"] == 40


def test_short_connections_do_not_fill_the_table(policy, tmp_path):
    frames = [frame for qpn in range(2, 60) for frame in (
        *handshake(qpn, qpn + 100, qpn), send(0, qpn=qpn), ack(0, qpn=qpn + 100),
        cm_frame(DREQ, CLIENT, SERVER, qpn, qpn, qpn=qpn),
        cm_frame(DREP, SERVER, CLIENT, qpn, qpn))]
    with Gateway("--policy", policy(), "--flows", "--max-flows", 16, "--port",
                 f"net_pcap0,rx_pcap={write_pcap(tmp_path / 'in', frames)}") as gateway:
        wait_until(lambda: gateway.status()["flows"]["frames"] == len(frames), "the frames")
        assert gateway.status()["flows"]["missed"] == 0
        report = ask(gateway, "flows").output
        assert "forgotten for want of room, which --max-flows" in report and "healthy" not in report


def test_one_host_neither_fills_the_table_nor_pauses_anothers_flows(policy, tmp_path):
    pause = ethernet(bytes.fromhex("0180c2000001"), mac_of(9), b"\0\1\xff\xff", 0x8808)
    frames = [pause, *(roce(RIVAL, SERVER, qpn, bytes(16), 0x81) for qpn in range(100, 140)),
              send(0), ack(0)]
    with Gateway("--policy", policy(), "--flows", "--max-flows", 16, "--port",
                 f"net_pcap0,rx_pcap={write_pcap(tmp_path / 'in', frames)}") as gateway:
        wait_until(lambda: sum(gateway.status()["flows"][key] for key in ("frames", "missed"))
                   == 42, "the frames")
        rows = rows_of(gateway, "flows")
    assert [(row_of(rows, qpn)["frames"], row_of(rows, qpn)["findings"]) for qpn in (5, 6)] \
        == [(1, [])] * 2
    assert kinds_in([row_of(rows, 0)]) == {"pause"}


def test_a_tap_knows_copies_and_pauses(policy, tmp_path):
    pause = ethernet(bytes.fromhex("0180c2000001"), mac_of(9), b"\0\1\xff\xff", 0x8808)
    frames = [pause, *(each for each in (send(0), send(1), ack(1)) for _ in "123")]
    with Gateway("--policy", policy(), "--forwarding", "tap", "--flows", "--port",
                 f"net_pcap0,rx_pcap={write_pcap(tmp_path / 'in', frames)}") as gateway:
        wait_until(lambda: gateway.status()["flows"]["copies"] == 6, "the frames")
        assert kinds_in(rows_of(gateway, "flows")) == {"copies", "pause"}


def test_the_gateways_own_rate_is_named_and_the_rate_is_what_it_delivered(policy, tmp_path):
    path = policy()
    path.write_text(path.read_text().replace('name = "client"', 'name = "client"\nrate = "20Mbit"'))
    with gateway_on_memif(path, tmp_path, "--flows") as (gateway, ports):
        rocegate("gen", "--policy", path, *ports, "--qps", 1, "--payload", 4096, "--rate",
                 "400Mbit", "--duration", 1.5)
        wait_until(lambda: gateway.status()["flows"]["policed"]
                   == gateway.status()["dropped"]["over_rate"] > 0, "the drops")
        rows = rows_of(gateway, "flows")
    assert kinds_in(rows) == {"policed"}
    [row] = [row for row in rows if row["policed"]]
    assert row["lost_after"] == 0
    assert 'endpoint "client" has 20Mbit' in row["findings"][0]["evidence"]
    assert row["pps"] * row["seconds"] == pytest.approx(row["frames"] - row["policed"])
