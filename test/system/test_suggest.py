import tomllib

import pytest

from lab.process import Gateway, wait_until
from support.commands import ask, audit, rocegate
from support.frames import (DREP, DREQ, REP, REQ, RTU, bth_offset, cm_frame, cm_kind, corrupt,
                            ethernet, mac_of, read_pcap, roce, tagged, udp, vxlan, with_macs,
                            write_pcap)
from support.policies import CLIENT, RIVAL, SERVER
from support.recordings import PUBLIC, SOFTROCE, needs_public, read_index

STORAGE = SOFTROCE.parent / "storage"


def suggest(capture, folder):
    result = rocegate("suggest", capture)
    assert result.returncode == 0, result.stderr
    path = folder / "suggested.toml"
    path.write_text(result.stdout)
    assert rocegate("check", path).returncode == 0
    return path, tomllib.loads(result.stdout)


def assert_sound_frames_pass(capture, folder):
    path, _ = suggest(capture, folder)
    assert [line["reason"] for line in audit("--policy", path, capture)] == \
        [line["reason"] for line in audit(capture)], capture


@pytest.mark.parametrize("row", read_index(SOFTROCE), ids=lambda row: row["file"])
def test_a_recording_passes_under_its_suggestion(row, tmp_path):
    path, policy = suggest(SOFTROCE / row["file"], tmp_path)
    assert {line["verdict"] for line in audit("--policy", path, SOFTROCE / row["file"])} == \
        {"forward"}
    shook_hands = row["REQ"] != "0" or row["SIDR_REQ"] != "0"
    assert {each["qps"] for each in policy["partition"]} == {"cm" if shook_hands else "learn"}


@needs_public
def test_so_do_the_hardware_captures(tmp_path):
    names = [row["file"] for row in read_index(PUBLIC / "captures") if row["icrc_good"] != "0"]
    assert names
    for name in names:
        assert_sound_frames_pass(PUBLIC / "captures" / name, tmp_path)


def connection(client, server, number, service):
    return [cm_frame(REQ, client, server, number, qpn=number, service=service),
            cm_frame(REP, server, client, number, number, qpn=number),
            cm_frame(RTU, client, server, number, number), roce(client, server, number)]


def test_little_else_passes(tmp_path):
    other, ring = "192.0.2.4", ["10.0.0.1", "10.0.0.2", "10.0.0.3"]
    seen = [*connection(CLIENT, SERVER, 5, 4420), *connection(RIVAL, SERVER, 6, 4420),
            *connection(CLIENT, other, 7, 20049), roce(RIVAL, other, 9, pkey=0x0001),
            *(roce(one, ring[place - 1], 9, bytes(20), 10, tags=[7]) for place,
              one in enumerate(ring))]
    capture = write_pcap(tmp_path / "in", [*seen, corrupt(roce("10.0.0.66", SERVER, 9))])
    path, policy = suggest(capture, tmp_path)
    assert policy["partition"][0] | {"pkey": 0} == {
        "name": f"server-{SERVER}", "pkey": 0, "full": [f"host-{SERVER}"], "qps": "cm",
        "limited": [f"host-{CLIENT}", f"host-{RIVAL}"], "services": [4420]}
    assert [len(each["full"]) for each in policy["partition"]] == [1, 1, 3, 1]
    refused = {
        "limited_pair": roce(CLIENT, RIVAL, 9), "no_partition": roce(SERVER, other, 9),
        "unknown_qp": roce(CLIENT, SERVER, 99), "unknown_source": roce("10.0.0.66", SERVER, 9),
        "denied": cm_frame(REQ, CLIENT, SERVER, 8, qpn=8, service=22)}
    lines = audit("--policy", path, write_pcap(tmp_path / "in", [*seen, *refused.values()]))
    assert [line["reason"] for line in lines] == [None] * len(seen) + list(refused)


def test_other_ip_passes_as_it_was_seen_and_opens_no_rdma(tmp_path):
    seen = [*connection(CLIENT, SERVER, 5, 4420), udp(CLIENT, SERVER, 53), udp(RIVAL, SERVER, 53)]
    path, policy = suggest(write_pcap(tmp_path / "in", seen), tmp_path)
    assert len(policy["partition"]) == 2
    frames = [*seen, udp(SERVER, RIVAL, 53), udp(RIVAL, CLIENT, 53), roce(RIVAL, SERVER, 9),
              cm_frame(REQ, RIVAL, SERVER, 8, qpn=8, service=4420)]
    lines = audit("--policy", path, write_pcap(tmp_path / "in", frames))
    assert [line["reason"] for line in lines] == \
        [None] * (len(seen) + 1) + ["no_partition", "unknown_qp", "denied"]


def drops_under_suggestion(seen, later, folder):
    path, _ = suggest(write_pcap(folder / "seen", seen), folder)
    return [line for line in audit("--policy", path, write_pcap(folder / "later", later))
            if line["reason"]]


@pytest.mark.plain_build
@pytest.mark.parametrize("capture", [
    *(STORAGE / f"{name}.pcap" for name in ("nvme", "nfs", "iser")),
    *(SOFTROCE / f"{name}.pcap" for name in ("rping-v6", "udaddy", "read-bw-cm"))],
    ids=lambda path: path.stem)
def test_the_suggestion_from_any_tail_passes_the_whole(capture, tmp_path):
    frames = read_pcap(capture)
    places = [place for place, frame in enumerate(frames) if bth_offset(frame)]
    messages = [place for place in places if cm_kind(frames[place])]
    for start in {*messages[:5], *messages[-2:], places[len(places) // 2], places[-1]}:
        assert drops_under_suggestion(frames[start:], frames, tmp_path) == [], start
    one_way = [frame for frame in frames if frame[6:12] == frames[places[0]][6:12]]
    assert drops_under_suggestion(one_way, frames, tmp_path) == []


@pytest.mark.parametrize("trace", [
    roce(CLIENT, SERVER, 9), roce(SERVER, CLIENT, 9, bytes(4), 17),
    cm_frame(DREQ, CLIENT, SERVER, 9, 9, qpn=9), cm_frame(DREP, SERVER, CLIENT, 9, 9),
    cm_frame(RTU, SERVER, CLIENT, 9, 9)], ids=["data", "ack", "dreq", "drep", "rtu"])
def test_any_trace_of_an_older_connection_lets_it_connect_again(trace, tmp_path):
    later = [*connection(CLIENT, SERVER, 6, 4420), *connection(SERVER, CLIENT, 7, 988)]
    for seen in ([trace], [trace, *connection(CLIENT, SERVER, 5, 20049)]):
        assert drops_under_suggestion(seen, later, tmp_path) == []
        assert "# services is left open" in (tmp_path / "suggested.toml").read_text()


@pytest.mark.parametrize("port, next_port", [(8009, 4420), (41234, 50001)])
def test_a_port_that_leads_to_another_is_left_open(port, next_port, tmp_path):
    assert drops_under_suggestion(connection(CLIENT, SERVER, 5, port),
                                  connection(CLIENT, SERVER, 6, next_port), tmp_path) == []


def test_operations_macs_vlans_and_the_direction_are_left_open(tmp_path):
    seen = connection(CLIENT, SERVER, 5, 988)
    later = [*seen, roce(SERVER, CLIENT, 5, bytes(16), 12), tagged(seen[3], 7),
             with_macs(seen[3], mac_of(2), mac_of(77)), *connection(SERVER, CLIENT, 6, 988)]
    assert drops_under_suggestion(seen, later, tmp_path) == []
    text = (tmp_path / "suggested.toml").read_text()
    for key in ("allow", "mac", "vlan"):
        text = text.replace(f"# {key} = ", f"{key} = ")
    (tmp_path / "closed.toml").write_text(text)
    lines = audit("--policy", tmp_path / "closed.toml", tmp_path / "later")
    assert [line["reason"] for line in lines[:7]] == \
        [None] * 4 + ["denied", "spoofed_source", "spoofed_source"]


def test_a_host_that_only_received_may_send_either_key(tmp_path):
    later = [roce(SERVER, CLIENT, 9, pkey=key) for key in (0x8005, 0x0005)]
    assert drops_under_suggestion([roce(CLIENT, SERVER, 9, pkey=0x8005)], later, tmp_path) == []


def to_all(frame):
    return with_macs(frame, b"\xff" * 6)


ROUTER = "192.0.2.254"
WITHIN_MEMBERS = [
    udp(RIVAL, SERVER, 53), udp(RIVAL, "224.0.1.129", 319), udp(ROUTER, "192.0.2.253", 3784),
    to_all(udp("0.0.0.0", "255.255.255.255", 67)), udp(ROUTER, "192.0.2.77", 68),
    vxlan(roce("10.0.0.1", "10.0.0.2", 9), 5, "10.9.9.1", "10.9.9.2")]
BEYOND_MEMBERS = {
    "192.0.2.255": to_all(udp(CLIENT, "192.0.2.255", 137)),
    "255.255.255.255": to_all(udp(CLIENT, "255.255.255.255", 9)),
    "0x8906": ethernet(mac_of(2), mac_of(1), kind=0x8906)}


def test_groups_routers_and_tunnels_pass_among_members(tmp_path):
    seen = [*connection(CLIENT, SERVER, 5, 4420), *WITHIN_MEMBERS]
    later = [*seen, udp(ROUTER, "192.0.2.78", 68), udp(RIVAL, CLIENT, 53), udp(RIVAL, CLIENT, 68)]
    drops = drops_under_suggestion(seen, later, tmp_path)
    assert [line["frame"] for line in drops] == [len(later) - 1, len(later)]


def test_a_common_group_does_not_join_its_senders(tmp_path):
    seen = [*connection(CLIENT, SERVER, 5, 4420),
            *(udp(host, "224.0.0.251", 5353) for host in (CLIENT, RIVAL))]
    drops = drops_under_suggestion(seen, [*seen, udp(RIVAL, CLIENT, 22)], tmp_path)
    assert [line["frame"] for line in drops] == [len(seen) + 1]


@pytest.mark.parametrize("servers", [100, 300])
def test_exceptions_stay_within_the_policys_limit(servers, tmp_path):
    hosts = [f"10.0.{number >> 8}.{number & 255}" for number in range(1, servers + 1)]
    seen = [roce(CLIENT, SERVER, 9), *(udp(host, ROUTER, 3784) for host in hosts),
            *(udp(host, CLIENT, 68) for host in hosts)]
    assert drops_under_suggestion(seen, seen, tmp_path) == []
    assert ('other = "forward"' in (tmp_path / "suggested.toml").read_text()) == (servers == 300)


@pytest.mark.parametrize("name", BEYOND_MEMBERS)
def test_what_members_cannot_pass_opens_other_and_is_named(name, tmp_path):
    seen = [roce(CLIENT, SERVER, 9), BEYOND_MEMBERS[name]]
    assert drops_under_suggestion(seen, seen, tmp_path) == []
    assert name in (tmp_path / "suggested.toml").read_text().partition('other = "forward"')[0]
    assert "between all tenants" in rocegate("suggest", write_pcap(tmp_path / "in", seen)).stderr


@pytest.mark.parametrize("mode, text", [("tap", ""), ("pairs", 'mode = "monitor"')])
def test_a_gateway_with_an_empty_policy_suggests_the_same(mode, text, tmp_path):
    frames = [*WITHIN_MEMBERS * 3, *BEYOND_MEMBERS.values(), *read_pcap(SOFTROCE / "rping-v4.pcap")]
    capture = write_pcap(tmp_path / "in", frames)
    (tmp_path / "empty.toml").write_text(text)
    with Gateway("--forwarding", mode, "--flows", "--policy", tmp_path / "empty.toml", "--port",
                 f"net_pcap0,rx_pcap={capture}") as gateway:
        wait_until(lambda: gateway.status()["flows"]["frames"] == 41, "the frames")
        assert ask(gateway, "suggest").output == rocegate("suggest", capture).output


def test_a_capture_without_sound_roce_is_refused(tmp_path):
    result = rocegate("suggest", write_pcap(tmp_path / "in", [corrupt(roce(CLIENT, SERVER, 9))]))
    assert (result.returncode, result.stdout) == (2, "") and "no sound RoCEv2" in result.stderr
