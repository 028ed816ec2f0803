"""A Debian machine in QEMU with an IOMMU and pairs of emulated NICs, each wired to a tap device."""

import json
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lab.machine import Machine
from lab.namespace import Namespace
from lab.pci_image import build_boot_image, prepare

DEVICES = {
    "virtio": "virtio-net-pci,disable-legacy=on,iommu_platform=on,mq=on,vectors=6,rss=on,hash=on",
    "e1000e": "e1000e",
    "e1000": "e1000",
    "vmxnet3": "vmxnet3"}
SIDES = ("left", "right")


class PciGuest(Machine):
    """A NIC and its tap device are named like "virtio-left". The first NIC is 0000:01:00.0."""

    def __init__(self, models: Sequence[str], kernel_options: str, files: Sequence[Path],
                 cleanup: ExitStack) -> None:
        package, disk = prepare()
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.namespace = cleanup.enter_context(Namespace())
        self._nics = [f"{model}-{side}" for model in models for side in SIDES]
        monitor, monitor_end = (cleanup.enter_context(end) for end in socket.socketpair())
        monitor.settimeout(60)
        self._monitor = monitor.makefile("rw")
        # The IOMMU must be the first device.
        options = f"""
            -machine q35,kernel-irqchip=split -cpu max -smp 2 -m 2048
            -device intel-iommu,intremap=on,caching-mode=on,aw-bits=48
            -drive file={disk},format=raw,if=virtio,snapshot=on
            -chardev socket,id=monitor,fd={monitor_end.fileno()} -mon monitor,mode=control"""
        for number, nic in enumerate(self._nics, 1):
            model = nic.split("-")[0]
            queues = ",queues=2" if model == "virtio" else ""
            # A root port of its own gives the NIC an IOMMU group of its own.
            options += f"""
                -device pcie-root-port,id=slot{number},chassis={number}
                -netdev tap,id=tap{number},ifname={nic},script=no,downscript=no{queues}
                -device {DEVICES[model]},id={nic},bus=slot{number},netdev=tap{number},romfile="""
        super().__init__("gateway", options, build_boot_image(folder, package, files),
                         f"systemd.unit=lab.target {kernel_options}", [monitor_end.fileno()],
                         cleanup, self.namespace.prefix)
        monitor_end.close()
        self.wait_until_up()
        self._tell_qemu("qmp_capabilities")
        for nic in self._nics:
            self.namespace.ip(f"link set {nic} mtu 9500 up")

    def _tell_qemu(self, command: str, **arguments: object) -> None:
        self._monitor.write(json.dumps({"execute": command, "arguments": arguments}) + "\n")
        self._monitor.flush()
        while "return" not in (answer := json.loads(self._monitor.readline())):
            if "error" in answer:
                raise ChildProcessError(f"QEMU refused {command}: {answer['error']}")

    def address_of(self, nic: str) -> str:
        return f"0000:{self._nics.index(nic) + 1:02x}:00.0"

    def set_link(self, nic: str, up: bool) -> None:
        self._tell_qemu("set_link", name=nic, up=up)


@contextmanager
def open_pci_guest(models: Sequence[str], kernel_options: str,
                   files: Sequence[Path] = ()) -> Iterator[PciGuest]:
    """The files are copied into the folder where the guest runs commands."""
    with ExitStack() as cleanup:
        yield PciGuest(models, kernel_options, files, cleanup)
