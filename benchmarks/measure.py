"""Timing whole processes in turns, and checking what they wrote."""

import io
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from shardline import example, imports, tfrecord

Command = Sequence[object]
PSNR_SAMPLE = 100

# Started by a small process, because a child's peak memory is never less than its parent's.
_TIMER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss, file=open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def shardline(*arguments: object) -> list[object]:
    return [sys.executable, "-m", "shardline", *arguments]


def python(module: str, *arguments: object) -> list[object]:
    return [sys.executable, "-m", f"benchmarks.{module}", *arguments]


@dataclass
class Run:
    seconds: float
    megabytes: float  # at the peak, of its largest process
    output: str


def run(command: Command) -> Run:
    os.sync()  # nobody pays for the writes of the entrant before
    with tempfile.NamedTemporaryFile("r") as report:
        timed = [sys.executable, "-c", _TIMER, report.name, *map(str, command)]
        done = subprocess.run(timed, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(timed[4:])} failed:\n{done.stderr[-2000:]}")
        seconds, kilobytes = map(float, report.read().split())
    return Run(seconds, kilobytes / 1000, done.stdout)


def written(output: Path) -> Iterator[bytes]:
    """Every record below a folder, its checksum checked."""
    for path in sorted(output.rglob("*.tfrecord*")):
        with path.open("rb") as file:
            yield from (payload for _, payload in tfrecord.records(file))


def psnr(output: Path, source: Path, size: int) -> tuple[float, float]:
    """Median and least, against a full decode and tf.image.resize(antialias=True)."""
    tf = imports.tensorflow()
    keys = sorted(str(path.relative_to(source)) for path in source.glob("*/*"))
    wanted, values = {key.encode() for key in keys[: 3 * PSNR_SAMPLE]}, []
    references: dict[bytes, np.ndarray] = {}
    for features in map(example.decode, written(output)):
        if features["key"][0] in wanted:
            data = (source / features["key"][0].decode()).read_bytes().rstrip(b"0123456789")
            if data not in references:
                full = np.array(
                    ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
                )
                references[data] = np.round(tf.image.resize(full, [size, size], antialias=True))
            stored = np.frombuffer(features["image_raw"][0], np.uint8).reshape(size, size, 3)
            error = max(np.mean((stored - references[data]) ** 2), 1e-5)
            values.append(10 * np.log10(255**2 / error))
    return statistics.median(values), min(values)


@dataclass
class Result:
    runs: list[Run] = field(default_factory=list)
    quality: tuple[float, float] | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(run.seconds for run in self.runs)

    @property
    def megabytes(self) -> float:
        return max(run.megabytes for run in self.runs)


def race(
    entrants: dict[str, Command],
    output: Path,
    count: int,
    rounds: int,
    quality: Callable[[Path], tuple[float, float]] | None = None,
    floors: dict[str, Command] | None = None,
) -> dict[str, Result]:
    """Each entrant must write `count` records to `output`, and each floor print that number."""
    floors = floors or {}
    results = {name: Result() for name in entrants | floors}
    for round_number in range(rounds):
        for name, command in floors.items():
            results[name].runs.append(done := run(command))
            if int(done.output) != count:
                raise SystemExit(f"{name} saw {done.output} images, not {count}.")
        for name, command in entrants.items():
            shutil.rmtree(output, ignore_errors=True)
            results[name].runs.append(run(command))
            if round_number == 0:
                if (found := sum(1 for _ in written(output))) != count:
                    raise SystemExit(f"{name} wrote {found} records, not {count}.")
                results[name].quality = quality(output) if quality else None
    show(results)
    return results


def show(results: dict[str, Result]) -> None:
    for name, result in results.items():
        times = sorted(run.seconds for run in result.runs)
        line = f"  {name:<30}{result.seconds:7.2f} s ({times[0]:.2f}-{times[-1]:.2f})"
        quality = "  PSNR {:.1f} dB, least {:.1f}".format(*result.quality) if result.quality else ""
        print(f"{line:<58}{result.megabytes:6.0f} MB{quality}", flush=True)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ratio(what: str, value: float, target: float | None = None, *, at_most: bool = False) -> None:
    verdict = ""
    if target is not None:
        is_met = value <= target if at_most else value >= target
        verdict = (
            f"  ({'at most' if at_most else 'target'} {target:g}: {'met' if is_met else 'MISSED'})"
        )
    print(f"  > {what}: {value:.2f}{verdict}", flush=True)


def compare(results: dict[str, Result], ours: str, targets: dict[str, float | None]) -> None:
    for peer, target in targets.items():
        ratio(
            f"{ours}, times the speed of {peer}",
            results[peer].seconds / results[ours].seconds,
            target,
        )
