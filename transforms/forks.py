"""Copies of the command's process, for shards of small records.

Those are nearly all Python, so threads would only take turns. The first copy is made before Beam
is loaded, and never in a caller's process. It loads what they all need while the launcher plans,
and then makes the others, which share that memory.
"""

import ctypes
import multiprocessing
import os
import queue
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from shardline.errors import ShardlineError

Result = TypeVar("Result")

MOST = 8  # the launcher, which pickles their references, could not keep more of them busy
_PR_SET_PDEATHSIG = 1  # from linux/prctl.h


def _fork(work: Callable[..., object], *arguments: Any) -> int:
    """A copy ends when its parent does, however that ends, and leaves the talking to it."""
    parent = os.getpid()
    if copy := os.fork():
        return copy
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == parent:
            work(*arguments)
    finally:
        os._exit(1)


def _serve(own: Connection, pipes: Sequence[Connection]) -> None:
    for pipe in pipes:
        if pipe is not own:
            pipe.close()  # or the launcher would not notice the death of that pipe's copy
    while True:
        function, arguments = own.recv()
        try:
            own.send((function(*arguments), None))
        except Exception as error:
            own.send((error, traceback.format_exc()))


def _lead(load: Callable[[], object] | None, pipes: Sequence[Connection]) -> None:
    if load:
        with suppress(Exception):  # a call that needs it fails in the same way, and reports
            load()
    for pipe in pipes[1:]:
        _fork(_serve, pipe, pipes)
    _serve(pipes[0], pipes)


class Forks:
    def __init__(self, count: int, load: Callable[[], object] | None = None) -> None:
        ours, theirs = zip(*(multiprocessing.Pipe() for _ in range(min(count, MOST))), strict=True)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it came ignored, `close` would fail
        self._first = _fork(_lead, load, theirs)
        self._idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        for near, far in zip(ours, theirs, strict=True):
            self._idle.put(near)
            far.close()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Waits for a copy that is free. What the function raises there is raised here."""
        pipe = self._idle.get()
        try:
            pipe.send((function, arguments))
            answer, trace = pipe.recv()
        except (EOFError, OSError):
            raise ShardlineError(
                "A worker process was killed, perhaps for lack of memory. Nothing was committed. "
                "Run it again to resume, with fewer --workers."
            ) from None
        finally:
            self._idle.put(pipe)
        if trace:
            raise answer from ShardlineError(f"In a worker process:\n{trace}")
        return answer

    def close(self) -> None:
        os.kill(self._first, signal.SIGKILL)
        os.waitpid(self._first, 0)
