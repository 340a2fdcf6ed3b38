"""The commands and the library with a store as source and as output."""
# ruff: noqa: F811

import subprocess
import threading

import numpy as np
import pytest

import shardline
from shardline import storage, versions
from shardline.storage import bucket, connection
from shardline.transforms.sources import detect
from tests.binary_inputs import png, write, zip_bytes
from tests.helpers import COMMAND, build, make_folder, picture, run, save, shard_bytes
from tests.relay import Answer
from tests.stores import KEY, SECRET, TOKEN, s3, store  # noqa: F401

CLASSES = ("café [1]", "dog 100%20*")
SHARDS = "--num-shards", 2


@pytest.fixture
def photos(tmp_path):
    make_folder(tmp_path / "photos", CLASSES, each=3)
    return tmp_path / "photos"


def shards(output):
    version = versions.find(output)
    names = [shard.records_file for shard in version.manifest.shards]
    assert names
    return {name: storage.read(version.file(name)) for name in names}


def on_disk(tmp_path, source, *options):
    build(source, "--output", tmp_path / "reference", *options)
    return shard_bytes(tmp_path / "reference")


def scratch(store):
    return store.names("out/_work")


def test_a_dataset_s_life_in_a_store(store, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(bucket, "PAGE_LENGTH", 2)
    source, out = store.upload(photos, "my photos"), f"{store.url}/out"
    if store.scheme == "s3":  # the other emulator cannot hold such markers
        for marker in ("", f"{CLASSES[0]}/", "empty/"):
            store.put(f"my photos/{marker}")
    first = build(source, "--output", out, *SHARDS)
    assert (first["classes"], first["rejected"]) == (list(CLASSES), 0)
    assert shards(out) == on_disk(tmp_path, photos, *SHARDS)

    store.relay.seen.clear()
    assert not build(source, "--output", out, *SHARDS)["changed"]
    assert not any(seen.reads(".png") for seen in store.relay.seen)

    added = save(photos / CLASSES[0] / "new.png", picture(99))
    store.put(f"my photos/{CLASSES[0]}/new.png", added.read_bytes())
    store.relay.seen.clear()
    assert build(source, "--output", out, *SHARDS)["version"] == 2
    assert sum(seen.reads(".png") for seen in store.relay.seen) == 1
    assert sum(seen.upload.endswith(".tfrecord") for seen in store.relay.seen) == 1
    assert sum(seen.copies and ".tfrecord" in seen.target for seen in store.relay.seen) == 2
    assert shards(out) == on_disk(tmp_path, photos, *SHARDS)

    assert run("inspect", out, "--json").json["splits"]["train"]["count"] == 7
    assert run("prune", out, "--keep", 1, "--force").code == 0
    names = store.names("out")
    assert {name.partition("/")[0] for name in names} == {"v000002"}
    assert run("verify", out).code == 0
    stored = b"".join(storage.read(f"{out}/{name}") for name in names)
    assert not [secret for secret in (KEY, SECRET, TOKEN) if secret.encode() in stored]

    name, data = shards(out).popitem()
    store.put(f"out/v000002/{name}", data[:50] + bytes([data[50] ^ 1]) + data[51:])
    damaged = run("verify", out)
    assert damaged.code == 1 and name in damaged.out + damaged.err


def test_readers_share_their_look_at_a_folder_but_builds_do_not(s3, photos):
    source, options = s3.upload(photos, "in"), detect.read_options()
    s3.relay.seen.clear()
    assert type(detect.detect_all(source, options)[0]).__name__ == "Folder"
    assert sum("delimiter" in seen.query for seen in s3.relay.seen) == 1
    s3.put("in/data_batch_1.bin", a_cifar_file(photos).read_bytes())
    assert type(detect.detect_all(source, options)[0]).__name__ == "CifarFiles"


def test_a_refresh_downloads_no_shard_that_is_as_it_was_committed(store, photos):
    arguments = store.upload(photos, "in"), "--output", f"{store.url}/out", *SHARDS, "--size=8"
    build(*arguments)
    store.relay.seen.clear()
    assert not build(*arguments)["changed"]
    assert not any(seen.reads(".tfrecord") for seen in store.relay.seen)


def test_a_place_in_a_store_that_holds_other_things_is_refused_untouched(s3, photos):
    s3.put("out/notes.txt", b"mine")
    outcome = run("build", photos, "--output", f"{s3.url}/out")
    assert outcome.code == 2 and "not a shardline dataset" in outcome.err
    assert s3.names("out") == ["notes.txt"]


def test_open_and_load(store, tmp_path):
    images = make_folder(tmp_path / "photos")
    shardline.build(tmp_path / "photos", f"{store.url}/out", num_shards=2, progress=False)
    data = shardline.open(f"{store.url}/out")
    record = data["train"][5]
    np.testing.assert_array_equal(record["image"], images[record["key"]])
    loaded = list(data.load("train", batch_size=None, as_dict=True).as_numpy_iterator())
    assert sorted(record["key"].decode() for record in loaded) == sorted(images)
    for record in loaded:
        np.testing.assert_array_equal(record["image"], images[record["key"].decode()])


def a_list(photos):
    lines = [f"{path.relative_to(photos)} {n % 2}\n" for n, path in enumerate(photos.glob("*/*"))]
    return write(photos / "list.txt", "".join(lines).encode())


def a_zip(photos):
    padding = np.random.default_rng(0).bytes(40_000)  # so that it is read in place
    members = {"cat/a.png": png(1), "dog/b.png": png(2) + padding}
    return write(photos / "all.zip", zip_bytes(members))


def a_cifar_file(photos):
    rows = [bytes([n % 10]) + picture(n, 32, 32).tobytes() for n in range(20)]
    return write(photos / "data_batch_1.bin", b"".join(rows))


@pytest.mark.parametrize("make", [a_list, a_zip, a_cifar_file])
def test_other_sources(store, photos, tmp_path, make):
    file = make(photos)
    build(f"{store.upload(photos, 'in')}/{file.name}", "--output", f"{store.url}/out")
    assert shards(f"{store.url}/out") == on_disk(tmp_path, file)
    assert scratch(store) == []


def test_a_build_rides_out_an_unsteady_store(store, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", (0,) * 9)
    source, spoiled = store.upload(photos, "in"), {}
    faults = [Answer(503), "lose answer", "drop", Answer(500)]

    def every_other(seen):
        request = seen.method, seen.target, seen.upload
        spoiled[request] = not spoiled.get(request)
        return spoiled[request]

    store.relay.spoil(lambda seen: seen.upload.endswith(".claim"), "lose answer")
    store.relay.spoil(lambda seen: seen.reads(".png"), *["cut"] * 4)
    store.relay.spoil(every_other, *faults * 500)
    result = build(source, "--output", f"{store.url}/out", *SHARDS)
    assert (result["version"], result["rejected"]) == (1, 0)
    assert shards(f"{store.url}/out") == on_disk(tmp_path, photos, *SHARDS)
    assert scratch(store) == []


@pytest.mark.parametrize("status", [403, 503])
def test_an_image_that_the_store_withholds_fails_the_build(s3, photos, status, monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", (0,))
    source = s3.upload(photos, "in")
    s3.relay.spoil(lambda seen: seen.reads("]_1.png"), *[Answer(status)] * 99)
    outcome = run("build", source, "--output", f"{s3.url}/out", "--max-rejects", "50%")
    assert outcome.code == 1 and f"{source}/{CLASSES[0]}/{CLASSES[0]}_1.png" in outcome.err
    assert versions.latest(f"{s3.url}/out") is None


def test_a_build_killed_in_its_commit_is_resumed(s3, photos, tmp_path):
    arguments = s3.upload(photos, "in"), "--output", f"{s3.url}/out", "--num-shards=2"

    def kill(seen):
        process.kill()
        return "drop"

    s3.relay.spoil(lambda seen: seen.upload.endswith("manifest.json"), kill)
    process = subprocess.Popen([*COMMAND, "build", *arguments])
    assert process.wait(200) == -9 and versions.latest(f"{s3.url}/out") is None
    s3.relay.seen.clear()
    assert build(*arguments)["changed"]
    assert not any(seen.upload.endswith(".tfrecord") for seen in s3.relay.seen)
    assert shards(f"{s3.url}/out") == on_disk(tmp_path, photos, *SHARDS)


def test_two_builds_racing_for_a_version_both_stay_whole(store, photos, tmp_path):
    make_folder(tmp_path / "others", CLASSES, each=4, seed=1)
    out, together = f"{store.url}/out", threading.Barrier(2)

    def meet(seen):
        together.wait(50)

    store.relay.spoil(lambda seen: seen.upload.endswith("v000001/.claim"), meet, meet)
    built = storage.overlapped(
        lambda source: shardline.build(source, out, progress=False), [photos, tmp_path / "others"]
    )
    assert not together.broken and versions.numbers(out) == [1, 2]
    assert [len(data["train"]) for data in built] == [6, 8]
    assert [run("verify", f"{out}/v00000{number}").code for number in (1, 2)] == [0, 0]
    assert scratch(store) == []
