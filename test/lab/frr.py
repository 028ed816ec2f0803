"""FRR's zebra and bgpd in a network namespace, from Debian's package, which is only unpacked."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from lab.namespace import Namespace
from lab.process import Process, wait_until
from lab.unpack import unpacked

# FRR insists on its groups and folders, so each daemon gets its own view of those.
_PRIVATE = """mount --bind "$0/group" /etc/group; mount -t tmpfs frr /var/tmp
mount -t tmpfs frr /run; exec "$@" """


class Frr(ExitStack):
    def __init__(self, namespace: Namespace, bgp_configuration: str) -> None:
        super().__init__()
        root = unpacked("frr", "libyang2", "libc-ares2", "libjson-c5")
        libraries = root / "usr/lib/x86_64-linux-gnu"
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (folder / "group").write_text("root:x:0:\nfrrvty:x:1:root\n")
        (folder / "zebra.conf").touch()
        (folder / "bgpd.conf").write_text(bgp_configuration)
        for daemon in ("zebra", "bgpd"):
            self.enter_context(Process([
                *namespace.prefix, "unshare", "--mount", "sh", "-ec", _PRIVATE, folder,
                "env", f"LD_LIBRARY_PATH={libraries}:{libraries}/frr",
                root / "usr/lib/frr" / daemon, "--user=root", "--group=root", "--vty_port=0",
                f"--config_file={folder}/{daemon}.conf", f"--pid_file={folder}/{daemon}.pid",
                f"--socket={folder}/zserv", f"--vty_socket={folder}", "--log=stdout"]))
            wait_until((folder / f"{daemon}.vty").exists, daemon)
