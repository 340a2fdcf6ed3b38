"""Sources that change under a build, steps that run twice, and damage to the earlier version."""
# ruff: noqa: F811

import contextlib
import itertools
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shardline
from shardline import publishing, versions
from shardline.errors import ShardlineError
from shardline.transforms import commit, shard_writer, watch
from tests.binary_inputs import png, tar_bytes, write
from tests.helpers import build, make_folder, picture, records, run, save, shard_bytes
from tests.refreshing import (  # noqa: F401
    SMALL,
    assert_as_fresh,
    assert_intact,
    assert_tidy,
    calls,
    counts,
    files_of,
    flip,
    only_message,
)

OPTIONS = ("--num-shards", 2, *SMALL)
SHARD = "train-00001-of-00002"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    make_folder(folder / "source")
    build(folder / "source", "--output", folder / "out", *OPTIONS)
    return folder


@pytest.fixture
def output(built, tmp_path):
    return shutil.copytree(built / "out", tmp_path / "out", symlinks=True)


@pytest.fixture
def source(built, tmp_path):
    return shutil.copytree(built / "source", tmp_path / "source")


@pytest.fixture
def refresh(source, output):
    return lambda *options: run("build", source, "--output", output, *OPTIONS, "--json", *options)


@contextlib.contextmanager
def around(module, name, wrapper):
    """`wrapper(real, *arguments)` stands in for a step, as a runner that misbehaves would."""
    real = getattr(module, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, lambda *arguments: wrapper(real, *arguments))
        yield


def after_listing(action):
    pending, lock = [action], threading.Lock()

    def wrapper(real, *arguments):
        with lock:
            while pending:
                pending.pop()()
        return real(*arguments)

    return around(shard_writer, "write_shard", wrapper)


def test_a_file_replaced_in_mid_build_is_stored_whole_and_caught_up_with(source, output, refresh):
    path = save(source / "cat/new.png", picture(1))
    with after_listing(lambda: save(path, picture(2))):
        assert counts(refresh().json) == {"added": 1}
    assert_intact(output)
    save(path, picture(1))
    assert counts(refresh().json) == {"changed": 1}
    assert_as_fresh(output, source, *OPTIONS)


def test_a_folder_that_is_away_in_mid_build_comes_in_when_it_is_back(source, output, refresh):
    make_folder(source, ["eel"], each=1)
    with after_listing(lambda: (source / "eel").rename(source.parent / "away")):
        assert refresh("--max-rejects", 1).json["rejected"] == 1
    (source.parent / "away").rename(source / "eel")
    assert counts(refresh("--max-rejects", 1).json) == {"added": 1}
    assert_as_fresh(output, source, *OPTIONS)


def test_shards_made_while_files_were_away_are_not_resumed_from(source, output, refresh):
    make_folder(source, ["eel"], each=4)
    with after_listing(lambda: (source / "eel").rename(source.parent / "away")):
        assert refresh("--max-rejects", 3).code == 2
    assert list(output.glob("_work/shards/*/*.json"))
    (source.parent / "away").rename(source / "eel")
    assert refresh().json["rejected"] == 0
    assert_as_fresh(output, source, *OPTIONS)


def test_an_archive_replaced_in_mid_build_stops_it(tmp_path):
    def pack(start):
        members = {f"{n % 2}/{n}.png": png(start + n) for n in range(8)}
        return write(tmp_path / "a.tar", tar_bytes(members))

    command = "build", pack(0), "--output", (output := tmp_path / "out"), "--max-rejects", "100%"
    with after_listing(lambda: pack(10)):
        outcome = run(*command)
    assert outcome.code == 1
    assert "a.tar changed while it was being read" in only_message(outcome)
    assert not output.exists()
    assert run(*command).code == 0
    assert_as_fresh(output, command[1])


def test_ctrl_c_in_python_stops_the_writers_before_it_returns(source, output, refresh, request):
    # A shell starts background jobs with the signal ignored.
    before, attempts = signal.signal(signal.SIGINT, signal.default_int_handler), itertools.count()
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def wrapper(real, shard, references, plan, space, progress, crew):
        def interrupted(count):
            if next(attempts) == 0:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            deadline = time.monotonic() + 60
            while not watch.of(space.build_id).error and time.monotonic() < deadline:
                time.sleep(0.01)
            progress(count)

        return real(shard, references, plan, space, interrupted, crew)

    make_folder(source, ["eel"])
    with around(shard_writer, "write_shard", wrapper), pytest.raises(KeyboardInterrupt):
        shardline.build([source], output, size=8, resizer="simd", num_shards=2, workers=2)
    assert_tidy(output)
    assert refresh().json["version"] == 2


def twice_at_once(real, *arguments):
    with ThreadPoolExecutor(2) as pool:
        first, second = [pool.submit(real, *arguments) for _ in range(2)]
    first.result()
    return second.result()


def test_each_shard_written_twice_at_once(source, output, refresh):
    def wrapper(real, *arguments):
        meeting = threading.Barrier(2)  # met in mid-shard, so that neither can find the other's
        return twice_at_once(real, *arguments[:-2], lambda count: meeting.wait(60))

    make_folder(source, ["eel"])
    with around(shard_writer, "write_shard", wrapper):
        assert counts(refresh().json) == {"added": 6}
    assert_as_fresh(output, source, *OPTIONS)


def test_the_commit_run_twice_at_once(source, output, refresh):
    make_folder(source, ["eel"])
    with around(commit, "commit", twice_at_once):
        result = refresh().json
    assert (result["changed"], versions.numbers(str(output))) == (True, [1, 2])
    assert_as_fresh(output, source, *OPTIONS)


def test_an_attempt_that_ends_after_the_commit_leaves_no_trace(source, output, refresh):
    committed, stragglers, late = threading.Event(), [], []

    def wrapper(real, *arguments):
        started = threading.Event()

        def stall(count):
            started.set()
            committed.wait(60)

        stragglers.append(pool.submit(real, *arguments[:-2], stall))
        late.append(lambda: real(*arguments))
        started.wait(60)
        return real(*arguments)

    make_folder(source, ["eel"])
    with ThreadPoolExecutor(2) as pool, around(shard_writer, "write_shard", wrapper):
        outcome = refresh()
        stored = files_of(output)
        committed.set()
    assert outcome.json["version"] == 2
    for attempt in (*(straggler.result for straggler in stragglers), *late):
        with pytest.raises(ShardlineError, match="The build was over"):
            attempt()
    assert files_of(output) == stored
    assert_as_fresh(output, source, *OPTIONS)


def test_a_commit_repeated_after_a_later_build_changes_nothing(source, output, refresh):
    again = []

    def noted(real, *arguments):
        again.append(lambda: real(*arguments))
        return real(*arguments)

    with around(commit, "commit", noted):
        assert not refresh().json["changed"]
        make_folder(source, each=7)
        refresh()
    make_folder(source, each=8)
    refresh()
    stored = files_of(output)
    with pytest.raises(ShardlineError, match="Nothing was committed"):
        again[0]()
    assert again[1]() == str(output / "v000002")
    assert files_of(output) == stored
    assert_tidy(output)


@pytest.mark.parametrize(
    ("name", "harm", "decoded"),
    [
        (f"{SHARD}.tfrecord", flip, "one"),
        (f"{SHARD}.tfrecord", lambda path: os.truncate(path, path.stat().st_size - 1), "one"),
        (f"{SHARD}.tfrecord", os.remove, "shard"),
        (f"ledger/{SHARD}.json", flip, "shard"),
        (f"index/{SHARD}.idx", flip, "none"),
        ("features.json", os.remove, "none"),
    ],
)
def test_damage_is_mended_in_a_new_version(built, output, calls, name, harm, decoded):
    sound, count = shard_bytes(output), versions.find(output).manifest.shards[1].count
    harm(output / "v000001" / name)
    result = build(built / "source", "--output", output, *OPTIONS)
    assert (result["version"], result["changes"]["reasons"]) == (2, ["v000001 is damaged"])
    assert calls()["decoded"] == {"none": 0, "one": 1, "shard": count}[decoded]
    assert shard_bytes(output) == sound
    assert_intact(output)


def test_a_damaged_record_is_not_copied_into_a_shard_that_changes(source, output, refresh):
    for shard in output.glob("v000001/*.tfrecord"):
        flip(shard, 100)
    make_folder(source, ["eel"])
    assert refresh().json["changes"]["reused"] == 10
    assert_as_fresh(output, source, *OPTIONS)


def test_a_shard_restored_from_an_older_version_is_not_copied_on(source, output, refresh):
    save(source / "cat/cat_0.png", picture(1))
    refresh()
    right = records(output)["cat/cat_0.png"]["image"]
    for old in output.glob("v000001/*.tfrecord"):
        (output / "v000002" / old.name).write_bytes(old.read_bytes())
    make_folder(source, ["eel"])
    refresh()
    assert np.array_equal(records(output)["cat/cat_0.png"]["image"], right)


@pytest.mark.parametrize("edit", [lambda text: text[:-9], lambda text: text.replace("cat", "bat")])
def test_nothing_is_built_on_a_damaged_manifest(output, refresh, edit):
    manifest = output / "v000001/manifest.json"
    manifest.write_text(edit(manifest.read_text()))
    before, outcome = files_of(output), refresh()
    assert outcome.code == 1
    assert str(manifest) in only_message(outcome)
    assert files_of(output) == before


def test_a_source_that_has_mostly_vanished(source, output, refresh):
    before = files_of(output)
    for number in range(3):
        (source / f"dog/dog_{number}.png").unlink()
    make_folder(source, ["eel"])  # new files do not make up for lost ones
    outcome = refresh()
    assert outcome.code == 2
    assert "would lose 3 of the 12 records of train" in only_message(outcome)
    assert files_of(output) == before
    assert_tidy(output)
    assert counts(refresh("--allow-shrink").json) == {"added": 6, "removed": 3}


@pytest.mark.parametrize("how", ["emptied", "missing", "spoiled", "thinned, with no ledger"])
def test_other_ways_to_vanish(source, output, refresh, how):
    images = sorted(source.glob("*/*.png"))
    if how == "spoiled":
        for path in images[:6]:
            path.write_bytes(bytes(path.stat().st_size))
    elif how == "missing":
        shutil.rmtree(source)
    else:
        for path in images if how == "emptied" else images[3:9]:
            path.unlink()
        shutil.rmtree(output / "v000001/ledger")
    assert refresh("--max-rejects", "100%").code == 2
    assert versions.numbers(str(output)) == [1]


def test_a_claim_that_is_still_being_written_is_waited_for(tmp_path):
    claim = tmp_path / "v000001" / versions.CLAIM
    claim.parent.mkdir()
    claim.touch()
    threading.Timer(0.1, claim.write_text, ["twin\n"]).start()
    assert publishing._claim(str(tmp_path), "twin", []) == 1
