"""The gateway inside the PCI guest, run by hand or as the service."""

import json
import shlex
import time
from contextlib import contextmanager
from functools import cached_property

from lab.pci_guest import SIDES
from support.wires import Wire

TIMEOUT = 150  # in seconds, for emulation on busy cores
EXAMPLES = "/usr/share/doc/rocegate/examples"
CONFIG = "/etc/rocegate/rocegate.toml"


def sh(guest, script, status=0):
    result = guest.run(f"set -e; {script}", TIMEOUT)
    assert result.status == status, f"{script}\n{result.output}"
    return result.output.strip()


def as_admin(script):
    """The manual is typed by an ordinary user who may use sudo."""
    return ("setpriv --reuid admin --regid admin --init-groups --reset-env "
            f"bash -ec {shlex.quote(script)}")


def write(guest, path, text):
    sh(guest, f"printf %s {shlex.quote(text)} >{path}")


def wait_until(read, accepts):
    """Returns the reading. It asks seldom, since each question costs the guest a process."""
    deadline = time.monotonic() + TIMEOUT
    while not accepts(reading := read()):
        assert time.monotonic() < deadline, reading
        time.sleep(0.3)
    return reading


class Pair:
    """The two NICs of one model."""

    def __init__(self, guest, model):
        self.guest = guest
        self.nics = [f"{model}-{side}" for side in SIDES]
        self.addresses = [guest.address_of(nic) for nic in self.nics]
        self.ports = [f"{side}={address}" for side, address in zip(SIDES, self.addresses)]
        self.options = " ".join(f"--port {port}" for port in self.ports)

    @cached_property
    def wires(self):
        return [Wire(self.guest.namespace, nic) for nic in self.nics]

    def carry(self, frames, expected=None):
        """Checks what comes out on the right, which by default is all that went in on the left."""
        expected = frames if expected is None else expected
        self.wires[0].send(frames)
        assert self.wires[1].receive(len(expected)) == expected


class Running:
    """What a gateway tells of itself. A subclass gives `control` and `log`."""

    def __init__(self, guest):
        self.guest = guest

    def ask(self, command):
        return sh(self.guest, f"rocegate {command} --control {self.control}")

    def status(self):
        return json.loads(self.ask("status --json"))

    def wait_for_status(self, accepts):
        return wait_until(self.status, accepts)

    def wait_for_links(self):
        """An e1000e negotiates for a moment, and the workers learn of its link after `status`."""
        def all_up(log):
            return log.count("the link is down") == log.count("the link is up")
        wait_until(self.log, all_up)

    def wait_for(self, text, times=1):
        return wait_until(self.log, lambda log: log.count(text) >= times)


class Foreground(Running):
    def __init__(self, guest, command, control):
        super().__init__(guest)
        self.control = control
        self._job = guest.start(f"exec {command}", 4 * TIMEOUT)

    def log(self):
        return self.guest.output(self._job)

    def stop(self):
        return self.guest.stop(self._job, "TERM")


@contextmanager
def running(guest, command, control=None):
    gateway = Foreground(guest, command, control)
    try:
        log = wait_until(gateway.log, lambda log: "info: ready" in log or "rocegate: " in log)
        assert "info: ready" in log, log
        yield gateway
    finally:
        result = gateway.stop()
    assert result.status == 0, result.output


def gateway_on(pair, options="", name="first"):
    control = f"/run/{name}.sock"
    return running(pair.guest, f"rocegate run --policy {EXAMPLES}/policy.toml --control {control} "
                               f"--no-state {pair.options} {options}", control)


class Service(Running):
    control = "/run/rocegate/control"

    def __init__(self, guest):
        super().__init__(guest)
        self._since = sh(guest, "date +%s.%6N")

    def log(self):
        return sh(self.guest, f"journalctl -o cat -u rocegate --since @{self._since}")

    def show(self, name):
        return sh(self.guest, f"systemctl show rocegate --value -p {name}")

    def edit(self, path, old, new):
        text = sh(self.guest, f"cat {path}")
        assert old in text
        write(self.guest, path, text.replace(old, new) + "\n")
