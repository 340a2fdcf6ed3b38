"""Choosing a Beam runner, and running a job on it."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from shardline.errors import InputError, ShardlineError, message_of
from shardline.machine import cores
from shardline.pipeline import beam_flags, local, progress, silence
from shardline.transforms import watch
from shardline.transforms.crew import Crew
from shardline.transforms.forks import Forks
from shardline.transforms.shelf import InMemory, Shelf

if TYPE_CHECKING:
    from shardline.pipeline.clusters import Cluster

Wire = Callable[[Any], object]

_LOCAL_KINDS = ("direct", "fnapi", "local", "switchingdirect", "bundlebaseddirect")


class StillRunning(ShardlineError):
    """The launcher has given up, but the job may go on and commit."""


def kind_of(runner: str) -> str:
    """Beam takes `flink`, `FlinkRunner` and the class's full name alike."""
    return runner.lower().rpartition(".")[2].removesuffix("runner")


def is_local(runner: str | None) -> bool:
    return runner is None or kind_of(runner) in _LOCAL_KINDS


class Runner(Struct, frozen=True):
    name: str | None = None
    workers: int | None = None
    wait: bool = True
    beam_options: Mapping[str, Any] = {}
    forks: Forks | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers is {self.workers}; expected 1 or more.")
        beam_flags.check(self.beam_options)
        cluster = self.cluster()
        if not self.wait and (cluster is None or cluster.ends_with_launcher):
            raise InputError(
                "--no-wait needs a cluster with workers of its own, and this job would end with "
                "the command. Use Dataflow or a Flink cluster, or leave it out."
            )

    @property
    def is_local(self) -> bool:
        return is_local(self.name)

    @property
    def is_dry_run(self) -> bool:
        return bool(self.beam_options.get("dry_run"))

    @property
    def template(self) -> str | None:
        """Where Dataflow's launcher wants the job written, to start it itself."""
        is_dataflow = kind_of(self.name or "") == "dataflow"
        return self.beam_options.get("template_location") if is_dataflow else None

    def local_pipeline(self) -> Any:
        return local.pipeline(self.workers, self.beam_options)

    def cluster(self) -> "Cluster | None":
        if self.name is None or self.is_local:
            return None
        from shardline.pipeline import clusters

        return clusters.choose(self.name, self.beam_options, self.workers)

    def check_paths(self, paths: Iterable[str | os.PathLike[str]]) -> None:
        """Refuses what the workers cannot reach. Each path may start with SPLIT=."""
        if cluster := self.cluster():
            from shardline.transforms.sources.base import named_split

            for path in paths:
                cluster.check_path(named_split(os.fspath(path))[1])


@contextmanager
def _watched(job_id: str, runner: Runner, show_progress: bool) -> Iterator[None]:
    """Workers that are threads of this process report here, and are stopped from here."""
    most = cores() + 1  # the spare one takes the place of whichever is waiting for the GIL
    busy = min(runner.workers or most, most)
    is_repeated = runner.beam_options.get("direct_runner_bundle_repeat")
    shelf = InMemory() if runner.is_local and not is_repeated else Shelf()
    with (
        watch.watching(job_id, Crew(busy), shelf, runner.forks) as watcher,
        progress.shown(watcher, show_progress),
    ):
        try:
            yield
        except Exception:
            if watcher.error:
                raise watcher.error from None
            raise


def _surely(question: Callable[[], bool]) -> bool:
    with suppress(Exception):  # the cluster is out of reach
        return question()
    return False


@contextmanager
def _followed(cluster: "Cluster") -> Iterator[None]:
    """Turns each way in which a job can end badly into one truthful message."""
    from shardline.pipeline.clusters import failures

    goes_on = "may still be running, and then commits when it is done. Look for it there."
    try:
        yield
    except KeyboardInterrupt as stop:
        if not _surely(cluster.cancel):
            raise StillRunning(f"Stopped, but the {cluster.job} {goes_on}") from None
        stop.add_note(f"The {cluster.job} is cancelled.")
        raise
    except Exception as error:
        if not _surely(cluster.is_over):
            raise StillRunning(f"Lost touch with the {cluster.job}. It {goes_on}") from error
        if isinstance(error, ShardlineError):
            raise
        if cluster.result is None:
            reason = " ".join(message_of(error).split())
            raise ShardlineError(f"The {cluster.job} was not submitted. {reason}") from error
        raise failures.explained(str(error), cluster.job) from error


def rehearse(wire: Wire, runner: Runner) -> Any:
    """The job's graph, built and checked but not run."""
    cluster = runner.cluster()
    with (
        silence.beam(),
        cluster.pipeline() if cluster else nullcontext(runner.local_pipeline()) as pipeline,
    ):
        wire(pipeline)
        return cluster.rehearse(pipeline) if cluster else pipeline.to_runner_api()


def run(wire: Wire, runner: Runner, show_progress: bool = True) -> str:
    """Runs the job that `wire(pipeline)` describes, and says where to find it."""
    cluster = runner.cluster()
    with silence.beam():
        from shardline.transforms import steps

        if cluster is None:
            pipeline = runner.local_pipeline()
            wire(pipeline)
            with _watched(steps.job_id(pipeline), runner, show_progress), local.prompt_stages():
                pipeline.run().wait_until_finish()
            return "local job"
        with cluster.pipeline() as pipeline:
            wire(pipeline)
            is_here = cluster.works_in_launcher
            with (
                _watched(steps.job_id(pipeline), runner, show_progress and is_here),
                _followed(cluster),
            ):
                cluster.submit(pipeline)
                if runner.wait and not runner.template:
                    if show_progress and not is_here:
                        print(f"Waiting for the {cluster.job}", file=sys.stderr, flush=True)
                    cluster.wait()
        return cluster.job
