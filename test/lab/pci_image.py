"""What the PCI guest boots: a small Debian system with systemd, and the package to install."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lab.guest_kernel import Kernel, pack_initramfs
from lab.paths import BUILD, ROOT
from lab.unpack import locked

CACHE = ROOT / "build" / "pci"
# Everything else on the disk is there because the package asks for it.
SYSTEM = ["systemd-sysv", "udev", "kmod", "sudo", "iproute2"]
BOOT_MODULES = ["virtio_pci", "virtio_blk", "virtio_console", "crc32c_generic", "ext4"]
MODULES = ["vfio_pci", "vfio_iommu_type1", "virtio_net", "e1000e", "e1000", "vmxnet3", "tun",
           "8021q", "vrf"]
# These take seconds under emulation, and have no bearing on the gateway.
MASKED = ["getty.target", "timers.target", "e2scrub_reap.service", "ldconfig.service",
          "systemd-random-seed.service"]

# The lab's own files are laid over the disk at each boot, so that the disk is seldom made again.
INIT = """#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in {modules}; do insmod /lib/$module.ko 2>/dev/null || true; done
until [ -e /dev/vda ]; do sleep 0.1; done
mount -t ext4 /dev/vda /disk
cp -R /overlay/* /disk
chroot /disk useradd admin
exec switch_root /disk /sbin/init
"""
OVERLAY = {
    "etc/hostname": "gateway\n",
    "etc/hosts": "127.0.0.1 localhost gateway\n",
    "etc/sudoers.d/admin": "admin ALL=(ALL) NOPASSWD: ALL\n",
    "etc/systemd/system/lab.target": "[Unit]\nWants=multi-user.target shell.service\n",
    "etc/systemd/system/shell.service": """[Unit]
After=multi-user.target
[Service]
WorkingDirectory=/home/admin
ExecStart=sh -c 'udevadm settle; exec <>/dev/virtio-ports/shell >&0 2>&0; echo up; exec sh'
"""}


def _run(*command: object) -> str:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode != 0:
        raise ChildProcessError(f"{command[0]} failed:\n{result.stdout}{result.stderr}"[-8000:])
    return result.stdout


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _package() -> Path:
    if given := os.environ.get("ROCEGATE_PACKAGE"):
        return Path(given)
    inputs = [BUILD / "app/rocegate", ROOT / "devtools/quick-package", *(BUILD / "conf").iterdir(),
              *(ROOT / "conf").iterdir(), *(ROOT / "debian").iterdir()]
    package = CACHE / f"{_digest(sorted((each, each.stat().st_mtime) for each in inputs))}.deb"
    if not package.exists():
        for old in CACHE.glob("*.deb"):
            old.unlink()
        _run(ROOT / "devtools/quick-package", BUILD, package)
    return package


def _apt_sources() -> list[str]:
    """This machine's own, so that the disk has the libraries that the package was built with."""
    lines = _run("apt-get", "indextargets", "--format", "$(ORIGIN) deb $(REPO_URI) $(RELEASE) main",
                 "Identifier: Packages", "Component: main").splitlines()
    sources = {line.removeprefix("Debian ") for line in lines if line.startswith("Debian deb ")}
    if not sources:
        raise ChildProcessError("this machine's apt knows no Debian mirror; run apt-get update")
    return sorted(sources)


def _disk(package: Path) -> Path:
    needs = _run("dpkg-deb", "--show", "--showformat=${Depends}, ${Recommends}", package)
    disk = CACHE / f"{_digest(SYSTEM, needs)}.ext4"
    if disk.exists():
        return disk
    for old in CACHE.glob("*.ext4"):
        old.unlink()
    names = SYSTEM + re.findall(r"(?:^|, )([^ ,]+)", needs)
    reach = re.findall(r"(?mi)^Acquire::(?:https?::Proxy|Check-).*", _run("apt-config", "dump"))
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        # With nothing mounted in it, the tree cannot reach this machine's devices.
        _run("mmdebstrap", "--mode=root", "--variant=apt", "--skip=chroot/mount",
             f"--include={','.join(names)}", *(f"--aptopt={line}" for line in reach),
             "--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/locale/*",
             "", f"{folder}/root", *_apt_sources())
        _run("/sbin/mke2fs", "-t", "ext4", "-O", "^has_journal", "-d", f"{folder}/root",
             f"{folder}/disk", "1G")
        Path(folder, "disk").rename(disk)
    return disk


def prepare() -> tuple[Path, Path]:
    """Returns the package and the disk, which take long to make and so are kept."""
    with locked(CACHE / "image"):
        package = _package()
        return package, _disk(package)


def build_boot_image(folder: Path, package: Path, files: Sequence[Path]) -> tuple[Path, Path]:
    """Returns the kernel and the initramfs."""
    kernel = Kernel()
    tree = folder / "root"
    overlay = tree / "overlay"
    packages = overlay / "home/admin/build/packages"
    for each in (tree / "bin", tree / "dev", tree / "disk", packages):
        each.mkdir(parents=True)
    shutil.copy("/bin/busybox", tree / "bin")
    modules = kernel.copy_modules(BOOT_MODULES, tree / "lib")
    (tree / "init").write_text(INIT.format(modules=" ".join(modules)))
    (tree / "init").chmod(0o755)

    shutil.copy(package, packages / "rocegate_lab.deb")
    for file in files:
        shutil.copy(file, overlay / "home/admin")
    kernel.copy_modules(MODULES, overlay / "usr/lib/modules" / kernel.version)
    _run("/sbin/depmod", "-b", overlay / "usr", kernel.version)
    for place, text in OVERLAY.items():
        (overlay / place).parent.mkdir(parents=True, exist_ok=True)
        (overlay / place).write_text(text)
    for unit in MASKED:
        (overlay / "etc/systemd/system" / unit).symlink_to("/dev/null")
    return kernel.image, pack_initramfs(tree, folder / "initramfs")


if __name__ == "__main__":
    prepare()
