"""Debian packages that are unpacked under the build folder. Installing them would start a
service, or change how the machine boots."""

import fcntl
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.paths import ROOT


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for any other process that is making this file or folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def unpacked(*packages: str) -> Path:
    root = ROOT / "build" / "unpacked" / packages[0]
    with locked(root):
        if root.exists():
            return root
        with tempfile.TemporaryDirectory(dir=root.parent) as name:
            subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download",
                            *packages], cwd=name, check=True)
            for package in list(Path(name).glob("*.deb")):
                subprocess.run(["dpkg", "-x", package, Path(name) / "root"], check=True)
            (Path(name) / "root").rename(root)
    return root


def unpacked_with_dependencies(*packages: str) -> Path:
    """Adds those that the machine lacks. All of the programs and libraries are beneath usr."""
    root = ROOT / "build" / "unpacked" / packages[0]
    if not root.exists():
        plan = subprocess.check_output(["apt-get", "--simulate", "--no-install-recommends",
                                        "install", *packages], text=True)
        # An upgrade has the old version in brackets after the name.
        unpacked(*dict.fromkeys([*packages, *re.findall(r"^Inst (\S+) \(", plan, re.MULTILINE)]))
    with locked(root):
        for folder in (root / "bin", root / "sbin", root / "lib"):
            if folder.exists():
                shutil.copytree(folder, root / "usr" / folder.name, True, dirs_exist_ok=True)
                shutil.rmtree(folder)
    return root
