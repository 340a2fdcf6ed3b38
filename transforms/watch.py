"""The launcher's view of a job whose workers are its own threads: progress, a way to stop,
and what those threads share.

Beam's local runner carries on after a failure and rewraps the exception. A cluster's workers find
no watch and do without one; no result depends on it.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from shardline import workspace
from shardline.transforms.crew import Crew
from shardline.transforms.forks import Forks
from shardline.transforms.shelf import Shelf


class Stopped(Exception):
    """The job has failed elsewhere, or was interrupted."""


class Watch:
    def __init__(
        self,
        is_watched: bool = True,
        crew: Crew | None = None,
        shelf: Shelf | None = None,
        forks: Forks | None = None,
    ) -> None:
        self.crew, self.shelf, self.forks = crew, shelf or Shelf(), forks
        self.total: int | None = None
        self.done = 0
        self.activity = "Listing the sources"  # until the total is known
        self.started = 0.0  # when the total became known
        self.error: BaseException | None = None  # the first
        self._is_watched = is_watched
        self._busy = 0
        self._change = threading.Condition()

    def expect(self, total: int) -> None:
        self.started, self.total = time.monotonic(), total

    def dismiss_forks(self) -> None:
        if self.forks:
            self.forks.close()
            self.forks = None

    def advance(self, count: int) -> None:
        with self._change:
            self.done += count
        if self.error:
            raise Stopped

    def fail(self, error: BaseException) -> None:
        with self._change:
            if self._is_watched:
                self.error = self.error or error

    @contextmanager
    def working(self) -> Iterator[None]:
        with self._change:
            if self.error:
                raise Stopped
            self._busy += 1
        try:
            yield
        except Exception as error:
            self.fail(error)
            raise
        finally:
            with self._change:
                self._busy -= 1
                self._change.notify_all()

    def wait_until_idle(self) -> None:
        with self._change:
            self._change.wait_for(lambda: not self._busy)


_watches: dict[str, Watch] = {}
_NOBODY = Watch(is_watched=False)


def of(job_id: str) -> Watch:
    return _watches.get(job_id, _NOBODY)


@contextmanager
def watching(job_id: str, crew: Crew, shelf: Shelf, forks: Forks | None) -> Iterator[Watch]:
    watch = _watches[job_id] = Watch(crew=crew, shelf=shelf, forks=forks)
    workspace.LAUNCHED.add(job_id)
    try:
        yield watch
    except BaseException as error:
        # The watch stays, so that a thread which has yet to start finds it stopped.
        watch.fail(error)
        watch.wait_until_idle()
        watch.shelf = Shelf()  # frees the references
        raise
    finally:
        watch.dismiss_forks()
    del _watches[job_id]
