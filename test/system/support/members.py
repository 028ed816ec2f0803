"""A base that lends its nodes, in a directory or in a real etcd."""

import json
from contextlib import contextmanager

from lab.etcd import Etcd
from support.commands import json_lines, rocegate

IDLE = ["--port", "left=net_null0,no-rx=1", "--port", "right=net_null1,no-rx=1"]
STORAGE = "192.0.2.2"
BASE = "".join(f"""
[[endpoint]]
name = "gpu-{number}"
addresses = ["192.0.2.{100 + number}"]
port = "{["right", "left"][number % 2]}"
""" for number in range(1, 81)) + f"""
[[endpoint]]
name = "storage"
addresses = ["{STORAGE}"]
port = "right"
[[partition]]
name = "nvme"
pkey = 0x10
full = ["storage"]
[[grant]]
endpoints = ["gpu-*"]
addresses = ["10.0.0.0/8"]
ports = ["left", "right", "absent"]
vlans = ["100-199"]
pkeys = ["0x100-0x7000"]
join = ["nvme"]
"""


class Stored:
    def __init__(self, folder, etcd=None):
        self.folder, self.etcd = folder, etcd
        self.where = etcd.url if etcd else folder

    def run(self, *command, status=0, **options):
        """The policy goes after the command's own words."""
        words = 2 if command[0] in ("member", "tenant") else 1
        result = rocegate(*command[:words], self.where, *command[words:], "--json", **options)
        assert status is None or result.returncode == status, result.stdout + result.stderr
        return json_lines(result.stdout)

    def add(self, tenant, *arguments, status=0):
        return self.run("member", "add", tenant, *arguments, status=status)[0]

    def remove(self, tenant, *arguments, status=0):
        return self.run("member", "remove", tenant, *arguments, status=status)[0]

    def show(self, tenant):
        return self.run("tenant", "show", tenant)[0]

    def members(self):
        return {row["tenant"]: sorted(row["endpoints"]) for row in self.run("tenant", "list")}

    def reason(self, source, destination):
        return json.loads(rocegate("explain", "--policy", self.where, source, destination,
                                   "--json").stdout)["reason"]

    def write_by_hand(self, texts):
        if self.etcd:
            return self.etcd.put_all({f"policy/parts/{name}": text for name, text in texts.items()})
        for name, text in texts.items():
            (self.folder / f"{name}.toml").write_text(text)


@contextmanager
def stored_in(kind, tmp_path, base=BASE):
    folder = tmp_path / "policy"
    folder.mkdir()
    (folder / "base.toml").write_text(base)
    if kind == "directory":
        yield Stored(folder)
        return
    with Etcd(tmp_path / "etcd", "--bcrypt-cost", 4) as server:
        server.start()
        assert rocegate("push", folder / "base.toml", server.url).returncode == 0
        yield Stored(folder, server)


def partitions_of(gateway):
    return {each["name"] for each in gateway.status()["partitions"]} - {"nvme"}
