import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
import uuid

import pytest

from lab.etcd import spare_address
from lab.paths import ROOT
from lab.process import Gateway, Process, wait_until
from lab.unpack import unpacked
from support.frames import roce, write_pcap
from support.policies import CLIENT, RIVAL, SERVER

AWKWARD_NAME = 'st"ar\\ é'


def prometheus_tool(name):
    path = unpacked("prometheus") / "usr" / "bin" / name
    return path if path.exists() else unpacked(name) / "usr" / "bin" / name  # since Debian 13


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url,
                                                                           timeout=10) as answer:
        return answer.read().decode()


@pytest.fixture
def gateway(policy, tmp_path):
    path = policy()
    path.write_text(path.read_text().replace('"star"', f"'{AWKWARD_NAME}'"))
    nak = roce(SERVER, CLIENT, 9, b"\x60\0\0\0", opcode=0x11)
    ack = roce(SERVER, CLIENT, 9, bytes(4), opcode=0x11)
    cnp = roce(SERVER, CLIENT, 9, bytes(16), opcode=0x81)
    capture = write_pcap(tmp_path / "in", [nak, ack, nak, cnp, *[roce(CLIENT, RIVAL, 9)] * 3])
    prefix = f"test-{uuid.uuid4().hex[:8]}"
    (tmp_path / "parts").mkdir()
    path.rename(tmp_path / "parts/base.toml")
    (tmp_path / "parts/refused.toml").write_text("junk")
    with Gateway("--policy", tmp_path / "parts",
                 "--port", f"in=net_pcap0,rx_pcap={capture}", "--metrics", 0,
                 "--", "--no-huge", "--no-pci", "--no-shconf", "-m", 256, "--file-prefix",
                 prefix) as running:
        wait_until(lambda: running.status()["dropped"] == {"limited_pair": 3}, "the frames")
        running.address = re.findall(r"metrics at http://(127\.0\.0\.1:\d+)/", running.log)[0]
        running.prefix = prefix
        yield running
        running.stop()


def test_promtool_accepts_the_metrics_and_the_rules(gateway):
    page = fetch(f"http://{gateway.address}/metrics")
    subprocess.run([prometheus_tool("promtool"), "check", "metrics"], input=page, text=True,
                   check=True)
    subprocess.run([prometheus_tool("promtool"), "check", "rules", ROOT / "conf" / "alerts.yml"],
                   check=True)
    served = set(re.findall(r"^# TYPE (rocegate_\w+)", page, re.MULTILINE))
    for name in ["conf/alerts.yml", "conf/grafana-dashboard.json", "doc/monitoring.md"]:
        named = set(re.findall(r"rocegate_\w+", (ROOT / name).read_text()))
        assert named
        assert named == served if name.startswith("doc") else named <= served


def test_the_build_is_a_metric(gateway):
    labels = 'version="{version}",commit="{commit}"'.format(**gateway.status())
    assert f"\nrocegate_build_info{{{labels}}} 1\n" in fetch(f"http://{gateway.address}/metrics")


@pytest.mark.parametrize("mode, counts", [("Auto", (64, 32, 0)), ("off", (0, 0, 96))])
def test_the_flow_cache_counts_each_frame(policy, tmp_path, mode, counts):
    capture = write_pcap(tmp_path / "in", [roce(CLIENT, RIVAL, 9)] * 96)
    with Gateway("--policy", policy(), "--port", f"net_pcap0,rx_pcap={capture}", "--metrics", 0,
                 "--flow-cache", mode) as running:
        wait_until(lambda: running.status()["dropped"] == {"limited_pair": 96}, "the frames")
        wanted = dict(zip(["hits", "misses", "bypassed"], counts))
        assert running.status()["flow_cache"] == {"mode": mode.lower(), **wanted}
        page = fetch(re.findall(r"metrics at (http://\S+)", running.log)[0])
        for name, count in wanted.items():
            assert f"\nrocegate_flow_cache_{name}_total {count}\n" in page


def test_prometheus_scrapes_them(gateway, tmp_path):
    address = spare_address()
    (tmp_path / "config").write_text(
        json.dumps({
            "scrape_configs": [{
                "job_name": "rocegate",
                "scrape_interval": "200ms",
                "static_configs": [{
                    "targets": [gateway.address]
                }]
            }]
        }))

    def query(expression):
        answer = fetch(f"http://{address}/api/v1/query?" +
                       urllib.parse.urlencode({"query": expression}))
        return json.loads(answer)["data"]["result"]

    with Process([
            prometheus_tool("prometheus"), f"--config.file={tmp_path}/config",
            f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"
    ]) as prometheus:
        prometheus.wait_for("Server is ready")
        wait_until(lambda: query("rocegate_qps"), "a scrape", 60)
        [naks] = query("rocegate_partition_naks_total")
        assert (naks["metric"]["partition"], naks["value"][1]) == (AWKWARD_NAME, "2")
        assert query("rocegate_partition_cnps_total == 1")
        assert query('rocegate_dropped_frames_total{port="in", reason="limited_pair"} == 3')
        for panel in json.loads((ROOT / "conf" / "grafana-dashboard.json").read_text())["panels"]:
            assert query(panel["targets"][-1]["expr"].removesuffix(" > 0")
                         .replace("$instance", ".*").replace("$__rate_interval", "1m")
                         .replace("rate(", "last_over_time("))


def test_dpdk_telemetry_reads_the_counters(gateway):
    client = shutil.which("dpdk-telemetry.py") or unpacked("dpdk") / "usr/bin/dpdk-telemetry.py"
    output = subprocess.run(
        [client, "-f", gateway.prefix], text=True, capture_output=True,
        input="/rocegate/status\n/rocegate/partition,0\n/rocegate/port,1\n").stdout
    answers = {
        key: value
        for line in output.splitlines() for key, value in json.loads(line).items()
    }
    assert answers["/rocegate/status"]["dropped"] == {"limited_pair": 3}
    assert answers["/rocegate/partition"]["naks"] == 2
    assert answers["/rocegate/port"] is None
