"""Refresh on an object store, which has no lock, no links and no rename."""
# ruff: noqa: F811

import json
import signal

import pytest

import shardline
from shardline import storage, versions
from tests.faulty_build import Launcher
from tests.helpers import build, make_folder, run
from tests.refreshing import assert_intact, counts, keys_in_diff, only_message
from tests.stores import gcs, serve  # noqa: F401

COPYING = r"^PUT .*/v000002/train.*\.tfrecord"


def test_a_dataset_is_refreshed_verified_mended_and_pruned(gcs, tmp_path):
    make_folder(tmp_path)
    command = tmp_path, "--output", (output := f"{gcs.url}/out")
    build(*command)
    make_folder(tmp_path, ["eel"], each=1)
    assert counts(build(*command)) == {"added": 1}
    assert keys_in_diff(output) == {"added": ["eel/eel_0.png"]}
    assert_intact(output)

    shard = f"{output}/v000002/train-00000-of-00001.tfrecord"
    sound = storage.read(shard)
    storage.write(shard, sound[:100] + bytes([sound[100] ^ 1]) + sound[101:])
    outcome = run("verify", output)
    assert (outcome.code, outcome.out.split()[0]) == (1, shard)
    assert build(*command)["changes"]["reused"] == 12
    assert storage.read(shard.replace("v000002", "v000003")) == sound

    gcs.put("out/v000001/notes.txt")
    assert run("prune", output, "--keep", 1, "--force", "--json").json["kept"] == [3]
    assert [n for n in gcs.names("out") if not n.startswith("v000003/")] == ["v000001/notes.txt"]


@pytest.fixture(scope="module")
def bucket():
    with serve("s3") as made:
        yield made


@pytest.fixture(scope="module")
def launcher(bucket, tmp_path_factory):
    with Launcher(tmp_path_factory.mktemp("processes")) as started:
        yield started


@pytest.fixture
def output(bucket, tmp_path):
    """At version 1, of a source that has grown since."""
    make_folder(tmp_path)
    build(tmp_path, "--output", address := f"{bucket.url}/{tmp_path.name}")
    make_folder(tmp_path, ["eel"], each=1)
    return address


def test_a_shard_is_downloaded_only_if_it_was_replaced(output, tmp_path, monkeypatch):
    build(*(command := (tmp_path, "--output", output)))
    opened, open_read = [], storage.open_read
    monkeypatch.setattr(
        storage, "open_read", lambda at, **k: opened.append(at) or open_read(at, **k)
    )
    shard = f"{output}/v000002/train-00000-of-00001.tfrecord"
    assert not build(*command)["changed"]
    assert shard not in opened
    storage.write(shard, storage.read(shard)[::-1])
    assert build(*command)["changes"]["reasons"] == ["v000002 is damaged"]
    assert shard in opened


def test_a_commit_that_was_killed_is_resumed_and_cleared(launcher, output, tmp_path):
    command = "build", tmp_path, "--output", output
    outcome = launcher.run(*command, action="kill", pattern=r"^PUT .*/manifest\.json")
    assert outcome.code == -signal.SIGKILL
    assert shardline.open(output).version == 1
    assert build(*command[1:])["changes"]["reused"] == 13
    assert storage.names(output) == ["v000001", "v000003"]
    assert_intact(output)


def test_two_builds_at_once_both_stay_whole(launcher, output, tmp_path):
    command = "build", tmp_path, "--output", output, "--json"
    first = launcher.start(*command, action="pause", pattern=COPYING).paused()
    make_folder(tmp_path, ["eel"], each=2)
    assert run(*command).json["version"] == 3
    pruned = run("prune", output, "--keep", 1, "--force", "--json").json
    assert pruned["spared"] == {"1": "a running build reads it"}
    assert json.loads(first.resume().out)["version"] == 2
    assert storage.names(output) == ["v000001", "v000002", "v000003"]
    for number, count in ((2, 13), (3, 14)):
        assert_intact(versions.folder(output, number))
        assert len(shardline.open(output, number)["train"]) == count


def test_of_two_builds_that_give_one_id_to_two_classes_one_fails(launcher, output, tmp_path):
    command = "build", tmp_path, "--output", output
    first = launcher.start(*command, action="pause", pattern=COPYING).paused()
    make_folder(tmp_path, ["ant"], each=1)
    assert build(*command[1:])["classes"] == ["cat", "dog", "ant", "eel"]
    outcome = first.resume()
    assert outcome.code == 1
    assert "with other classes. Nothing was committed" in only_message(outcome)
    assert not build(*command[1:])["changed"]
    assert storage.names(output) == ["v000001", "v000003"]
