from contextlib import ExitStack

import pytest

from lab.guest_health import HealthCheck
from lab.guests import open_lab
from lab.namespace import Namespace, can_make_namespaces
from support.linux_hosts import Site
from support.policies import policy_text
from support.routers import Router
from support.wires import HostWire, Wire


@pytest.fixture(scope="session")
def namespaces_allowed():
    if not can_make_namespaces():
        pytest.skip("making a network namespace needs root")


@pytest.fixture
def policy(tmp_path):
    """Writes the policy file, anew at each call, and returns its path."""
    def write(**options):
        path = tmp_path / "policy.toml"
        (tmp_path / "draft").write_text(policy_text(**options))
        return (tmp_path / "draft").replace(path)
    return write


@pytest.fixture
def group_key(tmp_path):
    path = tmp_path / "group.key"
    path.touch(0o600)
    path.write_text("the key of the tests' group")
    return path


@pytest.fixture
def namespace(namespaces_allowed):
    with Namespace() as made:
        yield made


@pytest.fixture
def wires(namespace):
    """The client's wire, to the interface "left", and the server's, to "right"."""
    namespace.add_veth("left", "client")
    namespace.add_veth("right", "server")
    return Wire(namespace, "client"), Wire(namespace, "server")


@pytest.fixture
def hosts(namespace, wires):
    return HostWire(namespace, "client"), HostWire(namespace, "server")


@pytest.fixture
def make_site(namespaces_allowed, tmp_path):
    with ExitStack() as cleanup:
        yield lambda mode, **options: cleanup.enter_context(Site(mode, tmp_path, **options))


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def router(cleanup, namespace, tmp_path):
    return Router(cleanup, namespace, tmp_path / "policy.toml")


class SharedLab(ExitStack):
    """Guests that serve test after test, since a boot takes many seconds."""

    _lab = None

    def get(self):
        if not self._lab:
            self._lab = self.enter_context(open_lab())
            # Both hosts would number their QPs alike, which hides a mix-up of directions.
            self._lab.server.run("for i in 1 2 3; do timeout 0.5 ibv_rc_pingpong -g 1; done")
        return self._lab

    def discard(self):
        self._lab = None
        self.close()


@pytest.fixture(scope="session")
def guests_allowed(namespaces_allowed, pytestconfig):
    if pytestconfig.getoption("no_guests"):
        pytest.skip("it needs guests in QEMU, which --no-guests leaves out")


@pytest.fixture(scope="session")
def shared_lab(guests_allowed):
    with SharedLab() as shared:
        yield shared


@pytest.fixture
def lab(shared_lab):
    """Fails the test if a guest's kernel complained during it, or RDMA resources were leaked."""
    lab = shared_lab.get()
    health = HealthCheck(lab.client, lab.server)
    yield lab
    try:
        for guest in (lab.client, lab.server):
            guest.cable.loses = lambda frame: False
        health.verify()
        for guest in (lab.client, lab.server):
            guest.check("ip link set eth0 mtu 9000")
    except Exception:
        shared_lab.discard()  # or the harm would fail the tests that follow
        raise


@pytest.fixture
def linux_router(namespace):
    """A Linux router between the interfaces "left" and "right"."""
    with Namespace() as made:
        for number, port in enumerate(["left", "right"], 1):
            namespace.add_cable(port, made, port)
            made.enable_ipv6(port)
            made.ip(f"address add 10.{number}.0.1/24 dev {port}")
            made.ip(f"address add fd0{number}::1/64 dev {port}")
        made.run("sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
        yield made
