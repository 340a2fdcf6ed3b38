"""Listing files one thread at a time, for as long as that is the quicker way.

A `stat` that the system has cached takes a microsecond and lets go of the GIL. Threads that list at
once pass it to and fro, and two take nearly twice as long as one. On a cold or distant disk a turn
lasts long, and then the others go ahead without one.
"""

import itertools
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

ITEMS_A_TURN = 1000
PATIENCE_SECONDS = 0.05

_turn = threading.Lock()
_begun = 0.0


def _wait_for_turn() -> bool:
    """False if the thread that has it is slow."""
    global _begun
    while not _turn.acquire(timeout=PATIENCE_SECONDS):
        if time.monotonic() - _begun > PATIENCE_SECONDS:
            return False
    _begun = time.monotonic()
    return True


def in_turns(items: Iterable[Item]) -> Iterator[Item]:
    remaining = iter(items)
    while True:
        has_turn = _wait_for_turn()
        try:
            some = list(itertools.islice(remaining, ITEMS_A_TURN))
        finally:
            if has_turn:
                _turn.release()
        yield from some
        if len(some) < ITEMS_A_TURN:
            return
