import base64
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline import foreign, tfrecord
from shardline.errors import InputError
from shardline.transforms.sources import tfrecords
from tests.binary_inputs import content, contents, listed, pixels, png, write, write_records
from tests.helpers import build, make_folder, picture, records, run

PIXELS = picture(0, 20, 30)
RAW = PIXELS.tobytes()
ENCODED = [{"image/encoded": png(seed), "image/class/label": seed} for seed in range(3)]


@pytest.fixture
def read(tmp_path):
    def read(*examples, **options):
        return list(listed(write_records(tmp_path / "r", examples), **options).values())

    return read


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("part_bytes", [1, 1 << 20])
def test_encoded(tmp_path, monkeypatch, zipped, part_bytes):
    monkeypatch.setattr(tfrecords, "PART_BYTES", part_bytes)
    references = listed(write_records(tmp_path / "r.bin", ENCODED, zipped), scratch=tmp_path)
    assert contents(references) == {f"r.bin:{seed}": png(seed) for seed in range(3)}
    assert [references[f"r.bin:{seed}"].label for seed in range(3)] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("features", "options"),
    [
        ({"image_raw": RAW, "height": 20, "width": 30, "depth": 3}, {}),
        ({"image_raw": RAW, "image/height": 20, "image/width": 30}, {}),
        ({"image_raw": RAW, "shape": [20, 30, 3]}, {}),
        ({"image_raw": RAW, "height": 500, "width": 400}, {"shape": "20x30x3"}),
        ({"image_raw": PIXELS.transpose(2, 0, 1).tobytes()}, {"shape": "20x30x3", "layout": "chw"}),
        (
            {"x": base64.urlsafe_b64encode(RAW), "rows": 20, "cols": 30, "depth": 3},
            {"image_feature": "x"},
        ),
    ],
)
def test_raw(read, features, options):
    [reference] = read({**features, "label": 4}, **options)
    assert reference.label == "4" and np.array_equal(pixels(reference), PIXELS)


def test_image_raw_may_hold_a_file_and_pixels_may_start_like_one(read):
    sides = {"height": 16, "width": 16, "depth": 3}
    lookalike = b"\xff\xd8\xff".ljust(768, b"\xff")
    found = read({"image_raw": png(1), **sides}, {"image_raw": lookalike, **sides})
    assert [reference.form.content for reference in found] == ["image", "pixels"]


def test_a_length_that_spells_gzip(tmp_path):
    payloads = ({"image_raw": png(1).ljust(0x088B1F - size)} for size in range(20, 50))
    paths = (write_records(tmp_path / "r", [features]) for features in payloads)
    path = next(path for path in paths if path.read_bytes().startswith(b"\x1f\x8b\x08"))
    assert content(listed(path)["r:0"]).startswith(png(1))


@pytest.mark.parametrize(
    ("values", "kind", "labels"),
    [
        ([3, -1, []], "single", ["3", None, None]),
        ([b"cat", b""], "single", ["cat", None]),
        ([1.0, 2.0], "single", ["1", "2"]),
        ([1.0, 2.5], "float", [1.0, 2.5]),
        ([[4, 7], [2], []], "tags", [("4", "7"), ("2",), ()]),
        ([[0, 0, 1], [1, 0, 0]], "columns", [("2",), ("0",)]),
    ],
)
def test_labels(read, values, kind, labels):
    references = read(*({"image_raw": png(1), "label": value} for value in values))
    assert [reference.label for reference in references] == labels
    assert references[0].form.labels == kind


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        ({"image_raw": bytes(784), "label": 1}, {}, "--shape 28x28x1"),
        ({"image_raw": bytes(784 * 4), "height": 28, "width": 28}, {}, "float32"),
        ({"img": bytes(2352), "y": 1}, {}, "--image-feature img --label-feature y --shape 28x28x3"),
        ({"image_raw": png(1), "age": 1, "class": 1}, {}, "--label-feature class"),
        ({"image_raw": png(1), "label": 1}, {"label_feature": "lable"}, "no feature lable"),
        ({"image_raw": png(1), "label": b"\3\0\0\0"}, {}, "binary"),
        ({"x": 1.5}, {}, "x  float"),
    ],
)
def test_stops_and_says_what_to_add(read, features, options, message):
    with pytest.raises(InputError, match=message):
        read(features, **options)


@pytest.mark.parametrize("options", [{"label_feature": "none"}, {"unlabelled": "train"}])
def test_unlabelled(read, options):
    assert read({"image_raw": png(1), "id": b"a1"}, **options)[0].label is None


def test_odd_records_are_rejects(tmp_path):
    odd = [{"image_raw": RAW}, {"image_raw": RAW[1:]}, {"label": 1}]
    path = write_records(tmp_path / "r", odd)
    write(path, path.read_bytes() + tfrecord.frame(b"\xff"))
    references = listed(path, shape="20x30x3")
    assert len({reference.form for reference in references.values()}) == 1
    found = contents(references)
    assert found["r:0"] == RAW and "1799 bytes" in found["r:1"]
    assert "missing" in found["r:2"] and "not a tf.train.Example" in found["r:3"]


@pytest.mark.parametrize("zipped", [False, True])
def test_a_cut_file_is_an_error(tmp_path, zipped):
    path = write_records(tmp_path / "r", ENCODED, zipped)
    write(path, path.read_bytes()[:-6])
    for attempt in (listed, lambda path: foreign.describe([str(path)])):
        with pytest.raises(InputError, match="cut short"):
            attempt(path)


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("train-00000-of-00002", "train"),
        ("mnist_test.tfrecord", "test"),
        ("flowers-validation.tfrecord-00000-of-00001", "val"),
        ("TrainData.tfrecords", "train"),
        ("eval00.tfrec", "eval"),
        ("valid/part", "val"),
        ("latest_terrain.tfrecord", ""),
    ],
)
def test_split_from_the_name(tmp_path, name, split):
    write_records(tmp_path / name, ENCODED)
    assert listed(tmp_path)[f"{name}:0"].split == split
    assert listed(f"extra={tmp_path}")[f"{name}:0"].split == "extra"


def test_folder_with_sidecars_and_an_empty_shard(tmp_path):
    write_records(tmp_path / "train-00001-of-00002", ENCODED)
    write(tmp_path / "train-00000-of-00002", b"")
    write(tmp_path / "train-00001-of-00002.idx", b"0 10\n")
    write(tmp_path / "manifest.json", b"{}")
    assert len(listed(tmp_path)) == 3


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("cat/1.png", png(1), "--format tfrecord"),
        ("train-2.tfrecord", b"<html>not found</html>", "does not start with a TFRecord"),
        ("holdout.tfrecord", b"", "names none"),
    ],
)
def test_folders_that_need_a_decision(tmp_path, name, data, message):
    write_records(tmp_path / "train.tfrecord", ENCODED)
    write(tmp_path / name, data)
    with pytest.raises(InputError, match=message):
        listed(tmp_path)


values = st.one_of(
    st.lists(kind, max_size=3)
    for kind in (st.binary(max_size=8), st.integers(-2, 4), st.floats(width=32))
)
names = st.sampled_from(["image_raw", "label", "height", "width", "depth", "shape", "x"])


@given(st.lists(st.dictionaries(names, values), max_size=3), st.sampled_from([None, "1x2", "1x3"]))
def test_any_features_give_records_or_an_error(tmp_path, examples, shape):
    path = write_records(tmp_path / "r.tfrecord", [{"image_raw": b"12"}, *examples])
    description = foreign.describe([str(path)])
    assert json.dumps(description, allow_nan=False) and foreign.render(description)
    try:
        assert len(listed(path, shape=shape)) == description["count"]
    except InputError as error:
        assert "these features" in str(error)


def test_describe(tmp_path):
    write_records(tmp_path / "a", [{"img": bytes(784), "label": 3, "box": [0.5, 2.0]}], zipped=True)
    write_records(tmp_path / "b", [{"img": bytes(784), "label": 9}] * 2)
    description = foreign.describe([str(tmp_path)])
    assert description["count"] == 3
    assert [(f["count"], f["compression"]) for f in description["files"]] == [
        (1, "gzip"),
        (2, "none"),
    ]
    text = foreign.render(description)
    assert "float[2], value 0.5 to 2, in 1 of 3 records" in text
    assert "int64, value 3 to 9" in text
    assert text.endswith("--image-feature img --shape 28x28x1")


def test_inspect_finds_records_in_split_folders(tmp_path):
    write_records(tmp_path / "train" / "a.tfrecord", ENCODED)
    assert run("inspect", tmp_path, "--json").json["count"] == 3
    assert "expands no patterns" in run("inspect", tmp_path / "*" / "*.tfrecord").err


def test_build(tmp_path):
    gray = picture(1, 28, 28, 1)
    write_records(tmp_path / "in" / "train.gz", [{"image_raw": gray.tobytes(), "label": 8}], True)
    arguments = tmp_path / "in", "--output", tmp_path / "out"
    refused = run("build", *arguments)
    assert refused.code == 2 and "--shape 28x28x1" in refused.err
    build(*arguments, "--shape", "28x28x1")
    stored = records(tmp_path / "out")["train.gz:0"]
    assert stored["label"] == 8 and np.array_equal(stored["image"], gray)


@pytest.mark.parametrize("encoding", ["raw", "png"])
def test_a_dataset_as_the_source(tmp_path, encoding):
    images = make_folder(tmp_path / "in", each=2)
    classes = write(tmp_path / "classes.txt", b"dog\ncat\n")
    first = "--classes", classes, "--encoding", encoding, "--output", tmp_path / "first"
    build(f"train={tmp_path / 'in'}", *first)
    assert build(tmp_path / "first", "--output", tmp_path / "second")["classes"] == ["dog", "cat"]
    stored = records(tmp_path / "second")
    assert {key: record["label"] for key, record in stored.items()} == {
        key: int(key.startswith("cat")) for key in images
    }
    assert all(np.array_equal(stored[key]["image"], image) for key, image in images.items())
    assert listed(tmp_path / "first" / "latest").keys() == images.keys()
