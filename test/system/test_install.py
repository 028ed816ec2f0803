"""What is installed, used from outside the checkout."""

import os
import re
import shutil
import signal
import socket
import subprocess

import pytest

from lab.paths import BUILD, ROCEGATE, ROOT
from lab.process import Process
from support.commands import rocegate
from support.frames import icrc, roce
from support.policies import CLIENT, SERVER
from support.recordings import SOFTROCE

pytestmark = pytest.mark.plain_build


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    return root / "usr/local"


def test_the_gateway_runs_with_the_installed_examples(installed):
    output = run(installed / "bin/rocegate", "run", "--config", "rocegate.toml", "--port",
                 SOFTROCE / "rping-v4.pcap", cwd=installed / "share/doc/rocegate/examples")
    assert " forwarded, 0 dropped" in output
    assert "librte" not in run("ldd", installed / "bin/rocegate-probe")
    assert [path.name for path in (installed / "include").rglob("*.*")] == ["roce.hpp"]


def test_the_hooks_for_slurm_and_the_cni_plugin_are_there(installed):
    plugin = installed / "lib/cni/rocegate-cni"
    assert "1.0.0" in run(plugin, env={"CNI_COMMAND": "VERSION"}, input="{}")
    assert "librte" not in run("ldd", plugin)
    hooks = installed / "share/rocegate/slurm"
    assert {path.name: os.access(path, os.X_OK) for path in hooks.iterdir()} == {
        "prolog": True, "epilog": True, "common.bash": False}
    for example in ("slurm/slurm.conf", "cni/red.conflist"):
        assert (installed / "share/doc/rocegate/examples" / example).exists()


@pytest.mark.parametrize("as_subproject", [False, True])
def test_the_example_builds(as_subproject, installed, tmp_path):
    source = shutil.copytree(ROOT / "examples", tmp_path / "example")
    if as_subproject:
        shutil.copytree(ROOT, source / "subprojects/rocegate",
                        ignore=shutil.ignore_patterns(".*", "build", "build-*"))
        options = ["--force-fallback-for=rocegate"]
    else:
        package = next(installed.rglob("rocegate.pc")).read_text()
        (tmp_path / "rocegate.pc").write_text(package.replace("/usr/local", str(installed)))
        options = [f"--pkg-config-path={tmp_path}"]
    run("meson", "setup", *options, source, tmp_path / "build")
    run("ninja", "-C", tmp_path / "build")
    expected = icrc(roce(CLIENT, SERVER, 0x11, b"hello", pkey=0x10, tos=0)[14:-4])[::-1].hex()
    assert run(tmp_path / "build/restamp") == f"QP 0x11, ICRC {expected}, P_Key index 1\n"


def test_the_man_pages_have_the_options(installed):
    for command in ("run", "gen", "push"):
        page = (installed / f"share/man/man1/rocegate-{command}.1").read_text().replace("\\-", "-")
        options = set(re.findall(r"--[a-z-]+", rocegate(command, "--help").stdout))
        assert "--json" in options and options <= set(re.findall(r"--[a-z-]+", page))


@pytest.mark.parametrize("line, words", [("re", "reload remove-qp resume"),
                                         ("run --po", "--policy --port --port-mtu"),
                                         ("--v", "--version"), ("audit x", "")])
def test_completion(line, words, installed):
    script = f"""source {installed}/share/bash-completion/completions/rocegate
        COMP_WORDS=(rocegate {line}) COMP_CWORD={len(line.split())}
        _rocegate {ROCEGATE}; printf '%s\\n' "${{COMPREPLY[@]}}" """
    assert sorted(set(run("bash", "-c", script).split())) == words.split()


def test_it_notifies_systemd_and_feeds_the_watchdog(policy, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(20)
        environment = os.environ | {"NOTIFY_SOCKET": systemd.getsockname(),
                                    "WATCHDOG_USEC": "9000000"}
        with Process([ROCEGATE, "run", "--policy", policy(), "--port", "net_null0,no-rx=1"],
                     env=environment) as gateway:
            assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]
            gateway.child.send_signal(signal.SIGTERM)
            while systemd.recv(99) != b"STOPPING=1":
                continue
            gateway.wait()
