"""Child processes whose output can be waited for, and the gateway as one of them."""

import ctypes
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self

from lab.paths import ROCEGATE

_CRASHES = {signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGPIPE,
            signal.SIGSEGV, signal.SIGTRAP}
_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT, _WAIT_FOR_THREADS = 17, 0x4206, 0x4207, 0x40000000


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    """The longer it has waited the less often it asks, to leave the cores to what it waits for."""
    start = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - start) > seconds:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(min(0.005 + waited / 25, 0.05))


def with_state_home(folder: object) -> dict[str, str]:
    """An environment in which a gateway's default state goes beneath that folder."""
    return {**os.environ, "XDG_STATE_HOME": str(folder), "STATE_DIRECTORY": ""}


def _text_of(file: IO[bytes]) -> str:
    with open(f"/proc/self/fd/{file.fileno()}", errors="replace") as own_offset:
        return own_offset.read()


def _name_of(task: Path) -> str:
    """It is empty for a thread that has ended meanwhile."""
    try:
        return (task / "comm").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


class Process:
    def __init__(self, command: Sequence[object], **options: Any) -> None:
        self._stdout = tempfile.TemporaryFile()
        self._stderr = tempfile.TemporaryFile()
        self.child = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                                      stdout=self._stdout, stderr=self._stderr, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.communicate()
        self._stdout.close()
        self._stderr.close()

    @property
    def output(self) -> str:
        return _text_of(self._stdout)

    @property
    def log(self) -> str:
        return _text_of(self._stderr)

    def mebibytes(self, field: str) -> float:
        """Of memory, by its name in /proc/PID/status."""
        with open(f"/proc/{self.child.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024

    @contextmanager
    def frozen(self, name: str) -> Iterator[None]:
        """Holds the one thread with that in its name, as a debugger does. A signal stops all."""
        thread, = (int(task.name) for task in Path(f"/proc/{self.child.pid}/task").iterdir()
                   if name in _name_of(task))

        def ptrace(request: int) -> None:
            if ctypes.CDLL(None, use_errno=True).ptrace(request, thread, None, None) != 0:
                raise OSError(ctypes.get_errno(), "ptrace")

        ptrace(_PTRACE_SEIZE)
        ptrace(_PTRACE_INTERRUPT)
        os.waitpid(thread, _WAIT_FOR_THREADS)
        try:
            yield
        finally:
            ptrace(_PTRACE_DETACH)

    def type_line(self, line: str) -> None:
        assert self.child.stdin
        self.child.stdin.write(line.encode() + b"\n")
        self.child.stdin.flush()

    def wait_for(self, text: str, times: int = 1, seconds: float = 20) -> None:
        def seen() -> bool:
            ended = self.child.poll() is not None
            said = self.output + self.log
            if ended and said.count(text) < times:
                raise ChildProcessError(f"it ended without saying {text!r}:\n{said}")
            return said.count(text) >= times

        wait_until(seen, repr(text), seconds)

    def wait(self, seconds: float = 60) -> None:
        if self.child.wait(seconds) != 0:
            raise ChildProcessError(f"exit status {self.child.returncode}:\n{self.log}")


class Gateway(Process):
    """`rocegate run`, once it is ready. Without --state it inherits nothing."""

    def __init__(self, *arguments: object, prefix: Sequence[str] = (),
                 binary: Path = ROCEGATE) -> None:
        self._home = tempfile.TemporaryDirectory()
        self.control = f"{self._home.name}/control"
        super().__init__([*prefix, binary, "run", "--json", "--control", self.control, *arguments],
                         env=with_state_home(self._home.name))
        try:
            self.wait_for("info: ready", seconds=60)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        # A test that expects nothing to pass would not notice a crash by itself.
        status = self.child.poll() or 0
        log = self.log if -status in _CRASHES else None
        super().__exit__()
        self._home.cleanup()
        if log is not None:
            raise ChildProcessError(f"the gateway died of {signal.Signals(-status).name}:\n{log}")

    def connect(self) -> socket.socket:
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(60)
        client.connect(self.control)
        return client

    def ask(self, command: str, **fields: object) -> Any:
        request = {"version": 1, "command": command, **fields}
        with self.connect() as client:
            client.sendall(json.dumps(request).encode() + b"\n")
            answer = json.loads(client.makefile().readline())
        if "error" in answer:
            raise ChildProcessError(answer["error"])
        return answer["result"]

    def status(self) -> Any:
        return self.ask("status")

    def wait_for_entries(self, count: int, seconds: float = 600) -> None:
        """It asks only once a second, since each question holds up the control core."""
        def has_enough() -> bool:
            time.sleep(1)
            return bool(self.status()["qps"] >= count)

        wait_until(has_enough, "the entries", seconds)

    def summary(self) -> Any:
        """Waits for its end, and checks that every frame is accounted for."""
        self.wait()
        summary = json.loads(self.output)
        left = summary["forwarded"] + summary["consumed"] + sum(summary["dropped"].values())
        if left != summary["received"]:
            raise ChildProcessError(f"frames are unaccounted for: {summary}")
        return summary

    def stop(self) -> Any:
        self.child.send_signal(signal.SIGTERM)
        return self.summary()
