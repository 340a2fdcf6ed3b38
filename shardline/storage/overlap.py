"""Threads that wait for a disk or a network. They are kept, as starting one costs a read."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

PARALLEL_REQUESTS = 32  # of one call
MOST_THREADS = 256  # of the process


@functools.cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "shardline-storage")


os.register_at_fork(after_in_child=pool.cache_clear)  # a child has none of the threads


def both(first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
    """Of two calls that do not depend on each other."""
    calls: list[Callable[[], Any]] = [first, second]
    one, other = overlapped(lambda call: call(), calls)
    return one, other


def overlapped(request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`request` of each item, in order, with the waits for the disk or network overlapping.

    After a failure no more are begun, and the error of the earliest item is raised.
    """
    wanted = list(items)
    results: list[Any] = [None] * len(wanted)
    errors: dict[int, BaseException] = {}
    places, stop = iter(range(len(wanted))), threading.Event()

    def work() -> None:
        while not stop.is_set() and (at := next(places, None)) is not None:
            try:
                results[at] = request(wanted[at])
            except BaseException as error:
                errors[at] = error
                stop.set()

    helpers = [pool().submit(work) for _ in range(min(len(wanted), PARALLEL_REQUESTS) - 1)]
    try:
        work()  # here too, so that nested calls get on even when the pool is full
    finally:
        stop.set()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[min(errors)]
    return results
