"""Debian packages that are unpacked under the build folder. Installing them would start a
service, or change how the machine boots."""

import subprocess
import tempfile
from pathlib import Path

from paths import ROOT


def unpacked(*packages: str) -> Path:
    root = ROOT / "build" / "unpacked" / packages[0]
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as name:
            subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download",
                            *packages], cwd=name, check=True)
            for package in list(Path(name).glob("*.deb")):
                subprocess.run(["dpkg", "-x", package, Path(name) / "root"], check=True)
            (Path(name) / "root").rename(root)
    return root
