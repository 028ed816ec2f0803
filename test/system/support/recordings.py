"""The recorded captures, and Wireshark's reading of any capture."""

import csv
import subprocess

import pytest

from lab.paths import ROOT

SOFTROCE = ROOT / "test" / "data" / "softroce"
PUBLIC = ROOT.parent / "shared" / "public"
needs_public = pytest.mark.skipif(not PUBLIC.exists(),
                                  reason="other people's files are not in ../shared/public")


def read_index(folder):
    with open(folder / "index.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert rows
    return rows


def tshark(capture, *fields, options=()):
    command = ["tshark", *options, "-r", capture, "-Tfields", *(f"-e{field}" for field in fields)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.strip(), "tshark has found none of these fields"
    return [line.split("\t") for line in output.splitlines()]
