"""Seeded stories that check where frames go, in every mode, on the real `run`.

ROCEGATE_DELIVERY_STORIES says how many there are, and ROCEGATE_FIRST_STORY the first seed.
"""

import os

import pytest

from support.delivery.story import Story
from support.delivery.testbed import MODES

FIRST = int(os.environ.get("ROCEGATE_FIRST_STORY", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("ROCEGATE_DELIVERY_STORIES", len(MODES))))
if "ROCEGATE_DELIVERY_STORIES" not in os.environ:
    # On a router, these flush a neighbour that is being resolved, use a removed tenant's address,
    # and revoke a host whose route another tenant has taken.
    SEEDS = [*SEEDS, 46, 64, 160]


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: f"{seed}-{MODES[seed % len(MODES)]}")
def test_frames_go_only_where_they_may(seed, namespaces_allowed, tmp_path):
    story = Story(seed, tmp_path)
    try:
        story.play()
    except Exception as error:
        error.add_note(story.checker.report())
        raise
    if story.checker.faults:
        pytest.fail(story.checker.report(), pytrace=False)
