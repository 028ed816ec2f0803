"""Debian's etcd, alone or as a cluster of three."""

import json
import signal
import socket
import subprocess
from base64 import b64encode
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

from lab.process import Process, wait_until
from lab.unpack import unpacked


def program(name: str) -> Path:
    return unpacked("etcd-server", "etcd-client") / "usr" / "bin" / name


_MOST_RESERVED = 32  # more than any test takes
_reserved: list[socket.socket] = []


def spare_address() -> str:
    """Nothing listens there. The port stays bound for a while, or Linux might give it out again
    before its server starts, or while that is down. A server with SO_REUSEADDR can still use it."""
    spare = socket.socket()
    spare.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    spare.bind(("127.0.0.1", 0))
    _reserved.append(spare)
    if len(_reserved) > _MOST_RESERVED:
        _reserved.pop(0).close()
    return f"127.0.0.1:{spare.getsockname()[1]}"


class Etcd:
    def __init__(self, folder: Path, *options: object, scheme: str = "http",
                 prefix: Sequence[str] = ()) -> None:
        self.folder, self.options, self.scheme, self.prefix = folder, options, scheme, prefix
        self.address, self.peer = spare_address(), f"http://{spare_address()}"
        self.url = f"etcd://{self.address}/policy"
        self.process: Process | None = None

    def launch(self, *options: object) -> None:
        self.process = Process([
            *self.prefix, program("etcd"), "--data-dir", self.folder, "--name", self.folder.name,
            "--listen-client-urls", f"{self.scheme}://{self.address}",
            "--advertise-client-urls", f"{self.scheme}://{self.address}",
            "--listen-peer-urls", self.peer, "--initial-advertise-peer-urls", self.peer,
            "--initial-cluster", f"{self.folder.name}={self.peer}",
            "--heartbeat-interval", 30, "--election-timeout", 300, *self.options, *options])

    def wait(self) -> None:
        def serves() -> bool:
            assert self.process
            if self.process.child.poll() is not None:
                raise ChildProcessError(f"etcd has ended:\n{self.process.log}")
            return "serving " in self.process.log.partition("ready to serve")[2]

        wait_until(serves, "etcd")

    def start(self, *options: object) -> None:
        self.launch(*options)
        self.wait()

    def kill(self) -> None:
        if self.process:
            self.process.__exit__()
        self.process = None

    def freeze(self) -> None:
        """Its sockets stay open, and nothing answers on them."""
        assert self.process
        self.process.child.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        assert self.process
        self.process.child.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def put_all(self, values: dict[str, str]) -> None:
        """Far faster than etcdctl. It takes a server without TLS or roles."""
        puts = [{"request_put": {"key": b64encode(key.encode()).decode(),
                                 "value": b64encode(value.encode()).decode()}}
                for key, value in values.items()]
        for first in range(0, len(puts), 128):
            with closing(HTTPConnection(self.address)) as connection:
                connection.request("POST", "/v3/kv/txn",
                                   json.dumps({"success": puts[first:first + 128]}))
                if (answer := connection.getresponse()).status != 200:
                    raise ChildProcessError(answer.read())

    def ctl(self, *arguments: object, **options: Any) -> Any:
        return subprocess.check_output([*self.prefix, program("etcdctl"), "--endpoints",
                                        self.address, *map(str, arguments)], **options)

    def put(self, value: bytes, key: str = "policy") -> Any:
        answer = self.ctl("put", "--write-out=json", key, *([] if value else [""]), input=value)
        return json.loads(answer)["header"]["revision"]


class Cluster:
    """Three members. One that was killed rejoins with its start()."""

    def __init__(self, folder: Path, *options: object, prefix: Sequence[str] = ()) -> None:
        self.members = [Etcd(folder / name, prefix=prefix) for name in "abc"]
        peers = ",".join(f"{each.folder.name}={each.peer}" for each in self.members)
        for member in self.members:
            member.options = ("--initial-cluster", peers, *options)

    @property
    def url(self) -> str:
        return self.url_from(self.members[0])

    def url_from(self, first: Etcd) -> str:
        """A URL of all members, with which a client tries this one first."""
        members = sorted(self.members, key=lambda each: each is not first)
        return f"etcd://{','.join(each.address for each in members)}/policy"

    def start(self) -> None:
        # None serves before a majority runs.
        for member in self.members:
            member.launch()
        for member in self.members:
            member.wait()

    def leader(self) -> Etcd:
        """Waits until a member that answers says that it leads."""
        found: list[Etcd] = []

        def find() -> bool:
            found.extend(filter(self._leads, self.members))
            return bool(found)

        wait_until(find, "etcd's leader")
        return found[0]

    @staticmethod
    def _leads(member: Etcd) -> bool:
        with suppress(subprocess.CalledProcessError):
            if member.process:
                status = json.loads(member.ctl(
                    "endpoint", "status", "--write-out=json", "--dial-timeout=1s",
                    "--command-timeout=1s", stderr=subprocess.DEVNULL))[0]["Status"]
                return bool(status.get("leader") == status["header"]["member_id"])
        return False

    def kill(self) -> None:
        for member in self.members:
            member.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
