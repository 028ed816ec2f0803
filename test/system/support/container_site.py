"""A machine with a bridge, Podman and the CNI plugin, and a storage server beyond its uplink."""

import json
from contextlib import ExitStack

from lab.namespace import Namespace
from lab.unpack import unpacked_with_dependencies
from support.commands import json_lines
from support.manual import blocks
from support.sandbox import ENVIRONMENT, Sandbox

POLICY, CONTROL = "/etc/rocegate/policy", "/run/rocegate/control"
STORAGE = "10.8.255.1"
NOTHING = {"veths": [], "ports": [], "tenants": [], "leases": [], "records": []}


def network(**keys):
    """What a runtime gives the plugin. A key that is None is left out."""
    config = {"cniVersion": "1.0.0", "name": "pods", "type": "rocegate-cni", "policy": POLICY,
              "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.8.0.0/16"}]]}, **keys}
    return {key: value for key, value in config.items() if value is not None}


class Pod(Namespace):
    def __init__(self, pod_namespace):
        super().__init__(is_quiet=False)
        self.environment = {
            "CNI_CONTAINERID": self.name, "CNI_NETNS": f"/run/netns/{self.name}",
            "CNI_IFNAME": "net1", "CNI_PATH": "/usr/lib/cni",
            "CNI_ARGS": f"IgnoreUnknown=true;K8S_POD_NAMESPACE={pod_namespace};K8S_POD_NAME=web-0"}

    def pings(self, address, seconds=5):
        return self.run("ping", "-c1", f"-W{seconds}", address, check=False).returncode == 0


class ContainerSite(ExitStack):
    def start(self, folder):
        packages = unpacked_with_dependencies("podman", "crun", "containernetworking-plugins",
                                              "busybox-static")
        self.machine = self.enter_context(Namespace(is_quiet=False))
        self.storage = self.enter_context(Namespace())
        self.machine.add_cable("uplink", self.storage, "eth0", 1500)
        self.storage.ip(f"address add {STORAGE}/16 dev eth0")
        self.host = self.enter_context(Sandbox(self.machine, folder, packages))
        self.host.write(f"{POLICY}/base.toml", blocks("containers.md", "Setting up", "toml")[0])
        self.host.run("mkdir", "/run/rocegate")
        self.start_gateway()

    def start_gateway(self):
        self.gateway = self.enter_context(self.host.start(
            "sh", "-c", 'echo $$ >/run/gateway.pid && exec "$@"', "sh", "rocegate", "run",
            "--policy", POLICY, "--forwarding", "bridge", "--port", "uplink", "--control", CONTROL,
            "--state", "/run/state"))
        self.gateway.wait_for("info: ready", seconds=60)

    def signal_gateway(self, name):
        self.host.run("sh", "-c", f"kill -{name} $(cat /run/gateway.pid)")

    def ask(self, *command):
        return json_lines(self.host.run("rocegate", *command, "--json").stdout)

    def drops(self, reason):
        return self.ask("status", "--control", CONTROL)[0]["dropped"].get(reason, 0)

    def members(self, tenant):
        return self.ask("tenant", "show", POLICY, tenant)[0]["members"]

    def call(self, command, pod, config=None, **variables):
        """Calls the plugin as a runtime would. Returns its result or its error, if it has any."""
        environment = {**ENVIRONMENT, **pod.environment, "CNI_COMMAND": command, **variables}
        text = config if isinstance(config, str) else json.dumps(config or network())
        ran = self.host.run("/usr/lib/cni/rocegate-cni", input=text, env=environment, check=False)
        answer = json.loads(ran.stdout) if ran.stdout else None
        assert ran.returncode == int("code" in (answer or {})), ran.stdout + ran.stderr
        return answer

    def add(self, pod, config=None):
        result = self.call("ADD", pod, config)
        assert "code" not in result, result
        pod.addresses = [ip["address"].split("/")[0] for ip in result["ips"]]
        return result

    def leases(self):
        return sorted(path.name for path in self.host.path("/var/lib/cni/networks").glob("*/*")
                      if path.name.startswith(("10.", "fd00:")))

    def veths(self):
        return [link["ifname"] for link in json.loads(self.machine.ip("-json link"))
                if link["ifname"].startswith("rgc")]

    def traces(self):
        """All that an attachment leaves on the machine."""
        return {"veths": self.veths(),
                "ports": [port["name"] for port in self.ask("port", "list", "--control", CONTROL)
                          if port["added"]],
                "tenants": sorted(path.stem for path in self.host.path(POLICY).glob("*.toml")
                                  if path.stem != "base"),
                "leases": self.leases(),
                "records": [path.name for path in self.host.path("/var/lib/cni").glob("rocegate/*")
                            if path.name != "lock"]}
