"""Two Linux RDMA hosts in QEMU, each wired to a tap device in a namespace of their own."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab.cable import Cable
from lab.guest_image import build_image
from lab.machine import Machine
from lab.namespace import Namespace


class Guest(Machine):
    """`network` has QEMU's options for the netdev "wire"."""

    def __init__(self, name: str, number: int, network: str, descriptors: list[int],
                 image: tuple[Path, Path], cleanup: ExitStack) -> None:
        options = f"""-m 512 {network}
            -device virtio-net-pci,netdev=wire,mac=02:00:00:00:00:0{number},romfile="""
        super().__init__(name, options, image, f"tp_printk name={name} number={number}",
                         descriptors, cleanup)


class CabledGuest(Guest):
    def __init__(self, name: str, number: int, cable: Cable, image: tuple[Path, Path],
                 cleanup: ExitStack) -> None:
        self.cable = cable
        wire = cable.guest_end.fileno()
        super().__init__(name, number, f"-netdev socket,id=wire,fd={wire}", [wire], image, cleanup)


@dataclass
class Lab:
    """The client is behind the interface "left", and the server behind "right"."""

    namespace: Namespace
    client: CabledGuest
    server: CabledGuest
    image: tuple[Path, Path]

    @contextmanager
    def vhost_user_guest(self, name: str, number: int, path: Path) -> Iterator[Guest]:
        """One more guest, which boots once a gateway has connected to its socket. It enables one
        queue, whatever the port has."""
        # Without KVM, a vhost-user device can interrupt the guest only by its legacy line.
        network = f"""
            -object memory-backend-memfd,id=memory,size=512M,share=on -machine memory-backend=memory
            -chardev socket,id=vhost,path={path},server=on -netdev vhost-user,id=wire,chardev=vhost
            -global virtio-net-pci.vectors=0"""
        with ExitStack() as cleanup:
            guest = Guest(name, number, network, [], self.image, cleanup)
            guest.wait_until_up()
            yield guest


@contextmanager
def open_lab() -> Iterator[Lab]:
    with ExitStack() as cleanup:
        image = build_image(Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        namespace = cleanup.enter_context(Namespace())
        left, right = (cleanup.enter_context(closing(Cable(namespace, tap)))
                       for tap in ("left", "right"))
        lab = Lab(namespace, CabledGuest("client", 1, left, image, cleanup),
                  CabledGuest("server", 2, right, image, cleanup), image)
        lab.client.wait_until_up()
        lab.server.wait_until_up()
        yield lab
