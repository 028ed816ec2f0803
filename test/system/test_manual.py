"""Types the manual's commands as they are printed, a section at a time, on a machine of its own."""

import re
from collections import defaultdict

import pytest

from lab.etcd import Etcd
from lab.paths import ROOT
from support.manual import blocks, sections
from support.sandbox import Sandbox

pytestmark = pytest.mark.plain_build

# Blocks that are not typed here, by their page and some words in them. Any other block is.
ELSEWHERE = {
    "they are this project's tools": [
        ("README.md", "devtools/"), ("CHANGELOG.md", ""), ("doc/dev/lab.md", "devtools/"),
        ("doc/performance.md", "devtools/"), ("doc/install.md", "devtools/")],
    "another test types them": [
        ("doc/containers.md", ""), ("doc/jobs.md", ""), ("doc/tenants.md", "type vrf"),
        ("doc/install.md", "systemctl"), ("doc/fleet.md", "openssl req"),
        ("doc/fleet.md", "etcdctl"), ("doc/fleet.md", "etcds://"), ("doc/library.md", "")],
    "they need PCI NICs, and test_pci.py types what its emulated ones allow": [("doc/nics.md", "")],
    "they need an RDMA host": [("doc/probe.md", ""), ("doc/generator.md", "--service 7471")],
    "they need a kernel with VLANs, as the PCI guest has": [("doc/forwarding.md", "type vlan")],
    "they need a registry of images": [("doc/install.md", "podman")],
    "they run until they are interrupted": [
        ("doc/generator.md", "dpdk-testpmd"), ("doc/generator.md", "pktgen ")],
}

# `behind` stands for a second terminal. What runs there has to end well when it is told to.
TERMINAL = r"""
    sudo() { "$@"; }
    behind() {
        local log=$(mktemp -p /run)
        "$@" &>"$log" &
        echo "$! $log" >>/run/behind
        until grep -qw 'ready\|listening' "$log" || ! kill -0 $! 2>/dev/null; do sleep 0.05; done
    }
    end_all() {
        while read -r pid log; do
            kill "$pid" 2>/dev/null || true
            wait "$pid" || { cat "$log" && false; }
        done </run/behind
    }
    on_terminal() { (sleep 1 && echo q) | TERM=xterm script -qec "$*" /dev/null >/dev/null; }
    : >/run/behind
    cp conf/policy.toml .
"""
BIND_TO = r"""sed -i '/^addresses/a port = "{}"' policy.toml""".format
CONTROL = "export ROCEGATE_CONTROL=$PWD/rocegate.sock\n"
GROUP_KEY = "(umask 077; openssl rand -hex 32 >group.key)"
# What the text around a section's commands tells the reader to have done.
BEFORE = {
    "Watch a mirror first": CONTROL,
    "Put a gateway between racks": CONTROL,
    "Give each tenant a port on a hypervisor or DPU": CONTROL + BIND_TO("uplink"),
    "Route between subnets": CONTROL + BIND_TO("left"),
    "Keep tenants apart as an appliance": """
        mkdir /run/rocegate && cp policy.toml /etc/rocegate && cp policy.toml new.toml
        behind rocegate run --policy /etc/rocegate/policy.toml --port eth1 --port eth2 \
            --control /run/rocegate/control""",
    "Adding and removing ports": BIND_TO("web") + """
        behind rocegate run --forwarding bridge --policy policy.toml --control rocegate.sock""",
    "Standbys": GROUP_KEY,
    "Several paths": GROUP_KEY,
    "A fleet": """
        url=etcd://192.0.2.100:2379/policy
        rocegate push policy.toml $url
        for n in 0 1; do behind rocegate run --policy $url --port net_null$n,no-rx=1; done""",
    "Members": "mkdir policy && cat >policy/base.toml <<'END'\n"
               + blocks("members.md", "Members", "toml")[0] + "END",
}


def typed_sections():
    typed, unused = defaultdict(list), {each for listed in ELSEWHERE.values() for each in listed}
    listed = set(unused)
    for page, heading, block in sections("sh"):
        reasons = {each for each in listed if each[0] == page and each[1] in block}
        unused -= reasons
        if not reasons:
            typed[page, heading].append(block)
    assert not unused, "the manual no longer has these"
    return typed


TYPED = typed_sections()


def as_script(block):
    lines = []
    for line in block.replace("\\\n", "").splitlines():
        if re.match(r"(sudo )?rocegate (run|gen --role server) .*[^&]$", line):
            line = "behind " + line
        elif line.startswith("rocegate top"):
            line = "on_terminal " + line
        lines.append(line)
    return "\n".join(lines)


@pytest.mark.parametrize("page, heading", TYPED)
def test_the_commands_work_as_printed(namespace, linux_router, cleanup, tmp_path, page, heading):
    machine = cleanup.enter_context(Sandbox(namespace, tmp_path))
    namespace.add_veths(["eth1", "eth2", "veth-web"])
    for host in (100, 101):
        namespace.ip(f"address add 192.0.2.{host}/32 dev lo")
    script = "\n".join([TERMINAL, BEFORE.get(heading, ""), *map(as_script, TYPED[page, heading]),
                        "end_all"])
    if "etcd://" in script:
        etcd = cleanup.enter_context(Etcd(tmp_path / "etcd", prefix=namespace.prefix))
        etcd.address = "192.0.2.100:2379"
        etcd.start()
    (checkout := tmp_path / "checkout").mkdir()
    for name in ("conf", "test"):
        (checkout / name).symlink_to(ROOT / name)
    machine.run("env", f"--chdir={checkout}", "bash", "-exo", "pipefail", "-c", script)
