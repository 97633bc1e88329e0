"""What the tests run inside Ray's workers, which get these functions by value."""

import logging
import os
import signal
import sys
import time
from pathlib import Path

import ray

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


def node_here():
    return ray.get_runtime_context().get_node_id()


def note(file, *words):
    with open(file, "a") as stream:
        stream.write(" ".join(map(str, words)) + "\n")


def notes(file):
    return [line.split() for line in Path(file).read_text().splitlines()]


def die_once(marker):
    """Kills the first process to get here, with no chance to clean up."""
    try:
        os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def wait_for_both_nodes(file):
    note(file, node_here())
    deadline = time.monotonic() + 120
    while len({node for (node,) in notes(file)}) < 2 and time.monotonic() < deadline:
        time.sleep(0.05)


def log_compiles(file):
    log = logging.getLogger("weir.ray")
    log.setLevel(logging.INFO)
    log.handlers = [logging.FileHandler(file)]


def compiles(file):
    """For each worker that has set up, how many programs it compiled."""
    return [int(words[1]) for words in notes(file)]
