"""The version and the commit, wherever they are shown."""

import json
import re
import shutil
import subprocess

import pytest

from lab.paths import BUILD, PROBE, ROCEGATE, ROOT
from lab.process import Gateway
from support.commands import ask

pytestmark = pytest.mark.plain_build
VERSION = re.search(r" version: '(.*)'", (ROOT / "meson.build").read_text())[1]


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options).strip()


@pytest.mark.parametrize("name, pattern", [("debian/changelog", r"^rocegate \((.*?)\)"),
                                           ("CHANGELOG.md", r"^## (\S+)")])
def test_the_changelogs_begin_with_this_version(name, pattern):
    assert re.search(pattern, (ROOT / name).read_text(), re.MULTILINE)[1] == VERSION


def test_the_programs_and_the_status_show_the_same_build(policy):
    with Gateway("--policy", policy(), "--port", "net_null0,no-rx=1") as gateway:
        status = json.loads(ask(gateway, "status", "--json").stdout)
        commit = status["commit"]
        assert f"\nVersion {VERSION}, commit {commit}.\n" in ask(gateway, "status").stdout
    assert status["version"] == VERSION
    assert re.fullmatch("[0-9a-f]{7,}(-dirty)?|unknown", commit)
    for program in (ROCEGATE, PROBE, BUILD / "app/cni/rocegate-cni"):
        assert output_of(program, "--version") == f"{program.name} {VERSION} (commit {commit})"


def test_the_commit_is_this_trees_own(tmp_path):
    def git(folder, *arguments):
        return output_of("git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.org",
                         "-c", "commit.gpgsign=false", *arguments)

    def commit_all(folder):
        git(folder, "init", "--quiet")
        git(folder, "add", ".")
        git(folder, "commit", "--message", "All")
        return git(folder, "rev-parse", "--short", "HEAD")

    def shown_in(folder):
        return output_of(folder / "lib/version/print-commit")

    tree = tmp_path / "subprojects/rocegate"
    shutil.copytree(ROOT / "lib/version", tree / "lib/version")
    shutil.copy(ROOT / ".gitattributes", tree)
    (tree / "lib/version/exported-commit").write_text("$Format:%h$\n")  # if this is an archive
    commit_all(tmp_path)
    assert shown_in(tree) == "unknown"

    commit = commit_all(tree)
    git(tree, "tag", "--message", "A release", "v1")
    assert shown_in(tree) == commit
    git(tree, "archive", "--output", tmp_path / "export.tar", "HEAD")
    (tmp_path / "export").mkdir()
    subprocess.run(["tar", "-xf", "../export.tar"], cwd=tmp_path / "export", check=True)
    assert shown_in(tmp_path / "export") == commit
    (tree / "lib/version/version.hpp").write_text("")
    assert shown_in(tree) == f"{commit}-dirty"
