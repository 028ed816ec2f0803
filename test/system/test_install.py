"""What is installed, used from outside the checkout."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.paths import BUILD, PROBE, ROCEGATE, ROOT
from lab.process import Gateway, Process, wait_until
from lab.unpack import unpacked_with_dependencies
from support.commands import json_lines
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


def help_of(program, *command):
    """Returns its options and its subcommands."""
    text = run(program, *command, "--help")
    listed = re.sub(r"(?ims)^positionals:.*?^$", "", text)
    return set(re.findall(r"--[a-z-]+", text)), re.findall(r"(?m)^  (\w[\w-]*)", listed)


def man(installed, page, width=80):
    result = subprocess.run(["man", "--warnings", "--no-hyphenation", "--local-file",
                             installed / f"share/man/man{page[-1]}/{page}"], text=True,
                            capture_output=True, env=os.environ | {"MANWIDTH": str(width)})
    assert (result.returncode, result.stderr) == (0, "")
    return " ".join(result.stdout.split())


def test_every_command_has_a_man_page_with_its_options(installed):
    _, commands = help_of(ROCEGATE)
    pages = {f"rocegate-{each}.1": [ROCEGATE, each] for each in commands}
    pages["rocegate-probe.1"] = [PROBE]
    assert {path.name for path in (installed / "share/man/man1").iterdir()} == {
        "rocegate.1", *pages}
    overview = man(installed, "rocegate.1", width=1000)
    for page, command in pages.items():
        assert f"{page[:-2]}(1)" in overview
        text = man(installed, page)
        options, nested = help_of(*command)
        for each in nested:
            assert f"COMMAND {each.upper()} " in text
            options |= help_of(*command, each)[0]
        assert options <= set(re.findall(r"--[a-z-]+", text)), page
    assert "COMMAND REMOVE " in man(installed, "rocegate-member.1")


@pytest.mark.parametrize("page, source", [("rocegate-policy.5", "policy.md"),
                                          ("rocegate-config.5", "configuration.md"),
                                          ("rocegate-cni.8", "man/rocegate-cni.md")])
def test_a_man_page_has_the_manuals_keys(page, source, installed):
    text = man(installed, page)
    keys = re.findall(r"`(\w+)`", (ROOT / "doc" / source).read_text())
    assert keys and [key for key in keys if key not in text] == []
    assert "](" not in text and "`" not in text
    # Lintian wants this line in a page with tables.
    assert next(installed.glob(f"share/man/*/{page}")).read_text().startswith("'\\\" t\n")


def test_the_installed_manuals_links_lead_somewhere(installed):
    folder = installed / "share/doc/rocegate"
    pages = [*folder.glob("*.md"), *(folder / "manual").glob("*.md")]
    links = [page.parent / link for page in pages
             for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    # The source code and the contributors' guide are not installed.
    absent = [link for link in links if not link.exists()
              and not re.search(r"/\.\./(examples/|include/|test/|README|CONTRIBUTING)", str(link))]
    assert len(links) > 50 and absent == []


@pytest.mark.parametrize("line, words", [
    ("rocegate re", "reload remove-qp resume"),
    ("rocegate neigh", "neighbors neighbours"),
    ("rocegate --v", "--version"),
    ("rocegate run --po", "--policy --port --port-mtu"),
    ("rocegate run --policy x --no-", "--no-link-propagation --no-state"),
    ("rocegate member ", "add remove"),
    ("rocegate member -", "--help"),
    ("rocegate member add x --t", "--timeout --ttl"),
    ("rocegate port l", "list"),
    ("rocegate run --forwarding ", "bridge pairs route tap"),
    ("rocegate run --forwarding =", "bridge pairs route tap"),
    ("rocegate run --forwarding = b", "bridge"),
    ("rocegate run --icrc ", "all first"),
    ("rocegate gen --pattern a", "all-to-all"),
    ("rocegate gen --mtu 2", "2048 256"),
    ("rocegate run --policy p", ""),
    ("rocegate explain s", ""),
    ("rocegate check r", ""),
    ("rocegate nothing r", ""),
    ("rocegate-probe client --t", "--timeout")])
def test_completion(line, words, installed):
    program, *rest = line.split(" ")
    script = f"""source {installed}/share/bash-completion/completions/{program}
        complete -p {program} >/dev/null || exit
        COMP_WORDS=({shlex.join([program, *rest])}) COMP_CWORD={len(rest)}
        _rocegate {installed}/bin/{program}; printf '%s\\n' "${{COMPREPLY[@]}}" """
    assert sorted(run("bash", "-c", script).split()) == words.split()


def test_logrotate_loses_no_event(installed, policy, tmp_path):
    def reload():
        for _ in range(40):
            gateway.ask("reload")

    packages = unpacked_with_dependencies("logrotate")
    environment = os.environ | {"PATH": f"{packages}/usr/sbin:/usr/sbin:{os.environ['PATH']}",
                                "LD_LIBRARY_PATH": ":".join(map(str, packages.glob("usr/lib/*-*")))}
    logs, rule = tmp_path / "log", tmp_path / "rule"
    logs.mkdir(0o755)
    rule.touch(0o644)
    rule.write_text((installed / "etc/logrotate.d/rocegate").read_text()
                    .replace("/var/log/rocegate", str(logs))
                    .replace("su rocegate rocegate", f"su {logs.owner()} {logs.group()}"))
    with Gateway("--policy", policy(), "--port", "net_null0,no-rx=1", "--audit-log",
                 logs / "audit.json") as gateway, ThreadPoolExecutor() as pool:
        for _ in range(3):
            reloads = pool.submit(reload)
            wait_until(lambda: any(each.stat().st_size for each in logs.glob("*.json")), "events")
            run("logrotate", "--force", "--state", tmp_path / "state", rule, env=environment)
            reloads.result()
            gateway.ask("reload")
        assert gateway.stop()["lost_audit_events"] == 0
    files = [logs / f"audit.json{end}" for end in (".3.gz", ".2.gz", ".1", "")]
    events = json_lines(run("zcat", "--force", *files))
    assert [each["policy_generation"] for each in events if each["event"] == "policy_reloaded"] \
        == list(range(2, 2 + 3 * 41))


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
