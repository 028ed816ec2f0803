"""rocegate and its peers, each measured on one core on a capture that the pcap driver loops."""

import ctypes
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab.paths import BUILD, ROCEGATE
from lab.process import Gateway, Process, wait_until
from lab.unpack import unpacked

PR_SET_THP_DISABLE = 41
SINK = "net_null1,no-rx=1"


@dataclass
class Workload:
    capture: Path
    policy: Path
    frames: int = 1024
    mbuf_size: int = 4608
    handshakes: Path | None = None  # replayed once, on a second port

    def port(self, queues: int = 1) -> str:
        return "net_pcap0" + f",rx_pcap={self.capture}" * queues + ",infinite_rx=1"

    def eal(self, lcores: str = "0@0,1@1") -> list[object]:
        memory = 1024 + self.frames * (self.mbuf_size + 512) // 2**20
        return ["--no-huge", "-m", memory, "--no-pci", "--lcores", lcores]


def testpmd_command(eal: Sequence[object], vdev: str, mbufs: int, size: int) -> list[object]:
    return ["stdbuf", "-oL", "dpdk-testpmd", *eal, "--no-shconf", "--vdev", vdev, "--", "-i",
            "--total-num-mbufs", mbufs, "--mbuf-size", size, "--no-flush-rx"]


def measure_testpmd(load: Workload, seconds: float) -> float:
    return rate_of_testpmd(
        testpmd_command(load.eal(), load.port(), load.frames + 7168, load.mbuf_size), seconds)


def measure_txonly(frame_bytes: int, seconds: float) -> float:
    command = testpmd_command(["--no-huge", "-m", 1024, "--no-pci", "-l", "0,1"], SINK, 8192, 4608)
    return rate_of_testpmd([*command, "--forward-mode", "txonly", "--txpkts", frame_bytes], seconds)


def rate_of_testpmd(command: Sequence[object], seconds: float) -> float:
    with Process(command) as testpmd:
        testpmd.type_line("start")
        testpmd.wait_for("packet forwarding", seconds=120)
        for asked in (1, 2):
            time.sleep(0.2 if asked == 1 else seconds)
            testpmd.type_line("show port stats 0")
            testpmd.wait_for("Tx-pps", asked)
        return float(re.findall(r"Tx-pps:\s+(\d+)", testpmd.output)[-1])


def measure_on_ring(load: Workload, seconds: float, mebibytes: int,
                    *options: object) -> tuple[float, float]:
    """A worker's rate on so many MiB of frames that circulate with no copy. The second rate is a
    reader's, or the worker's beside the workload's handshakes if it has any."""
    command = [BUILD / "test/ring_bench", load.capture, load.policy, "--seconds", seconds,
               "--mebibytes", mebibytes, *options,
               *(["--handshakes", load.handshakes] if load.handshakes else [])]
    plain, other = map(float, subprocess.check_output([str(word) for word in command]).split())
    return plain, other


def measure_rocegate(load: Workload, seconds: float, workers: int = 1,
                     unwanted: str = "dropped", binary: Path = ROCEGATE,
                     options: Sequence[str] = (), eal: Sequence[str] = ()) -> float:
    """The rate once every QP of the capture has its entry. That field of the status, if one is
    given, must not change."""
    lcores = "0@0,1@1" if workers == 1 else "0@0,1@1,2@0"
    second_port = ["--port", f"net_pcap1,rx_pcap={load.handshakes}"] if load.handshakes else []
    with Gateway("--policy", load.policy, "--port", load.port(workers), *second_port,
                 "--mbuf-size", load.mbuf_size, *options,
                 "--", *load.eal(lcores), *eal, binary=binary) as gateway:
        return steady_rate(gateway, seconds, unwanted)


def measure_analysis(load: Workload, seconds: float) -> tuple[float, float]:
    """The rate with --flows, and the share of the frames that the analysis has kept up with."""
    with Gateway("--policy", load.policy, "--port", load.port(), "--mbuf-size", load.mbuf_size,
                 "--flows", "--", *load.eal("0@0,1@1")) as gateway:
        rate = steady_rate(gateway, seconds)
        counts = gateway.status()["flows"]
    return rate, counts["frames"] / (counts["frames"] + counts["missed"])


def steady_rate(gateway: Gateway, seconds: float, unwanted: str = "dropped") -> float:
    after = gateway.status()
    while True:
        before = after
        time.sleep(0.2)
        after = gateway.status()
        if after["qps"] == before["qps"] and after["received"] > before["received"] + 10_000:
            break
    before = after
    time.sleep(seconds)
    after = gateway.status()
    if after.get(unwanted) != before.get(unwanted):
        raise ChildProcessError(f"the workload was not judged as intended: {after[unwanted]}")
    return float((after["received"] - before["received"]) / (after["seconds"] - before["seconds"]))


@contextmanager
def small_pages() -> Iterator[None]:
    """Processes that start meanwhile get no transparent hugepages."""
    def disable(value: int) -> None:
        if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_THP_DISABLE, value, 0, 0, 0) != 0:
            raise OSError(ctypes.get_errno(), "prctl")

    disable(1)
    try:
        yield
    finally:
        disable(0)


def address_rules(pairs: Sequence[tuple[str, str]], action: str = "in_port") -> list[str]:
    return [f"udp,nw_src={source},nw_dst={destination},tp_dst=4791,actions={action}"
            for source, destination in pairs]


def conntrack_rules(pairs: Sequence[tuple[str, str]]) -> list[str]:
    return [
        "udp,ct_state=-trk,actions=ct(table=1)", "table=1,udp,ct_state=+trk+est,actions=in_port",
        *(f"table=1,udp,ct_state=+trk+new,nw_src={source},nw_dst={destination},"
          "actions=ct(commit),in_port" for source, destination in pairs)
    ]


def measure_open_vswitch(load: Workload, seconds: float, rules: Sequence[str],
                         far_macs: Sequence[str] = ()) -> float:
    """With `far_macs`, there is a second port that has those MACs behind it."""
    ovs = unpacked("openvswitch-switch-dpdk", "openvswitch-switch", "openvswitch-common")
    with ExitStack() as cleanup:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        environment = os.environ | {
            f"OVS_{name}DIR": str(home)
            for name in ("RUN", "LOG", "DB", "SYSCONF")
        }

        def tool(name: str, *arguments: object) -> str:
            return subprocess.check_output([str(ovs / "usr/bin" / name), *map(str, arguments)],
                                           env=environment, text=True, timeout=60)

        def sent() -> tuple[float, int]:
            ports = tool("ovs-ofctl", "dump-ports", "bench", 2 if far_macs else 1)
            return time.monotonic(), int(re.findall(r"tx pkts=(\d+)", ports)[0])

        tool("ovsdb-tool", "create", home / "conf.db",
             ovs / "usr/share/openvswitch/vswitch.ovsschema")
        cleanup.enter_context(Process([ovs / "usr/sbin/ovsdb-server", home / "conf.db",
                                       f"--remote=punix:{home}/db.sock"], env=environment))
        wait_until((home / "db.sock").exists, "ovsdb-server")
        tool("ovs-vsctl", "--no-wait", "init", "--", "set", "Open_vSwitch", ".",
             "other_config:dpdk-init=true", "other_config:pmd-cpu-mask=0x2",
             'other_config:dpdk-extra="--no-huge -m 4096 --no-pci --legacy-mem --no-shconf"')
        cleanup.enter_context(Process([next(ovs.rglob("ovs-vswitchd-dpdk")),
                                       f"--unixctl={home}/ctl"], env=environment))
        tool("ovs-vsctl", "add-br", "bench", "--", "set", "bridge", "bench", "datapath_type=netdev",
             "fail_mode=secure", "--", "add-port", "bench", "loop", "--", "set", "interface",
             "loop", "type=dpdk", f'options:dpdk-devargs="{load.port()}"', "mtu_request=4200",
             "ofport_request=1")
        if far_macs:
            tool("ovs-vsctl", "add-port", "bench", "far", "--", "set", "interface", "far",
                 "type=dpdk", f'options:dpdk-devargs="{SINK}"', "mtu_request=4200",
                 "ofport_request=2")
            for mac in far_macs:
                tool("ovs-appctl", "-t", home / "ctl", "fdb/add", "bench", "far", 0, mac)
        (home / "rules").write_text("\n".join(rules))
        tool("ovs-ofctl", "add-flows", "bench", home / "rules")
        time.sleep(1)
        start, before = sent()
        time.sleep(seconds)
        end, after = sent()
    return (after - before) / (end - start)
