"""The poll-mode gateway on each kind of virtual port."""

import json
import os
import random
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from lab.paths import ROCEGATE
from lab.process import Gateway, Process, wait_until
from support.commands import json_lines, rocegate
from support.frames import REJ, cm_kind, corrupt, read_pcap, roce, write_pcap
from support.memif import forwarder_command, gateway_on_memif
from support.policies import CLIENT, RIVAL, SERVER
from support.recordings import SOFTROCE, read_index
from support.wires import Wire

pytestmark = pytest.mark.threads
each_worker_count = pytest.mark.parametrize("workers", [1, 3])


def mixed_traffic(count, seed=1, sizes=(0, 3, 64, 1024, 4096, 8800)):
    """Returns frames, those of them that may pass, and the reasons for the others."""
    chance = random.Random(seed)
    frames, permitted, reasons = [], [], Counter()
    for psn in range(count):
        ends = chance.choice([(CLIENT, SERVER), (SERVER, CLIENT), ("2001:db8::1", "2001:db8::2")])
        options = {"qpn": chance.randint(2, 40), "payload": chance.randbytes(chance.choice(sizes)),
                   "tos": 0,  # or a port that is slow to start would earn ECN marks
                   "psn": psn, "tags": chance.choice([(), (0x6064,), (0xa000,), (0x2007, 9)])}
        good = roce(*ends, **options)
        reason, frame = chance.choice([(None, good)] * 5 + [
            ("bad_icrc", corrupt(good)), ("truncated", good[:-2]),
            ("limited_pair", roce(CLIENT, RIVAL, **options)),
            ("bad_pkey", roce(*ends, pkey=0x8044, **options))])
        frames.append(frame)
        if reason:
            reasons[reason] += 1
        else:
            permitted.append(frame)
    return frames, permitted, reasons


@each_worker_count
@pytest.mark.parametrize("mbufs", [[], ["--mbuf-size", 512]], ids=["whole", "chained"])
def test_pcap_ports_pair_up(workers, mbufs, policy, tmp_path):
    sides = [mixed_traffic(1500, seed) for seed in range(3)]
    ports = []
    for side, (frames, _, _) in enumerate(sides):
        ports += ["--port",
                  f"{write_pcap(tmp_path / f'in{side}', frames)},tx_pcap={tmp_path}/out{side}"]
    with Gateway("--policy", policy(), *ports, "--workers", workers, *mbufs) as gateway:
        summary = gateway.summary()
    for side, peer in enumerate([1, 0, 2]):
        assert read_pcap(tmp_path / f"out{peer}") == sides[side][1]
    assert summary["dropped"] == sum((reasons for _, _, reasons in sides), Counter())
    assert (len(summary["workers"]), summary["mbufs_in_use"]) == (workers, 0)


@pytest.mark.parametrize("eal", [["--lcores", "(0-3)@0"], ["-l", "0"]], ids=["several", "none"])
def test_several_queues_keep_each_its_order(eal, policy, tmp_path):
    queues = [mixed_traffic(500, seed) for seed in range(3)]
    port = "net_pcap0" + "".join(
        f",rx_pcap={write_pcap(tmp_path / f'in{queue}', frames)},tx_pcap={tmp_path}/out{queue}"
        for queue, (frames, _, _) in enumerate(queues))
    with Gateway("--policy", policy(), "--port", port,
                 "--", "--no-huge", "--no-pci", "-m", 512, *eal) as gateway:
        wait_until(lambda: all(read_pcap(tmp_path / f"out{queue}") == permitted
                               for queue, (_, permitted, _) in enumerate(queues)), "all frames")
        assert gateway.stop()["forwarded"] == sum(len(permitted) for _, permitted, _ in queues)


def test_recorded_handshakes_replay_under_qps_cm(policy, tmp_path):
    frames = [frame for row in read_index(SOFTROCE) if row["REQ"] != "0" or row["SIDR_REQ"] != "0"
              for frame in read_pcap(SOFTROCE / row["file"])]
    port = f"{write_pcap(tmp_path / 'in', frames)},tx_pcap={tmp_path}/out"
    with Gateway("--policy", policy(keys='qps = "cm"'), "--port", port) as gateway:
        assert gateway.summary()["mbufs_in_use"] == 0
    assert read_pcap(tmp_path / "out") == frames


def test_a_frame_too_long_for_the_ports_is_counted(policy, tmp_path):
    capture = write_pcap(tmp_path / "in", [roce(CLIENT, SERVER, 9, bytes(20000))])
    with Gateway("--policy", policy(), "--port", capture) as gateway:
        summary = gateway.summary()
    assert (summary["dropped"], summary["mbufs_in_use"]) == ({"oversize": 1}, 0)


def test_a_damaged_capture_is_reported(policy, tmp_path):
    (tmp_path / "cut").write_bytes((SOFTROCE / "rping-v4.pcap").read_bytes()[:-5])
    result = rocegate("run", "--policy", policy(), "--port", tmp_path / "cut",
                      "--audit-log", tmp_path / "log")
    assert result.returncode == 2
    assert "damaged after frame 42" in result.stderr
    events = [line["event"] for line in json_lines((tmp_path / "log").read_text())]
    assert "started" in events and "stopped" not in events


@each_worker_count
def test_memif_with_testpmd(workers, policy, tmp_path):
    frames, permitted, reasons = mixed_traffic(300)
    files = f"net_pcap0,rx_pcap={write_pcap(tmp_path / 'in', frames)},tx_pcap={tmp_path}/out"
    with gateway_on_memif(policy(), tmp_path, "--workers", workers) as (gateway, ports), \
            Process(forwarder_command(files, ports[1] + ",rsize=12,bsize=9280")) as testpmd:
        testpmd.wait_for("Connected.")
        testpmd.type_line("start")
        wait_until(lambda: len(read_pcap(tmp_path / "out")) >= len(permitted), "the frames")
        assert gateway.stop()["dropped"] == reasons
    assert read_pcap(tmp_path / "out") == permitted


@each_worker_count
def test_af_packet_on_veth(workers, policy, namespace, wires):
    there, back = mixed_traffic(600, 1), mixed_traffic(600, 2)
    with Gateway("--policy", policy(), "--port", "left", "--port", "net_af_packet0,iface=right",
                 "--workers", workers, prefix=namespace.prefix) as gateway:
        wires[0].send(there[0])
        wires[1].send(back[0])
        assert wires[1].receive(len(there[1])) == there[1]
        assert wires[0].receive(len(back[1])) == back[1]
        summary = gateway.stop()
    assert (summary["dropped"], summary["mbufs_in_use"]) == (there[2] + back[2], 0)


@pytest.mark.parametrize("ring", ["framecnt=64", "framesz=9216,framecnt=100,qpairs=1"])
def test_af_packet_goes_round_other_rings(ring, policy, namespace, wires):
    with Gateway("--policy", policy(), "--port", f"left,{ring}", "--port", f"right,{ring}",
                 prefix=namespace.prefix):
        for seed in range(4):
            frames, permitted, _ = mixed_traffic(50, seed)
            wires[0].send(frames)
            assert wires[1].receive(len(permitted)) == permitted


def test_af_xdp_on_veth(policy, namespace):
    namespace.add_veth("left", "client", mtu=1500)
    namespace.add_veth("right", "server", mtu=1500)
    client, server = Wire(namespace, "client"), Wire(namespace, "server")
    frames, permitted, reasons = mixed_traffic(300, sizes=(4, 1024))
    with Gateway("--policy", policy(), "--af-xdp", "--port", "left", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        client.send(frames)
        assert server.receive(len(permitted)) == permitted
        assert gateway.stop()["dropped"] == reasons


def test_a_frame_beyond_the_outgoing_mtu_is_not_called_forwarded(policy, namespace, wires):
    namespace.ip("link set right mtu 1500")
    small = roce(CLIENT, SERVER, 9)
    with Gateway("--policy", policy(), "--port", "left", "--port", "right",
                 prefix=namespace.prefix) as gateway:
        wires[0].send([roce(CLIENT, SERVER, 9, bytes(4096)), small])
        assert wires[1].receive(1) == [small]
        assert gateway.stop()["dropped"] == {"oversize": 1}


def test_a_refusal_goes_back_where_the_request_came_from(policy, namespace, wires):
    request = next(filter(cm_kind, read_pcap(SOFTROCE / "rping-vlan.pcap")))
    with Gateway("--policy", policy(server="limited"), "--port", "left", "--port", "right",
                 "--workers", 2, prefix=namespace.prefix):
        wires[0].send([request])
        [answer] = wires[0].receive(1)
        assert wires[1].receive(0) == []
    assert cm_kind(answer) == REJ
    assert answer[:18] == request[6:12] + request[:6] + request[12:18]


def test_a_port_that_takes_nothing_holds_nothing_up(policy, tmp_path):
    unconnected = f"net_memif0,role=server,socket={tmp_path}/memif,socket-abstract=no"
    with Gateway("--policy", policy(top='other = "forward"'), "--port", "net_null0", "--port",
                 unconnected, "--duration", 0.5) as gateway:
        summary = gateway.summary()
    assert summary["dropped"] == {"tx_full": summary["received"]}
    assert summary["mbufs_in_use"] == 0


@pytest.mark.parametrize("spin", [False, True])
def test_idle_workers_sleep_unless_told_to_spin(spin, policy):
    with Gateway("--policy", policy(), "--port", "net_null0,no-rx=1",
                 *["--spin"] * spin) as gateway:
        time.sleep(0.5)
        tasks = Path(f"/proc/{gateway.child.pid}/task")
        sleeps = max(int(re.findall(r"\nvoluntary_ctxt_switches:\s+(\d+)", text)[0])
                     for text in (path.read_text() for path in tasks.glob("*/status"))
                     if "worker" in text.splitlines()[0])
        os.kill(gateway.child.pid, signal.SIGINT)
        assert gateway.summary()["received"] == 0
    assert (sleeps < 20) == spin


@pytest.mark.parametrize("ports, words", [
    (["net_vhost0"], "it needs iface=PATH"),
    (["net_vhots0,iface=vm"], 'no driver for "net_vhots0"; did you mean "net_vhost"?'),
    (["net_vhost0,iface=nowhere/vm"], "there is no directory"),
    (["net_vhost0,iface=policy.toml"], "is there already, and is no socket"),
    (["net_vhost0,iface=vm,client=1", "net_vhost1,iface=./vm,client=1"], "are both on the socket"),
    (["a=net_null0", "b=net_null0"], 'ports "a" and "b" are both the device "net_null0"'),
    (["a=net_null0", "a=net_null1"], 'are both named "a"'),
    (["net_memif0,socket=nobody"], "no memif server answers at")])
def test_a_mistake_in_a_virtual_port_is_named(ports, words, policy, tmp_path):
    result = rocegate("run", "--policy", policy(), *(f"--port={port}" for port in ports),
                      "--duration", 0, cwd=tmp_path)
    assert result.returncode == 2 and words in result.stderr


@pytest.mark.plain_build
def test_memif_clients_come_and_go_while_a_worker_polls(policy, tmp_path):
    # On one core, the worker is often preempted inside the driver as the client leaves.
    core = str(min(os.sched_getaffinity(0)))
    port = f"net_memif0,socket={tmp_path}/memif"
    with Gateway("--policy", policy(), "--port", f"{port},role=server", "--spin",
                 prefix=["taskset", "-c", core]) as gateway:
        for _ in range(30):
            assert rocegate("gen", "--policy", policy(), "--port", port, "--no-cm",
                            "--count", 10).returncode == 0
        assert gateway.stop()["forwarded"] == 300


def test_memif_has_a_private_socket_by_default(policy, tmp_path, monkeypatch):
    path = policy()
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /run; exec "$@"', "-"]
    if os.geteuid() != 0:
        private = []
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    with Gateway("--policy", path, "--port", "net_memif0,role=server", prefix=private) as gateway:
        pid = gateway.child.pid
        folder = Path(f"/proc/{pid}/root/run" if private else tmp_path) / "rocegate-memif"
        assert folder.stat().st_mode & 0o777 == 0o700 and (folder / "socket").is_socket()
        assert "@/run/memif" not in Path("/proc/net/unix").read_text()
        beside = ["nsenter", f"--mount=/proc/{pid}/ns/mnt"] * bool(private)
        with Process([*beside, ROCEGATE, "gen", "--json", "--policy", path, "--port", "net_memif0",
                      "--count", 1000]) as generator:
            generator.wait()
            assert json.loads(generator.output)["passed"]
        folder.chmod(0o755)
        with Process([*beside, ROCEGATE, "gen", "--port", "net_memif0"]) as generator:
            generator.wait_for("is not a folder of this user's alone")


@pytest.mark.parametrize("device", ["net_memif0,role=server,socket=", "net_vhost0,iface="])
def test_a_socket_file_is_taken_over_only_from_the_dead(device, policy, tmp_path):
    options = ["--policy", policy(), "--port", f"{device}{tmp_path}/socket"]
    for _ in range(2):
        with Gateway(*options):
            assert (tmp_path / "socket").is_socket()
            before = (tmp_path / "socket").stat().st_ino
            assert rocegate("run", *options, "--duration", 0).returncode == 2
            assert (tmp_path / "socket").stat().st_ino == before
