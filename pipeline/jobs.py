"""What the launcher does around any job that writes a dataset."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import Struct

from shardline import pruning, storage, summary, versions, workspace
from shardline.errors import ShardlineError
from shardline.pipeline import runners
from shardline.pipeline.runners import Runner
from shardline.versions import Version

_STARTED = time.monotonic()


class Outcome(Struct, frozen=True):
    version: Version
    changed: bool  # this job committed it


class Pending(Struct, frozen=True):
    """In place of an outcome, where the job was not run to its end."""

    text: str
    facts: dict[str, Any]


@contextmanager
def _exclusive(root: str, runner: Runner) -> Iterator[None]:
    if storage.is_remote(root):
        yield
        return
    workspace.check_output(root)  # the job checks too, but by then leftovers have been cleared
    with workspace.locked(root):
        if runner.is_local:
            workspace.forget_builds(root)
            pruning.remove_unfinished(root)
        yield


def write_dataset(
    root: str, wire: Callable[[Any], object], runner: Runner, show_progress: bool = True
) -> Outcome | Pending:
    """Runs the job that `wire(pipeline)` describes."""
    runner.check_paths([root])
    if runner.is_dry_run:
        return _dry_run(runners.rehearse(wire, runner))
    job_ids = []

    def wire_and_note(pipeline: Any) -> None:
        from shardline.transforms import steps

        job_ids.append(steps.job_id(pipeline))
        wire(pipeline)

    with _exclusive(root, runner):
        before = set(versions.numbers(root))
        try:
            job = runners.run(wire_and_note, runner, show_progress)
        except runners.StillRunning:
            raise
        except BaseException:
            for job_id in job_ids:
                with suppress(OSError):  # the lease then runs out by itself
                    workspace.Workspace(root, job_id).leave()
            raise
        if runner.template:
            return Pending(f"Wrote the job to {runner.template}.", {"template": runner.template})
        if not runner.wait:
            text = f"Submitted the {job}. It will commit to {root} when it is done."
            return Pending(text, {"submitted": True, "job": job})
        return _outcome(root, job_ids[0], before)


def _dry_run(graph: Any) -> Pending:
    steps = sum(not step.subtransforms for step in graph.components.transforms.values())
    return Pending(
        f"Dry run: the job is valid ({steps} steps, {graph.ByteSize() / 1000:,.0f} kB). "
        "Nothing was submitted or written.",
        {"dry_run": True, "steps": steps, "graph_bytes": graph.ByteSize()},
    )


def _outcome(root: str, job_id: str, before: set[int]) -> Outcome:
    """Read from the dataset, since the workers may be far away."""
    for number in sorted(set(versions.numbers(root)) - before):
        version = versions.read(versions.folder(root, number))
        if version.manifest.build_id == job_id:
            return Outcome(version, changed=True)
    if latest := versions.latest(root):
        return Outcome(latest, changed=False)
    raise ShardlineError(f"The job ended, but {root} has no version. See the runner's logs.")


def show(outcome: Outcome | Pending, root: str, as_json: bool) -> None:
    """Prints a command's result."""
    if isinstance(outcome, Pending):
        facts = {"submitted": False, "output": root, **outcome.facts}
        print(summary.to_json(facts) if as_json else outcome.text)
    elif as_json:
        print(summary.to_json(summary.of_build(outcome.version, outcome.changed)))
    else:
        print(summary.build_text(outcome.version, outcome.changed, time.monotonic() - _STARTED))
