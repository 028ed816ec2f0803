"""Runs a gateway between the lab's guests, and RDMA programs in them."""

import re
from contextlib import contextmanager

from lab.process import Gateway, wait_until
from support.policies import SERVER


@contextmanager
def gateway_in(lab, policy, *options):
    with Gateway("--policy", policy, "--port", "left", "--port", "right", *options,
                 prefix=lab.namespace.prefix) as gateway:
        # Neighbours are resolved first, so that no test times that.
        assert lab.client.run(f"ping -c 1 -w 10 {SERVER}").status == 0
        yield gateway


def gid_of(guest, address):
    table = guest.run("ibv_devinfo -v").output
    return re.findall(rf"GID\[ *(\d+)\]:\s+\S*{address}, RoCE v2", table)[0]


def start_server(lab, command):
    job = lab.server.start(command)
    listening = "rdma resource show cm_id | grep -q LISTEN || netstat -ltn | grep -q LISTEN"
    wait_until(lambda: lab.server.run(listening).status == 0, command)
    return job


def has_succeeded(result):
    """When rping is done it closes a channel that its other thread may be about to read. That
    thread then fails the program, with this complaint alone."""
    lines = {line.strip() for line in result.output.splitlines()
             if line.strip() and "DISCONNECT EVENT" not in line and "READ_ADV state 10" not in line}
    return result.status == 0 or lines == {"rdma_get_cm_event: Bad file descriptor"}


def run_pair(lab, server_command, client_command, client=None):
    job = start_server(lab, server_command)
    client = (client or lab.client).run(client_command)
    server = lab.server.finish(job) if has_succeeded(client) else lab.server.stop(job)
    assert has_succeeded(client) and has_succeeded(server), client.output + server.output


def configure(guest, cleanup, *settings):
    ip = "/usr/bin/ip"  # the shell would prefer BusyBox's
    guest.run(f"{ip} neighbour flush all")  # another test's router may have had the same address
    for setting in settings:
        kind, rest = setting.split(" ", 1)
        flags = " nodad" if kind == "address" and ":" in rest else ""
        assert guest.run(f"{ip} {kind} add {rest} dev eth0{flags}").status == 0, setting
        cleanup.callback(guest.run, f"{ip} {kind} del {rest} dev eth0")
