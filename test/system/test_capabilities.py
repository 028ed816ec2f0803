"""What ports can do, and the threads' CPUs."""

import os
from pathlib import Path

import pytest

from lab.process import Gateway, wait_until
from support.commands import rocegate
from support.frames import read_pcap, roce, write_pcap
from support.policies import CLIENT, SERVER

IDLE = "net_null0,no-rx=1"


def test_status_shows_what_a_port_can_do(policy, namespace, wires):
    with Gateway("--policy", policy(), "--port", "left", "--port", IDLE, "--pfc", 3,
                 "--rx-descriptors", 2048, prefix=namespace.prefix) as gateway:
        left, null = gateway.stop()["ports"]
        assert '"left" has no PFC that DPDK can set' in gateway.log
    assert (left["max_frame"], null["max_frame"]) == (9018, 9242)
    assert left["capabilities"].items() >= {
        "driver": "net_af_packet", "numa_node": None, "sets_link": True, "pfc": False,
        "queue_depth": False, "rss": False, "rx_descriptors": 2055}.items()
    assert (null["capabilities"]["sets_link"], null["capabilities"]["rss"]) == (False, True)


def test_port_mtu_limits_frames(policy, tmp_path):
    frames = [roce(CLIENT, SERVER, 9, bytes(size)) for size in (1024, 2048)]
    port = f"{write_pcap(tmp_path / 'in', frames)},tx_pcap={tmp_path}/out"
    with Gateway("--policy", policy(), "--port", port, "--port-mtu", 1500) as gateway:
        assert gateway.summary()["dropped"] == {"oversize": 1}
    assert read_pcap(tmp_path / "out") == frames[:1]


def test_af_xdp_names_its_frame_limit(policy, namespace, wires):
    with namespace.entered():
        result = rocegate("run", "--policy", policy(), "--af-xdp", "--port", "left",
                          "--duration", 0)
    assert "MTU is 9000, and AF_XDP carries frames of at most 3328 bytes" in result.error


@pytest.mark.plain_build  # a sanitizer has a thread of its own
@pytest.mark.parametrize("eal", ["", "--lcores 0@({0},{1}),1@{1}", "--lcores 0@{1}"])
def test_no_thread_shares_a_pinned_workers_cpu(eal, policy):
    cpus = sorted(os.sched_getaffinity(0))[-2:]
    if len(cpus) < 2:
        pytest.skip("it takes two CPUs")
    with Gateway("--policy", policy(), "--port", IDLE, "--spin", "--", *eal.format(*cpus).split(),
                 prefix=["taskset", "-c", "{},{}".format(*cpus)]) as gateway:
        def sharers():
            threads = Path(f"/proc/{gateway.child.pid}/task").iterdir()
            return sum(cpus[1] in os.sched_getaffinity(int(thread.name)) for thread in threads)

        wait_until(lambda: sharers() == 1, "the worker to be alone", seconds=5)
