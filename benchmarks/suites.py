"""The comparisons that have a target."""

import functools
import json
import re
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import inputs, latency, measure
from benchmarks.measure import Command, Result, compare, python, ratio, shardline

PEERS = {
    "stock Beam": "stock_beam",
    "TFDS": "tfds_builder",
    "tf.data": "tf_data",
    "OpenCV pool": "opencv_pool",
    "Pillow pool": "pillow_pool",
    "NumPy pool": "numpy_pool",
    "pandas loop": "pandas_loop",
}
TF, SIMD = "shardline", "shardline simd"
FLOOR, SIMD_FLOOR = "floor", "floor simd"


@dataclass
class Bench:
    photos: Path
    camera: Path | None
    scratch: Path
    rounds: int

    @property
    def output(self) -> Path:
        return self.scratch / "output"

    def many(self, count: int = 10_000) -> Path:
        return inputs.repeated(self.photos, count, self.scratch)

    def build(self, source: Path, *options: object) -> list[object]:
        return shardline("build", source, "--output", self.output, *options)

    def dataset(self, source: Path, *options: object) -> Path:
        """A fresh one, to read."""
        path = self.scratch / "dataset"
        shutil.rmtree(path, ignore_errors=True)
        measure.run(shardline("build", source, "--output", path, *options))
        return path

    def peers(self, names: list[str], source: Path, *size: int) -> dict[str, Command]:
        return {n: python(f"peers.{PEERS[n]}", source, self.output, *size) for n in names}

    def race(self, entrants: dict[str, Command], count: int) -> dict[str, Result]:
        return measure.race(entrants, self.output, count, self.rounds)

    def photo_race(self, source: Path, count: int, peers: list[str]) -> dict[str, Result]:
        ours = self.build(source, "--size", 224)
        entrants = {TF: ours, SIMD: [*ours, "--resizer", "simd"], **self.peers(peers, source, 224)}
        quality = functools.partial(measure.psnr, source=source, size=224)
        floors = {FLOOR: _floor(source, 224, "tf"), SIMD_FLOOR: _floor(source, 224, "simd")}
        return measure.race(entrants, self.output, count, self.rounds, quality, floors)


def _floor(source: Path, size: int, resizer: str) -> Command:
    return python("floor", source, size, resizer)


def photos(bench: Bench) -> None:
    """10,000 photos to 224x224 raw"""
    peers = ["stock Beam", "TFDS", "tf.data", "OpenCV pool", "Pillow pool"]
    results = bench.photo_race(bench.many(), 10_000, peers)
    compare(results, TF, {"stock Beam": 2, "TFDS": 2, "tf.data": 1.4})
    compare(results, SIMD, {"tf.data": 2.2, "OpenCV pool": 1.3, "Pillow pool": 1.3})
    compare(results, FLOOR, {"TFDS": None, TF: None})
    compare(results, SIMD_FLOOR, dict.fromkeys(["tf.data", "OpenCV pool", "Pillow pool", SIMD]))


def camera(bench: Bench) -> None:
    """1,600 camera photos to 224x224 raw"""
    if bench.camera is None:
        print("  not run: give --camera")
        return
    source = inputs.repeated(bench.camera, 1600, bench.scratch)
    results = bench.photo_race(source, 1600, ["tf.data", "OpenCV pool", "Pillow pool"])
    compare(results, TF, {"OpenCV pool": 1.8})
    compare(results, SIMD, {"OpenCV pool": 2.2, "tf.data": 2, "Pillow pool": 1})
    compare(results, SIMD_FLOOR, dict.fromkeys(["tf.data", "Pillow pool", SIMD]))


def cifar(bench: Bench) -> None:
    """60,000 CIFAR records, kept and then at 28x28"""
    source = inputs.cifar(bench.photos, bench.scratch)
    peers = bench.peers(["tf.data", "TFDS", "NumPy pool"], source)
    results = bench.race({TF: bench.build(source), **peers}, 60_000)
    compare(results, TF, {"tf.data": 2.5, "TFDS": 2.5, "NumPy pool": None})
    small = bench.build(source, "--size", 28)
    entrants = {TF: small, SIMD: [*small, "--resizer", "simd"]}
    entrants |= bench.peers(["tf.data"], source, 28)
    floors = {FLOOR: _floor(source, 28, "tf")}
    results = measure.race(entrants, bench.output, 60_000, bench.rounds, floors=floors)
    compare(results, TF, {"tf.data": 2})
    compare(results, FLOOR, {"tf.data": None, TF: None})
    compare(results, SIMD, {"tf.data": None})


def archives(bench: Bench) -> None:
    """The 10,000 photos as a folder, a deflated zip and a tar"""
    sources = {kind: inputs.archive(bench.many(), kind) for kind in ("zip", "tar")}
    entrants = {"folder": bench.many(), **sources}
    results = bench.race({k: bench.build(s, "--size", 224) for k, s in entrants.items()}, 10_000)
    for kind in sources:
        slower = results[kind].seconds / results["folder"].seconds
        ratio(f"{kind}, times the folder's time", slower, 1.2, at_most=True)


def pixel_csv(bench: Bench) -> None:
    """A CSV of 60,000 rows of 28x28 pixels"""
    source = inputs.pixel_csv(bench.photos, bench.scratch)
    ours = bench.build(source, "--shape", "28x28x1", "--label-column", "label")
    results = bench.race({TF: ours, **bench.peers(["pandas loop"], source)}, 60_000)
    compare(results, TF, {"pandas loop": 2})


def scaling(bench: Bench) -> None:
    """Ten times the photos"""
    sources = {10_000: bench.many(), 100_000: inputs.linked(bench.many(), 100_000)}
    small, large = (
        measure.race(
            {f"{n:,} photos": bench.build(source, "--size", 224)}, bench.output, n, 1
        ).popitem()[1]
        for n, source in sources.items()
    )
    ratio("times the time", large.seconds / small.seconds, 10, at_most=True)
    ratio("times the memory", large.megabytes / small.megabytes, 1.25, at_most=True)
    ratio("GB", large.megabytes / 1000, 1, at_most=True)


def million(bench: Bench) -> None:
    """1,000,000 small records, and a list of 1,000,000 lines"""
    source = inputs.fixed_records(bench.photos, 1_000_000, bench.scratch)
    build = bench.build(source, "--format", "fixed", "--shape", "28x28x1", "--label-bytes", 1)
    measure.race({"1,000,000 records": build}, bench.output, 1_000_000, 1)
    page = bench.scratch / "report.html"
    report = shardline("report", bench.output, "--output", page)
    after = {"again, unchanged": build, "report": report}
    measure.show({name: Result([measure.run(command)]) for name, command in after.items()})
    shutil.rmtree(bench.output)
    tiny = inputs.pngs(bench.photos, 60_000, 32, "RGB", bench.scratch)
    listed = inputs.path_list(inputs.linked(tiny, 1_000_000))
    planned = measure.run(python("planning", listed, bench.output))
    ratio("seconds to plan the list", planned.seconds, 15, at_most=True)
    ratio("GB to plan the list", planned.megabytes / 1000, 1.5, at_most=True)


def _alter_a_hundredth(source: Path) -> None:
    """Each of those files takes the next one's picture."""
    paths = sorted(source.glob("*/*"))[::100]
    contents = [path.read_bytes() for path in paths]
    for path, data in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(data)


def _refresh(bench: Bench, source: Path, target_if_changed: float) -> None:
    build = bench.build(source, "--size", 224, "--json")
    results = {name: Result() for name in ("first build", "unchanged", "1% changed")}
    for _ in range(bench.rounds):
        shutil.rmtree(bench.output, ignore_errors=True)
        for name, result in results.items():
            if name == "1% changed":
                _alter_a_hundredth(source)
            result.runs.append(measure.run(build))
            counts = json.loads(result.runs[-1].output)
            total = counts["splits"]["train"]["count"]
            expected = {"first build": 0, "unchanged": total, "1% changed": total - total // 100}
            if counts["changes"]["reused"] != expected[name]:
                raise SystemExit(f"{name}: {counts['changes']}")
    measure.show(results)
    compare(results, "unchanged", {"first build": 8})
    compare(results, "1% changed", {"first build": target_if_changed})


def refresh(bench: Bench) -> None:
    """Refreshing 10,000 photos, verifying them, and refreshing 1,600 camera photos"""
    _refresh(bench, bench.many(), 2)
    shards = sorted((bench.output / "latest").glob("*.tfrecord"))
    commands = {
        "verify": shardline("verify", bench.output),
        "cat": [shutil.which("sh"), "-c", 'cat "$@" >/dev/null', "sh", *shards],
    }
    measure.show({n: Result([measure.run(c) for _ in range(3)]) for n, c in commands.items()})
    if bench.camera:
        _refresh(bench, inputs.repeated(bench.camera, 1600, bench.scratch), 4)


def reading(bench: Bench) -> None:
    """One shuffled epoch of float32 batches of 128, at 32x32 and then at 224x224"""
    small = inputs.cifar(bench.photos, bench.scratch), (), {"plain": 6, "tuned": 6}
    large = bench.many(), ("--size", 224, "--resizer", "simd"), {"plain": 1.4, "tuned": 1.2}
    for source, options, targets in (small, large):
        dataset = bench.dataset(source, *options)
        results = {name: Result() for name in (TF, *targets)}
        counts = set()
        for _ in range(bench.rounds):
            for name, result in results.items():
                run = measure.run(python("reading", dataset, name))
                epoch = json.loads(run.output)
                counts.add(epoch["records"])
                result.runs.append(measure.Run(epoch["seconds"], run.megabytes, ""))
        if len(counts) > 1:
            raise SystemExit(f"The readers gave different numbers of records: {counts}")
        measure.show(results)
        compare(results, TF, dict(targets))


_STANDARDISE = """
import tensorflow as tf
import tensorflow_transform as tft

def preprocessing_fn(inputs):
    image = tf.cast(inputs["image"], tf.float32)
    channels = [tft.scale_to_z_score(image[..., at]) for at in range(3)]
    return {"image": tf.stack(channels, -1), "label": inputs["label"], "key": inputs["key"]}
"""


def transform(bench: Bench) -> None:
    """Standardising each channel of 60,000 CIFAR records with tf.Transform"""
    dataset = bench.dataset(inputs.cifar(bench.photos, bench.scratch))
    module = bench.scratch / "standardise.py"
    module.write_text(_STANDARDISE)
    entrants = {
        TF: shardline("transform", dataset, "--module-file", module, "--output", bench.output),
        "plain TFT job": python("tft_peer", dataset, module, bench.output),
    }
    compare(bench.race(entrants, 60_000), TF, {"plain TFT job": 1})


def stores(bench: Bench) -> None:
    """The 10,000 photos, with a store that adds 30 ms to each request"""
    trials = [latency.compare(bench.many()) for _ in range(bench.rounds)]
    seconds = {}
    for name in trials[0]:
        if {trial[name]["count"] for trial in trials} != {10_000}:
            raise SystemExit(f"Records are missing: {trials}")
        seconds[name] = statistics.median(trial[name]["seconds"] for trial in trials)
        print(f"  {name:<30}{seconds[name]:7.2f} s")
    for name in (latency.READING, latency.BOTH):
        ratio(f"{name}, share of the local rate", seconds[latency.DISK] / seconds[name], 0.7)
    kept = seconds[latency.PROMPT] / seconds[latency.BOTH]
    ratio(f"{latency.BOTH}, share of its rate with no delay", kept, 0.7)


def gil(bench: Bench) -> None:
    """The share of a photo build that holds the GIL, imports aside, sampled by py-spy"""
    profile = bench.scratch / "profile.txt"

    def samples(options: list[object], *flags: str) -> int:
        shutil.rmtree(bench.output, ignore_errors=True)
        spy = [Path(sys.executable).with_name("py-spy"), "record", "--rate", 200, "--nonblocking"]
        command = [*spy, "--format", "raw", "--output", profile, *flags, "--"]
        build = bench.build(bench.many(), "--size", 224, "--workers", 1, *options)
        subprocess.run(list(map(str, [*command, *build])), capture_output=True)
        # A sample taken without a pause may have any bytes for a name.
        stacks = re.findall(rb"(?m)^(.*) (\d+)$", profile.read_bytes())
        return sum(int(count) for stack, count in stacks if b"importlib" not in stack)

    for name, options in ((TF, []), (SIMD, ["--resizer", "simd"])):
        shares = [100 * samples(options, "--gil") / samples(options) for _ in range(bench.rounds)]
        ratio(f"{name}, percent", statistics.median(shares), 10, at_most=True)
