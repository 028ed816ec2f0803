"""Linux's storage initiators and targets, while the gateway cuts their tenant off."""

import re
import threading
import time

import pytest

from lab.guest_health import HealthCheck, rdma_resources
from lab.process import wait_until
from lab.storage import ISER, NFS, NVME, Workload, storage
from support import frames
from support.guests import gateway_in
from support.policies import CM

pytestmark = [pytest.mark.plain_build, pytest.mark.guests]
PROTOCOLS = [NFS, NVME, ISER]  # NFS first, so that its grace period passes meanwhile
MODES = ["cm", "learn"]
QUIET_SECONDS = 90  # an iSER target that was hurt fails about 65 s later


def wait_unharmed(health, condition, what, seconds=60):
    """A hurt kernel is reported as such, and not as the timeout that it leads to."""
    def met():
        health.verify_logs()
        time.sleep(0.02)
        return condition()
    wait_until(met, what, seconds)


def wait_for_io(health, workload):
    for protocol in PROTOCOLS:
        # The first pass may have begun before now.
        enough = workload.passes(protocol) + 2
        wait_unharmed(health, lambda: workload.passes(protocol) >= enough,
                      f"I/O on {protocol.name}")


def seconds_until_noticed(lab, health, revoke):
    """By the host's clock, from before the reload until each initiator's kernel has said so."""
    noticed = {}
    log_start = len(lab.client.kernel_log)
    start = time.monotonic()
    revoke()

    def all_noticed():
        log = lab.client.kernel_log[log_start:]
        for protocol in PROTOCOLS:
            if protocol.loss_message in log:
                noticed.setdefault(protocol.name, round(time.monotonic() - start, 2))
        return len(noticed) == len(PROTOCOLS)

    wait_unharmed(health, all_noticed, "the initiators to notice")
    return noticed


def watch_refusals(lab):
    """Returns a set that gains each port to which the client is refused a connection."""
    ports, refused = {}, set()

    def watch(frame):
        if frames.cm_kind(frame) == frames.REQ:
            ports[frames.cm_body(frame)[:4]] = int.from_bytes(frames.cm_body(frame)[14:16], "big")
        elif frames.cm_kind(frame) == frames.REJ:
            refused.add(ports.get(frames.cm_body(frame)[4:8]))

    lab.client.cable.loses = watch
    return refused


def connection_resources(lab):
    """Without the MRs, which the NFS client allocates as its load demands."""
    return [{what: count for what, count in rdma_resources(guest).items()
             if what != "mr of rpcrdma"} for guest in (lab.client, lab.server)]


def test_storage_survives_the_revocation_of_its_tenant(lab, policy, capsys):
    def load(mode, client="limited"):
        policy(keys=f'qps = "{mode}"', client=client)
        gateway.ask("reload")

    health = HealthCheck(lab.client, lab.server)
    with gateway_in(lab, policy(keys=CM)) as gateway:
        storage(lab.server, "serve", *PROTOCOLS)
        storage(lab.client, "attach", *PROTOCOLS)
        workload = Workload(lab, PROTOCOLS)
        wait_for_io(health, workload)
        resources = connection_resources(lab)

        first_revoked = {}
        # Each mode is set as access returns, so its connections are both made and ended under it.
        rounds = MODES * 2
        for mode, next_mode in zip(rounds, [*rounds[1:], rounds[0]]):
            refused = watch_refusals(lab)
            first_revoked.setdefault(mode, time.monotonic())
            noticed = seconds_until_noticed(lab, health, lambda: load(mode, client="none"))
            with capsys.disabled():
                print(f"\nSeconds until each initiator noticed, under {mode}: {noticed}", end=" ")
            assert max(noticed.values()) < 2
            wait_unharmed(health, lambda: refused >= {protocol.port for protocol in PROTOCOLS},
                          "each initiator to try again and be refused")
            load(next_mode)
            wait_for_io(health, workload)
        workload.finish()

        end = max(first_revoked.values()) + QUIET_SECONDS
        wait_unharmed(health, lambda: time.monotonic() > end, "late harm", 2 * QUIET_SECONDS)
        workload = Workload(lab, PROTOCOLS)
        wait_for_io(health, workload)
        workload.finish()
        assert connection_resources(lab) == resources
        storage(lab.client, "detach", *PROTOCOLS)
        storage(lab.server, "unserve", *PROTOCOLS)


# Linux's NVMe initiator takes a minute to give up its Connect command after the REP, so those
# cases are left out. The iSER target has a rule of its own only until the RTU.
@pytest.mark.parametrize("protocol, messages", [
    (ISER, [frames.REQ, frames.REP]), (NFS, [frames.REQ, frames.REP, frames.RTU]),
    (NVME, [frames.REQ])], ids=["iser", "nfs", "nvme"])
def test_storage_survives_a_revocation_within_the_handshake(protocol, messages, lab, policy):
    def revoke_after(message):
        """Returns a watcher that holds the first such message until the policy has changed."""
        def watch(frame):
            if frames.cm_kind(frame) == message and not revoked.is_set():
                policy(keys=CM, client="none")
                gateway.ask("reload")
                revoked.set()
        return watch

    def is_idle():
        status = gateway.status()
        return status["connections"] == status["disconnecting"] == 0

    with gateway_in(lab, policy(keys=CM)) as gateway:
        storage(lab.server, "serve", protocol)
        for message in messages:
            receiver = lab.client if message == frames.REP else lab.server
            revoked = threading.Event()
            receiver.cable.loses = revoke_after(message)
            job = lab.client.start(f"storage attach {protocol.name}")
            wait_until(revoked.is_set, "the handshake", 60)
            wait_until(is_idle, "the connection's end", 60)
            policy(keys=CM)
            gateway.ask("reload")
            # NFS and iSER try again by themselves, and NVMe-oF gives up.
            if lab.client.finish(job).status != 0:
                storage(lab.client, "attach", protocol)
            Workload(lab, [protocol]).finish()
            storage(lab.client, "detach", protocol)
        storage(lab.server, "unserve", protocol)


def test_a_refusal_is_not_read_as_an_nvme_status(lab, policy):
    log_start = len(lab.client.kernel_log)
    with gateway_in(lab, policy(client="none", top='other = "forward"')) as gateway:
        assert lab.client.run("storage attach nvme").status != 0
        assert gateway.stop()["dropped"] == {"no_partition": 1}
    refusals = re.findall("Connect rejected: .*", lab.client.kernel_log[log_start:])
    assert len(refusals) == 1 and "nvme status" not in refusals[0]
