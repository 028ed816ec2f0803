"""The plots in the HTML report of flows."""

import re
import struct

import pytest

from support.commands import rocegate
from support.frames import roce, write_pcap
from support.policies import CLIENT, SERVER


def send(psn):
    return roce(CLIENT, SERVER, 5, bytes(1024), psn=1 << 31 | psn)


def answer(psn, syndrome=0x1f):
    return roce(SERVER, CLIENT, 6, struct.pack(">B3x", syndrome), 17, psn=psn)


def plots_of(frames, step, folder):
    """The texts of each plot, by its title."""
    rocegate("flows", write_pcap(folder / "in", frames, step=step), "--html", folder / "out")
    return {title: re.findall(">([^<]*)</text>", svg) for title, svg
            in re.findall('<svg.*?aria-label="(.*?)">(.*?)</svg>', (folder / "out").read_text())}


@pytest.mark.parametrize("step, units", [
    (1, ["µs", "Gbit/s"]), (100, ["ms", "Mbit/s"]), (10**5, ["seconds", "kbit/s"]),
    (10**7, ["minutes", "bit/s"])])
def test_the_units_keep_the_numbers_short(step, units, tmp_path):
    texts = plots_of(map(send, range(500)), step, tmp_path)["All traffic"]
    assert texts[-2:] == units
    assert texts[:-2] and all(re.fullmatch(r"\d{1,4}|\d\.\d", each) for each in texts[:-2])


def test_gaps_that_only_the_capture_has_are_no_loss(tmp_path):
    frames = [frame for psn in range(0, 400, 2) for frame in (send(psn), answer(psn))]
    assert list(plots_of(frames, 2, tmp_path)) == ["All traffic"]


def test_loss_is_counted_in_whole_frames(tmp_path):
    frames = [send(0), answer(0), send(2), answer(1, 0x60), send(1), send(2), answer(2)]
    texts = plots_of(frames, 100, tmp_path)["Loss and NAKs, in each 10 µs"]
    assert texts[:3] == ["0", "1", "0"] and texts[-1] == "frames"
