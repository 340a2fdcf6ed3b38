"""Shards of small records, which the command hands to copies of its process."""
# ruff: noqa: F811

import errno
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from shardline import versions
from shardline.machine import cores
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
    found = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    assert found
    return list(map(int, found))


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


def test_copies_build_and_refresh_what_threads_do(launcher, tmp_path):
    source, ours, theirs = tmp_path / "tiny", tmp_path / "copies", tmp_path / "threads"
    make_folder(source, each=150)
    (source / "cat/broken.png").write_bytes(b"no image")
    save(source / "cat/twin.png", picture(7))
    save(source / "dog/twin.png", picture(7))
    for version in (1, 2):
        outcome = launcher.run("build", source, "--output", ours, "--num-shards", 2, "--json")
        expected = build(source, "--output", theirs, "--num-shards", 2)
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


def test_where_processes_cannot_be_had_there_are_none(monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSYS, "no semaphores")

    monkeypatch.setattr(forks, "ProcessPoolExecutor", refuse)
    with forks.started(2) as copies:
        assert copies is None
