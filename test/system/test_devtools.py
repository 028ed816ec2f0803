"""Every script in devtools explains itself, and does no work unless it has understood."""

import shutil
import subprocess
import tomllib

import pytest

from lab.paths import ROOT

pytestmark = pytest.mark.plain_build
SCRIPTS = [str(path.relative_to(ROOT)) for path in [*sorted((ROOT / "devtools").iterdir()),
                                                    ROOT / ".ci/run"]]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a script in a copy that has no build, and with a PATH that can install nothing."""
    root = tmp_path_factory.mktemp("checkout")
    for name in ("devtools", ".ci", "test"):
        shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("data", "corpus"))
    (root / "bin").mkdir()
    for tool in ("dirname", "sed"):
        (root / "bin" / tool).symlink_to(shutil.which(tool))
    files = set(root.rglob("*"))

    def run_script(script, option):
        is_python = "python" in (root / script).read_text().partition("\n")[0]
        without_packages = ["/usr/bin/python3", "-B", "-S"] if is_python else []
        result = subprocess.run([*without_packages, root / script, option], cwd=root / "bin",
                                env={"PATH": str(root / "bin")}, stdin=subprocess.DEVNULL,
                                capture_output=True, text=True, timeout=60)
        assert set(root.rglob("*")) == files
        return result

    return run_script


@pytest.mark.parametrize("script", SCRIPTS)
def test_it_prints_its_usage(script, run):
    long, short = run(script, "--help"), run(script, "-h")
    assert (long.returncode, long.stderr, short.returncode) == (0, "", 0)
    assert long.stdout == short.stdout and len(long.stdout.splitlines()) > 1
    assert "usage: " in long.stdout.lower() and script.split("/")[1] in long.stdout


@pytest.mark.parametrize("script", SCRIPTS)
def test_it_refuses_an_unknown_option(script, run):
    result = run(script, "--no-such-option")
    assert (result.returncode, result.stdout) == (2, "") and "--no-such-option" in result.stderr


def test_each_mutation_still_applies():
    mutations = tomllib.loads((ROOT / "test/mutations.toml").read_text())["mutation"]
    counts = {each["name"]: (ROOT / each["file"]).read_text().count(each["old"])
              for each in mutations}
    assert set(counts.values()) == {1}, counts
