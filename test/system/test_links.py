"""Links that go down and come back."""

import pytest

from lab.process import Gateway, wait_until
from support.commands import IDLE
from support.frames import roce
from support.policies import CLIENT, SERVER
from support.wires import Wire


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
    with Gateway("--policy", policy(), "--port", "left", *IDLE,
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
