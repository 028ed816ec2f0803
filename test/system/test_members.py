"""`member`, on a directory and on a real etcd."""

import fcntl
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.process import Gateway, wait_until
from support.commands import ask, json_lines, rocegate, rows_of
from support.frames import DREQ, cm_kind, roce
from support.members import BASE, IDLE, STORAGE, partitions_of, stored_in
from support.wires import connect


@pytest.fixture(params=["directory", "etcd"])
def stored(request, tmp_path):
    with stored_in(request.param, tmp_path) as made:
        yield made


def at_once(jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: job(), jobs))


def test_a_part_begins_with_its_first_member_and_ends_with_its_last(stored):
    assert stored.add("job", "gpu-1", "--join", "nvme")["result"] == "added"
    pkey = stored.show("job")["pkey"]
    assert stored.add("job", "gpu-1", "--join", "nvme")["result"] == "unchanged"
    stored.add("job", "pod", "--address", "10.0.0.1", "--port", "right",
               "--mac", "02:00:00:00:00:01")
    assert [stored.reason("gpu-1", each) for each in ("pod", "storage", "gpu-2")] == [
        None, None, "no_partition"]
    assert stored.reason("pod", "storage") == "no_partition"
    stored.add("job", "gpu-1")
    assert stored.reason("gpu-1", "storage") == "no_partition"
    assert stored.remove("job", "gpu-1", "gpu-7")["result"] == "removed"
    assert stored.show("job")["pkey"] == pkey and 0x100 <= pkey <= 0x7000
    assert stored.remove("job", "gpu-1", status=1)["result"] == "absent"
    stored.remove("job", "pod")
    assert stored.members() == {}
    stored.remove("job", "--if-present")


def test_a_refusal_blames_the_newcomer(stored):
    stored.add("zebra", "gpu-1")
    stored.add("zebra", "pod", "--address", "10.0.0.0/24", "--port", "left")
    stored.write_by_hand({"manual": 'endpoint = [{name = "m", addresses = ["10.9.0.1"], '
                                    'port = "left"}]'})
    before = stored.members()
    for arguments, cause in [
            (["gpu-2", "gpu-1"], 'part "zebra" has the lent endpoint "gpu-1"'),
            (["web", "--address", "10.0.0.7", "--port", "left"], 'which part "zebra" has'),
            (["pod", "--address", "10.0.1.7", "--port", "left"], 'has the endpoint "pod"'),
            (["storage"], 'unknown endpoint "storage"'), (["gpu-99"], 'no endpoint "gpu-99"'),
            (["web", "--address", "10.0.1.x"], "is not an IP address")]:
        answer = stored.add("ant", *arguments, status=2)
        assert answer["result"] == "refused"
        assert answer["error"].startswith('part "ant" is refused') and cause in answer["error"]
    assert "one partition" in stored.add("manual", "gpu-3", status=2)["error"]
    assert "one partition" in stored.remove("manual", status=2)["error"]
    assert stored.members() == before


@pytest.mark.parametrize("others", [0, 300])
def test_many_at_once_lose_nothing_and_share_nothing(stored, others):
    """With many other parts, the commands go by the index."""
    stored.write_by_hand({f"t{n}": f"""
        endpoint = [{{name = "e{n}", addresses = ["10.1.{n // 4}.{n % 4 * 64}/26"], port = "left"}}]
        partition = [{{name = "t{n}", pkey = {0x100 + n}, full = ["e{n}"]}}]
        """ for n in range(others)})
    time.sleep(0.1)  # or a directory's index would not count for these
    answers = at_once(
        [lambda n=n: stored.add(f"rival{n}", "gpu-1", status=None) for n in range(6)]
        + [lambda n=n: stored.add(f"twin{n}", f"p{n}", "--address", "10.0.0.1", "--port", "left",
                                  status=None) for n in range(6)]
        + [lambda n=n: stored.add("shared", f"gpu-{n}") for n in range(10, 16)])
    for group in (answers[:6], answers[6:12]):
        assert sorted(each["result"] for each in group) == ["added"] + ["refused"] * 5
    assert stored.members()["shared"] == [f"gpu-{n}" for n in range(10, 16)]
    stored.add("big", *(f"gpu-{n}" for n in range(2, 81) if not 10 <= n < 16))
    if others:
        for clash in (["e7", "--address", "10.2.0.1"], ["x", "--address", "10.1.1.200"]):
            assert 'part "t7"' in stored.add("late", *clash, "--port", "left", status=2)["error"]
    assert len(stored.run("check")[0]["partitions"]) == others + 5


def test_wait_returns_only_when_every_gateway_has_it(stored):
    assert stored.add("early", "gpu-9", "--wait", "--timeout", 0.1,
                      status=1)["result"] == "unconfirmed"
    with (Gateway("--policy", stored.where, "--name", "one", *IDLE) as one,
          Gateway("--policy", stored.where, "--name", "two", *IDLE) as two):
        stored.add("job", "gpu-1", "--wait", "--expect", 2)
        assert partitions_of(one) == partitions_of(two) == {"early", "job"}
        two.child.send_signal(signal.SIGSTOP)
        for _ in "first", "again":
            answer = stored.remove("job", "--if-present", "--wait", "--timeout", 0.3, status=1)
            assert answer["result"] == "unconfirmed"
        two.child.send_signal(signal.SIGCONT)
        stored.remove("job", "--if-present", "--wait")
        assert partitions_of(one) == partitions_of(two) == {"early"}

        answer = stored.add("early", "pod", "--address", "10.0.0.1", "--port", "absent", "--wait",
                            status=2)
        assert answer["result"] == "refused" and stored.members() == {"early": ["gpu-9"]}
        stored.add("early", "gpu-9", "--wait")
        assert one.status()["refused_parts"] == []


def test_a_member_expires_with_nobody_there_to_remove_it(stored, namespace, wires, tmp_path):
    node, log = "192.0.2.101", tmp_path / "audit"
    if stored.etcd:  # which is outside the namespace
        with Gateway("--policy", stored.where, *IDLE) as gateway:
            stored.add("job", "gpu-1", "--ttl", 1.5, "--wait")
            stored.etcd.freeze()
            assert partitions_of(gateway) == {"job"}
            wait_until(lambda: not partitions_of(gateway), "the expiry", 5)
            stored.etcd.thaw()
    else:
        with Gateway("--policy", stored.where, "--port", "left", "--port", "right",
                     "--audit-log", log, prefix=namespace.prefix) as gateway:
            stored.add("job", "gpu-1", "--join", "nvme", "--wait")
            connect(wires, 7, (node, STORAGE))
            stored.add("job", "gpu-1", "--join", "nvme", "--ttl", 0.5)
            assert cm_kind(wires[1].receive(1)[0]) == DREQ
            wires[0].send([roce(node, STORAGE, 7)])
            wait_until(lambda: gateway.status()["dropped"].get("no_partition"), "the drop", 5)
            gateway.stop()
        events = json_lines(log.read_text())
        assert [(each["revision"], each["summary"]) for each in events
                if each["event"] == "policy_reloaded"] == [
            (1, "added job"), (2, "changed job"), (2, "members expired in job")]
        assert [each["tenant"] for each in events if each["event"] == "revoked"] == ["job"]
    stored.add("next", "gpu-1")
    assert stored.members() == {"next": ["gpu-1"]}


def test_a_part_with_settings_of_its_own_outlasts_its_members(stored):
    stored.run("tenant", "add", "paid", "-", input='rate = "10Mbit"')
    stored.add("paid", "gpu-1")
    stored.remove("paid")
    stored.add("paid", "gpu-2", "--ttl", 0.001)
    stored.add("other", "gpu-2")
    stored.add("paid", "gpu-3")
    assert stored.members() == {"other": ["gpu-2"], "paid": ["gpu-3"]}
    assert 'rate = "10Mbit"' in stored.show("paid")["text"]
    assert "cannot name" in rocegate("member", "remove", stored.where, "paid", "",
                                     "--if-present").error


@pytest.mark.plain_build
def test_changes_of_any_size_fit_into_etcds_transactions(tmp_path):
    with stored_in("etcd", tmp_path) as stored:
        stored.write_by_hand({f"t{n}": f"""partition = [{{name = "t{n}", full = ["gpu-{n}"]}}]
                              expires = {{gpu-{n} = 2020-01-01T00:00:00Z}}"""
                              for n in range(1, 71)})
        for size in range(58, 66):
            stored.add("job", *(f"gpu-{n + 1}" for n in range(size)))
            stored.remove("job")
        assert stored.members() == {}


def test_a_refused_member_holds_up_no_other(stored):
    def lent():
        """These nodes are on the other port than the storage, or no frame could pass anyway."""
        return [ask(gateway, "explain", node, "storage").returncode == 0
                for node in ("gpu-1", "gpu-3", "gpu-5")]

    with Gateway("--policy", stored.where, *IDLE) as gateway:
        stored.add("job", "gpu-1", "gpu-3", "gpu-5", "--join", "nvme", "--wait")
        assert lent() == [True] * 3
        stored.add("job", "pod", "--address", "10.0.0.9", "--port", "absent")
        stored.remove("job", "gpu-1")
        stored.add("job", "gpu-3", "--join", "nvme", "--ttl", 0.2)
        stored.add("job", "gpu-5", "--join", "nvme", "--ttl", 999, "--wait", status=2)
        wait_until(lambda: lent() == [False, False, True], "the removal and the expiry", 5)
        assert "gpu-5" in stored.members()["job"]


def test_a_directorys_gateway_misses_no_request(tmp_path):
    with (stored_in("directory", tmp_path) as stored,
          Gateway("--policy", stored.where, *IDLE) as gateway):
        for name in "abc":
            stored.add(name, f"gpu-{ord(name) - 96}", "--wait")
        gateway.child.send_signal(signal.SIGSTOP)
        (stored.folder / "a.toml").unlink()
        stored.remove("a", "--if-present", "--wait", "--timeout", 0.1, status=1)
        shutil.rmtree(stored.folder / ".changes")
        (stored.folder / ".reload").unlink()
        stored.remove("b", "--wait", "--timeout", 0.1, status=1)
        lock = os.open(stored.folder, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        gateway.child.send_signal(signal.SIGCONT)
        gateway.wait_for("could not be read in 5 s")
        os.close(lock)
        wait_until(lambda: partitions_of(gateway) == {"c"}, "the reload", 5)

        (stored.folder / "base.toml").write_text("junk")
        assert "whole policy" in stored.remove("c", "--wait", status=1)["error"]
        (stored.folder / "base.toml").write_text(BASE)
        stored.remove("c", "--wait", "--if-present")


def test_a_gateway_that_is_cut_off_is_missed_beside_one_of_its_name(tmp_path):
    with (stored_in("etcd", tmp_path) as stored, Gateway("--policy", stored.where, *IDLE),
          Gateway("--policy", stored.where, *IDLE) as frozen, ThreadPoolExecutor() as pool):
        stored.add("job", "gpu-1", "--wait", "--expect", 2)
        frozen.child.send_signal(signal.SIGSTOP)
        removal = pool.submit(stored.remove, "job", "--wait", "--timeout", 2, status=1)
        wait_until(lambda: stored.members() == {}, "the removal")
        time.sleep(0.3)
        for key in stored.etcd.ctl("get", "--prefix", "policy/gateways/", "--keys-only").split():
            if b'"part_keys":2' in stored.etcd.ctl("get", key.decode()):
                stored.etcd.ctl("del", key.decode())  # as the end of its lease would
        assert len(stored.run("fleet")[0]["gateways"]) == 1
        assert removal.result()["result"] == "unconfirmed"


@pytest.mark.skipif(os.getuid() != 0, reason="giving a file away needs root")
def test_new_files_are_for_whoever_could_use_the_directory(tmp_path):
    with stored_in("directory", tmp_path) as stored:
        for path, mode in [(stored.folder, 0o775), (stored.folder / "base.toml", 0o664)]:
            os.chown(path, 1234, 5678)
            path.chmod(mode)
        for node in "gpu-1", "gpu-2":
            stored.run("member", "add", "job", node, umask=0o77)
        assert {(each.stat().st_uid, each.stat().st_gid, each.stat().st_mode & 0o777)
                for each in stored.folder.rglob("*")} == {(1234, 5678, 0o775), (1234, 5678, 0o664)}


def test_the_next_job_inherits_no_qp_across_a_restart(stored, tmp_path):
    options = ["--policy", stored.where, "--state", tmp_path / "state", *IDLE]
    for tenant, node in [("first", 1), ("other", 3)]:
        stored.add(tenant, f"gpu-{node}", "--join", "nvme")
    with Gateway(*options) as gateway:
        for node in 1, 3:
            assert ask(gateway, "add-qp", f"192.0.2.10{node}", STORAGE, node + 1).returncode == 0
        gateway.stop()
    stored.remove("first")
    stored.add("second", "gpu-1", "--join", "nvme")
    with Gateway(*options) as gateway:
        assert [row["source_endpoint"] for row in rows_of(gateway, "qps")] == ["gpu-3"]


def test_a_partition_without_a_pkey_gets_one_and_keeps_it(tmp_path):
    def part(name, *others):
        return "".join(f'[[partition]]\r\nname = "{each}"\r\n' for each in (*others, name))

    def keys(rows):
        return {each["name"]: each["pkey"] for each in rows["partitions"]}

    with stored_in("directory", tmp_path, BASE.replace("0x7000", "0x102")) as stored:
        for name in "ab":
            stored.run("tenant", "add", name, "-", input=part(name))
        before = keys(stored.run("check")[0])
        assert stored.run("tenant", "add", "a", "-", input=part("a"))[0]["result"] == "unchanged"
        stored.run("tenant", "add", "a", "-", "--replace", input=part("a", "first"))
        after = keys(stored.run("check")[0])
        assert before.items() < after.items() and len(set(after.values())) == 4
        assert "no free P_Key" in stored.add("c", "gpu-1", status=2)["error"]
        stored.run("tenant", "remove", "b")
        stored.add("c", "gpu-1")
        assert keys(stored.run("check")[0])["c"] == before["b"]
