"""The upgrade from the last release's package, by the changelog's commands, under NVMe-oF I/O.

ROCEGATE_OLD_PACKAGES names the folder into which that release's devtools/package has built."""

import json
import os
from pathlib import Path

import pytest

from lab.guest_health import HealthCheck
from lab.pci_guest import SIDES, open_pci_guest
from lab.process import wait_until
from lab.storage import NVME, Workload, storage
from support.commands import rocegate
from support.manual import commands
from support.pci import CONFIG, EXAMPLES, TIMEOUT, Pair, Service, as_admin, sh
from support.policies import SERVER

pytestmark = [
    pytest.mark.plain_build, pytest.mark.guests, pytest.mark.long,
    pytest.mark.skipif("ROCEGATE_OLD_PACKAGES" not in os.environ,
                       reason="ROCEGATE_OLD_PACKAGES does not name the last release's packages")]


def connect(lab, guest, cleanup):
    """Joins each of the lab's cables to one of the guest's NICs."""
    for side in SIDES:
        lab.namespace.add_cable(f"{side}-link", guest.namespace, f"{side}-link")
        cleanup.callback(lab.namespace.ip, f"link delete {side}-link")
        for namespace, tap in [(lab.namespace, side), (guest.namespace, f"virtio-{side}")]:
            namespace.ip(f"link add {side}-switch mtu 9000 up type bridge mcast_snooping 0")
            cleanup.callback(namespace.ip, f"link delete {side}-switch")
            for port in (tap, f"{side}-link"):
                namespace.ip(f"link set {port} master {side}-switch")


def start_old_service(guest, package):
    pair = Pair(guest, "virtio")
    sh(guest, f"""apt install ./{package.name}; modprobe vfio-pci
        echo 512 >/proc/sys/vm/nr_hugepages
        dpdk-devbind.py --bind vfio-pci {" ".join(pair.addresses)}; udevadm settle
        cp {EXAMPLES}/rocegate.toml {EXAMPLES}/policy.toml /etc/rocegate""")
    service = Service(guest)
    service.edit(CONFIG, '["left=net_null0,no-rx=1", "right=net_null1,no-rx=1"]',
                 json.dumps(pair.ports))
    sh(guest, "systemctl start rocegate")
    service.wait_for_links()
    return service


def wait_for_io(workload):
    enough = workload.passes(NVME) + 2  # the first pass may have begun before now
    wait_until(lambda: workload.passes(NVME) >= enough, "I/O", TIMEOUT)


def test_an_nvme_connection_outlives_the_upgrade(lab, cleanup):
    package, = Path(os.environ["ROCEGATE_OLD_PACKAGES"]).glob("rocegate_*.deb")
    guest = cleanup.enter_context(open_pci_guest(["virtio"], "intel_iommu=on iommu=pt", [package]))
    connect(lab, guest, cleanup)
    service = start_old_service(guest, package)
    assert sh(guest, "rocegate --version") == "rocegate 0.1.0"

    health, log_start = HealthCheck(lab.client, lab.server), len(lab.client.kernel_log)
    assert lab.client.run(f"ping -c 1 -w 30 {SERVER}").status == 0
    storage(lab.server, "serve", NVME)
    storage(lab.client, "attach", NVME)
    workload = Workload(lab, [NVME])
    wait_for_io(workload)
    connections, old_pid = service.status()["connections"], service.show("MainPID")
    assert connections > 0

    checks, installation = commands("../CHANGELOG.md", "Upgrade steps")
    sh(guest, as_admin(checks))
    assert service.show("MainPID") == old_pid
    wait_for_io(workload)
    shown = sh(guest, as_admin(installation))
    wait_for_io(workload)
    workload.finish()

    assert f"Version {rocegate('--version').stdout.split()[1]}, " in shown
    status = service.status()
    assert status["connections"] == connections
    assert status["saved_state"]["restored"] >= connections
    assert status["forwarded"] > 0 and "unknown_qp" not in status["dropped"]
    assert service.show("NRestarts") == "0"
    # The initiator would hide a lost connection by making a new one.
    assert NVME.loss_message not in lab.client.kernel_log[log_start:]
    health.verify_logs()
    storage(lab.client, "detach", NVME)
    storage(lab.server, "unserve", NVME)
