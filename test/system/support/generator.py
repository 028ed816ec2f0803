"""The generator on kernel interfaces, and a relay between them that can harm its frames."""

import json
import subprocess
import threading
from contextlib import contextmanager
from select import select

from lab.paths import ROCEGATE
from support.frames import bth_offset, cm_kind

PORTS = ["--port", "left", "--port", "right"]


def gen_in(namespace, *arguments):
    result = subprocess.run([*namespace.prefix, ROCEGATE, "gen", "--json", *map(str, arguments)],
                            capture_output=True, text=True, timeout=120)
    assert result.returncode in (0, 1), result.stderr
    answer = json.loads(result.stdout)
    assert answer["passed"] == (result.returncode == 0)
    return answer


@contextmanager
def relay(wires, harm):
    """`harm(frame, number)` gives what to pass on and what to send back for a client's frame."""
    def work():
        number = 0
        while not done.is_set():
            for near in select([wire.socket for wire in wires], [], [], 0.02)[0]:
                side = [wire.socket for wire in wires].index(near)
                frame = near.recv(65536)
                is_data = bth_offset(frame) and not cm_kind(frame)
                number += bool(is_data)
                onwards, back = harm(frame, number) if is_data else ([frame], [])
                wires[1 - side].send(onwards)
                wires[side].send(back)

    done = threading.Event()
    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
