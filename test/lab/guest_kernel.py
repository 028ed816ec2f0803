"""The Debian kernel that guests boot, its modules, and the packing of an initramfs."""

import lzma
import os
import re
import subprocess
from pathlib import Path

from lab.unpack import locked, unpacked


def _unpacked_kernel() -> Path:
    package = os.environ.get("ROCEGATE_LAB_KERNEL", "linux-image-amd64")
    depends = subprocess.run(["apt-cache", "depends", package], capture_output=True, text=True)
    if not depends.stdout.startswith(f"{package}\n"):
        raise ChildProcessError(f"apt knows no kernel package {package}; "
                                "check ROCEGATE_LAB_KERNEL, or run apt-get update")
    # A meta-package holds no kernel, and depends on the package that does.
    images = re.findall(r"Depends: (linux-image-\S+)", depends.stdout)
    return unpacked(images[0] if images else package)


class Kernel:
    def __init__(self) -> None:
        self._root = _unpacked_kernel()
        self.image = next((self._root / "boot").glob("vmlinuz-*"))
        self.version = self.image.name.removeprefix("vmlinuz-")
        with locked(self._root):
            if not (self._root / "lib/modules" / self.version / "modules.dep.bin").exists():
                subprocess.run(["/sbin/depmod", "-b", self._root, self.version], check=True)

    def copy_modules(self, wanted: list[str], folder: Path) -> list[str]:
        """Returns their names and those of the modules that they need, in the order of loading."""
        plan = subprocess.check_output(["/sbin/modprobe", "-d", str(self._root), "-S", self.version,
                                        "--show-depends", "-a", *wanted], text=True)
        files = {file.name.split(".")[0].replace("-", "_"): file
                 for file in map(Path, re.findall(r"insmod (\S+)", plan))}
        folder.mkdir(parents=True, exist_ok=True)
        for name, file in files.items():
            code = file.read_bytes()
            (folder / f"{name}.ko").write_bytes(
                lzma.decompress(code) if file.suffix == ".xz" else code)
        return list(files)


def pack_initramfs(tree: Path, initramfs: Path) -> Path:
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    subprocess.run(["cpio", "--quiet", "-o", "-H", "newc", "-O", initramfs], input=names,
                   text=True, cwd=tree, check=True)
    return initramfs
