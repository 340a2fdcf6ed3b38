"""How the workers of a local job share cores and take turns."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardline.transforms import shelf, turns
from shardline.transforms.crew import Crew
from tests.helpers import build, make_folder, shard_bytes

WAIT = 60


def same(chunk):
    return chunk


def test_a_lone_writer_gets_every_core():
    all_at_once = threading.Barrier(3, timeout=WAIT)

    def work(chunk):
        all_at_once.wait()
        return -chunk

    assert list(Crew(3).map(same, work, range(9))) == [-n for n in range(9)]


def test_writers_together_never_use_more_cores_than_there_are():
    crew, busy, seen = Crew(2), set(), []

    def work(chunk):
        busy.add(chunk)
        time.sleep(0.002)
        seen.append(len(busy))
        busy.remove(chunk)
        return chunk

    shards = [range(start, start + 10) for start in range(0, 50, 10)]
    with ThreadPoolExecutor(5) as writers:
        results = list(writers.map(lambda chunks: list(crew.map(same, work, chunks)), shards))
    assert results == list(map(list, shards)) and max(seen) <= 2


def test_a_failure_comes_in_its_place_and_leaves_nothing_running():
    begun, ended, results = [], [], []

    def work(chunk):
        if chunk == 2:
            raise OSError("full")
        begun.append(chunk)
        time.sleep(0.01)
        ended.append(chunk)
        return chunk

    with pytest.raises(OSError, match="full"):
        for result in Crew(2).map(same, work, range(1000)):
            results.append(result)
    assert results == [0, 1] and sorted(begun) == sorted(ended) and len(begun) < 10


@pytest.mark.parametrize("count", [0, 2, 3, 7])
def test_listing_in_turns_gives_everything(count, monkeypatch):
    monkeypatch.setattr(turns, "ITEMS_A_TURN", 3)
    assert list(turns.in_turns(range(count))) == list(range(count))


def test_a_slow_disk_does_not_hold_up_other_listings():
    has_turn, other_is_done = threading.Event(), threading.Event()

    def slow():
        has_turn.set()
        yield other_is_done.wait(WAIT)

    with ThreadPoolExecutor(1) as other:
        listed = other.submit(list, turns.in_turns(slow()))
        assert has_turn.wait(WAIT) and list(turns.in_turns("ab")) == ["a", "b"]
        other_is_done.set()
        assert listed.result() == [True]


def test_a_local_job_takes_back_all_that_it_shelves(tmp_path, monkeypatch):
    shelves, put = set(), shelf.InMemory.put
    monkeypatch.setattr(shelf.InMemory, "put", lambda s, batch: shelves.add(s) or put(s, batch))
    make_folder(tmp_path / "in")
    options = "--split", "train=.5,val=.5", "--stratify", "--dedupe", "--output", tmp_path / "out"
    assert [build(tmp_path / "in", *options)["changed"] for _ in range(2)] == [True, False]
    assert [used._batches for used in shelves] == [{}, {}]


def test_a_local_job_that_is_told_to_repeat_its_bundles_gives_the_same(tmp_path):
    make_folder(tmp_path / "in")
    build(tmp_path / "in", "--output", tmp_path / "once")
    build(tmp_path / "in", "--output", tmp_path / "twice", "--direct_runner_bundle_repeat", 1)
    assert shard_bytes(tmp_path / "twice") == shard_bytes(tmp_path / "once") != {}
