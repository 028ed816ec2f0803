import csv
import json
import re
import socket
import struct
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import pytest

from frames import REP, REQ, RTU, cm_frame, cm_kind, read_pcap, routed, with_macs
from lab.paths import ROCEGATE, ROOT
from lab.process import Gateway, wait_until, with_state_home

SOFTROCE = ROOT / "test" / "data" / "softroce"
PUBLIC = ROOT.parent / "shared" / "public"
needs_public = pytest.mark.skipif(not PUBLIC.exists(),
                                  reason="other people's files are not in ../shared/public")

CLIENT, SERVER, RIVAL = "192.0.2.1", "192.0.2.2", "192.0.2.3"
SERVER_QP = 0x14  # of shake_hands()
GROUP_MAC = b"\x03roceg"
CM = 'qps = "cm"\n'


def policy_text(server="full", client="limited", keys="", top="", ports=None):
    """A client, a server and a rival of the client's, in one partition. `ports` has theirs."""
    bindings = [f'port = "{port}"' for port in ports] if ports else [""] * 3
    members = {"full": [], "limited": ["rival"], "none": []}
    members[server].append("server")
    members[client].append("client")
    return f"""{top}
        [[endpoint]]
        name = "client"
        {bindings[0]}
        addresses = ["{CLIENT}", "198.51.100.1", "2001:db8::1"]
        [[endpoint]]
        name = "server"
        {bindings[1]}
        addresses = ["{SERVER}", "198.51.100.2", "2001:db8::2"]
        [[endpoint]]
        name = "rival"
        {bindings[2]}
        addresses = ["{RIVAL}"]
        [[partition]]
        name = "star"
        pkey = 0x10
        full = {members["full"]}
        limited = {members["limited"]}
        {keys}
        """


def rocegate(*arguments, **options):
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run([ROCEGATE, *map(str, arguments)], capture_output=True, text=True,
                              timeout=120, **{"env": with_state_home(home), **options})


def dpdk_is_at_least(version):
    return subprocess.run(["pkg-config", f"--atleast-version={version}", "libdpdk"]).returncode == 0


def ask(gateway, command, *arguments):
    return rocegate(command, "--control", gateway.control, *arguments)


def shake_hands(wires):
    """Plays both hosts' parts of a recorded handshake."""
    for frame in filter(cm_kind, read_pcap(SOFTROCE / "rping-v4.pcap")):
        near, far = wires if frame[29] == 1 else wires[::-1]
        near.send([frame])
        assert far.receive(1) == [frame]
        if cm_kind(frame) == RTU:
            return


def connect(wires, number, addresses=(CLIENT, SERVER), routers=None):
    """Makes a connection whose IDs and QPs are all `number`. `routers` has a MAC for each wire."""
    for side, kind in [(0, REQ), (1, REP), (0, RTU)]:
        frame = expected = cm_frame(kind, addresses[side], addresses[1 - side], number,
                                    number * (kind != REQ), qpn=number, service=7174)
        if routers:
            expected = routed(frame, frame[:6], list(routers)[1 - side])
            frame = with_macs(frame, list(routers)[side])
        wires[1 - side].receive(0)
        wires[side].send([frame])
        assert expected in wires[1 - side].receive(1)


def rows_of(gateway, command):
    result = ask(gateway, command, "--json")
    assert result.returncode == 0, result.stderr
    return json_lines(result.stdout)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def audit(*arguments):
    result = rocegate("audit", "--json", *arguments)
    lines = json_lines(result.stdout)
    assert result.returncode == any(line["verdict"] == "drop" for line in lines), result.stderr
    return lines


def flows(*arguments):
    result = rocegate("flows", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json_lines(result.stdout)


def kinds_in(rows):
    return {finding["kind"] for row in rows for finding in row["findings"]}


def gen(*arguments):
    result = rocegate("gen", "--json", *arguments)
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


def assert_clean_until_interrupted(result):
    """An interrupted generator never passes, so this checks all else that passing would mean."""
    wrong = """lost reordered duplicated damaged altered ecn_cleared bad_checksum misaddressed
        wrong_port leaked""".split()
    assert {key: result[key] for key in wrong if result[key]} == {}
    assert result["handshakes"]["refused"] == result["handshakes"]["timed_out"] == 0
    assert result["cut_short"] == "it was interrupted"


@contextmanager
def gateway_on_memif(policy, folder, *options, ports=1):
    """Yields the gateway, and the --port options that lead to it."""
    vdevs = [f"net_memif{n},id={n},socket={folder}/memif,socket-abstract=no" for n in range(ports)]
    own = [word for vdev in vdevs for word in ("--port", f"{vdev},role=server")]
    with Gateway("--policy", policy, *own, *options) as gateway:
        yield gateway, [word for vdev in vdevs for word in ("--port", vdev)]


@contextmanager
def gateway_in(lab, policy, *options):
    with Gateway("--policy", policy, "--port", "left", "--port", "right", *options,
                 prefix=lab.namespace.prefix) as gateway:
        # Neighbours are resolved first, so that no test times that.
        assert lab.client.run(f"ping -c 1 -w 10 {SERVER}").status == 0
        yield gateway


def gid_of(guest, address):
    table = guest.run("ibv_devinfo -v").output
    return re.findall(rf"GID\[ *(\d+)\]:\s+\S*{address}, RoCE v2", table)[0]


def start_server(lab, command):
    job = lab.server.start(command)
    listening = "rdma resource show cm_id | grep -q LISTEN || netstat -ltn | grep -q LISTEN"
    wait_until(lambda: lab.server.run(listening).status == 0, command)
    return job


def has_succeeded(result):
    """When rping is done it closes a channel that its other thread may be about to read. That
    thread then fails the program, with this complaint alone."""
    lines = {line.strip() for line in result.output.splitlines()
             if line.strip() and "DISCONNECT EVENT" not in line and "READ_ADV state 10" not in line}
    return result.status == 0 or lines == {"rdma_get_cm_event: Bad file descriptor"}


def run_pair(lab, server_command, client_command, client=None):
    job = start_server(lab, server_command)
    client = (client or lab.client).run(client_command)
    server = lab.server.finish(job) if has_succeeded(client) else lab.server.stop(job)
    assert has_succeeded(client) and has_succeeded(server), client.output + server.output


def configure(guest, cleanup, *settings):
    ip = "/usr/bin/ip"  # the shell would prefer BusyBox's
    guest.run(f"{ip} neighbour flush all")  # another test's router may have had the same address
    for setting in settings:
        kind, rest = setting.split(" ", 1)
        flags = " nodad" if kind == "address" and ":" in rest else ""
        assert guest.run(f"{ip} {kind} add {rest} dev eth0{flags}").status == 0, setting
        cleanup.callback(guest.run, f"{ip} {kind} del {rest} dev eth0")


def pump_between(*vdevs):
    """The command for a testpmd that forwards once it is told to start."""
    return ["stdbuf", "-oL", "dpdk-testpmd", "--no-huge", "-m", 512, "--no-pci", "--no-shconf",
            "--lcores", "(0,1)@0", "--log-level", "pmd.net.memif:info",
            *(f"--vdev={vdev}" for vdev in vdevs),
            "--", "-i", "--no-flush-rx", "--total-num-mbufs", 4096, "--mbuf-size", 10240]


def read_index(folder):
    if not folder.exists():
        return []
    with open(folder / "index.tsv") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def tshark(capture, *fields, options=()):
    command = ["tshark", *options, "-r", capture, "-Tfields", *(f"-e{field}" for field in fields)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [line.split("\t") for line in output.splitlines()]


class Wire:
    """A raw socket on an interface in a namespace."""

    SOL_PACKET, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING, SO_RCVBUFFORCE = 263, 8, 23, 33
    VLAN_VALID = 0x10

    def __init__(self, namespace, interface):
        with namespace.entered():
            self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            self.socket.setsockopt(self.SOL_PACKET, self.PACKET_AUXDATA, 1)
            self.socket.setsockopt(self.SOL_PACKET, self.PACKET_IGNORE_OUTGOING, 1)
            self.socket.setsockopt(socket.SOL_SOCKET, self.SO_RCVBUFFORCE, 64 << 20)
            self.socket.bind((interface, 3))

    def send(self, frames):
        for frame in frames:
            self.socket.send(frame)

    @staticmethod
    def wants(frame):
        return True

    def receive(self, count):
        """Waits for so many frames, and a moment longer for any beyond them."""
        frames = []
        latest = time.monotonic()
        with suppress(TimeoutError):
            while (left := latest + (10 if len(frames) < count else 0.1) - time.monotonic()) > 0:
                self.socket.settimeout(left)
                frame, control, _, _ = self.socket.recvmsg(65536, 64)
                # The kernel takes the outer tag out of the frame.
                status, *_, tag, tpid = struct.unpack("IIIHHHH", control[0][2])
                if status & self.VLAN_VALID:
                    frame = frame[:12] + struct.pack(">HH", tpid, tag) + frame[12:]
                if self.wants(frame):
                    frames.append(frame)
                    latest = time.monotonic()
        return frames


class HostWire(Wire):
    """Like a host, it takes no notice of the gateways' own frames."""

    @staticmethod
    def wants(frame):
        return not frame.startswith(GROUP_MAC)
