"""`shardline build` and `shardline.build`: ReadSources, AssignSplits and WriteDataset in a row."""

import math
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import structs

from shardline import imports, storage
from shardline.errors import InputError
from shardline.machine import cores
from shardline.pipeline import jobs
from shardline.pipeline.runners import Runner
from shardline.recipe import Recipe, parse_size
from shardline.transforms.forks import Forks
from shardline.transforms.settings import Settings
from shardline.transforms.sources.base import Argument, ReadOptions, as_list

if TYPE_CHECKING:
    from shardline.dataset import Dataset

# A worker waits for the store at both ends of a shard, and others use its core meanwhile.
WORKERS_A_CORE_ON_STORES = 3


def _forks(count: int, options: Mapping[str, Any]) -> Forks | None:
    """Started in case the records are small. The plan dismisses them if they are not."""
    size = options.get("size")
    samples = math.prod(parse_size(size)) * (options.get("channels") or 3) if size else 0
    with imports.collector_paused():
        from shardline.transforms import producing, shard_writer  # noqa: F401 (for them to share)
    if count == 1 or samples > producing.SLIGHT_BYTES:
        return None
    load = imports.tensorflow if size and options.get("resizer") != "simd" else None
    try:
        return Forks(count, load)
    except OSError:  # the system refuses, so threads serve
        return None


def _run(
    sources: Argument | Iterable[Argument],
    root: str,
    *,
    split: str | Mapping[str, float] | None = None,
    stratify: bool = False,
    seed: int = 0,
    workers: int | None = None,
    runner: str | None = None,
    wait: bool = True,
    beam_options: Mapping[str, Any] | None = None,
    progress: bool = True,
    **options: Any,
) -> jobs.Outcome | jobs.Pending:
    reading = {name: options.pop(name) for name in ReadOptions.__struct_fields__ if name in options}
    for name in options.keys() - {*Settings.__struct_fields__, *Recipe.__struct_fields__}:
        raise InputError(
            f"build has no option {name!r}. It takes those of `shardline build --help`."
        )
    if reading.get("group_by") and split is None:
        raise InputError("--group-by has nothing to divide. Add --split train=0.8,val=0.2.")
    chosen = Runner(runner, workers, wait, beam_options or {})
    sources = as_list(sources)
    paths = [root, *sources, *as_list(reading.get("image_root", ()))]
    chosen.check_paths(paths)
    has_store = any("://" in str(path) for path in paths)
    if chosen.is_local and has_store:
        chosen = structs.replace(chosen, workers=workers or WORKERS_A_CORE_ON_STORES * cores())
    elif chosen.is_local and imports.only_builds() and sys.platform == "linux":
        chosen = structs.replace(chosen, forks=_forks(min(workers or cores(), cores()), options))
    imports.beam()
    from shardline.transforms import AssignSplits, ReadSources, WriteDataset

    write = WriteDataset(root, seed=seed, **options)
    assign = AssignSplits(split, seed=seed, stratify=stratify, output=root)
    read = ReadSources(sources, output=root, **reading)
    # What has no split is written to train anyway, so a copy of each reference can be spared.
    needs_assigning = split is not None or bool(reading.get("unlabelled"))

    def wire(start: Any) -> Any:
        return (start | read | assign if needs_assigning else start | read) | write

    return jobs.write_dataset(root, wire, chosen, progress)


def build(sources: Argument | Iterable[Argument], output: Argument, **options: Any) -> "Dataset":
    """Builds, refreshes or resumes the dataset at `output`, and opens it.

    `options` are the command's, with _ for -: `size=224, split={"train": 0.8, "val": 0.2}`.
    `beam_options` is a dict of Beam's own, and `progress=False` turns off the progress line.
    """
    from shardline.dataset import Dataset

    if not options.get("wait", True) or (options.get("beam_options") or {}).get("dry_run"):
        raise InputError(
            "build returns the dataset, so its job must run to the end. "
            "For --no-wait and --dry_run, use the command."
        )
    outcome = _run(sources, storage.absolute(output), **options)
    if isinstance(outcome, jobs.Pending):
        raise InputError("These Beam options only describe the job. Use the command for that.")
    return Dataset(outcome.version)


def command(sources: list[str], output: str, json: bool = False, **options: Any) -> None:
    root = storage.absolute(output)
    jobs.show(_run(sources, root, **options), root, json)
