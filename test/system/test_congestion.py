"""Rates and full queues."""

from lab.process import Gateway, wait_until
from support.commands import gen, replay
from support.frames import roce
from support.memif import gateway_on_memif
from support.policies import CLIENT, SERVER
from support.wires import Wire


def test_a_partition_over_its_rate_is_marked_and_delayed_before_it_loses_frames(policy, tmp_path):
    data = [roce(CLIENT, SERVER, 9, bytes(1000), psn=psn) for psn in range(2000)]
    signals = [roce(SERVER, CLIENT, 9, bytes(4), 0x11),
               roce(SERVER, CLIENT, 9, bytes(16), 0x81)] * 500
    summary, out = replay(policy(keys='rate = "1Mbit"'), tmp_path, data + signals)
    assert [frame for frame in out if frame[29] == 2] == signals
    assert summary["partitions"][0]["delayed"] >= 10
    assert out[0] == data[0]
    marked = [frame for frame in out if frame[15] == 3]
    assert marked[0] in [roce(CLIENT, SERVER, 9, bytes(1000), psn=psn, tos=3) for psn in range(10)]
    assert summary["ecn_marks"] == len(marked) >= 10
    assert summary["dropped"]["over_rate"] > 1000


def test_a_full_queue_is_waited_for_and_marked(policy, namespace, tmp_path):
    namespace.add_veth("left", "client")
    unconnected = f"net_memif0,role=server,socket={tmp_path}/memif,socket-abstract=no"
    with Gateway("--policy", policy(), "--port", "left", "--port", unconnected,
                 prefix=namespace.prefix) as gateway:
        Wire(namespace, "client").send([roce(CLIENT, SERVER, 9)])
        wait_until(lambda: gateway.status()["dropped"], "the wait to end")
        summary = gateway.stop()
    assert (summary["ecn_marks"], summary["dropped"]) == (1, {"tx_full": 1})


def test_a_tiny_transmit_ring_loses_nothing(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path) as (_, ports):
        assert gen("--policy", path, "--port", ports[1] + ",rsize=3", "--count", 2000)["passed"]
