"""The cores that shard writers share.

Beam deals out shards before any is begun, so some writers finish early, and a small dataset may
have one shard. The chunks of those that remain then take the free cores.
"""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, wait
from typing import TypeVar

from shardline.storage import overlap

Chunk = TypeVar("Chunk")
Fetched = TypeVar("Fetched")
Result = TypeVar("Result")

CHUNKS_A_CORE = 2  # one is read while the other is worked on


class Crew:
    def __init__(self, cores: int = 1) -> None:
        self._cores = cores
        self._free = threading.Semaphore(cores)
        self._writers: set[object] = set()

    def _share(self) -> int:
        """How many chunks one writer may have under way."""
        return max(CHUNKS_A_CORE, CHUNKS_A_CORE * self._cores // len(self._writers))

    def map(
        self,
        fetch: Callable[[Chunk], Fetched],
        work: Callable[[Fetched], Result],
        chunks: Iterable[Chunk],
    ) -> Generator[Result, None, None]:
        """`work(fetch(chunk))` of each chunk, in order. Only `work` needs a core."""
        remaining, stop = iter(chunks), threading.Event()
        under_way: deque[Future[Result]] = deque()

        def task(chunk: Chunk) -> Result:
            fetched = fetch(chunk)
            with self._free:
                if stop.is_set():
                    raise CancelledError
                return work(fetched)

        def fill() -> None:
            for chunk in itertools.islice(remaining, max(0, self._share() - len(under_way))):
                under_way.append(overlap.pool().submit(task, chunk))

        self._writers.add(stop)
        try:
            fill()
            while under_way:
                result = under_way.popleft().result()
                fill()
                yield result
        finally:
            stop.set()
            self._writers.remove(stop)
            wait([future for future in under_way if not future.cancel()])
