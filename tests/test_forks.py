"""Shards of small records, which the command hands to copies of its process."""
# ruff: noqa: F811

import errno
import functools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from shardline import versions
from shardline.errors import ShardlineError
from shardline.machine import cores
from shardline.pipeline.build import _forks
from shardline.transforms import forks
from tests.helpers import build, make_folder, picture, save, shard_bytes
from tests.refreshing import assert_tidy, launcher, only_message  # noqa: F401

pytestmark = pytest.mark.skipif(sys.platform != "linux" or cores() < 2, reason="nothing is forked")

SHARD_BEGUN = r"^write .*/_work/shards/.*\.tfrecord"


@pytest.fixture
def small(tmp_path):
    """The arguments for 1,000 records of 4x4, in four shards."""
    rows = np.random.default_rng(0).integers(0, 256, (1000, 17), np.uint8)
    rows.tofile(tmp_path / "small.bin")
    layout = "--format", "fixed", "--shape", "4x4x1", "--label-bytes", 1
    return tmp_path / "small.bin", *layout, "--num-shards", 4


def copies_of(process):
    def below(pid):
        found = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [each for child in found for each in (int(child), *below(child))]

    return below(process.pid)


def assert_ended(pids):
    def is_running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False

    deadline = time.monotonic() + 20
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("size", [(), ("--size", 9), ("--size", 9, "--resizer", "simd")])
def test_copies_build_and_refresh_what_threads_do(launcher, tmp_path, size):
    source, ours, theirs = tmp_path / "tiny", tmp_path / "copies", tmp_path / "threads"
    make_folder(source, each=150)
    (source / "cat/broken.png").write_bytes(b"no image")
    save(source / "cat/twin.png", picture(7))
    save(source / "dog/twin.png", picture(7))
    options = "--num-shards", 2, *size
    for version in (1, 2):
        outcome = launcher.run("build", source, "--output", ours, *options, "--json")
        expected = build(source, "--output", theirs, *options)
        assert (outcome.json["version"], outcome.json["rejected"]) == (version, 1)
        for field in ("changes", "warnings", "mean", "std"):
            assert outcome.json[field] == expected[field]
        assert shard_bytes(ours) == shard_bytes(theirs)
        save(source / "cat/cat_0.png", picture(999))
    assert_tidy(ours)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_copies_end_with_the_command_and_free_the_dataset(launcher, small, tmp_path, number):
    command = "build", *small, "--output", tmp_path / "out"
    process = launcher.start(*command, action="pause", pattern=SHARD_BEGUN).paused()
    copies = copies_of(process)
    assert len(copies) == min(cores(), forks.MOST)
    for pid in [*copies * (number == signal.SIGINT), process.pid]:  # Ctrl-C reaches them all
        os.kill(pid, number)
    outcome = process.wait()
    assert outcome.code != 0 and outcome.err.count("shardline:") == (number != signal.SIGKILL)
    assert_ended(copies)
    assert launcher.run(*command).code == 0
    assert_tidy(tmp_path / "out")


def test_a_copy_that_is_killed_fails_the_build(launcher, small, tmp_path):
    command = "build", *small, "--output", tmp_path / "out"
    outcome = launcher.run(*command, action="kill", pattern=SHARD_BEGUN)
    assert outcome.code == 1 and "worker process was killed" in only_message(outcome)
    assert versions.latest(str(tmp_path / "out")) is None


def test_a_copy_s_error_is_the_command_s(launcher, small, tmp_path):
    command = "build", *small, "--output", tmp_path / "out"
    outcome = launcher.run(*command, action="fill", pattern=SHARD_BEGUN)
    assert outcome.code == 1 and "No space left" in only_message(outcome)

    make_folder(tmp_path / "mixed", each=150)
    save(tmp_path / "mixed/dog/wide.png", picture(0, 8, 40))
    outcome = launcher.run("build", tmp_path / "mixed", "--output", tmp_path / "other")
    assert outcome.code == 2 and "--size" in only_message(outcome)


def test_copies_are_dismissed_where_threads_are_sooner_done(launcher, small, tmp_path):
    def has_copies(*arguments, output):
        command = "build", *arguments, "--output", tmp_path / output
        process = launcher.start(*command, action="pause", pattern=SHARD_BEGUN).paused()
        copies = copies_of(process)
        assert process.resume().code == 0
        return bool(copies)

    make_folder(tmp_path / "few", each=3)
    assert not has_copies(tmp_path / "few", output="of-few")
    assert not has_copies(*small, "--size", 4, output="kept")
    assert has_copies(*small, "--size", 3, output="resized")
    with small[0].open("ab") as file:
        file.write(bytes(17))
    assert not has_copies(*small, "--size", 3, output="resized")


@pytest.mark.parametrize("victim", [0, 2])
def test_the_death_of_any_copy_is_noticed(victim):
    copies = forks.Forks(3, load=lambda: 1 / 0)
    pids = [copies.call(os.getpid) for _ in range(3)]
    assert len({os.getpid(), *pids}) == 4
    os.kill(pids[victim], signal.SIGKILL)
    with pytest.raises(ShardlineError, match="was killed"):
        for _ in pids:
            copies.call(os.getpid)
    copies.close()
    assert_ended(pids)


def test_a_parent_that_ignores_its_children_s_ends_is_no_harm(small, tmp_path):
    command = sys.executable, "-m", "shardline", "build", *small, "--output", tmp_path / "out"
    ignore = functools.partial(signal.signal, signal.SIGCHLD, signal.SIG_IGN)
    subprocess.run(list(map(str, command)), preexec_fn=ignore, check=True)


def test_where_processes_cannot_be_had_there_are_none(monkeypatch):
    def refuse():
        raise OSError(errno.EPERM, "no new processes")

    monkeypatch.setattr(os, "fork", refuse)
    assert _forks(2, {}) is None


def test_a_copy_has_no_need_of_beam():
    program = """
import pkgutil, sys
from shardline.transforms import shard_writer, sources
for module in pkgutil.walk_packages(sources.__path__, f"{sources.__name__}."):
    __import__(module.name)
sys.exit("apache_beam" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
