"""Reads the streams of the control socket."""

import json
from contextlib import contextmanager


@contextmanager
def following(gateway, command, count, *options):
    """Yields a list, which has the command's items once the block has ended."""
    items = []
    with gateway.connect() as client, client.makefile() as lines:
        request = {"version": 1, "command": command, **dict(zip(options[::2], options[1::2]))}
        client.sendall(json.dumps(request).encode() + b"\n")
        assert json.loads(next(lines))["item"]["event"] == "subscribed"
        yield items
        items.extend(json.loads(next(lines))["item"] for _ in range(count))


def stages_of(frame):
    return {each["stage"]: each["text"] for each in frame["stages"]}
