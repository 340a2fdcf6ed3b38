"""Copies of the command's process, for shards of small records.

Those are nearly all Python, so threads would only take turns. The copies are made before the job
has started a thread, and never in a caller's process.
"""

import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from shardline.errors import ShardlineError

Result = TypeVar("Result")

MOST = 8  # the launcher, which pickles their references, could not keep more of them busy
_PR_SET_PDEATHSIG = 1  # from linux/prctl.h


def _follow(launcher: int) -> None:
    """A copy ends when the launcher does, however that ends, and leaves the talking to it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != launcher:
        os._exit(1)


class Forks:
    def __init__(self, count: int) -> None:
        context = multiprocessing.get_context("fork")
        self._pool = ProcessPoolExecutor(min(count, MOST), context, _follow, (os.getpid(),))
        self._pool.submit(int)  # the first task starts them all

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenExecutor:
            raise ShardlineError(
                "A worker process was killed, perhaps for lack of memory. Nothing was committed. "
                "Run it again to resume, with fewer --workers."
            ) from None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


@contextmanager
def started(count: int) -> Iterator[Forks | None]:
    """None where the system refuses, as a container without /dev/shm does. Threads then serve."""
    try:
        forks = Forks(count)
    except OSError:
        yield None
        return
    try:
        yield forks
    finally:
        forks.close()
