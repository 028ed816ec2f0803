"""Trunks, rates, congestion and links."""

import struct

import pytest

from lab.process import Gateway, wait_until
from support.commands import gen
from support.frames import bth_offset, checksum, cm_kind, corrupt, icrc, read_pcap, roce, write_pcap
from support.memif import gateway_on_memif
from support.policies import CLIENT, SERVER
from support.recordings import SOFTROCE
from support.wires import Wire


def replay(path, folder, frames, *options):
    """Sends frames from the port "in" to the port "out"."""
    with Gateway("--policy", path, "--port", f"in={write_pcap(folder / 'in', frames)}",
                 "--port", f"out=net_pcap1,tx_pcap={folder}/out", *options) as gateway:
        return gateway.summary(), read_pcap(folder / "out")


def udp_sum(frame):
    udp = bth_offset(frame) - 8
    addresses = frame[udp - (32 if frame[12] == 0x86 else 8):udp]
    return checksum(addresses + struct.pack(">HH", 17, len(frame) - udp) + frame[udp:])


def with_udp_checksum(frame):
    field = bth_offset(frame) - 2
    return frame[:field] + struct.pack(">H", udp_sum(frame)) + frame[field + 2:]


@pytest.mark.parametrize("recording", ["rping-mtu4096", "rping-v6", "udaddy"])
@pytest.mark.parametrize("mbufs", [[], ["--mbuf-size", 256]], ids=["whole", "chained"])
def test_a_trunk_carries_the_real_key_and_gives_it_back(recording, mbufs, policy, tmp_path):
    path = policy(keys='qps = "cm"')
    frames = [with_udp_checksum(frame) for frame in read_pcap(SOFTROCE / f"{recording}.pcap")
              if bth_offset(frame)]
    _, stamped = replay(path, tmp_path, frames, "--trunk", "out", *mbufs)
    for frame in stamped:
        bth = bth_offset(frame)
        from_client = frame[bth - (25 if frame[12] == 0x86 else 13)] == 1
        key = b"\x00\x10" if from_client else b"\x80\x10"
        in_body = {0x10: bth + 92, 0x17: bth + 48}.get(cm_kind(frame), bth + 2)
        assert frame[bth + 2:bth + 4] == frame[in_body:in_body + 2] == key
        assert (icrc(frame[14:-4]), udp_sum(frame)) == (frame[-4:], 0)
    assert replay(path, tmp_path, stamped, "--trunk", "in", *mbufs)[1] == frames


def test_a_trunk_checks_keys_and_heals_nothing(policy, tmp_path):
    frames = [roce(CLIENT, SERVER, 9, pkey=0x8010), corrupt(roce(CLIENT, SERVER, 9, pkey=0x0010))]
    summary, out = replay(policy(), tmp_path, frames, "--trunk", "in")
    assert (summary["dropped"], out) == ({"bad_icrc": 1, "bad_pkey": 1}, [])
    _, out = replay(policy(), tmp_path, frames, "--trunk", "in", "--monitor")
    assert out == [roce(CLIENT, SERVER, 9)]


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


def test_a_link_that_goes_down_takes_its_pair_with_it(policy, namespace, wires):
    def has_carrier(name):
        return "LOWER_UP" in namespace.ip(f"link show {name}")

    frame = roce(CLIENT, SERVER, 9)
    with Gateway("--policy", policy(), "--port", "left", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        for cut, far in [("client", "server"), ("server", "client")]:
            wait_until(lambda: all(port["link_up"] for port in gateway.status()["ports"]), "links")
            gateway.ask("busiest")  # which takes long enough for the gateway to have seen them
            namespace.ip(f"link set {cut} down")
            wait_until(lambda: not has_carrier(far), "the far link to fall")
            namespace.ip(f"link set {cut} up")
            wait_until(lambda: has_carrier(far), "the far link to return")
        client, server = Wire(namespace, "client"), Wire(namespace, "server")
        client.send([frame])
        assert server.receive(1) == [frame]
        namespace.ip("link set client down")
        wait_until(lambda: not has_carrier("server"), "the far link to fall")
        gateway.stop()
    assert has_carrier("server")


@pytest.mark.parametrize("device", ["left", "net_pcap0,iface=left"])
def test_an_interface_made_again_with_its_old_index_is_opened(device, policy, namespace, wires):
    index = namespace.ip("link show left").partition(":")[0]
    with Gateway("--policy", policy(), "--port", f"in={device}", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        namespace.ip("link delete left")
        namespace.ip(f"link add left index {index} up type veth peer name client")
        namespace.ip("link set client up")
        gateway.wait_for('port "in": its kernel interface was deleted')
        gateway.wait_for('port "in": its kernel interface is back')
        wait_until(lambda: all(port["link_up"] for port in gateway.status()["ports"]), "the links")
        Wire(namespace, "client").send([roce(CLIENT, SERVER, 9)])
        assert wires[1].receive(1) == [roce(CLIENT, SERVER, 9)]


def test_a_negative_flag_means_the_same_in_a_file(policy, namespace, wires, tmp_path):
    (tmp_path / "run.toml").write_text("no_link_propagation = true")
    with Gateway("--policy", policy(), "--port", "left", "--port", "right", "--config",
                 tmp_path / "run.toml", prefix=namespace.prefix) as gateway:
        wait_until(lambda: all(port["link_up"] for port in gateway.status()["ports"]), "links")
        gateway.ask("busiest")  # which takes long enough for the gateway to have seen them
        namespace.ip("link set client down")
        gateway.wait_for('"left": the link is down')
        assert [port["link_up"] for port in gateway.status()["ports"]] == [False, True]
