"""The package on emulated PCI NICs, under systemd, set up by the manual's own commands."""

import json
import re

import pytest

from lab.guest_health import COMPLAINT
from lab.paths import ROOT
from lab.pci_guest import DEVICES, open_pci_guest
from support.frames import (REP, REQ, RTU, bth_offset, cm_frame, corrupt, mac_of, roce, routed,
                            tagged, with_macs, with_source_port)
from support.manual import blocks, commands
from support.pci import (CONFIG, EXAMPLES, Pair, Service, as_admin, gateway_on, running, sh,
                         wait_until, write)

pytestmark = [pytest.mark.plain_build, pytest.mark.guests]

QUICK_MODELS = ["virtio", "e1000e"]
# These are from the example policy.
TENANT, STORAGE, OTHER_TENANT, TENANTS_PEER = "192.0.2.1", "192.0.2.2", "192.0.2.130", "192.0.2.65"
ALLOWED = roce(TENANT, TENANTS_PEER, 0x30)
FORBIDDEN = roce(TENANT, OTHER_TENANT, 0x30)

INSTALL_DPDK, TURN_IOMMU_ON, RESERVE_HUGEPAGES, BIND, CHECK_AND_RUN = commands("nics.md",
                                                                               "Setting up")
COPY_EXAMPLES, START, ASK_STATUS = commands("install.md", "The service")[0].splitlines()
HUGEPAGES = "/sys/kernel/mm/hugepages/hugepages-2048kB"


def install(guest):
    build, install = commands("install.md", "Installing")[0].splitlines()
    assert build == "devtools/package"
    sh(guest, as_admin(install))


def bind(guest, address, driver="vfio-pci"):
    """It is many times as fast as dpdk-devbind.py. The driver "none" leaves the NIC unbound."""
    sh(guest, f"""cd /sys/bus/pci/devices/{address}; echo {driver} >driver_override
        [ ! -e driver ] || echo {address} >driver/unbind
        echo {address} >/sys/bus/pci/drivers_probe; echo >driver_override; udevadm settle""")


def iommu_group(guest, address):
    return sh(guest, f"basename $(readlink /sys/bus/pci/devices/{address}/iommu_group)")


@pytest.fixture(scope="module")
def models(pytestconfig):
    return list(DEVICES) if pytestconfig.getoption("long") else QUICK_MODELS


@pytest.fixture(scope="module")
def booted(guests_allowed, models):
    # The guest has no boot loader, so QEMU passes the options that the manual gives to GRUB.
    options = re.search(r'"\$GRUB_CMDLINE_LINUX (.*)"', TURN_IOMMU_ON)[1]
    with open_pci_guest(models, options) as guest:
        # Some NICs are bound before the udev rule is installed, and the manual's two after it.
        sh(guest, "modprobe vfio-pci")
        for model in models[1:]:
            for address in Pair(guest, model).addresses:
                bind(guest, address)
        install(guest)
        sh(guest, as_admin(INSTALL_DPDK + RESERVE_HUGEPAGES + BIND))
        yield guest


@pytest.fixture
def guest(booted):
    yield booted
    assert not COMPLAINT.search(booted.kernel_log), booted.kernel_log
    # QEMU's vmxnet3 reads its shared memory before the driver has said where that is.
    faults = r"DMAR: \[(?!DMA Read .*device \[0[78]:00.0\] fault addr 0x0 )|segfault|traps: "
    assert not re.search(faults, booted.kernel_log), booted.kernel_log


@pytest.fixture
def virtio(guest):
    return Pair(guest, "virtio")


@pytest.fixture
def e1000e(guest):
    return Pair(guest, "e1000e")


@pytest.fixture
def hugepages(guest):
    """Sets their number for one test."""
    before = sh(guest, f"cat {HUGEPAGES}/nr_hugepages")
    yield lambda count: sh(guest, f"echo {count} >{HUGEPAGES}/nr_hugepages")
    sh(guest, f"echo {before} >{HUGEPAGES}/nr_hugepages")


@pytest.fixture
def service(guest, e1000e):
    """It has the example files, with the e1000e NICs as its ports, and is not started."""
    service = Service(guest)
    sh(guest, as_admin(COPY_EXAMPLES))
    service.edit(CONFIG, '["left=net_null0,no-rx=1", "right=net_null1,no-rx=1"]',
                 json.dumps(e1000e.ports))
    yield service
    sh(guest, "systemctl stop rocegate; rm -rf /etc/rocegate/* /var/lib/rocegate/*")


def failure(guest, options, check):
    """Returns the one failure that the doctor finds."""
    report = json.loads(sh(guest, f"rocegate doctor --json {options}", status=1))
    failures = [each for each in report["findings"] if each["level"] == "failure"]
    assert {each["check"] for each in failures} == {check} and not report["ready"]
    return failures[0]


def as_logged(finding):
    return f"{finding['message']}. Cure: {finding['cure']}"


def refusal(guest, options):
    return sh(guest, f"rocegate run --no-state --policy {EXAMPLES}/policy.toml {options}", status=2)


def manual_row(model):
    """Returns the longest frame, and whether the driver sets its link and marks by queue depth."""
    row = re.search(rf"^\| {model} \| Tested under emulation \| ([\d,]+) \| (\w+) \| (\w+)",
                    (ROOT / "doc/nics.md").read_text(), re.MULTILINE)
    return int(row[1].replace(",", "")), row[2] == "Yes", row[3] == "Yes"


def frame_of(size):
    """RoCE frames come in steps of four bytes, and this one may be padded with a few more."""
    return roce(TENANT, TENANTS_PEER, 0x30, bytes((size - 58) // 4 * 4)).ljust(size, b"\0")


def in_flow(number, psn):
    return with_source_port(roce(TENANT, TENANTS_PEER, 0x100 + number, psn=psn), 0xc000 + number)


def test_the_manuals_steps_lead_to_enforced_traffic(guest, virtio):
    check, run = CHECK_AND_RUN.splitlines()
    sh(guest, f"cp {EXAMPLES}/policy.toml .")
    assert sh(guest, as_admin(check)).endswith("This machine is ready.")
    with running(guest, as_admin(run)) as gateway:
        virtio.carry([FORBIDDEN, corrupt(ALLOWED), ALLOWED], [ALLOWED])
        assert int(sh(guest, f"cat {HUGEPAGES}/free_hugepages")) < 256
    assert "1 forwarded, 2 dropped" in gateway.log()


def test_the_service_enforces_reloads_and_survives_a_kill(guest, service, e1000e):
    service.edit(CONFIG, "# eal = ", "eal = ")
    assert "This machine is ready." in sh(guest,
                                          as_admin(commands("nics.md", "For the service")[0]))
    sh(guest, as_admin(START))
    assert re.search(r"^left +(up|down) ", sh(guest, as_admin(ASK_STATUS)), re.MULTILINE)
    pid = service.show("MainPID")
    process = sh(guest, f"stat -c %U /proc/{pid}; cat /proc/{pid}/status /proc/{pid}/limits")
    assert process.startswith("rocegate\n") and re.search(r"HugetlbPages:\s+[1-9]", process)
    assert re.search("Max locked memory +unlimited", process)
    service.wait_for_links()

    data, stray = roce(TENANT, STORAGE, 0x22), roce(TENANT, STORAGE, 0x23)
    e1000e.carry([data, FORBIDDEN, ALLOWED], [ALLOWED])
    e1000e.carry([cm_frame(REQ, TENANT, STORAGE, 1, qpn=0x11, service=4420)])
    reply = cm_frame(REP, STORAGE, TENANT, 2, 1, qpn=0x22)
    e1000e.wires[1].send([reply])
    assert e1000e.wires[0].receive(1) == [reply]
    e1000e.carry([cm_frame(RTU, TENANT, STORAGE, 1, 2)])
    e1000e.carry([stray, data], [data])

    policy = "/etc/rocegate/policy.toml"
    service.edit(policy, 'full = ["tenant-a"]', 'full = ["tenant-a", "tenant-c"]')
    sh(guest, "systemctl reload rocegate", status=1)
    service.wait_for('unknown endpoint "tenant-c"')
    e1000e.carry([FORBIDDEN, data], [data])
    service.edit(policy, '"tenant-c"', '"tenant-b"')
    sh(guest, "systemctl reload rocegate")
    e1000e.carry([FORBIDDEN, data])

    assert service.show("MainPID") == pid
    sh(guest, f"kill -9 {pid}")
    service.wait_for("info: ready", times=2)
    service.wait_for_links()
    e1000e.carry([stray, data], [data])
    assert service.status()["connections"] == 1
    assert service.show("NRestarts") == "1"
    sh(guest, "systemctl stop rocegate")
    assert service.show("Result") == "success"


def test_the_service_routes_between_vlans_on_one_arm(guest, service, e1000e):
    """This needs a guest, since not every machine's kernel has 802.1Q."""
    service.edit(CONFIG, "# forwarding = \"bridge\"", 'forwarding = "route"')
    service.edit("/etc/rocegate/policy.toml", "\n[[endpoint]]\n", '\n[[endpoint]]\nport = "left"\n')
    sh(guest, as_admin(START))
    service.wait_for_links()
    twin = mac_of(0xf0)
    sh(guest, f"""ip link set rg-left address {twin.hex(":")}
        ip link add link rg-left name left.10 up type vlan id 10
        ip link add link rg-left name left.20 up type vlan id 20
        ip address add 192.0.2.62/26 dev left.10; ip address add 192.0.2.126/26 dev left.20
        ip neighbour add {TENANTS_PEER} lladdr {mac_of(65).hex(":")} dev left.20""")
    service.wait_for_status(lambda status: status["router"]["neighbours"] == 1)

    wire = e1000e.wires[0]
    frame = with_macs(roce(TENANT, TENANTS_PEER, 0x30, tos=26 << 2 | 2), twin)
    wire.wants = bth_offset
    wire.send([tagged(frame, 30), tagged(frame, 10)])
    assert wire.receive(1) == [tagged(routed(frame, mac_of(65), twin), 3 << 13 | 20)]
    # The answer waits for ARP, which the kernel does in the right VLAN.
    wire.wants = lambda frame: frame[16:18] == b"\x08\x06"
    wire.send([tagged(with_macs(roce(TENANTS_PEER, TENANT, 0x30), twin), 20)])
    assert wire.receive(1)[0][12:16] == b"\x81\0\0\x0a"
    assert service.status()["dropped"]["wrong_vlan"] == 1


def test_each_network_is_routed_in_its_own_vrf(guest, e1000e):
    write(guest, "/tmp/networks.toml", "".join(f"""
        [[network]]
        name = "{name}"
        vlans = [{vlan}, {vlan + 1}]
        [[endpoint]]
        name = "{name}"
        network = "{name}"
        addresses = ["10.0.0.0/16"]
        [[partition]]
        name = "{name}"
        network = "{name}"
        pkey = {vlan}
        full = ["{name}"]""" for name, vlan in [("red", 10), ("blue", 20)]))
    twin, control = mac_of(0xf0), "/run/vrfs.sock"
    with running(guest, f"rocegate run --no-state --policy /tmp/networks.toml --control {control} "
                        f"--forwarding route --port {e1000e.ports[0]}", control) as gateway:
        gateway.wait_for_links()
        sh(guest, f"""ip link set rg-left address {twin.hex(":")}
            for pair in red:10 blue:20; do
                vrf=${{pair%:*}} first=${{pair#*:}}
                ip link add $vrf up type vrf table $first
                for subnet in 0 1; do
                    vlan=$((first + subnet))
                    ip link add link rg-left name v$vlan master $vrf up type vlan id $vlan
                    ip address add 10.0.$subnet.1/24 dev v$vlan
                done
                ip neighbour add 10.0.1.2 lladdr 02:00:00:00:00:$first dev v$vlan
            done
            ip route add 10.0.2.0/24 via 10.0.1.2 dev v21 vrf red onlink""")
        gateway.wait_for_status(lambda status: status["router"]["neighbours"] == 2)
        wait_until(lambda: gateway.ask("routes"), lambda text: "10.0.2.0/24" in text)

        wire = e1000e.wires[0]
        frame = with_macs(roce("10.0.0.2", "10.0.1.2", 0x30), twin)
        leaked = with_macs(roce("10.0.0.2", "10.0.2.2", 0x30), twin)
        wire.wants = bth_offset
        wire.send([tagged(leaked, 10), tagged(frame, 10), tagged(frame, 20)])
        assert wire.receive(2) == [tagged(routed(frame, mac_of(0x10), twin), 11),
                                   tagged(routed(frame, mac_of(0x20), twin), 21)]
        assert gateway.status()["dropped"]["no_route"] == 1
    sh(guest, "ip link delete red; ip link delete blue")


def test_the_manual_routes_a_network_between_its_vlans(guest, e1000e):
    write(guest, "/tmp/red.toml", blocks("tenants.md", "Networks", "toml")[0] + """
        [[partition]]
        name = "red"
        network = "red"
        pkey = 0x100
        full = ["red-gpus"]""")
    source, target, control = "10.0.0.2", "10.0.0.130", "/run/red.sock"
    with running(guest, f"rocegate run --no-state --policy /tmp/red.toml --control {control} "
                        f"--forwarding route {e1000e.options}", control) as gateway:
        gateway.wait_for_links()
        left, right = mac_of(0xf0), mac_of(0xf1)
        sh(guest, f"""ip link set rg-left address {left.hex(":")}
            ip link set rg-right address {right.hex(":")}
            {commands("tenants.md", "On a router")[0]}
            ip neighbour add {target} lladdr {mac_of(130).hex(":")} dev right.101""")
        gateway.wait_for_status(lambda status: status["router"]["neighbours"] == 1)
        assert "right" in gateway.ask(f"explain --network red {source} {target}")

        frame = with_macs(roce(source, target, 0x30), left)
        e1000e.wires[1].wants = bth_offset
        e1000e.carry([tagged(frame, 100)], [tagged(routed(frame, mac_of(130), right), 101)])
    sh(guest, "ip link delete red")


def test_rss_spreads_flows_over_two_queues_and_keeps_their_order(virtio):
    flows = [[in_flow(number, psn) for psn in range(6)] for number in range(16)]
    with gateway_on(virtio, "--workers 2") as gateway:
        # A QP is learned first, so that no frame overtakes one that waits for the control core.
        for frames in zip(*flows):
            virtio.wires[0].send(frames)
            assert sorted(virtio.wires[1].receive(len(frames))) == sorted(frames)
        virtio.wires[0].send(frame for frames in zip(*flows) for frame in frames)
        arrived = virtio.wires[1].receive(6 * 16)
        status = gateway.status()
    assert [[frame for frame in arrived if frame in flow] for flow in flows] == flows
    assert [port["capabilities"]["rx_queues"] for port in status["ports"]] == [2, 2]
    assert [worker["received"] > 0 for worker in status["workers"]] == [True, True]


@pytest.mark.long
@pytest.mark.parametrize("model", DEVICES)
def test_a_port_does_what_the_manuals_table_says(model, guest):
    pair = Pair(guest, model)
    longest, sets_link, marks = manual_row(model)
    with gateway_on(pair, "--pfc 3") as gateway:
        gateway.wait_for_links()
        pair.carry([FORBIDDEN, ALLOWED, frame_of(longest)], [ALLOWED, frame_of(longest)])
        assert re.search(rf"^left +net_\w+ +{longest} ", gateway.ask("status"), re.MULTILINE)
        can = gateway.status()["ports"][0]["capabilities"]
    assert (can["sets_link"], can["queue_depth"], can["pfc"]) == (sets_link, marks, False)
    log = gateway.log()
    assert 'port "left" has no PFC that DPDK can set, so --pfc has no effect' in log
    assert 'port "left" cannot set its link down, so link propagation has no effect' in log
    assert ("ECN marking by their depth has no effect" in log) != marks


@pytest.mark.long
def test_a_second_gateway_starts_beside_the_first(virtio, e1000e, hugepages):
    hugepages(512)
    with gateway_on(virtio, "-- -l 0-1"), gateway_on(e1000e, name="second") as second:
        second.wait_for_links()
        virtio.carry([FORBIDDEN, ALLOWED], [ALLOWED])
        e1000e.carry([FORBIDDEN, ALLOWED], [ALLOWED])


@pytest.mark.long
def test_a_link_that_is_down_at_the_start(guest, virtio):
    guest.set_link("virtio-right", up=False)
    try:
        with gateway_on(virtio) as gateway:
            gateway.wait_for('port "right": the link is down')
            gateway.wait_for('port "left" cannot set its link down, so it stays up while "right"')
            virtio.carry([ALLOWED] * 3, [])
            status = gateway.wait_for_status(lambda status: status["dropped"].get("link_down") == 3)
            assert status["forwarded"] == 0
            assert [port["link_up"] for port in status["ports"]] == [True, False]
            guest.set_link("virtio-right", up=True)
            gateway.wait_for('port "right": the link is up')
            virtio.carry([ALLOWED])
    finally:
        guest.set_link("virtio-right", up=True)


@pytest.mark.long
@pytest.mark.parametrize("driver, message", [
    ("e1000e", "is bound to the kernel's driver e1000e, and DPDK needs vfio-pci"),
    ("none", "is bound to no driver, and DPDK needs vfio-pci")])
def test_a_nic_that_is_not_bound_to_vfio(driver, message, guest, e1000e):
    address = e1000e.addresses[0]
    bind(guest, address, driver)
    try:
        finding = failure(guest, e1000e.options, "binding")
        assert finding["message"].endswith(message)
        assert as_logged(finding) in refusal(guest, e1000e.options)
        sh(guest, as_admin(finding["cure"]))
        assert sh(guest, f"readlink /sys/bus/pci/devices/{address}/driver").endswith("/vfio-pci")
    except BaseException:
        bind(guest, address)
        raise


@pytest.mark.long
def test_a_pmd_that_is_not_installed(guest, e1000e):
    # The guest has no network to install it from again, so only its files are taken away.
    folder = sh(guest, "echo /usr/lib/*/dpdk/pmds-*")
    package = sh(guest, f"dpkg -S {folder}/librte_net_e1000.so.*").split(":")[0]
    sh(guest, f"mkdir /root/hidden; mv {folder}/librte_net_e1000.* /root/hidden")
    try:
        finding = failure(guest, e1000e.options, "pmd")
        assert "8086:10d3, for which no DPDK driver (PMD) is installed" in finding["message"]
        assert finding["cure"].startswith(f"sudo apt install {package}")
        assert as_logged(finding) in refusal(guest, e1000e.options)
    finally:
        sh(guest, f"mv /root/hidden/* {folder}; rmdir /root/hidden")


@pytest.mark.long
def test_no_hugepages(guest, virtio, hugepages):
    hugepages(0)
    finding = failure(guest, virtio.options, "hugepages")
    assert re.match("no hugepages are free.*, so the NICs get small pages", finding["message"])
    with gateway_on(virtio) as gateway:
        assert as_logged(finding) in gateway.log()
        virtio.carry([ALLOWED])
    sh(guest, as_admin(finding["cure"]))
    sh(guest, f"rocegate doctor {virtio.options}")


@pytest.mark.long
def test_the_service_starts_by_itself_once_its_permissions_are_cured(guest, service, e1000e):
    group = iommu_group(guest, e1000e.addresses[0])
    options = f"--config {CONFIG} --user rocegate"
    try:
        sh(guest, f"chgrp root /dev/vfio/{group}")
        vfio = failure(guest, options, "permissions")
        assert f"needs /dev/vfio/{group}, which user rocegate may not open" in vfio["message"]
        sh(guest, "systemctl start rocegate", status=1)
        service.wait_for(as_logged(vfio))

        service.edit(CONFIG, '# eal = ["-l", "0-1"]', 'eal = ["--file-prefix", "gateway"]')
        sh(guest, as_admin(vfio["cure"]))
        mount = failure(guest, options, "hugepage_mount")
        assert mount["message"].endswith("user rocegate may not write to /dev/hugepages")
        service.wait_for(as_logged(mount))

        sh(guest, as_admin(mount["cure"]))
        service.wait_for("info: ready")
        service.wait_for_links()
        e1000e.carry([FORBIDDEN, ALLOWED], [ALLOWED])
    finally:
        sh(guest, f"""systemctl stop rocegate; rm -f /dev/hugepages/*; chown root /dev/hugepages
            chown root:rocegate /dev/vfio/{group}""")


def test_the_udev_rule_gives_away_only_nics(guest):
    # q35 has a SATA controller, in a group with two other devices that have no driver here.
    sata = "0000:00:1f.2"
    bind(guest, sata)
    try:
        group = iommu_group(guest, sata)
        owners = dict(line.split(" ", 1) for line in
                      sh(guest, "cd /dev/vfio; stat -c '%n %G %a' [0-9]*").splitlines())
        assert owners.pop(group) == "root 600"
        assert set(owners.values()) == {"rocegate 660"}
    finally:
        bind(guest, sata, "none")


@pytest.mark.long
def test_an_iommu_that_is_off(guests_allowed):
    with open_pci_guest(["virtio"], "intel_iommu=off") as guest:
        install(guest)
        options = Pair(guest, "virtio").options
        report = json.loads(sh(guest, f"rocegate doctor --json {options}", status=1))
        finding = next(each for each in report["findings"] if each["level"] == "failure")
        assert finding["message"].endswith("is in no IOMMU group, because the IOMMU is off")
        assert finding["cure"] == " && ".join(TURN_IOMMU_ON.splitlines())
        assert as_logged(finding) in refusal(guest, options)
