"""A kernel and an initramfs with Soft-RoCE and its tools, made from Debian's packages."""

import re
import shutil
import subprocess
from pathlib import Path

from lab.guest_kernel import Kernel, pack_initramfs
from lab.paths import PROBE
from lab.unpack import unpacked

# Only the first set is loaded at boot, since emulation makes each module slow to load.
MODULES = {
    "boot": ["virtio_pci", "virtio_net", "virtio_console", "8021q", "crc32_generic", "rdma_rxe",
             "rdma_ucm"],
    "tunnel": ["vxlan"],
    "target": ["crc32c_generic", "nvmet_rdma", "nfsd", "rpcrdma", "target_core_file", "ib_isert"],
    "initiator": ["crc32c_generic", "nvme_rdma", "nfsv4", "rpcrdma", "ib_iser", "sd_mod"]}
TOOLS = ["ip", "rdma", "rping", "ucmatose", "udaddy", "mckey", "ibv_devinfo", "ibv_rc_pingpong",
         "ibv_uc_pingpong", "ibv_ud_pingpong", "ib_write_bw", "ib_read_bw", "ib_send_bw",
         "ib_atomic_lat"]
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")

# The kernel hands `name` and `number` over from its command line.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin PS1="$name# "
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
load-modules boot
hostname "$name"; ulimit -l unlimited; ulimit -n 8192
ip=/usr/bin/ip
$ip link set lo up; $ip link set eth0 mtu 9000 up
$ip address add "192.0.2.$number/24" dev eth0
$ip address add "2001:db8::$number/64" dev eth0 nodad
$ip link add link eth0 name eth0.100 up type vlan id 100
$ip address add "198.51.100.$number/24" dev eth0.100
rdma link add rxe0 type rxe netdev eth0
mount -t debugfs debugfs /sys/kernel/debug
dmesg -n 8
while true; do setsid sh -c 'exec sh <>/dev/ttyS0 >&0 2>&0'; done &
until ls /dev/vport* >/dev/null 2>&1; do sleep 0.1; done
exec sh -c "echo up; exec sh" <>"$(ls /dev/vport*)" >&0 2>&0
"""
# Modules for CPU features that QEMU lacks fail to load. Any other failure is in the kernel's log.
LOAD_MODULES = """#!/bin/sh
while read -r module; do
    [ -e "/sys/module/$module/initstate" ] || insmod "/lib/$module.ko" 2>/dev/null || true
done <"/modules/$1"
"""


def _output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def _install(file: Path, tree: Path, place: Path | str) -> None:
    target = tree / Path(place).relative_to("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, target)


def _install_script(text: str, tree: Path, place: str) -> None:
    (tree / place).write_text(text)
    (tree / place).chmod(0o755)


def _install_programs(tree: Path) -> None:
    iscsi = unpacked("open-iscsi", "libopeniscsiusr", "libisns0")
    programs = [PROBE, iscsi / "sbin/iscsid", iscsi / "sbin/iscsiadm",
                *(Path(shutil.which(tool) or tool) for tool in TOOLS)]
    for program in programs:
        _install(program, tree, f"/usr/bin/{program.name}")
    opened_at_run_time = [*LIBRARIES.glob("libibverbs/librxe-*.so"), LIBRARIES / "libgcc_s.so.1"]
    linked = re.findall(r"(/\S+) \(0x", _output("env", f"LD_LIBRARY_PATH={iscsi}{LIBRARIES}",
                                                "ldd", *programs, *opened_at_run_time))
    for file in {*map(Path, linked), *opened_at_run_time, Path("/etc/libibverbs.d/rxe.driver")}:
        _install(file, tree, str(file).removeprefix(str(iscsi)))
    _install(Path("/bin/busybox"), tree, "/bin/busybox")
    _install_script(Path(__file__).with_name("storage.sh").read_text(), tree, "usr/bin/storage")
    _install_script(LOAD_MODULES, tree, "usr/bin/load-modules")
    _install_script(INIT, tree, "init")


def _install_modules(kernel: Kernel, tree: Path) -> None:
    for purpose, wanted in MODULES.items():
        names = kernel.copy_modules(wanted, tree / "lib")
        (tree / "modules" / purpose).write_text("".join(f"{name}\n" for name in names))


def build_image(folder: Path) -> tuple[Path, Path]:
    """Returns the kernel and the initramfs."""
    kernel = Kernel()
    tree = folder / "root"
    for name in ["proc", "sys", "dev", "tmp", "modules"]:
        (tree / name).mkdir(parents=True)
    _install_programs(tree)
    _install_modules(kernel, tree)
    return kernel.image, pack_initramfs(tree, folder / "initramfs")
