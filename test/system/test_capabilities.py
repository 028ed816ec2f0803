"""What ports can do, links that are down, the threads' CPUs, and doctor."""

import json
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
    assert "MTU is 9000, and AF_XDP carries frames of at most 3328 bytes" in result.stderr


def test_a_link_that_is_down_at_the_start_is_passed_on(policy, namespace, wires):
    def has_carrier():
        return "LOWER_UP" in namespace.ip("link show server")

    namespace.ip("link set client down")
    with Gateway("--policy", policy(), "--port", "left", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        gateway.wait_for('"left": the link is down')
        wait_until(lambda: not has_carrier(), "the far link to fall")
        namespace.ip("link set client up")
        wait_until(has_carrier, "the far link to return")


def test_a_pair_that_cannot_follow_a_link_is_named(policy, namespace, wires):
    with Gateway("--policy", policy(), "--port", "left", "--port", IDLE,
                 prefix=namespace.prefix) as gateway:
        wait_until(lambda: gateway.status()["ports"][0]["link_up"], "the link")
        namespace.ip("link set client down")
        gateway.wait_for('"net_null0" cannot set its link down')


def test_frames_for_a_link_that_is_down_are_not_called_forwarded(policy, namespace, wires):
    frame = roce(CLIENT, SERVER, 9)
    with Gateway("--policy", policy(), "--port", "left", "--port", "right",
                 "--no-link-propagation", prefix=namespace.prefix) as gateway:
        namespace.ip("link set server down")
        wait_until(lambda: not gateway.status()["ports"][1]["link_up"], "the link to fall")
        wires[0].send([frame] * 5)
        wait_until(lambda: gateway.status()["dropped"] == {"link_down": 5}, "the drops")
        namespace.ip("link set server up")
        wait_until(lambda: gateway.status()["ports"][1]["link_up"], "the link to return")
        wires[0].send([frame])
        wait_until(lambda: gateway.status()["forwarded"] == 1, "the frame")
        assert gateway.stop()["mbufs_in_use"] == 0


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


def test_doctor_takes_the_options_of_run_and_changes_nothing(policy, tmp_path):
    policy()
    (tmp_path / "run.toml").write_text(f'policy = "policy.toml"\nport = ["{IDLE}"]')
    before = set(tmp_path.iterdir())
    result = rocegate("doctor", "--config", tmp_path / "run.toml", "--state", tmp_path / "state",
                      "--json")
    assert (result.returncode, json.loads(result.stdout)["ready"]) == (0, True)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("options, cause", [
    (["--port", "ffff:ff:1f.7"], "there is no such PCI device"),
    (["--port", "mlx5_core.sf.99999"], "there is no such subfunction"),
    (["--port", IDLE, "--", "--lcores", "0@1000"], "the EAL arguments name CPU 1000")])
def test_doctor_and_run_give_the_same_cause(options, cause, policy):
    doctor, run = (rocegate(command, "--policy", policy(), *options)
                   for command in ("doctor", "run"))
    assert (doctor.returncode, run.returncode) == (1, 2)
    assert cause in doctor.stdout and "cure:" in doctor.stdout and cause in run.stderr


def test_doctor_warns_of_mtus_and_lists_devices_only_for_an_unknown_one(policy, namespace, wires):
    def doctor(*ports):
        with namespace.entered():
            return rocegate("doctor", "--policy", policy(), *(f"--port={each}" for each in ports))

    assert "has an MTU" not in doctor("left", "right").stdout
    namespace.ip("link set right mtu 1500")
    assert '"left" has an MTU of 9000 and port "right" only 1500' in doctor("left", "right").stdout
    assert "lspci" in doctor("left", "rihgt").stdout
    twice = doctor("a=left", "b=left")
    assert twice.returncode == 1 and "give it only once" in twice.stdout
    assert "lspci" not in twice.stdout
