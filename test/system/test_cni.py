"""The CNI plugin, under Podman and called directly, with the standard IPAM plugins."""

import json
import os
import signal
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from lab.paths import ROOT
from lab.process import wait_until
from support.container_site import CONTROL, NOTHING, POLICY, STORAGE, ContainerSite, Pod, network
from support.manual import commands

pytestmark = pytest.mark.plain_build
DUAL_STACK = {"type": "host-local", "routes": [{"dst": "192.0.2.0/24"}, {"dst": "fd00:9::/64"}],
              "ranges": [[{"subnet": "10.8.0.0/16"}], [{"subnet": "fd00:8::/64"}]]}


def static(address):
    return {"type": "static", "addresses": [{"address": address}]}


@pytest.fixture(scope="module")
def shared_site(namespaces_allowed, tmp_path_factory):
    with ContainerSite() as site:
        site.start(tmp_path_factory.mktemp("containers"))
        yield site


@pytest.fixture
def site(shared_site):
    yield shared_site
    assert shared_site.traces() == NOTHING


@pytest.fixture
def new_pod(site, cleanup):
    """At the end each gets a DEL, as it would from its runtime."""
    def make(pod_namespace="red"):
        pod = cleanup.enter_context(Pod(pod_namespace))
        cleanup.callback(site.call, "DEL", pod)
        return pod
    return make


def is_dropped(site, reason, ping):
    before = site.drops(reason)
    if ping():
        return False
    wait_until(lambda: site.drops(reason) > before, reason, 10)
    return True


def set_up_podman(host):
    """It makes no cgroup, and its image is the BusyBox of Debian's package."""
    if int(host.run("podman", "--version").stdout.split()[-1].split(".")[0]) > 4:
        pytest.skip("Podman has had no CNI since version 5")
    host.write("/etc/containers/containers.conf", """
        containers = {cgroups = "disabled", default_ulimits = [], log_driver = "k8s-file"}
        engine = {cgroup_manager = "cgroupfs", events_logger = "none", runtime = "crun"}
        network = {network_backend = "cni"}""")
    host.write("/etc/containers/storage.conf", """
        storage = {driver = "vfs", graphroot = "/run/images", runroot = "/run/containers"}""")
    host.run("sh", "-ec", """mount -t cgroup2 -o ro cgroup2 /sys/fs/cgroup
        install -D -t /run/image/bin /usr/bin/busybox
        ln -s busybox /run/image/bin/sleep; ln -s busybox /run/image/bin/ping
        tar -C /run/image -cf /run/image.tar . && podman import /run/image.tar busybox""")


def test_podman_keeps_two_tenants_apart_across_a_restart(site):
    host = site.host
    set_up_podman(host)
    example = (ROOT / "conf/cni/red.conflist").read_text()
    host.write("/etc/cni/net.d/blue.conflist", example.replace('"red"', '"blue"').replace(
        '0/16"', '0/16", "rangeStart": "10.8.0.100"').replace('["nvme"]', "[]"))
    shown = host.run("sh", "-ec", commands("containers.md", "Setting up")[0].replace("sudo ", ""))
    assert "10.8.0.2" in shown.stdout and f"bytes from {STORAGE}" in shown.stdout
    for name, tenant in [("db", "red"), ("rival", "blue")]:
        host.run("podman", "run", "-d", "--name", name, "--network", tenant, "busybox", "sleep", 99)

    def address_of(name):
        return host.run("podman", "inspect", name, "--format",
                        "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}").stdout.strip()

    def pings(name, other, seconds):
        pid = host.run("podman", "inspect", name, "--format", "{{.State.Pid}}").stdout.strip()
        return host.run("nsenter", "--net", "-t", pid, "ping", "-c1", f"-W{seconds}",
                        address_of(other), check=False).returncode == 0

    assert pings("web", "db", 5)
    assert is_dropped(site, "no_partition", lambda: pings("rival", "web", 0.05))
    before = site.traces()
    host.run("podman", "stop", "--time=0", "web")
    assert len(site.members("red")) == 1
    host.run("podman", "start", "web")
    assert {len(site.traces()[kind]) for kind in ("veths", "ports", "leases", "records")} == {3}
    assert site.traces()["ports"] != before["ports"]
    assert pings("db", "web", 5)
    assert is_dropped(site, "no_partition", lambda: pings("web", "rival", 0.05))
    host.run("podman", "rm", "--force", "--time=0", "--all")


def test_each_kubernetes_namespace_is_a_tenant(site, new_pod):
    long_names = ["a" * 62 + end for end in "12"]
    pods = one, two, rival, *_ = [new_pod(name) for name in ["red", "red", "base", *long_names]]
    config = network(ipam=DUAL_STACK, join=["nvme"])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda pod: site.add(pod, config), pods))
    tenants = site.traces()["tenants"]
    assert len(tenants) == 4 and tenants[2:] == ["k8s-base", "k8s-red"]
    for address in two.addresses:
        assert one.pings(address)
        # All that the tenants share is the storage's partition.
        assert is_dropped(site, "limited_pair", lambda: rival.pings(address, 0.05))
    assert rival.pings(STORAGE)
    assert "via 10.8.0.1" in one.ip("route show 192.0.2.0/24")
    assert "via fd00:8::1" in one.ip("-6 route show fd00:9::/64")

    # Its port gives the rival away, even with the MAC of the address's owner.
    mac = json.loads(two.ip("-json link show net1"))[0]["address"]
    rival.ip(f"link set net1 address {mac}")
    rival.ip("-4 address flush dev net1")
    rival.ip(f"address add {two.addresses[0]}/16 dev net1")
    assert is_dropped(site, "spoofed_source", lambda: rival.pings(one.addresses[0], 0.05))
    with ThreadPoolExecutor() as pool:
        assert not any(pool.map(lambda pod: site.call("DEL", pod, config), pods))


def test_the_result_extends_the_previous_one_and_check_reads_it(site, new_pod):
    pod = new_pod()
    previous = {"cniVersion": "1.0.0", "interfaces": [{"name": "lo", "sandbox": "/there"}],
                "ips": [{"address": "127.0.0.1/8", "interface": 0}]}
    config = network(mtu=4200, vlan=100, dns={"domain": "example"})
    result = site.add(pod, {**config, "prevResult": previous})
    (member,) = site.members("k8s-red")
    (port,), (mac,), (address,) = member["ports"], member["macs"], member["addresses"]
    assert result == {
        "cniVersion": "1.0.0", "dns": {"domain": "example"},
        "interfaces": [*previous["interfaces"], {"name": port},
                       {"name": "net1", "mac": mac, "sandbox": pod.environment["CNI_NETNS"]}],
        "ips": [*previous["ips"],
                {"address": f"{address}/16", "gateway": "10.8.0.1", "interface": 2}]}
    assert (member["name"], member["vlans"]) == (f"web-0.{port}", [100])
    assert "mtu 4200" in pod.ip("link show net1")

    def check():
        return site.call("CHECK", pod, {**config, "prevResult": result})

    assert check() is None
    # CHECK names the first fault that it finds, so these are made from the last to the first.
    for harm, words in [
            (lambda: site.host.path(f"/var/lib/cni/networks/pods/{address}").unlink(),
             "host-local"),
            (lambda: site.ask("member", "remove", POLICY, "k8s-red"), "has no member"),
            (lambda: pod.ip("-4 address flush dev net1"), f"has lost {address}"),
            (lambda: pod.ip("link set net1 down"), "is down"),
            (lambda: pod.ip("link set net1 address 02:00:00:00:00:01"), "is bound to"),
            (lambda: pod.ip("link delete net1"), "has no interface")]:
        harm()
        assert words in check()["msg"]


def test_a_second_add_harms_nothing_and_del_needs_little(site):
    with Pod("red") as pod:
        site.add(pod, network(join=["nvme"]))
        before = site.traces()
        assert site.call("ADD", pod)["code"] == 101
        # A runtime follows a failed ADD with a DEL, which must spare the other network's interface.
        assert site.call("ADD", pod, network(name="other"))["code"] == 101
        assert site.call("DEL", pod, network(name="other")) is None
        assert site.traces() == before and pod.pings(STORAGE)
    for _ in range(2):
        assert site.call("DEL", pod, CNI_NETNS="", CNI_ARGS="") is None
        assert site.traces() == NOTHING


def test_neighbours_follow_an_address_to_its_next_container(site, new_pod):
    config = network(ipam=static("10.8.0.7/16"), join=["nvme"])
    for pod in map(new_pod, ["red", "blue"] * 4):
        site.add(pod, config)
        # With a known neighbour nothing is repeated, so the very first frame has to arrive.
        assert site.storage.run("ping", "-c1", "-W2", "10.8.0.7", check=False).returncode == 0
        site.call("DEL", pod, config)


@pytest.mark.parametrize("step, then", [("port add", "ADD"), ("member add", "DEL")])
def test_a_killed_add_leaves_nothing(step, then, site, new_pod):
    """The command that the plugin had started lives on, and ends after the next call has begun."""
    pod = new_pod()
    site.host.write("/run/fatal/rocegate", f"""#!/bin/sh
        [ "$1 $2" != "{step}" ] || {{ kill -KILL $PPID; /bin/sleep 0.3; }}
        /usr/bin/rocegate "$@"; status=$?
        [ "$1 $2" != "{step}" ] || : >/run/fatal/{then}
        exit $status""", 0o755)
    killed = site.host.run(
        "sh", "-c", "PATH=/run/fatal /usr/lib/cni/rocegate-cni; echo $?",
        input=json.dumps(network()), env={**os.environ, **pod.environment, "CNI_COMMAND": "ADD"})
    assert killed.stdout == "137\n" and site.leases()
    assert "code" not in (site.call(then, pod) or {})
    assert site.host.path(f"/run/fatal/{then}").exists()
    assert {len(each) for each in site.traces().values()} == {1 if then == "ADD" else 0}


def test_without_the_gateway_nothing_passes_and_no_address_is_freed(site, new_pod):
    pod, late = new_pod(), new_pod()
    result = site.add(pod)
    port, (address,) = result["interfaces"][0]["name"], pod.addresses
    site.signal_gateway("KILL")
    site.gateway.child.wait(10)
    with ExitStack() as undo:
        undo.callback(site.start_gateway)
        site.machine.ip("address add 10.8.254.1/32 dev lo")
        undo.callback(site.machine.ip, "address delete 10.8.254.1/32 dev lo")
        site.machine.ip(f"route add {address} dev {port}")
        assert not pod.pings("10.8.254.1", 0.3)
        site.machine.run("tc", "qdisc", "delete", "dev", port, "ingress")
        pod.ip("neighbour flush all")
        assert pod.pings("10.8.254.1"), "it was not the plugin's filter that stopped the ping"

        assert site.call("ADD", late)["code"] == site.call("DEL", pod)["code"] == 11
        assert (site.veths(), site.leases()) == ([], [address])
    assert site.call("DEL", pod) is None


def test_del_logs_no_error_and_never_opens_the_host(site, new_pod):
    """The pings also give the gateway time to notice an interface that went too early."""
    pod = new_pod()
    port = site.add(pod)["interfaces"][0]["name"]
    site.host.write("/run/pinging/rocegate", f"""#!/bin/sh
        PATH=/usr/sbin:/usr/bin:/sbin:/bin
        [ "$1 $2" = "port remove" ] || exec rocegate "$@"
        try() {{ nsenter --net=$CNI_NETNS ping -c1 -W$1 10.8.254.1 >/dev/null; echo $?; }}
        try 0.2 >/run/pings; rocegate "$@" || exit
        try 0.2 >>/run/pings
        # The gateway has set the veth down, and quarantines it until it has an address.
        ip link set {port} up; ip address add 10.8.254.2 peer {pod.addresses[0]} dev {port}
        try 1.2 >>/run/pings
        tc qdisc delete dev {port} ingress; nsenter --net=$CNI_NETNS ip neighbour flush all
        try 5 >>/run/pings""", 0o755)
    with ExitStack() as undo:
        site.machine.ip("address add 10.8.254.1/32 dev lo")
        undo.callback(site.machine.ip, "address delete 10.8.254.1/32 dev lo")
        site.machine.ip(f"route add {pod.addresses[0]} dev {port}")
        assert site.call("DEL", pod, PATH="/run/pinging:/usr/bin") is None
    # The last ping shows that only the filters had stopped the others.
    assert site.host.path("/run/pings").read_text().split() == ["1", "1", "1", "0"]
    lines = [line for line in site.gateway.log.splitlines() if port in line]
    assert lines and not any("error" in line for line in lines)


def test_a_lease_is_kept_until_every_gateway_has_confirmed(site, new_pod):
    pod, late = new_pod(), new_pod()
    with site.host.start("sh", "-c", f"""echo $$ >/run/second.pid; exec rocegate run --no-state \
            --policy {POLICY} --forwarding bridge --control /run/second""") as second:
        second.wait_for("info: ready", seconds=60)
        site.add(pod, network(timeout=2))
        site.host.run("sh", "-c", "kill -STOP $(cat /run/second.pid)")
        try:
            for _ in range(2):  # the second time, the member has left the policy already
                assert site.call("DEL", pod)["code"] == 11
                assert site.leases() == pod.addresses
            # A gateway that is there must confirm even the undoing of an ADD.
            assert site.call("ADD", late, network(timeout=1))["code"] == 11
            assert len(site.leases()) == 2
        finally:
            site.host.run("sh", "-c", "kill -KILL $(cat /run/second.pid)")
            second.child.send_signal(signal.SIGCONT)  # nsenter stops with its child
            second.child.wait(10)
    assert site.call("DEL", pod) is None


@pytest.mark.parametrize("keys, code", [({}, 11), ({"join": ["none"]}, 100)])
def test_an_add_to_a_policy_that_no_gateway_follows_leaves_nothing(keys, code, site, new_pod):
    pod = new_pod()
    site.host.run("install", "-D", "-t", "/run/other", f"{POLICY}/base.toml")
    error = site.call("ADD", pod, network(policy="/run/other", timeout=1, **keys))
    assert error["code"] == code and (code == 100 or "/run/other" in error["msg"]), error
    assert site.traces() == NOTHING and site.ask("tenant", "list", "/run/other") == []
    site.add(pod)


def test_a_part_of_another_form_holds_up_only_its_own_members(site, new_pod):
    pod, refused = new_pod(), new_pod()
    site.add(pod)
    before = site.traces()
    part = site.host.path(f"{POLICY}/k8s-red.toml")
    text = part.read_text()
    name = site.members("k8s-red")[0]["name"]
    part.write_text(f'{text}\n[[partition]]\nname = "more"\npkey = 0x4001\nfull = ["{name}"]\n')
    try:
        assert site.call("ADD", refused)["code"] == 100 and site.traces() == before
        assert site.call("DEL", pod)["code"] == 100
        assert (site.veths(), site.leases()) == ([], pod.addresses)
    finally:
        part.write_text(text)


def test_a_container_that_has_run_keeps_its_lease_until_its_record_is_deleted(site, new_pod):
    pod = new_pod()
    site.add(pod, network(timeout=1))
    record = f"/var/lib/cni/rocegate/{site.traces()['records'][0]}"
    site.host.run("install", "-D", "-t", "/run/next", f"{POLICY}/base.toml")
    site.signal_gateway("TERM")
    site.gateway.child.wait(10)
    moved = site.host.start("sh", "-c", f"""echo $$ >/run/gateway.pid; exec rocegate run \
        --policy /run/next --forwarding bridge --port uplink --control {CONTROL} \
        --state /run/state""")
    site.gateway = site.enter_context(moved)
    moved.wait_for("info: ready", seconds=60)
    try:
        for command in "DEL", "ADD":
            error = site.call(command, pod, network(policy="/run/next"))
            assert error["code"] == 11 and f"{POLICY} that {record}" in error["msg"], error
            assert site.leases() == pod.addresses
        site.host.path(record).unlink()
        assert site.call("DEL", pod) is None and site.traces() == NOTHING
    finally:
        site.signal_gateway("TERM")
        site.gateway.child.wait(10)
        site.start_gateway()


@pytest.mark.parametrize("config, variables, code, words", [
    (network(cniVersion="0.2.0"), {}, 1, "1.0.0"),
    (network(cniVersion="0.3.1"), {"CNI_COMMAND": "CHECK"}, 1, "0.4.0"),
    (network(tennant="red"), {}, 2, 'did you mean "tenant"'),
    (network(rate="1Gbit"), {}, 2, "not supported; write the rate at the top of the tenant's part"),
    (None, {"CNI_NETNS": "/run/netns/none"}, 3, "/run/netns/none"),
    (None, {"CNI_NETNS": "/proc/self/ns/net"}, 4, "the host's own"),
    (None, {"CNI_NETNS": "/etc/passwd"}, 4, "CNI_NETNS"),
    (None, {"CNI_COMMAND": "GC"}, 4, "CNI_COMMAND"),
    (None, {"CNI_CONTAINERID": "../x"}, 4, "CNI_CONTAINERID"),
    (None, {"CNI_IFNAME": "net%d"}, 4, "CNI_IFNAME"),
    (None, {"CNI_ARGS": "K8S_POD_NAMESPACE=$(id)"}, 4, "is no namespace"),
    (None, {"CNI_ARGS": "K8S_POD_NAMESPACE=a;K8S_POD_NAMESPACE=b"}, 4, "two values"),
    ("{", {}, 6, "not JSON"),
    (None, {"CNI_ARGS": ""}, 7, "K8S_POD_NAMESPACE"),
    (None, {"CNI_COMMAND": "CHECK"}, 7, "prevResult"),
    (network(policy=None), {}, 7, '"policy"'),
    (network(uplink="uplnk"), {}, 7, 'no such port; did you mean "uplink"'),
    (network(tenant="base"), {}, 7, '"tenant"'),
    (network(vlan="100"), {}, 7, '"vlan" must be a number'),
    (network(ipam={"type": "../../bin/true"}), {}, 7, '"ipam"'),
    (network(ipam={"type": "static"}), {}, 7, "no address"),
    (network(policy="/no/such/policy"), {}, 11, "/no/such/policy"),
    (network(control="/run/none"), {}, 11, "/run/none"),
    (network(join=["--help"]), {}, 100, "--help"),
    (network(ipam={"type": "host-local", "subnet": "10.9.0.0/24"}), {}, 100, "10.9.0.2"),
    (network(ipam={"type": "host-local"}), {}, 999, "host-local: no IP ranges"),
    (network(ipam={**DUAL_STACK, "routes": [{"dst": "192.0.2.0/24", "gw": "10.9.0.1"}]}), {}, 5,
     "192.0.2.0/24"),
], ids=lambda value: value if isinstance(value, (int, str)) else "")
def test_an_error_has_its_code_and_leaves_nothing(config, variables, code, words, site):
    with Pod("red") as pod:
        error = site.call("ADD", pod, config, **variables)
        assert error["code"] == code and words in error["msg"], error
        assert "net1" not in pod.ip("link")


def test_the_multus_example_and_the_versions(site, new_pod):
    text = (ROOT / "conf/cni/multus.yaml").read_text().partition("config: |")[2].partition("---")[0]
    config = {**json.loads(textwrap.dedent(text)), "policy": POLICY, "ipam": network()["ipam"]}
    pod = new_pod()
    versions = site.call("VERSION", pod, {"cniVersion": "0.4.0"})
    assert versions == {"cniVersion": "0.4.0",
                        "supportedVersions": ["0.3.0", "0.3.1", "0.4.0", "1.0.0"]}
    result = site.add(pod, config)
    assert (result["cniVersion"], result["ips"][0]["version"]) == ("0.4.0", "4")
    assert "uplink" in site.members("k8s-red")[0]["ports"] and pod.pings(STORAGE)
    assert site.call("DEL", pod, config) is None
