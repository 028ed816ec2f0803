import json

import pytest

from support.commands import rocegate
from support.recordings import PUBLIC, needs_public, read_index

ENDPOINTS = """partitions_conf = "partitions.conf"
    endpoint = [{name = "a", addresses = ["192.0.2.1"], guid = "0x10"},
                {name = "b", addresses = ["192.0.2.2"], mac = "52:54:00:12:34:56"}]
    """
B = "0x505400fffe123456"


def check(folder, conf, more=""):
    (folder / "partitions.conf").write_bytes(conf.encode())
    (folder / "policy.toml").write_text(ENDPOINTS + more)
    return rocegate("check", "--json", folder / "policy.toml")


def tables(result):
    assert result.returncode == 0, result.stderr
    return {each["name"]: " ".join(key[2:] for key in each["pkeys"])
            for each in json.loads(result.stdout)["endpoints"]}


@pytest.mark.parametrize("conf, a, b", [
    ("", "", ""), ("# nothing\n", "", ""), (";\n", "", ""),
    (f"p=1 : 0x10=full, {B};", "7fff 8001", "7fff 0001"),
    (f"\ufeffp=1 :\r\n 16=both,\r\n\r\n{B}\r\n;\r\n", "7fff 8001 0001", "7fff 0001"),
    ("Default=0xffff,ipoib : ALL=full", "ffff", "ffff"),
    ("Default : 020=f;", "ffff", "7fff"),
    ("p=0x8002, d=f : A; p=2 : 0x10=limi;", "7fff 0002", "7fff 8002"),
    ("p=2 : 0x10=full, ALL_CAS;", "7fff 0002", "7fff 0002"),
    (f"p=2, defmember=full : 0x10=fool; q=2 : {B};", "7fff 0002", "7fff 0002"),
    ("p=2 : 0x10=;", "7fff 8002", "7fff"),
    ("0x5, indx0 : 0x10;", "0005 7fff", "7fff"),
    (f"p : 0x10; q : {B}; p=0 : {B}=full;", "7fff 0001", "7fff 8001 0002"),
    (f"p=3 :\n mgid=ff12::1,sl=1, {B}\n 0x10, SELF=full, ALL_SWITCHES, NONE;", "7fff 0003", "7fff"),
])
def test_tables_come_out_as_with_opensm(conf, a, b, tmp_path):
    assert tables(check(tmp_path, conf)) == {"a": a, "b": b}


@pytest.mark.parametrize("conf, complaint", [
    ("\np=1\n: ALL;", ":2: a rule begins with"), ("p=one : ALL;", ':1: "one" is not a P_Key'),
    ("p=1 : 0;", ':1: "0" is not a port GUID'), ("p=1 : all;", ':1: unknown member keyword "all"'),
    ("p=1 : ALL_HOSTS=full, mgid=ff12::1", ':1: unknown member keyword "ALL_HOSTS"; a member is'),
    ("p=1 : 0x10 0x20;", ':1: "0x10 0x20" is not a port GUID, ALL or SELF; is a comma missing?'),
    ("p=1 mtu=5 : ALL;", ':1: "1 mtu=5" is not a P_Key; is a comma missing?'),
    ("p=1 : 0002:c903:0000:1234", ':1: "0002:c903:0000:1234" is not a port GUID; write it as 0x'),
    ("p=1 : ALL\nq=2, ipoib : ALL;", ':2: "q" is not a port GUID, ALL or SELF; does the rule'),
    ("p=1 : ALL\nq=2 : ALL;", ':2: "q" is not a port GUID'), ("p\0", ": it has NUL bytes")])
def test_a_syntax_error_refuses_the_file(conf, complaint, tmp_path):
    result = check(tmp_path, conf)
    assert result.returncode == 2
    assert "partitions.conf" + complaint in result.stderr


@pytest.mark.parametrize("name", ["partitions.conf", "PARTITIONS.CONF"])
def test_the_file_is_shown_by_itself(name, tmp_path):
    (tmp_path / name).write_text("p=5 : 0x10=full;")
    assert tables(rocegate("check", "--json", tmp_path / name)) == {
        "0x0000000000000010": "7fff 8005"}


def test_doubtful_words_warn(tmp_path):
    result = check(tmp_path, "Default=0x7fff, shiny : ALL=full;\np=1 : 0x10=most, 0x99;")
    warnings = "\n".join(json.loads(result.stdout)["warnings"])
    for text in [':1: unknown flag "shiny"', ':2: unknown membership "most"',
                 ":2: no endpoint has GUID 0x0000000000000099", "lets everyone reach everyone"]:
        assert text in warnings


@pytest.mark.parametrize("conf, keys, warning", [
    ("p=1, mtu=5 defmember=full : 0x10;", "7fff 0001",
     'mtu takes one number, so "mtu=5 defmember=full" is ignored; is a comma missing?'),
    ("p=1, ipoib defmember=full : 0x10;", "7fff 0001", "is ignored; is a comma missing?"),
    ("p=1, ipoib=1 indx0 : 0x10;", "7fff 0001", 'ipoib takes no value, so "1 indx0" is ignored'),
    ("p=1, indx0=false : 0x10;", "0001 7fff", 'indx0 takes no value, so "false" is ignored'),
    ("p=1, defmember : 0x10;", "7fff 0001", "defmember has no value"),
    ("p=1, defmember=full mtu=5 : 0x10;", "7fff 0001", "counts as limited; is a comma missing?"),
    ("p mtu=5 : 0x10;", "7fff 0005", '"p mtu" is read as the partition\'s name'),
    ("p=0010 : 0x10;", "7fff 0008", '"0010" begins with a zero, so it is octal and means 0x8'),
    ("p=1 : 0x10,=full;", "7fff 0001", '"=full" names no port'),
    ("p=1 : SELF, N=2 : SELF;", "7fff", "does the rule before it end with a semicolon?"),
    ("p=1 : mgid=ff12::1, sl=1, 0x10=full;", "7fff", '"0x10=full" is ignored, since only'),
    ("p=1 : mgid=ff12::1 0x10;", "7fff", "mgid takes one address"),
    ("p=1 : 0x10=full, ALL;", "7fff 0001", '"a" changes from full to limited in "p"'),
    ("p=1 : 0x10; p=1 : 0x10=full;", "7fff 8001", '"a" changes from limited to full in "p"'),
    ("p=1 : ALL=full, ALL_CAS;", "7fff 0001", "ALL changes from full to limited"),
    ("p=1 : 0x10; q=0x8001 : SELF;", "7fff 0001", '"q" has the P_Key of "p" at '),
    ("p=1 : " + "SELF, " * 700 + "0x10;", "7fff 0001", "OpenSM would break it after 4094 bytes"),
], ids=lambda value: value[:30])
def test_what_opensm_loses_silently_loads_with_a_warning(conf, keys, warning, tmp_path):
    result = check(tmp_path, conf)
    assert tables(result)["a"] == keys
    assert any("partitions.conf:1: " in each and warning in each
               for each in json.loads(result.stdout)["warnings"]), result.stdout


def test_a_sound_file_has_no_warning(tmp_path):
    result = check(tmp_path, """management=0x7fff, ipoib, mtu = 5, : ALL, SELF=full;
        p=0x0001, indx0, defmember=full : 0x10,
            mgid=ff12::1, sl=1, Q_Key=0xb1b,
            NONE;
        p=1 : 0x10=full;""")
    assert [each for each in json.loads(result.stdout)["warnings"] if ".conf" in each] == []


def test_a_derived_guid_is_warned_of_where_the_file_relies_on_it(tmp_path):
    warnings = check(tmp_path, f"p=1 : 0x10=full,\n{B},\n0x99;").stdout
    assert r'conf:2: endpoint \"b\" is named by a GUID derived from its mac' in warnings
    assert "conf:3: no endpoint has GUID 0x0000000000000099; some GUIDs are derived" in warnings


def test_any_listed_guid_names_its_endpoint(tmp_path):
    (tmp_path / "partitions.conf").write_text("p=1 : 0x1=full; q=2 : 0x2;")
    (tmp_path / "policy.toml").write_text("""partitions_conf = "partitions.conf"
        endpoint = [{name = "a", addresses = ["192.0.2.1"], guid = ["0x1", "0x2"]}]""")
    assert tables(rocegate("check", "--json", tmp_path / "policy.toml")) == {"a": "7fff 8001 0002"}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_in_utf16_is_told_to_use_utf8(encoding, tmp_path):
    for name, text, command in [("p.toml", 'other = "drop"', ["check"]),
                                ("p.conf", "p=1 : ALL;", ["check"]),
                                ("run.toml", "workers = 1", ["run", "--config"])]:
        (tmp_path / name).write_text(text, encoding=encoding)
        result = rocegate(*command, tmp_path / name)
        assert result.returncode == 2
        assert name in result.stderr and "save it as UTF-8" in result.stderr


def test_toml_adds_settings_and_is_not_widened_by_accident(tmp_path):
    result = check(tmp_path, f"unnumbered : ALL; p=5 : {B};", """partition = [
        {name = "one", pkey = 1, full = ["a"]}, {name = "five", pkey = 5, full = ["a"], qps = "cm"},
        {name = "default", pkey = 0x7fff, full = ["a"]}]""")
    assert tables(result) == {"a": "8001 8005 ffff 0002", "b": "0005 0002"}
    assert json.loads(result.stdout)["partitions"][1]["qps"] == "cm"


def test_check_shows_what_would_change(policy, tmp_path):
    old = policy().rename(tmp_path / "old.toml")
    new = policy(client="full", keys='qps = "cm"')
    assert rocegate("check", new, "--against", old).output.splitlines()[3:] == [
        '- partition 0x0010 has "client" as a limited member', "- partition 0x0010 learns QPs",
        '+ partition 0x0010 has "client" as a full member', "+ partition 0x0010 needs handshakes"]


def test_a_very_large_policy_loads(tmp_path):
    (tmp_path / "partitions.conf").write_text("".join(
        f"p{key}={key} : ALL, {key}=full;\n" for key in range(1, 10001)))
    (tmp_path / "policy.toml").write_text('partitions_conf = "partitions.conf"\n' + "".join(
        f'[[endpoint]]\nname = "h{n}"\nguid = "{n:#x}"\n'
        f'addresses = ["2001:db8::{n >> 16}:{n & 0xffff:x}"]\n'
        for n in range(1, 100001)))
    result = rocegate("explain", "--json", "--policy", tmp_path / "policy.toml", "h100000", "h9999")
    assert json.loads(result.stdout)["partition"] == "p9999"


@needs_public
def test_published_files_are_accepted_or_refused_as_by_opensm():
    for row in read_index(PUBLIC / "partitions"):
        accepted = row["opensm_expected (from its source, not run)"] == "accept"
        assert rocegate("check", PUBLIC / "partitions" /
                        row["file"]).returncode == (0 if accepted else 2), row
