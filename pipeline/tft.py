"""`shardline transform`: checks, then a tf.Transform job that writes a dataset."""

import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

from shardline import imports, storage, versions, workspace
from shardline.errors import InputError, ShardlineError
from shardline.pipeline import jobs
from shardline.pipeline.runners import Runner, StillRunning
from shardline.versions import Version


def _check_source(source: Version) -> None:
    manifest = source.manifest
    if manifest.layout.kind == "tensors":
        raise InputError(
            f"{source.path} was made by `shardline transform`, and one serving function could not "
            "cover both. Put all the steps in one preprocessing_fn, and run it on the original."
        )
    if None in manifest.layout.shape:
        raise InputError(
            f"The images of {source.path} differ in size, so they cannot be batched. "
            "Build it with --size, and with another --fit than inside."
        )
    if "train" not in manifest.splits or not manifest.splits["train"].count:
        raise InputError(
            f"{source.path} has no train records to analyse (its splits: "
            f"{', '.join(manifest.splits)}). Build it with a source named train=PATH."
        )


def _real(address: str) -> str:
    return storage.join(address if storage.is_remote(address) else os.path.realpath(address), "")


def _previous(root: str, source: Version) -> Version | None:
    """The output's latest version, if we may add to it."""
    real, version = _real(root), _real(source.path)
    if real == _real(storage.parent(source.path)) or real.startswith(version):
        raise InputError(f"The output {root} is the input, or in it. Give another folder.")
    previous = workspace.check_output(root)
    if previous and previous.manifest.layout.kind != "tensors":
        raise InputError(f"The output {root} was made by `shardline build`. Give another folder.")
    return previous


def _read_module(address: str) -> bytes:
    if storage.stat(address) is None:
        raise InputError(f"--module-file {address} is not a file. Check the path.")
    return storage.read(address)


def _import_libraries() -> None:
    if importlib.util.find_spec("tensorflow_transform") is None:
        raise ShardlineError(
            "transform needs tensorflow-transform, which is not installed. It exists for Linux on "
            "x86-64 and macOS on Apple silicon: there, run `pip install tensorflow-transform`."
        )
    imports.beam()
    imports.tensorflow()
    with imports.collector_paused():
        importlib.import_module("shardline.transforms.preprocessing.job")


@contextmanager
def _scratch_elsewhere(root: str, runner: Runner) -> Iterator[str | None]:
    """None where the output's workspace will do. tf.Transform goes through TensorFlow's file
    access, which has no s3://, has its own credentials for gs://, and reads paths as patterns."""
    is_awkward = storage.is_remote(root) or any(sign in root for sign in "*?[\\")
    if runner.is_dry_run or (runner.is_local and is_awkward):
        with tempfile.TemporaryDirectory(prefix="shardline-", ignore_cleanup_errors=True) as folder:
            yield folder
    elif root.startswith("s3://"):
        shared = runner.beam_options.get("temp_location") or "s3://"
        if shared.startswith("s3://"):
            raise InputError(
                "TensorFlow cannot keep its scratch files on s3://. Add --temp_location with a "
                "gs:// address, or a folder that all workers share."
            )
        yield storage.absolute(shared)
    else:
        yield None


def command(
    dataset: str,
    module_file: str,
    output: str,
    json: bool = False,
    workers: int | None = None,
    runner: str | None = None,
    wait: bool = True,
    beam_options: Mapping[str, Any] | None = None,
) -> None:
    chosen = Runner(runner, workers, wait, beam_options or {})
    chosen.check_paths([dataset, output])
    source = versions.find(dataset)
    root, path = storage.absolute(output), storage.absolute(module_file)
    _check_source(source)
    _previous(root, source)
    text = _read_module(path)
    _import_libraries()
    from shardline.transforms import steps
    from shardline.transforms.preprocessing.function import Function
    from shardline.transforms.preprocessing.job import TransformDataset
    from shardline.transforms.preprocessing.shards import Job

    function = Function(path, text)

    def wire(pipeline: Any) -> None:
        previous = _previous(root, source)  # again, now that the output is locked
        base = previous.manifest.version if previous else 0
        space = workspace.Workspace(root, steps.job_id(pipeline), base)
        scratch = storage.join(elsewhere, space.build_id) if elsewhere else space.spool
        pipeline | TransformDataset(Job(source, previous, space, scratch), function)

    # What the user's code prints is no part of the result.
    with _scratch_elsewhere(root, chosen) as elsewhere, redirect_stdout(sys.stderr):
        try:
            outcome = jobs.write_dataset(root, wire, chosen)
        except Exception as error:
            if os.environ.get("SHARDLINE_DEBUG") or isinstance(error, StillRunning):
                raise
            raise function.explained(error) from None
    jobs.show(outcome, root, json)
