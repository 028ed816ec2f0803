"""Debian's Slurm with two nodes, which reach each other and a storage server through a gateway."""

import time
from contextlib import ExitStack

from lab.etcd import Etcd
from lab.namespace import Namespace
from lab.process import Gateway, wait_until
from lab.unpack import unpacked_with_dependencies
from support.commands import json_lines
from support.linux_hosts import Host
from support.manual import blocks, commands
from support.sandbox import Sandbox

SLURM_CONF = """
ClusterName=lab
SlurmctldHost=head(198.51.100.254)
SlurmUser=slurm
StateSaveLocation=/run/slurm
SlurmctldPidFile=/run/slurm/pid
SlurmdSpoolDir=/run/%n
SlurmdPidFile=/run/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
NodeName=gpu-[1-2] NodeAddr=198.51.100.[1-2] CPUs=2
PartitionName=shared Nodes=ALL
"""
# Nothing may go to the real machine's syslog.
LOGGER = """#!/bin/sh
exec /usr/bin/logger --socket /run/none --socket-errors=off --stderr "$@" 2>>/run/work/syslog
"""


class SlurmSite(ExitStack):
    """The controller, etcd and the gateway share a machine. Slurm has a network of its own."""

    def start(self, folder):
        packages = unpacked_with_dependencies("slurmctld", "slurmd", "slurm-client", "munge")
        self.machine = self.enter_context(Namespace())
        *self.nodes, self.storage = hosts = [
            self.enter_context(Host(number, port, False))
            for number, port in [(1, "p1"), (2, "p2"), (100, "storage")]]
        for host in hosts:
            host.plug_into(self.machine)
        self.head = self.enter_context(Sandbox(self.machine, folder, packages))
        etcd = self.enter_context(Etcd(folder / "etcd", prefix=self.machine.prefix))
        etcd.start()
        self.policy = etcd.url
        self.head.write("/run/base.toml", blocks("jobs.md", "Setting up", "toml")[0])
        self.head.run("rocegate", "push", "/run/base.toml", self.policy)
        self.gateway = self.enter_context(Gateway(
            "--policy", self.policy, "--forwarding", "bridge",
            *(f"--port={host.port}" for host in hosts), prefix=self.machine.prefix))
        self._configure()
        self._connect_nodes()
        self._start_daemons()

    def _configure(self):
        self.head.run("sh", "-ec", """hostname head; echo 127.0.0.1 localhost head >/etc/hosts.new
            mount --bind /etc/hosts.new /etc/hosts
            for path in /usr/sbin/slurm*-wlm; do [ ! -e $path ] || ln -sf $path ${path%-wlm}; done
            id slurm || useradd --system slurm
            install -d -o slurm /run/slurm; install -d -m 1777 /run/work; mkdir /run/munge
            install -m 666 /dev/null /run/work/syslog
            mungekey --keyfile /run/munge.key""")
        self.head.write("/usr/local/bin/logger", LOGGER, 0o755)
        self.head.write("/etc/slurm/slurm.conf",
                        SLURM_CONF + blocks("jobs.md", "Setting up", "ini")[0])
        self.head.run("sh", "-ec", commands("jobs.md", "Setting up")[0].replace("sudo ", ""))
        self.example = self.head.path("/etc/rocegate/slurm.conf").read_text()
        self.set()

    def set(self, *lines):
        """Writes the example's settings, with this site's policy and these lines after them."""
        self.head.write("/etc/rocegate/slurm.conf",
                        "\n".join([self.example, f"policy={self.policy}", *lines, ""]))

    def _connect_nodes(self):
        self.machine.ip("link add management up type bridge")
        self.machine.ip("address add 198.51.100.254/24 dev management")
        for node in self.nodes:
            self.machine.add_cable(f"m{node.number}", node, "management", 1500)
            self.machine.ip(f"link set m{node.number} master management")
            node.ip(f"address add 198.51.100.{node.number}/24 dev management")
            node.ip("link set lo up")

    def _start_daemons(self):
        self.enter_context(self.head.start(
            "munged", "--foreground", "--force", "--key-file=/run/munge.key",
            "--seed-file=/run/munge.seed"))
        wait_until(self.head.path("/run/munge/munge.socket.2").exists, "munged")
        self.controller = self.enter_context(self.head.start("slurmctld", "-D"))
        self.controller.wait_for("Running as primary")
        for node in self.nodes:
            self.enter_context(self.head.start(*node.prefix, "slurmd", "-D", "-N",
                                               f"gpu-{node.number}"))
        self.wait_until_idle()

    def wait(self, condition, what):
        """It asks seldom enough to leave Slurm time for its work."""
        try:
            wait_until(lambda: condition() or time.sleep(0.05), what, 40)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.controller.log}\n{self.syslog()}") from None

    def wait_until_idle(self):
        self.wait(lambda: not self.head.run("squeue", "-h").stdout
                  and set(self.head.run("sinfo", "-ho", "%t").stdout.split()) == {"idle"},
                  "idle nodes")

    def submit(self, *options, script=""):
        """The job runs the script, says so, and then lasts until finish()."""
        return int(self.head.run(
            "sbatch", "--parsable", "--chdir=/run/work", *options, "--wrap", f"""set -e; {script}
            touch $SLURM_JOB_ID.started
            timeout 60 sh -c 'until [ -e $SLURM_JOB_ID.finish ]; do sleep 0.05; done'""").stdout)

    def file(self, job, kind):
        return self.head.path(f"/run/work/{job}.{kind}")

    def wait_for_start(self, job):
        self.wait(self.file(job, "started").exists, f"job {job}")

    def finish(self, job):
        self.file(job, "finish").touch()

    def field(self, job, name):
        return self.head.run("squeue", "-h", "-t", "all", "-j", job, "-O", name).stdout.strip()

    def syslog(self):
        return self.head.path("/run/work/syslog").read_text()

    def members(self, job):
        shown = self.head.run("rocegate", "tenant", "show", self.policy, f"job-lab-{job}", "--json",
                              check=False)
        assert shown.returncode in (0, 1), shown.stderr
        members = json_lines(shown.stdout)[0]["members"] if shown.returncode == 0 else []
        return {member["name"]: member for member in members}
