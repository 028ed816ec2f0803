"""A Linux machine under QEMU's software emulation, which runs commands in a shell."""

import shlex
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from lab.process import Process

_END = "@@end"


@dataclass
class Result:
    status: int
    output: str


class Machine:
    """The image must print a line on the virtio serial port, and then run a shell there."""

    def __init__(self, name: str, options: str, image: tuple[Path, Path], kernel_options: str,
                 descriptors: Sequence[int], cleanup: ExitStack,
                 prefix: Sequence[str] = ()) -> None:
        self.name = name
        self._jobs = 0
        # A file outlives a guest that panics, and never makes its kernel wait for a reader.
        self._kernel_log = Path(cleanup.enter_context(tempfile.NamedTemporaryFile()).name)
        self.console, console_end = socket.socketpair()
        shell, shell_end = socket.socketpair()
        shell.settimeout(180)
        self._shell = shell.makefile("rw", errors="replace")
        for each in (self.console, console_end, shell, shell_end):
            cleanup.enter_context(each)
        options += f"""
            -accel tcg -nodefaults -display none -no-reboot
            -chardev socket,id=console,fd={console_end.fileno()} -serial chardev:console
            -serial file:{self._kernel_log}
            -chardev socket,id=shell,fd={shell_end.fileno()}
            -device virtio-serial-pci -device virtserialport,chardev=shell,name=shell"""
        kernel_options = ("console=ttyS1 quiet panic=-1 mitigations=off cryptomgr.notests "
                          f"no_timer_check {kernel_options}")
        self._qemu = cleanup.enter_context(Process(
            [*prefix, "qemu-system-x86_64", *options.split(), "-kernel", image[0],
             "-initrd", image[1], "-append", kernel_options],
            pass_fds=[*descriptors, console_end.fileno(), shell_end.fileno()]))
        console_end.close()
        shell_end.close()

    @property
    def kernel_log(self) -> str:
        return self._kernel_log.read_bytes().decode(errors="replace").replace("\r", "")

    def _ask(self, line: str) -> Result:
        self._shell.write(f"{line}; printf '\\n{_END} %d\\n' $?\n")
        self._shell.flush()
        output = ""
        while answer := self._shell.readline():
            if answer.startswith(_END):
                return Result(int(answer.split()[1]), output)
            output += answer
        raise ChildProcessError(
            f"guest {self.name} has stopped:\n{self._qemu.log}{self.kernel_log[-8000:]}")

    def wait_until_up(self) -> None:
        try:
            is_up = bool(self._shell.readline())
        except (TimeoutError, ConnectionError):
            is_up = False
        if not is_up:
            raise ChildProcessError(
                f"guest {self.name} did not boot:\n{self._qemu.log}{self.kernel_log[-8000:]}")

    def start(self, command: str, seconds: int = 60) -> int:
        """Returns a job's number."""
        self._jobs += 1
        # The file is made first, since output() may be called before the job has been scheduled.
        log = f"/tmp/job{self._jobs}"
        self._ask(f": >{log}; timeout -s KILL {seconds} sh -c {shlex.quote(command)} </dev/null "
                  f">{log} 2>&1 & job{self._jobs}=$!")
        return self._jobs

    def output(self, job: int) -> str:
        """What it has printed so far."""
        return self._ask(f"cat /tmp/job{job}").output

    def finish(self, job: int) -> Result:
        return self._ask(f"wait $job{job}; status=$?; cat /tmp/job{job}; (exit $status)")

    def stop(self, job: int, signal: str = "KILL") -> Result:
        self._ask(f"kill -{signal} $job{job}")
        return self.finish(job)

    def run(self, command: str, seconds: int = 60) -> Result:
        return self.finish(self.start(command, seconds))

    def check(self, command: str) -> str:
        """Returns the output of a command that must succeed."""
        result = self.run(command)
        if result.status != 0:
            raise ChildProcessError(f"{command} failed in guest {self.name}:\n{result.output}")
        return result.output
