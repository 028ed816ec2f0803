"""A run of the generator that does not reach its end says so, and has not passed."""

import json
import signal

import pytest

from lab.paths import ROCEGATE
from lab.process import Process, wait_until
from support.commands import assert_clean_until_interrupted, gen, rocegate, rows_of
from support.frames import read_pcap
from support.memif import gateway_on_memif

pytestmark = pytest.mark.plain_build
INTERRUPTED = "it was interrupted"


def start(*arguments, prefix=()):
    return Process([*prefix, ROCEGATE, "gen", "--json", *arguments])


def interrupt(run, number=signal.SIGINT):
    run.child.send_signal(number)
    assert run.child.wait(20) == 1, run.log
    result = json.loads(run.output)
    assert not result["passed"]
    return result


def wait_for_data(gateway):
    wait_until(lambda: gateway.status()["forwarded"] > 200, "some data")


@pytest.mark.parametrize("options", ["", "--sweep --payload 64,128",
                                     "--address left=10.0.0.1 --address right=10.0.1.1 "
                                     "--next-hop left=10.0.0.2"])
def test_an_interrupt_before_any_data(options, namespace, wires, tmp_path):
    with start("--port", "left", "--port", "right", *options.split(), "--html", tmp_path / "page",
               prefix=namespace.prefix) as run:
        wires[0].socket.recv(9000)  # a REQ or an ARP request, which nobody answers
        result = interrupt(run)
    assert result["cut_short"] == INTERRUPTED + " before any data was sent"
    assert result["diagnosis"] is None and "zero_loss_pps" not in result
    if "sweep" in options:
        assert [step["zero_loss_pps"] for step in result["sweep"]] == [None]
        assert result["untried_payloads"] == [128]
    page = (tmp_path / "page").read_text()
    assert "<title>rocegate gen: cut short" in page
    assert f"The run was cut short, and has not passed: {result['cut_short']}." in page


@pytest.mark.parametrize("options, number", [("", signal.SIGTERM), ("--search", signal.SIGINT),
                                             ("--reliable --retries 255", signal.SIGINT)])
def test_an_interrupt_in_a_trial_that_has_lost_nothing(options, number, policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path) as (gateway, ports), \
            start("--policy", path, *ports, "--duration", 60, "--rate", 2000,
                  *options.split()) as run:
        wait_for_data(gateway)
        assert "established" in {row["state"] for row in rows_of(gateway, "connections")}
        result = interrupt(run, number)
        assert {row["state"] for row in rows_of(gateway, "connections")} <= {"timewait"}
    assert_clean_until_interrupted(result)
    assert result.get("zero_loss_pps") is None


def test_an_interrupt_does_not_wait_for_all_retries(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path, "--impair", "drop,every=1") as (gateway, ports), \
            start("--policy", path, *ports, "--reliable", "--retry-timeout", 10000) as run:
        wait_until(lambda: gateway.status()["dropped"], "some data")
        result = interrupt(run)
    assert result["cut_short"] == INTERRUPTED and "no good data came back" in result["diagnosis"]


def test_an_interrupt_leaves_a_file_of_whole_frames(tmp_path):
    path = tmp_path / "out"
    with start("--write", path, "--count", 3_000_000, "--payload", 0) as run:
        wait_until(lambda: path.exists() and path.stat().st_size > 100_000, "some frames")
        result = interrupt(run)
    assert result["cut_short"] == INTERRUPTED and len(read_pcap(path)) == result["sent"]


def test_an_interrupted_server(namespace, wires):
    with start("--port", "left", "--address", "10.0.0.1", "--role", "server",
               prefix=namespace.prefix) as run:
        run.wait_for("listening")
        assert interrupt(run)["cut_short"].startswith(INTERRUPTED)


def test_a_port_that_stops_taking_frames(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path) as (gateway, ports), \
            start("--policy", path, *ports, "--no-cm", "--send-only", "--duration", 60) as run:
        wait_until(lambda: gateway.status()["received"] > 200, "some data")
        gateway.child.send_signal(signal.SIGSTOP)
        assert run.child.wait(30) == 1
        assert json.loads(run.output)["cut_short"] == "a port stopped taking frames"


@pytest.mark.parametrize("options, cause", [("", "no connection was up"),
                                            ("--reliable --retries 255", "every QP failed")])
def test_a_gateway_ends_every_connection(options, cause, policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path) as (gateway, ports), \
            start("--policy", path, *ports, "--duration", 60, "--rate", 2000, "--qps", 2,
                  *options.split()) as run:
        wait_for_data(gateway)
        policy(server="limited")
        gateway.ask("reload")
        assert run.child.wait(30) == 1
        assert json.loads(run.output)["cut_short"] == cause


def test_rounds_that_outlast_the_duration(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path) as (_, ports):
        result = gen("--policy", path, *ports, "--rounds", 10**8, "--duration", 0.1,
                     "--retries", 255)
    assert result["cut_short"] == "--duration ended before the last round did"
    assert not result["passed"]


def test_a_sweep_names_the_sizes_that_it_did_not_try(policy, tmp_path):
    path = policy()
    with gateway_on_memif(path, tmp_path, "--impair", "drop,every=1") as (_, ports):
        result = rocegate("gen", "--policy", path, *ports, "--sweep", "--payload", "64,128",
                          "--count", 1, "--qps", 1)
    assert result.returncode == 1
    assert [line.split() for line in result.stdout.splitlines()[1:3]] == [
        ["64", "0.000", "0.00"], ["128", "not", "tried"]]
    assert "cut short, and has not passed: the size 64 failed." in result.stdout
