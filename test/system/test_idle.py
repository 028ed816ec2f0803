"""Idle QPs against the reference model. `audit` takes its time from the capture, so none passes."""

import json
import random

import pytest

from support.commands import audit
from support.frames import REP, REQ, RTU, cm_frame, roce, write_pcap
from support.model import Drop, Frame, Model

STEP = 20  # the seconds from one frame to the next
LIMITS = {"idle_seconds": 110, "guid_guard_seconds": 450}
HOSTS = [f"192.0.2.{number}" for number in range(1, 5)]
PARTITIONS = [(1, "learn", [0, 1, 2]), (2, "cm", [0, 1, 3]), (3, "learn", [0, 2, 3])]
POLICY = {"network": [],
          "endpoint": [{"name": address, "addresses": [address]} for address in HOSTS],
          "partition": [{"name": f"p{key}", "pkey": key, "qps": qps, "limited": [],
                         "full": [HOSTS[each] for each in members]}
                        for key, qps, members in PARTITIONS]}


def story(chance, model):
    """Yields each frame with its verdict."""
    for number in range(1, 1000):
        client, qpn = chance.choice(HOSTS[1:]), chance.choice([2, 3])
        forth = Frame(client, HOSTS[0], "", 0, qpn)
        back = Frame(HOSTS[0], client, "", 0, qpn)
        if chance.random() < 0.04:
            ids = 2 * number, 2 * number + 1
            yield cm_frame(REQ, client, HOSTS[0], ids[0], qpn=qpn), None
            model.connect(number, [*map(model.flow_of, (forth, back))], model.request(forth, 0), 0)
            yield cm_frame(REP, HOSTS[0], client, *ids[::-1], qpn=qpn), None
            yield cm_frame(RTU, client, HOSTS[0], *ids), None
            continue
        frame = chance.choice([forth, forth, forth, back])
        frame.key = chance.choice([0xffff, 0xffff, 0x8001, 0x8003])
        try:
            reason = model.data(frame)
        except Drop as drop:
            reason = drop.args[0]
        yield roce(frame.source, frame.destination, qpn, pkey=frame.key), reason


@pytest.mark.parametrize("seed", range(3))
def test_idle_qps_do_as_the_model(seed, tmp_path):
    model, path = Model(POLICY | {"limits": LIMITS}), tmp_path / "policy.toml"
    tables = [("[limits]", LIMITS), *((f"[[{kind}]]", table)
                                      for kind, each in POLICY.items() for table in each)]
    path.write_text("".join(
        f"{head}\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for head, table in tables))
    frames, reasons = [], []
    for frame, reason in story(random.Random(seed), model):
        frames.append(frame)
        reasons.append(reason)
        model.wait(STEP)
    assert {None, "qp_mismatch"} <= set(reasons)
    capture = write_pcap(tmp_path / "story.pcap", frames, step=STEP * 10**6)
    assert [line["reason"] for line in audit("--policy", path, capture)] == reasons


def test_audit_names_the_owner_of_a_guid(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text("""
        endpoint = [{name = "owner", addresses = ["192.0.2.1"], guid = "0x0000ffffc0000202"},
                    {name = "thief", addresses = ["192.0.2.2"]}]
        partition = [{name = "p", pkey = 1, full = ["owner", "thief"]}]""")
    capture = write_pcap(tmp_path / "req.pcap", [cm_frame(REQ, HOSTS[1], HOSTS[0], 1, qpn=2)])
    [line] = audit("--policy", path, capture)
    assert line["reason"] == "cm_invalid"
    assert 'GUID 0x0000ffffc0000202 to endpoint "owner"' in line["detail"]
