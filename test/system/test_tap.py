"""--forwarding tap, on a mirror of recorded hosts."""

import random

import pytest

from lab.process import Gateway, wait_until
from support.commands import ask, json_lines, rocegate
from support.frames import REQ, bth_offset, cm_frame, cm_kind, corrupt, read_pcap, roce, write_pcap
from support.policies import CLIENT, CM, RIVAL, SERVER
from support.recordings import SOFTROCE

RPING = list(filter(bth_offset, read_pcap(SOFTROCE / "rping-v4.pcap")))


def tap(policy, folder, *mirrors, options=()):
    ports = [f"--port=m{n}={write_pcap(folder / f'{n}.pcap', frames)},tx_pcap={folder}/{n}.out"
             for n, frames in enumerate(mirrors)]
    result = rocegate("run", "--json", "--forwarding", "tap", "--policy", policy, *ports, *options)
    assert result.returncode == 0, result.stderr
    assert not any(read_pcap(folder / f"{n}.out") for n in range(len(mirrors)))
    summary = json_lines(result.stdout)[0]
    assert summary["forwarded"] + sum(summary["dropped"].values()) == sum(map(len, mirrors)) > 0
    return summary


def test_it_shows_what_the_policy_would_drop_and_never_sends(namespace, wires, policy):
    path = policy(keys=CM)
    # A mirror's ports are not those of the fabric.
    path.write_text(path.read_text().replace('name = "client"', 'name = "client"\nport = "uplink"'))
    with Gateway("--forwarding", "tap", "--policy", path, "--port", "left", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        for count, frame in enumerate(RPING[:12], 1):
            wires[frame[29] - 1].send([frame])
            wait_until(lambda: gateway.status()["forwarded"] == count, "the frame")
        wires[0].send([cm_frame(REQ, RIVAL, CLIENT, 5, qpn=5), corrupt(roce(CLIENT, SERVER, 9))])
        assert gateway.status()["connections"] == 1
        path.write_text(policy(keys=CM, client="none").read_text())
        gateway.ask("reload")
        assert "A tap sends nothing" in ask(gateway, "status").output
        assert "a tap sends nothing" in ask(gateway, "explain", "server", "rival").stdout
        assert wires[0].receive(0) == wires[1].receive(0) == []
        summary = gateway.stop()
    assert sum(summary["dropped"].values()) == 2 and summary["dropped"]["bad_icrc"] == 1
    assert summary["assumed_qps"] == summary["originated"] == 0
    assert [port["sent"] for port in summary["ports"]] == [0, 0]


def test_a_connection_older_than_the_tap(policy, tmp_path):
    data = [frame for frame in RPING if not cm_kind(frame)]
    summary = tap(policy(keys=CM), tmp_path, RPING[3:])
    assert (summary["dropped"], summary["assumed_qps"]) == ({}, 2)
    assert summary["partitions"][0]["frames"] == len(RPING) - 3
    assert set(tap(policy(keys=CM + 'allow = ["send"]'), tmp_path, data)["dropped"]) == {"denied"}
    assert tap(policy(keys=CM), tmp_path, data,
               options=["--require-handshakes"])["dropped"] == {"unknown_qp": len(data)}


def test_the_two_directions_on_two_ports_in_any_order(policy, tmp_path):
    directions = [[frame for frame in RPING if frame[29] == host] for host in (1, 2)]
    for mirrors in (directions, directions[::-1]):
        assert tap(policy(keys=CM), tmp_path, *mirrors)["forwarded"] == len(RPING)


@pytest.mark.parametrize("name", ["rping-v4", "ucmatose", "udaddy", "send-bw-cm"])
def test_a_mirror_that_loses_and_doubles_frames(name, policy, tmp_path):
    frames = list(filter(bth_offset, read_pcap(SOFTROCE / f"{name}.pcap")))
    for seed in range(6):
        choose = random.Random(seed).choice
        mirrored = [frame for frame in frames for _ in range(choose([0, 1, 2]))]
        assert tap(policy(keys=CM), tmp_path, mirrored)["dropped"] == {}, seed
