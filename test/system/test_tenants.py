"""A policy in parts, in a directory and in a real etcd."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.etcd import Etcd, spare_address
from lab.paths import ROOT
from lab.process import Gateway, wait_until
from support.commands import ask, json_lines, rocegate
from support.metrics import metrics_of

IDLE = ["--port", "left=net_null0,no-rx=1"]
BASE = """
limits = {max_qps = 1000}
[[endpoint]]
name = "storage"
addresses = ["10.255.0.0/24"]
port = "left"
host = "filer"
[[endpoint]]
name = "leaf"
addresses = ["203.0.113.0/24"]
port = "left"
[[partition]]
name = "nvme"
pkey = 0x10
full = ["storage"]
[[partition]]
name = "admin"
pkey = 0x11
full = ["storage"]
[[grant]]
parts = ["t*"]
addresses = ["10.0.0.0/8", "233.252.0.0/24"]
ports = ["left"]
vlans = ["100-199"]
vnis = ["5000-5999", 7000]
pkeys = ["0x100-0x1ff"]
vteps = ["leaf"]
join = ["nvme"]
"""


def part(number):
    return f"""
        [[network]]
        name = "net{number}"
        vlans = [{100 + number}]
        vnis = [{5000 + number}]
        vteps = ["leaf"]
        [[endpoint]]
        name = "gpus{number}"
        network = "net{number}"
        addresses = ["10.0.0.0/24"]
        port = "left"
        [[endpoint]]
        name = "clients{number}"
        addresses = ["10.{number}.0.0/16"]
        port = ["left"]
        [[partition]]
        name = "training{number}"
        network = "net{number}"
        pkey = {0x100 + number}
        full = ["gpus{number}"]
        [[join]]
        partition = "nvme"
        limited = ["clients{number}"]
        """


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "policy").mkdir()
    (tmp_path / "policy/base.toml").write_text(BASE)
    (tmp_path / "policy/t1.toml").write_text(part(1))
    return tmp_path / "policy"


@pytest.fixture
def etcd(tmp_path, folder):
    with Etcd(tmp_path / "etcd", "--bcrypt-cost", 4) as server:
        server.start()
        assert rocegate("push", folder / "base.toml", server.url).returncode == 0
        yield server


def add(where, name, text, *options):
    return rocegate("tenant", "add", where, name, "-", "--json", *options, input=text)


def tenants(where, *options):
    return [row["tenant"] for row in json_lines(
        rocegate("tenant", "list", where, "--json", *options).output)]


def partitions(gateway):
    return [each["name"] for each in gateway.status()["partitions"]][2:]


def refused(report):
    """Whether each refused part keeps a last good form."""
    return {each["part"]: each["keeps_last_good"] for each in report["refused_parts"]}


def wait_for_result(gateway, result):
    assert result.returncode == 0, result.stderr
    revision = json.loads(result.stdout)["revision"]
    wait_until(lambda: gateway.status()["etcd"]["revision"] == revision, "the revision", 4)


def test_a_directory_is_one_policy(folder):
    def reason(source, destination):
        return json.loads(rocegate("explain", "--policy", folder, source, destination,
                                   "--json").stdout)["reason"]

    (folder / ".t1.toml.swp").write_text("junk")
    with Gateway("--policy", folder, *IDLE) as gateway:
        assert add(folder, "t2", part(2)).returncode == 0
        assert [reason("clients2", "storage"), reason("clients2", "clients1")] == [
            None, "limited_pair"]
        assert json.loads(add(folder, "t2", part(2)).output)["result"] == "unchanged"
        assert add(folder, "t2", part(3)).returncode == 1
        assert add(folder, "t2", part(3), "--replace").returncode == 0
        gateway.ask("reload")
        assert partitions(gateway) == ["training1", "training3"]
        assert [rocegate("tenant", "remove", folder, name).returncode
                for name in ("t1", "t1", "base")] == [0, 1, 1]
        gateway.ask("reload")
        assert (partitions(gateway), tenants(folder)) == (["training3"], ["t2"])


def test_a_refused_part_is_left_out_alone_even_after_a_restart(folder, tmp_path):
    (folder / "t2.toml").write_text(part(2))
    options = "--policy", folder, *IDLE, "--state", tmp_path / "state", "--metrics", 0
    with Gateway(*options) as gateway:
        (folder / "t0.toml").write_text(part(1).replace("training1", "stolen"))
        os.utime(folder / "t0.toml", (0, 0))
        (folder / "t1.toml").write_text("junk")
        os.mkfifo(folder / "t4.toml")
        assert rocegate("tenant", "remove", folder, "t2").returncode == 0
        added = add(folder, "t3", part(3))
        assert added.returncode == 0 and 'warning: part "t1" is refused' in added.stderr
        assert rocegate("check", folder).returncode == 2
        result = ask(gateway, "reload", "--json")
        expected = {"t0": False, "t1": True, "t4": False}
        assert (result.returncode, refused(json.loads(result.stdout))) == (1, expected)
        assert partitions(gateway) == ["training1", "training3"]
        gateway.wait_for("t4.toml: not a regular file")
        assert 'part "t1" is refused, and keeps its last good' in ask(gateway, "status").output
        page = metrics_of(gateway)
        assert re.findall(r'rocegate_part_refused{part="(.*)"} 1', page) == list(expected)
    with Gateway(*options) as gateway:
        assert refused(gateway.status()) == expected
        assert partitions(gateway) == ["training1", "training3"]
    (tmp_path / "state/parts/policy").write_text("damaged")
    assert rocegate("tenant", "remove", folder, "t0").returncode == 0
    with Gateway(*options) as gateway:
        assert refused(gateway.status()) == {"t1": False, "t4": False}
        assert partitions(gateway) == ["training3"]


def test_an_empty_file_replaces_nothing_unless_forced(folder):
    with Gateway("--policy", folder, *IDLE) as gateway:
        assert "give --force" in add(folder, "t1", "\ufeff# gone\r\n", "--replace").error
        assert (folder / "t1.toml").read_text() == part(1)
        assert add(folder, "t1", "", "--replace", "--force").returncode == 0
        assert add(folder, "t2", part(2)).returncode == 0
        assert (refused(gateway.ask("reload")), partitions(gateway)) == ({}, ["training2"])
        (folder / "t2.toml").write_text("")
        assert (ask(gateway, "reload").returncode, partitions(gateway)) == (1, ["training2"])
        assert (ask(gateway, "reload", "--force").returncode, partitions(gateway)) == (0, [])
        (folder / "base.toml").write_text("\n")
        result = ask(gateway, "reload")
        assert result.returncode == 2 and "base.toml is empty" in result.stderr
        assert gateway.ask("reload", force=True)["endpoints"] == 0


def test_a_bridge_refuses_what_is_unbound_and_warnings_are_passed_on(folder):
    options = "--forwarding", "bridge", "--policy", folder, *IDLE
    base = BASE.replace('ports = ["left"]', "") + "".join(
        f'[[endpoint]]\nname = "idle{n}"\naddresses = ["192.0.2.{n}"]\nport = "*"\n'
        for n in range(25))
    (folder / "base.toml").write_text(base)
    unbound = re.sub("port = .*", "", part(1)).replace('limited = ["clients1"]', "limited = []")
    added = add(folder, "t1", unbound, "--replace")
    assert '"clients1" is in no partition' in added.stderr.splitlines()[0]
    assert added.stderr.splitlines()[20].startswith("warning: and 9 more warnings")
    with Gateway(*options) as gateway:
        assert '"idle0" is in no partition' in gateway.log and "more warnings" in gateway.log
        assert 'add the line port = "NAME"' in gateway.status()["refused_parts"][0]["reason"]
        assert '"idle0" is in no partition' in ask(gateway, "reload").stderr
        (folder / "base.toml").write_text(base.replace('port = "*"', "", 1))
        assert ask(gateway, "reload").returncode == 2
    with pytest.raises(ChildProcessError, match='base.toml:[0-9]+: endpoint "idle0" has no port'):
        Gateway(*options)
    with Gateway(*options, "--monitor") as gateway:
        assert "not bound by port" in gateway.log and partitions(gateway) == ["training1"]


@pytest.mark.parametrize("old, new, cause", [
    ("[[network]]", 'other = "drop"\n[[network]]', 'unknown key "other"'),
    ("[102]", "[200]", "does not give it VLAN 200"),
    ("[102]", "[101]", 'part "t1" has VLAN 101 at'),
    ("[5002]", "[6000]", "does not give it VNI 6000"),
    ("258", "0x7fff", "does not give it P_Key 0x7fff"),
    ("258", "257", 'part "t1" has P_Key 0x0101 at'),
    ("10.2.0.0/16", "192.0.2.0/24", "does not give it the address 192.0.2.0/24"),
    ("10.2.0.0/16", "10.1.7.7", 'overlaps 10.1.0.0/16, which part "t1" has'),
    ("10.2.0.0/16", "10.0.0.0/9", 'overlaps 10.1.0.0/16, which part "t1" has'),
    ("10.2.0.0/16", "10.255.0.9", "overlaps 10.255.0.0/24, which the base has"),
    ('port = "left"', 'port = "right"', 'does not give it port "right"'),
    ('port = "left"', "", "must be bound by port"),
    ('port = "left"', 'port = "left"\nhost = "filer"', 'the base has the host "filer"'),
    ('port = "left"', 'port = "left"\nguid = "0x0002c90300001234"', "does not give it the GUID"),
    ('port = "left"', 'port = "left"\nmax_qps = 1001', "above the base's 1000"),
    ('"training2"', '"training1"', 'part "t1" has the partition "training1"'),
    ('"training2"', '"nvme"', 'the base has the partition "nvme"'),
    ('"clients2"\n', '"spare"\nnetwork = "net1"\naddresses = ["10.0.0.9"]\nport = "left"\n'
     '[[endpoint]]\nname = "clients2"\n', 'does not give it the network "net1"'),
    ('full = ["gpus2"]', 'full = ["storage"]', "a part can list only its own"),
    ('full = ["gpus2"]', 'groups = ["239.0.0.1"]', "does not give it the address 239.0.0.1"),
    ('["leaf"]', '["storage"]', 'does not give it the tunnel end "storage"'),
    ('"nvme"', '"admin"', 'does not give it the partition "admin"'),
    ("limited =", "full =", 'unknown key "full"'),
    ('["clients2"]', '["gpus2"]', "no partition spans two networks")])
def test_a_part_that_takes_too_much_is_refused_by_name(old, new, cause, folder):
    result = add(folder, "t2", part(2).replace(old, new, 1))
    assert result.returncode == 2 and cause in result.stderr and '"t2"' in result.stderr
    assert sorted(each.name for each in folder.iterdir()) == ["base.toml", "t1.toml"]


def test_a_part_needs_a_grant_and_a_plain_name(folder):
    assert "no [[grant]] for it" in add(folder, "other", part(2)).error
    for name in ("../t2", "base", "t 2"):
        assert "cannot name a part" in add(folder, name, part(2)).error


def test_the_example_is_valid():
    result = rocegate("check", ROOT / "conf/tenants")
    assert (result.returncode, result.stderr) == (0, "")


def test_gateways_follow_parts_and_start_from_their_cache(etcd, folder, tmp_path):
    options = "--policy", etcd.url, "--state", tmp_path / "state", *IDLE
    with Gateway(*options) as gateway:
        for number in (1, 2, 3):
            wait_for_result(gateway, add(etcd.url, f"t{number}", part(number)))
        wait_for_result(gateway, rocegate("tenant", "remove", etcd.url, "t3", "--json"))
        assert partitions(gateway) == ["training1", "training2"]
        assert rocegate("fleet", etcd.url, "--wait", "--timeout", 20).returncode == 0

        # What other tools write is checked as well, and holds up nobody else.
        etcd.put(b"junk", "policy/parts/t1")
        revision = etcd.put(part(2).encode(), "policy/parts/t0")
        result = rocegate("fleet", etcd.url, "--wait", "--revision", revision, "--timeout", 20)
        assert result.returncode == 1 and 'part "t0" is refused' in result.stdout
        wait_for_result(gateway, add(etcd.url, "t3", part(3)))
        assert rocegate("fleet", etcd.url, "--wait", "--timeout", 20).returncode == 0
        assert partitions(gateway) == ["training1", "training2", "training3"]
        assert refused(gateway.status()) == {"t0": False, "t1": True}
        etcd.ctl("del", "policy/parts/t2")
        wait_until(lambda: refused(gateway.status()) == {"t1": True}, "the waiting part", 4)

        wait_for_result(gateway, rocegate("push", folder / "base.toml", etcd.url, "--json"))
        (folder / "base.toml").write_text(BASE.replace("100-199", "100-101"))
        assert 'part "t0" is refused' in rocegate("push", folder / "base.toml", etcd.url).error
        (folder / "base.toml").write_text(BASE.partition("[[grant]]")[0])
        assert "no [[grant]]" in rocegate("push", folder / "base.toml", etcd.url).error
        gateway.stop()
    for is_away in (False, True):
        if is_away:
            etcd.kill()
        with Gateway(*options) as gateway:
            assert partitions(gateway) == ["training2", "training1", "training3"]


def test_the_released_forms_of_parts_open_whole(etcd, tmp_path):
    """The release 24c9444 wrote these, by push, tenant add and run."""
    data = ROOT / "test/data"
    for key, value in json.loads((data / "fleet/keys-1-parts.json").read_text()).items():
        etcd.put(value.encode(), key)
    (tmp_path / "cached").mkdir()
    (tmp_path / "cached/policy").write_bytes((data / "fleet/cache-1-parts").read_bytes())
    for where in (data / "parts/1", etcd.url):
        assert tenants(where) == ["blue", "empty", "red"]
    for options in ([data / "parts/1"], [etcd.url],
                    [f"etcd://{spare_address()}/policy", "--state", tmp_path / "cached"]):
        with Gateway("--policy", *options, *IDLE) as gateway:
            status = gateway.status()
            assert refused(status) == {}
            assert [(each["name"], each.get("network")) for each in status["partitions"]] == [
                ("nvme", None), ("blue-training", "blue"), ("red-training", "red")]
            for client in ("red-clients", "blue-clients"):
                assert gateway.ask("explain", source=client,
                                   destination="storage")["partition"] == "nvme"


def test_concurrent_writers_lose_nothing_and_share_nothing(etcd):
    # The last eight all want one VLAN.
    texts = [part(n) if n < 8 else part(n).replace(f"[{100 + n}]", "[150]") for n in range(16)]
    with ThreadPoolExecutor(len(texts)) as writers:
        results = list(writers.map(lambda n: add(etcd.url, f"t{n:02}", texts[n]), range(16)))
    added = [f"t{n:02}" for n, result in enumerate(results) if result.returncode == 0]
    assert added[:8] == [f"t{n:02}" for n in range(8)] and len(added) == 9
    assert tenants(etcd.url) == added


def test_logging_in_with_etcds_roles(etcd, tmp_path):
    def login(user):
        (tmp_path / user).write_text(f"\ufeff{user}'s secret\r\n")
        return "--etcd-user", user, "--etcd-password-file", tmp_path / user

    for user, grants in [("root", []),
                         ("gateway", ["read policy", "--prefix read policy/parts/",
                                      "--prefix readwrite policy/gateways/"]),
                         ("provisioner", ["read policy", "--prefix readwrite policy/parts/"])]:
        etcd.ctl("user", "add", f"{user}:{user}'s secret")
        etcd.ctl("role", "add", user)
        etcd.ctl("user", "grant-role", user, user)
        for grant in grants:
            etcd.ctl("role", "grant-permission", user, *grant.split())
    with Gateway("--policy", etcd.url, *login("gateway"), *IDLE) as gateway:
        etcd.ctl("auth", "enable")
        wait_for_result(gateway, add(etcd.url, "t1", part(1), *login("provisioner")))
        assert "give --etcd-user" in add(etcd.url, "t2", part(2)).error
        assert "permission denied" in add(etcd.url, "t2", part(2), *login("gateway")).error
        assert "authentication failed" in add(etcd.url, "t2", part(2), *login("nobody")).error
        etcd.kill()
        etcd.start()  # which forgets the tokens
        wait_for_result(gateway, add(etcd.url, "t2", part(2), *login("provisioner")))
        assert rocegate("fleet", etcd.url, "--wait", "--timeout", 20,
                        *login("root")).returncode == 0
        assert "secret" not in gateway.log
