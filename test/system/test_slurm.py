"""The prolog and the epilog under Debian's Slurm, set up as the manual says."""

import time
from datetime import datetime

import pytest

from support.manual import commands
from support.slurm_site import SlurmSite

pytestmark = pytest.mark.plain_build
BOTH = {"gpu-1", "gpu-2"}
# As a job's first command, this shows that the partition is in force when it starts.
PING_AT_ONCE = "ping -c 1 -W 5 10.0.0.2; srun ping -c 1 -W 5 10.0.0.100"


@pytest.fixture(scope="module")
def shared_site(namespaces_allowed, tmp_path_factory):
    with SlurmSite() as site:
        site.start(tmp_path_factory.mktemp("slurm"))
        yield site


@pytest.fixture
def site(shared_site):
    shared_site.set()
    shared_site.head.run("scancel", "--me")
    shared_site.wait_until_idle()
    return shared_site


def seconds_left(member):
    return datetime.fromisoformat(member["expires"]).timestamp() - time.time()


def is_cut_off(site, host, other, reason="no_partition"):
    """The gateway's counter spares the test a wait for an answer that does not come."""
    def drops():
        return site.gateway.status()["dropped"].get(reason, 0)

    before = drops()
    answered = host.run("ping", "-c1", "-W0.05", other.v4, check=False).returncode == 0
    if not answered:
        site.wait(lambda: drops() > before, "the drop")
    return not answered


def test_two_jobs_have_the_same_nodes_one_after_the_other(site):
    one, two = site.nodes
    assert is_cut_off(site, one, two) and is_cut_off(site, one, site.storage)

    first = site.submit("-N2", "--time=10", script=PING_AT_ONCE)
    second = site.submit("-N2", "--time=UNLIMITED", script=PING_AT_ONCE)
    site.wait_for_start(first)
    members = site.members(first)
    assert members.keys() == BOTH and not site.members(second)
    assert members["gpu-1"]["joins"] == ["nvme"]
    assert seconds_left(members["gpu-1"]) == pytest.approx(600 + 86400, abs=60)
    site.head.run("scontrol", "update", f"JobId={first}", "TimeLimit=2-0")
    site.head.run("sh", "-ec", commands("jobs.md", "Expiry")[0].replace("42", str(first)))
    assert seconds_left(site.members(first)["gpu-1"]) == pytest.approx(3 * 86400, abs=60)

    site.finish(first)
    site.wait_for_start(second)
    members = site.members(second)
    assert members.keys() == BOTH and not site.members(first)
    assert (site.field(second, "TimeLimit"), members["gpu-1"]["expires"]) == ("UNLIMITED", None)

    site.finish(second)
    site.wait_until_idle()
    assert not site.members(second)
    assert is_cut_off(site, two, one) and is_cut_off(site, two, site.storage)


def test_jobs_beside_each_other_are_apart_and_a_node_is_not_shared(site):
    one, two = site.nodes
    left = site.submit("-w", "gpu-1", "--partition=shared")
    right = site.submit("-w", "gpu-2")
    site.wait_for_start(left)
    site.wait_for_start(right)
    assert is_cut_off(site, one, two, "limited_pair")  # they share only the storage's partition

    intruder = site.submit("-w", "gpu-1", "--partition=shared", "--no-requeue")
    site.wait(lambda: site.field(intruder, "State") == "CANCELLED", "the refusal")
    assert not site.file(intruder, "started").exists()
    assert "jobs cannot share a node" in site.syslog()
    assert site.members(left).keys() == {"gpu-1"}
    assert one.pings(site.storage.v4) and two.pings(site.storage.v4)


def test_a_job_waits_in_the_queue_until_its_prolog_succeeds(site):
    site.set('join="no-such-partition"')
    job = site.submit("-N2", script=PING_AT_ONCE)
    site.wait(lambda: (site.field(job, "RestartCnt"), site.field(job, "State")) == ("1", "PENDING"),
              "the requeue")
    assert not site.file(job, "started").exists() and not site.members(job)
    assert "no-such-partition" in site.syslog()

    site.set()
    site.head.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    site.wait_for_start(job)
    assert site.members(job).keys() == BOTH


def test_the_next_job_takes_the_nodes_that_a_failed_epilog_has_left(site):
    first = site.submit("-N2")
    site.wait_for_start(first)
    site.set("policy=/no/such/policy")
    site.finish(first)
    site.wait_until_idle()
    assert site.members(first).keys() == BOTH
    assert f"rocegate-epilog[{first}]" in site.syslog()

    site.set('options="--expect 1 --timeout=20"')
    second = site.submit("-w", "gpu-1")
    site.wait_for_start(second)
    assert (site.members(first).keys(), site.members(second).keys()) == ({"gpu-2"}, {"gpu-1"})
    assert is_cut_off(site, *site.nodes, "limited_pair")


def test_a_requeued_job_loses_the_nodes_that_a_failed_epilog_has_left(site):
    job = site.submit("-w", "gpu-1")
    site.wait_for_start(job)
    site.set("policy=/no/such/policy")
    site.head.run("scontrol", "requeuehold", job)
    site.wait(lambda: f"rocegate-epilog[{job}]" in site.syslog()
              and site.field(job, "State") == "PENDING", "the requeue")
    assert site.members(job).keys() == {"gpu-1"}

    site.set('options="--expect 1 --timeout=20"')
    site.file(job, "started").unlink()
    site.head.run("scontrol", "update", f"JobId={job}", "ReqNodeList=gpu-2", "StartTime=now")
    site.head.run("scontrol", "release", job)
    site.wait_for_start(job)
    assert site.members(job).keys() == {"gpu-2"}
    assert is_cut_off(site, site.nodes[0], site.storage)


def test_nodes_that_are_behind_no_gateway_are_left_out(site):
    site.set('nodes="*-2"', "grace=unlimited")
    job = site.submit("-N2", "--time=10")
    site.wait_for_start(job)
    assert {name: each["expires"] for name, each in site.members(job).items()} == {"gpu-2": None}


def test_the_components_of_a_heterogeneous_job_share_a_partition(site):
    job = site.submit("-w", "gpu-1", ":", "-w", "gpu-2", script="ping -c 1 -W 5 10.0.0.2")
    site.wait_for_start(job)
    assert site.members(job).keys() == BOTH
    site.finish(job)
    site.wait(lambda: not site.members(job), "the epilogs")
