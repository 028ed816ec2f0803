"""`history` and `rollback`, on a directory and on a real etcd."""

import base64
import json
import os
import pwd
import re
import subprocess
from datetime import datetime, timezone

import pytest

from lab.paths import ROCEGATE, ROOT
from lab.process import Gateway, wait_until
from support.commands import rocegate
from support.members import BASE, IDLE, partitions_of, stored_in


@pytest.fixture(params=["directory", "etcd"])
def stored(request, tmp_path):
    with stored_in(request.param, tmp_path) as made:
        yield made


@pytest.fixture
def in_etcd(tmp_path):
    with stored_in("etcd", tmp_path) as made:
        yield made


def test_each_change_is_recorded_and_can_be_undone(stored):
    long = 'endpoint = [{name = "e", addresses = ["10.0.0.1"], port = "left"}]\r\n#' + "é" * 9000
    stored.add("job", "gpu-1", "gpu-2")
    good = stored.run("tenant", "add", "red", "-", input=long)[0]["revision"]
    stored.remove("job", "gpu-2")
    stored.run("tenant", "remove", "red")
    bad = stored.add("next", "gpu-2")["revision"]
    if stored.etcd:
        stored.etcd.ctl("compact", "--physical", bad)
    with Gateway("--policy", stored.where, *IDLE) as gateway:
        undone = stored.run("rollback", good)[0]["revision"]
        wait_until(lambda: partitions_of(gateway) == {"job"}, "the rollback", 5)
    assert stored.members() == {"job": ["gpu-1", "gpu-2"], "red": ["e"]}
    assert stored.show("red")["text"] == long
    assert stored.run("rollback", good)[0]["result"] == "unchanged"
    rows = stored.run("history")
    assert [row["summary"] for row in rows[:6]] == [
        f"rollback to {good}: job, next, red", "member add next: gpu-2", "tenant remove red",
        "member remove job: gpu-2", "tenant add red", "member add job: gpu-1, gpu-2"]
    assert [rows[n]["revision"] for n in (0, 1, 4)] == [undone, bad, good]
    assert rows[0]["user"] == os.environ.get("SUDO_USER", pwd.getpwuid(os.getuid()).pw_name)
    assert 0 <= (datetime.now(timezone.utc) - datetime.fromisoformat(rows[0]["time"])).seconds < 99
    assert stored.run("rollback", bad, "--dry-run")[0]["changed"] == ["job", "next", "red"]
    assert stored.run("history")[0]["revision"] == undone
    stored.run("rollback", bad)
    assert stored.members() == {"job": ["gpu-1"], "next": ["gpu-2"]}


def test_a_rollback_can_leave_members_and_leaves_bad_parts(stored):
    start = stored.add("ended", "gpu-1")["revision"]
    stored.write_by_hand({"junk": "junk", **({"base": 'other = "forward"'} if stored.etcd else {})})
    stored.run("tenant", "remove", "junk")
    stored.run("tenant", "remove", "base", status=None)
    stored.run("tenant", "add", "mistake", "-", input="endpoint = []")
    stored.remove("ended")
    stored.add("running", "gpu-1")
    assert stored.run("rollback", start, "--keep-members")[0]["changed"] == ["mistake"]
    assert stored.members() == {"running": ["gpu-1"]}


def test_a_rollback_that_cannot_be_right_changes_nothing(stored):
    first = stored.add("job", "gpu-1")["revision"]
    last = stored.remove("job")["revision"]
    stored.write_by_hand({"manual": 'partition = [{name = "manual", full = ["gpu-1"]}]'})
    for revision, cause in [(first, 'part "job" is refused'), (last + 1, "not in the history")]:
        result = rocegate("rollback", stored.where, revision)
        assert result.returncode == 2 and cause in result.stderr
    assert stored.members() == {"manual": ["gpu-1"]}


def test_a_push_is_undone_together_with_many_parts(in_etcd):
    start = in_etcd.run("history")[0]["revision"]
    (in_etcd.folder / "base.toml").write_text(BASE.replace("192.0.2.2", "192.0.2.3"))
    assert rocegate("push", in_etcd.folder / "base.toml", in_etcd.where).returncode == 0
    in_etcd.write_by_hand({f"t{n}": "endpoint = []" for n in range(200)})
    record = {"time": "", "user": "", "summary": "", "before": {f"t{n}": None for n in range(200)}}
    in_etcd.etcd.put_all({"policy/changes/history/many": json.dumps(record)})
    assert len(in_etcd.members()) == 200
    in_etcd.run("rollback", start)
    assert in_etcd.members() == {}
    assert in_etcd.reason("192.0.2.2", "gpu-1") == "no_partition"
    assert "no policy" in rocegate("rollback", in_etcd.where, start - 1).error


@pytest.mark.plain_build
def test_the_history_is_bounded(stored):
    record = json.dumps({"time": "", "user": "", "summary": "old",
                         "before": {"t": base64.b64encode(b"endpoint = []").decode()}})
    if stored.etcd:
        stored.etcd.put_all({f"policy/changes/history/{n}": record for n in range(10_200)})
    else:
        (stored.folder / ".changes/history").mkdir(parents=True)
        for revision in range(1, 10_001):
            (stored.folder / f".changes/history/{revision}").write_text(record)
    stored.add("job", "gpu-1")
    kept = (stored.etcd.ctl("get", "--prefix", "policy/changes/history/", "--keys-only")
            if stored.etcd else " ".join(os.listdir(stored.folder / ".changes/history")))
    assert len(kept.split()) == 10_000
    assert stored.run("history", "--count", 1)[0]["summary"] == "member add job: gpu-1"
    assert "not in the history" in rocegate("rollback", stored.where, 0).error


def test_a_removal_needs_no_record(tmp_path):
    with stored_in("directory", tmp_path) as stored:
        stored.add("job", "gpu-1")
        (stored.folder / ".changes/draft").symlink_to("/dev/full")
        assert "No space left" in rocegate("member", "add", stored.where, "job", "gpu-2").error
        result = rocegate("member", "remove", stored.where, "job")
        assert result.returncode == 0 and "not in the history" in result.stderr
        assert stored.members() == {}


def test_the_manuals_commands_work(tmp_path):
    page = (ROOT / "doc/members.md").read_text()
    (tmp_path / "policy").mkdir()
    (tmp_path / "policy/base.toml").write_text(re.search("```toml\n(.*?)```", page, re.S)[1])
    subprocess.run(["bash", "-ec", re.search("```sh\n(.*?)```", page, re.S)[1]], check=True,
                   cwd=tmp_path, env={"PATH": f"{ROCEGATE.parent}:/bin"}, capture_output=True)
    assert sorted(path.stem for path in tmp_path.glob("policy/*.toml")) == ["base", "job-17", "red"]
