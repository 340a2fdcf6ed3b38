"""Lists and tables through the whole command."""

import shlex

import numpy as np

from shardline.transforms.sources import spool
from shardline.transforms.sources.text import number_table
from tests.helpers import build, make_folder, picture, records, run, save, shard_bytes
from tests.stores import serve
from tests.text_tables import write


def test_a_list_beside_a_table_shares_its_classes(tmp_path):
    images = make_folder(tmp_path / "photos", classes=("NA", "my dogs"), each=2)
    train = write(tmp_path / "train.txt", "NA/NA_0.png NA\nmy dogs/my dogs_0.png dog\n")
    val = write(tmp_path / "val.csv", "site,file,pet\nx,my dogs\\my dogs_1,dog\n")
    flags = "--image-root", tmp_path / "photos", "--label-column", "pet"
    summary = build(f"train={train}", f"val={val}", *flags, "--output", tmp_path / "out")
    assert summary["classes"] == ["NA", "dog"]
    record = records(tmp_path / "out", "val")["my dogs/my dogs_1"]
    assert record["label"] == 1
    np.testing.assert_array_equal(record["image"], images["my dogs/my dogs_1.png"])


def test_the_advised_flags_build_channels_and_tags(tmp_path):
    pixels = picture(0, channels=4)
    for index, colour in enumerate(("red", "green", "blue", "yellow")):
        save(tmp_path / f"my images/007_{colour}.png", pixels[..., index])
    table = write(tmp_path / "train.csv", "Id,Target\n007,16 0\n")
    refused = run("build", table, "--output", tmp_path / "out")
    assert refused.code == 2
    build(table, "--output", tmp_path / "out", *shlex.split(refused.err.partition("Add:")[2]))
    record = records(tmp_path / "out")["007"]
    assert sorted(record["label"]) == [0, 16]
    np.testing.assert_array_equal(record["image"], pixels)


def test_pixel_tables_with_and_without_labels(tmp_path):
    pixels = picture(1, 12, 12)
    names = ",".join(f"pixel{n}" for n in range(pixels.size))
    row = ",".join(map(str, pixels.transpose(2, 0, 1).ravel()))
    train = write(tmp_path / "train.csv", f"label,{names}\n7,{row}\n")
    test = write(tmp_path / "test.csv", f"{names}\n{row}\n")
    flags = "--shape", "12x12x3", "--layout", "chw"
    build(f"train={train}", f"test={test}", *flags, "--output", tmp_path / "out")
    for split, label in (("train", 7), ("test", -1)):
        record = records(tmp_path / "out", split)[f"{split}.csv:0"]
        assert record["label"] == label
        np.testing.assert_array_equal(record["image"], pixels)


def test_numbers_with_a_float_label_a_key_and_kept_columns(tmp_path):
    table = write(tmp_path / "t.csv", "name;a;b;site;price\n007;1,5;;north;2,25\n008;3;4;south;1\n")
    flags = "--key-column name --label-column price --label-type float --keep-columns site"
    build(table, *flags.split(), "--output", tmp_path / "out")
    record = records(tmp_path / "out")["007"]
    assert (record["label"], record["site"]) == (2.25, b"north")
    np.testing.assert_array_equal(record["values"], [1.5, np.nan])


def test_a_patient_column_keeps_patients_in_one_split(tmp_path):
    rows = "".join(f"p{n % 10},{n}.5,0.5,{n % 2}\n" for n in range(60))
    table = write(tmp_path / "t.csv", "patient,x1,x2,label\n" + rows)
    command = table, "--keep-columns", "patient", "--split", "train=0.5,val=0.5", "--output"
    loose = run("build", *command, tmp_path / "loose")
    assert "--group-by patient" in loose.out + loose.err
    build(*command, tmp_path / "out", "--group-by", "patient")
    train, val = (
        {record["patient"] for record in records(tmp_path / "out", split).values()}
        for split in ("train", "val")
    )
    assert len(train) + len(val) == 10


def test_a_table_and_its_images_on_s3(tmp_path):
    images = make_folder(tmp_path / "in", classes=("my cats",), each=2)
    write(tmp_path / "in/t.csv", "id,label\nmy cats/my cats_0,a\nmy cats/my cats_1,b\ngone/x,a\n")
    with serve("s3") as store:
        table = store.upload(tmp_path / "in", "data") + "/t.csv"
        summary = build(table, "--max-rejects", 1, "--output", tmp_path / "out")
    assert summary["rejected"] == 1
    record = records(tmp_path / "out")["my cats/my cats_1"]
    np.testing.assert_array_equal(record["image"], images["my cats/my cats_1.png"])


def test_small_tables_are_carried_and_large_ones_spooled_to_the_same_shards(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).integers(0, 256, (20, 400))
    tables = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for table, half in zip(tables, np.split(rows, 2), strict=True):
        np.savetxt(table, half, "%d", ",")
    spooled, write = [], spool._write
    monkeypatch.setattr(spool, "_write", lambda *given: spooled.append(1) or write(*given))
    build(*tables, "--shape", "20x20", "--output", tmp_path / "carried")
    assert not spooled
    # Either alone would fit.
    monkeypatch.setattr(number_table, "CARRIED_BYTES", max(t.stat().st_size for t in tables))
    build(*tables, "--shape", "20x20", "--output", tmp_path / "spooled")
    assert spooled and shard_bytes(tmp_path / "spooled") == shard_bytes(tmp_path / "carried")
