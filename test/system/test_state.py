"""Connections across a restart."""

import os
import re
import shutil
import struct
import subprocess
import zlib
from contextlib import suppress

import pytest

from lab.namespace import Namespace
from lab.paths import ROOT
from lab.process import Gateway, wait_until
from support.commands import ask, gen, json_lines, rocegate
from support.frames import DREQ, cm_kind, read_pcap, roce, tagged, vxlan
from support.policies import CLIENT, CM, RIVAL, SERVER
from support.recordings import SOFTROCE
from support.wires import SERVER_QP, shake_hands

pytestmark = pytest.mark.threads
ESTABLISHED = 4
IDLE = "net_null0,no-rx=1"


def records(folder):
    """As doc/dev/formats.md describes them."""
    header, *rest = (each for each, in struct.iter_unpack("128s",
                                                          (folder / "connections").read_bytes()))
    assert header.startswith(b"rocegate state\n\0\0\0\0\1")
    return [record for record in rest
            if record[0] and record[124:] == zlib.crc32(record[:124]).to_bytes(4, "big")]


@pytest.fixture
def start(policy, namespace, wires, tmp_path):
    return lambda **options: Gateway(
        "--policy", policy(keys=CM, **options), "--port", "left", "--port", "right",
        "--state", tmp_path / "state", prefix=namespace.prefix)


@pytest.fixture
def killed(start, wires, tmp_path):
    """The state of a gateway that was killed with a connection and one of two added QPs left."""
    with start() as gateway:
        shake_hands(wires)
        wait_until(lambda: [each[2] for each in records(tmp_path / "state")] == [ESTABLISHED],
                   "the record")
        for command, qpn in [("add-qp", 8), ("add-qp", 9), ("remove-qp", 8)]:
            assert ask(gateway, command, CLIENT, SERVER, qpn).returncode == 0
    return tmp_path / "state"


def passed_qps(wires, count):
    probes = {roce(source, SERVER, qpn): qpn
              for source in (RIVAL, CLIENT) for qpn in (8, 9, SERVER_QP)}
    wires[0].send(probes)
    return [probes[frame] for frame in wires[1].receive(count)]


def test_connections_and_added_qps_outlive_a_kill(killed, start, wires):
    for _ in range(2):
        with start() as gateway:
            assert passed_qps(wires, 2) == [9, SERVER_QP]
            assert gateway.status()["saved_state"] == {"restored": 2, "refused": 0, "damage": None,
                                                       "error": None}


def test_what_the_policy_now_forbids_is_revoked_for_good(killed, start, wires):
    with start(client="none") as gateway:
        assert gateway.status()["saved_state"]["refused"] == 2
        assert [cm_kind(frame) for wire in wires for frame in wire.receive(1)] == [DREQ, DREQ]
    with start() as gateway:
        # Neither host has answered, so they are told again.
        assert [cm_kind(frame) for wire in wires for frame in wire.receive(1)] == [DREQ, DREQ]
        assert passed_qps(wires, 0) == []
        wait_until(lambda: sum(gateway.status()["dropped"].values()) == 6, "the drops")


def test_a_damaged_file_is_kept_aside_and_the_rest_of_it_used(killed, start, wires):
    damaged = bytearray((killed / "connections").read_bytes())
    damaged[128 + 50] ^= 1
    (killed / "connections").write_bytes(damaged)
    with start() as gateway:
        assert "1 of 3 records are damaged, the first at byte 128" in gateway.log
        assert "kept as connections.damaged-1" in ask(gateway, "status").output
        assert passed_qps(wires, 1) == [9]
    assert (killed / "connections.damaged-1").read_bytes() == damaged
    assert len(records(killed)) == 1


def test_a_full_disk_stops_nothing_and_brings_nothing_back(start, wires, tmp_path):
    state = tmp_path / "state"
    state.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "none", state], check=True)
    try:
        with start() as gateway:
            for qpn in [8, *range(100, 140), 9]:
                gateway.ask("add-qp", source=CLIENT, destination=SERVER, qpn=qpn)
            assert "No space left" in gateway.status()["saved_state"]["error"]
            for command in (["add-qp", CLIENT, SERVER, 9], ["reload"],
                            ["remove-qp", CLIENT, SERVER, 8]):
                assert "No space left" in ask(gateway, *command).stderr
            assert passed_qps(wires, 1) == [9]
            assert len(records(state)) == 30
            subprocess.run(["mount", "-o", "remount,size=1m", state], check=True)
            gateway.wait_for("being saved again")
        with start() as gateway:
            assert gateway.status()["qps"] == 41
            assert passed_qps(wires, 1) == [9]
    finally:
        subprocess.run(["umount", "--lazy", state], check=True)


@pytest.mark.parametrize("byte, left", [(3, [9, SERVER_QP]), (128 + 50, [9])],
                         ids=["header", "record"])
def test_damage_on_a_full_disk_costs_no_sound_record(byte, left, killed, start, wires):
    damaged = bytearray((killed / "connections").read_bytes())
    damaged[byte] ^= 1
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8k", "none", killed], check=True)
    try:
        (killed / "connections").write_bytes(damaged)
        (killed / "filler").write_bytes(bytes(4096))
        with start() as gateway:
            assert "no copy can be kept aside" in gateway.status()["saved_state"]["damage"]
        with start() as gateway:
            assert gateway.status()["saved_state"]["damage"] is None
            assert passed_qps(wires, len(left)) == left
    finally:
        subprocess.run(["umount", "--lazy", killed], check=True)


def test_a_deleted_directory_is_made_again(policy, tmp_path):
    def count():
        with suppress(FileNotFoundError):
            return len(records(state))

    home = tmp_path / "home"
    state = tmp_path / "link" / "state"
    home.mkdir()
    state.parent.symlink_to(home)
    with Gateway("--policy", policy(), "--port", "net_null0,no-rx=1", "--state", state) as gateway:
        added = ask(gateway, "add-qp", CLIENT, SERVER, 8)
        assert (added.returncode, added.stderr) == (0, "")
        shutil.rmtree(state.rename(tmp_path / "gone"))
        wait_until(lambda: count() == 1, "the record")
        # The link then leads nowhere, so the directory cannot be made.
        shutil.rmtree(home.rename(tmp_path / "gone"))
        assert "saving fails" in ask(gateway, "add-qp", CLIENT, SERVER, 9).stderr
        assert str(state) in gateway.status()["saved_state"]["error"]
        home.mkdir()
        assert "save_error" not in gateway.ask("reload")
        assert count() == 2


def test_churn_leaves_the_file_as_the_tables_are(policy, tmp_path):
    path, state = policy(keys=CM), tmp_path / "state"
    gen("--policy", path, "--write", tmp_path / "in", "--qps", 3000, "--count", 20000, "--churn", 3,
        "--payload", 4, "--op", "send,ud")

    def connections(port, frames):
        with Gateway("--policy", path, "--port", port, "--state", state) as gateway:
            wait_until(lambda: gateway.status()["received"] == frames
                       and not ask(gateway, "connections", "--state", "timewait").output, "the end")
            rows = json_lines(ask(gateway, "qps", "--json").output)
            gateway.stop()
        return sorted(tuple(row.items()) for row in rows)

    before = connections(f"net_pcap0,rx_pcap={tmp_path / 'in'}", len(read_pcap(tmp_path / "in")))
    assert len(before) > 3000
    assert connections("net_null0,no-rx=1", 0) == before


def test_a_directory_serves_one_gateway(policy, tmp_path):
    arguments = ["--policy", policy(), "--port", "net_null0,no-rx=1", "--state"]
    with Gateway(*arguments, tmp_path / "state"):
        assert "another gateway" in rocegate("run", *arguments, tmp_path / "state").error
    result = rocegate("run", *arguments, policy())
    assert result.returncode == 2 and "Not a directory" in result.stderr


def test_state_is_kept_by_default_for_these_ports_in_this_namespace(policy, namespace, wires,
                                                                    tmp_path):
    def start(home, *ports, path=policy(keys=CM)):
        return Gateway("--policy", path, *(f"--port={name}" for name in ports),
                       prefix=[*home.prefix, "env", "-u", "XDG_STATE_HOME", f"HOME={tmp_path}"])

    with start(namespace, "left", "right") as gateway, Namespace() as other:
        shake_hands(wires)
        other.add_veth("left", "right")
        with start(other, "left", "right") as beside:
            assert beside.status()["saved_state"]["restored"] == 0
        gateway.stop()
    with start(namespace, "left", path=shutil.copy(policy(keys=CM), tmp_path / "other")) as gateway:
        assert gateway.status()["saved_state"]["restored"] == 0
    namespace.add_veth("third", "fourth")
    with start(namespace, "left", "right", "third", "fourth") as gateway:
        assert gateway.status()["saved_state"]["restored"] == 1
    with start(namespace, "b=right", "a=left,framecnt=64"):
        assert passed_qps(wires, 1) == [SERVER_QP]
    assert len(list((tmp_path / ".local/state/rocegate").iterdir())) == 3


def test_the_options_and_the_environment_choose_the_place(policy, tmp_path):
    def places(*options, port=IDLE, **environment):
        out = tmp_path / "out"
        result = rocegate("run", "--policy", policy(), "--port", port, "--duration", 0, *options,
                          env={**os.environ, "XDG_STATE_HOME": out / "xdg", **environment})
        assert result.returncode == 0, result.stderr
        found = [path.relative_to(out).parts[0] for path in out.rglob("connections")]
        shutil.rmtree(out, ignore_errors=True)
        return found

    (tmp_path / "none.toml").write_text("no_state = true")
    (tmp_path / "some.toml").write_text(f'state = "{tmp_path}/out/given"')
    assert places(STATE_DIRECTORY=f"{tmp_path}/out/service:{tmp_path}/out/second") == ["service"]
    assert places(port=SOFTROCE / "rping-v4.pcap") == []
    assert places("--config", tmp_path / "none.toml") == []
    assert places("--config", tmp_path / "some.toml", "--no-state") == []
    assert places("--config", tmp_path / "none.toml", "--state", tmp_path / "out/given") == [
        "given"]
    assert "contradict" in rocegate("run", "--state", tmp_path, "--no-state").error


def test_a_default_that_cannot_be_had_is_named_and_stops_nothing(policy, tmp_path):
    def start(home):
        return Gateway("--policy", policy(), "--port", IDLE,
                       prefix=["env", f"XDG_STATE_HOME={home}"])

    with start(tmp_path) as first, start(tmp_path) as second, start(policy()) as third:
        assert ["no state is kept" in each.log for each in (first, second)] == [False, True]
        assert first.status()["saved_state"]
        assert "another gateway is using it; give --state DIR, or --no-state" in second.log
        assert "Not a directory; give --state DIR, or --no-state" in third.log
        assert second.stop().get("saved_state") is None


def test_networks_and_tunnels_that_24c9444_saved_carry_on(namespace, wires, tmp_path):
    sample = ROOT / "test/data/state/24c9444-networks"
    shutil.copy(sample, tmp_path / "connections")
    frames = [tagged(roce(CLIENT, SERVER, 5), 100),
              vxlan(roce(CLIENT, SERVER, 6), 5000, "203.0.113.10", "203.0.113.20"),
              vxlan(roce(CLIENT, SERVER, 7), 6000, "2001:db8:f::a", "2001:db8:f::14"),
              tagged(roce(CLIENT, SERVER, 8), 200)]
    for _ in range(2):
        with Gateway("--policy", f"{sample}.toml", "--port", "left", "--port", "right", "--state",
                     tmp_path, prefix=namespace.prefix) as gateway:
            wires[0].send([tagged(roce(CLIENT, SERVER, 5), 200), *frames])
            assert wires[1].receive(4) == frames
            assert gateway.stop()["saved_state"] == {"restored": 4, "refused": 0, "damage": None,
                                                     "error": None}


def test_the_twins_keep_their_addresses(make_site, tmp_path):
    def addresses(port):
        return set(re.findall(r"inet6? (\S+)", site.machine.ip(f"address show rg-{port}")))

    def start():
        return Gateway("--policy", site.policy, "--forwarding", "route", "--port", "p1", "--port",
                       "p2", "--state", tmp_path / "state", prefix=site.machine.prefix)

    site = make_site("route")
    a, b = site.hosts
    first = site.start("--state", tmp_path / "state")
    site.machine.ip("address add 10.7.0.1/24 dev rg-p1 valid_lft 600 preferred_lft 600")
    site.machine.ip("address add fe80::1/64 dev rg-p1")
    saved = tmp_path / "state/twins"
    wait_until(lambda: saved.exists() and "fe80::1/64" in saved.read_text(), "the file")
    first.child.kill()
    first.child.wait()
    with start() as gateway:
        assert {"10.0.1.254/24", "fd00:1::fe/64", "fe80::1/64"} <= addresses("p1")
        assert "10.7.0.1/24" not in addresses("p1")
        assert a.pings(b.v4) and a.pings(b.v6)
        site.machine.ip("address delete 10.0.2.254/24 dev rg-p2")
        gateway.stop()
    with start():
        assert "10.0.2.254/24" not in addresses("p2") and "fd00:2::fe/64" in addresses("p2")
