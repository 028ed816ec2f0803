"""A machine on which rocegate and some of Debian's packages seem to be installed. What it writes
to /etc, /usr, /var and /run, and every process that it starts, goes when it ends."""

import subprocess
from pathlib import Path

from lab.paths import BUILD, ROCEGATE, ROOT
from lab.process import Process

BOOT = """
    mount -t tmpfs tmpfs "$1" && cd "$1"
    mkdir netns && mount --rbind /run/netns netns
    for top in etc usr var; do
        mkdir $top $top.work
        lower=/$top
        [ -z "$2" -o ! -d "$2/$top" ] || lower=$2/$top:$lower
        mount -t overlay overlay -o lowerdir=$lower,upperdir=$top,workdir=$top.work /$top
    done
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir /run/netns /run/lock && mount --rbind netns /run/netns
    mount -t tmpfs tmpfs /dev/shm
    echo booted
    # As the first process, this shell also collects the orphans.
    sleep 600 & wait
"""
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/run"}


class Sandbox(Process):
    def __init__(self, namespace, folder, packages=""):
        """`packages` is where they were unpacked."""
        (folder / "layers").mkdir()
        super().__init__([*namespace.prefix, "unshare", "--mount", "--propagation=slave", "--uts",
                          "--ipc", "--pid", "--mount-proc", "--kill-child",
                          "sh", "-ec", BOOT, "boot", folder / "layers", packages])
        try:
            self.wait_for("booted")
            namespace.ip("link set lo up")
            self._install()
        except BaseException:
            self.__exit__()
            raise

    def _install(self):
        own = self.child.pid
        first = Path(f"/proc/{own}/task/{own}/children").read_text().strip()
        self.root = Path(f"/proc/{first}/root")
        # Without --root a command would leave a chroot, and write beside the overlays.
        self.prefix = ["nsenter", f"--target={first}", "--mount", "--uts", "--ipc", "--pid",
                       "--net", "--root", "--wdns=/"]
        self.run("install", ROCEGATE, "/usr/bin")
        self.run("install", "-D", "-t", "/usr/lib/cni", BUILD / "app/cni/rocegate-cni")
        self.run("install", "-D", "-t", "/usr/share/rocegate/slurm",
                 *(ROOT / "conf/slurm" / name for name in ("prolog", "epilog", "common.bash")))
        self.run("mkdir", "-p", "/usr/share/doc/rocegate/examples", "/etc/rocegate")
        self.run("cp", "-r", ROOT / "conf/cni", ROOT / "conf/slurm",
                 "/usr/share/doc/rocegate/examples")

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def write(self, inside, text, mode=0o644):
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        self.path(inside).write_text(text)
        self.path(inside).chmod(mode)

    def run(self, *command, check=True, **options):
        result = subprocess.run([*self.prefix, *map(str, command)], capture_output=True, text=True,
                                timeout=60, **{"env": ENVIRONMENT, **options})
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result

    def start(self, *command, **options):
        return Process([*self.prefix, *command], **{"env": ENVIRONMENT, **options})
