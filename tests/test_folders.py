import os

import pytest
import tifffile

from shardline.errors import InputError
from shardline.transforms import listing
from shardline.transforms.holders import Faulty
from shardline.transforms.sources import detect
from shardline.transforms.sources.base import Context
from tests.helpers import build, picture, records, run, save


def make(root, *paths):
    for path in paths:
        save(root / path, picture(0, 4, 4), format="PNG")
    return root


def listed(*sources, output=None, **options):
    """(split, label) by key; for a reject, its reason."""
    options, context = detect.read_options(**options), Context(output)
    found = detect.detect_all(sources, options)
    return {
        ref.key: ref.place if isinstance(ref.holder, Faulty) else (ref.split, ref.label)
        for source, prefix in zip(found, listing.key_prefixes(found), strict=True)
        for part in source.parts(context)
        for batch in listing.read_part(source, prefix, part, options, context)
        for ref in batch
    }


def test_first_level_folders_are_classes(tmp_path):
    make(tmp_path, "cat/1.png", "cat/old/2.png", "dog/1.png")
    assert listed(tmp_path) == {
        "cat/1.png": ("", "cat"),
        "cat/old/2.png": ("", "cat"),
        "dog/1.png": ("", "dog"),
    }


def test_split_folders(tmp_path):
    make(tmp_path, "Training/cat/1.png", "valid/cat/2.png", "TEST/3.png")
    (tmp_path / "annotations").mkdir()
    assert listed(tmp_path) == {
        "Training/cat/1.png": ("train", "cat"),
        "valid/cat/2.png": ("val", "cat"),
        "TEST/3.png": ("test", None),
    }


def test_a_train_among_vehicles_is_a_class(tmp_path):
    assert listed(make(tmp_path, "bus/1.png", "train/1.png"))["train/1.png"] == ("", "train")


@pytest.mark.parametrize(
    "paths", [("train/a/1.png", "extra/a/1.png"), ("data/a/1.png", "data/b/1.png")]
)
def test_two_readings_stop_and_name_the_flag(tmp_path, paths):
    with pytest.raises(InputError, match="--format folder"):
        listed(make(tmp_path, *paths))
    assert listed(tmp_path, format="folder") == {p: ("", p.split("/")[0]) for p in paths}


def test_clutter_is_skipped_and_content_decides(tmp_path):
    make(tmp_path, "a.JPG", "no suffix", "b.dat", "._a.jpg", ".thumbs/a.png", "__MACOSX/a.png")
    for name in (".DS_Store", "notes.txt", "Thumbs.db", "README"):
        (tmp_path / name).write_text("words")
    assert listed(tmp_path) == dict.fromkeys(["a.JPG", "no suffix", "b.dat"], ("", None))


def test_an_image_beside_the_class_folders_is_a_reject(tmp_path):
    assert "beside the class folders" in listed(make(tmp_path, "a/1.png", "2.png"))["2.png"]
    assert set(listed(f"train={tmp_path}", unlabelled="train").values()) == {("train", None)}


def test_odd_names_are_literal(tmp_path):
    names = ["é a/x[1].png", "é a/x1.png", "é a/*.PNG", "b=c/a b.png"]
    root = make(tmp_path / "pics [old]*", *names)
    assert set(listed(root)) == set(names)
    make(root, os.fsdecode(b"b=c/caf\xe9.png"))
    assert "b=c/caf\\xe9.png" in listed(root)


def test_a_folder_whose_name_is_not_utf8_builds(tmp_path):
    root = make(tmp_path / os.fsdecode(b"donn\xe9es"), os.fsdecode(b"caf\xe9/1.png"), "tea/2.png")
    assert build(root, "--output", tmp_path / "out")["classes"] == ["caf\\xe9", "tea"]
    assert set(records(tmp_path / "out")) == {"caf\\xe9/1.png", "tea/2.png"}


def test_camera_raw_files_are_rejects_whose_advice_works(tmp_path, tmp_path_factory):
    make(tmp_path, "cat/1.JPG")
    tifffile.imwrite(tmp_path / "cat/1.NEF", picture(0), subfiletype=1)  # a preview comes first
    outcome = run("build", tmp_path, "--output", tmp_path_factory.mktemp("out"))
    reason = outcome.err.partition("cat/1.NEF: ")[2]
    assert outcome.code == 2 and "camera raw file" in reason
    pattern = reason.split("'")[1].replace("DIR", str(tmp_path))
    assert listed(pattern) == {"cat/1.JPG": ("", "cat")}


def test_links_are_followed_and_a_loop_ends(tmp_path):
    root = make(tmp_path / "data", "cat/1.png")
    (root / "dog").symlink_to(make(tmp_path / "elsewhere", "2.png"))
    for link, target in (("cat/up", root), ("self", root), ("dog/back", tmp_path), ("cat/o", "o")):
        (root / link).symlink_to(target)
    assert set(listed(root)) == {"cat/1.png", "dog/2.png"}


def test_the_output_inside_the_source_is_not_read(tmp_path):
    make(tmp_path, "1.png", "out/grid.png")
    assert set(listed(tmp_path, output=str(tmp_path / "out"))) == {"1.png"}


def test_a_glob_reads_the_same_with_or_without_a_shell(tmp_path):
    make(tmp_path, "a/1.png", "a/2.jpg", "b/3.png", "b/deep/4.png")
    expected = {"a/1.png": ("", "a"), "b/3.png": ("", "b")}
    assert listed(f"{tmp_path}/*/*.png") == listed(*tmp_path.glob("*/*.png")) == expected
    assert set(listed(f"{tmp_path}/**/*.png")) == {*expected, "b/deep/4.png"}


def test_a_second_folder_of_a_split_prefixes_its_keys(tmp_path):
    old, new, held = (make(tmp_path / name, f"a/{name[0]}.png") for name in ("old", "new", "held"))
    assert listed(old, new, f"test={held}") == {
        "a/o.png": ("", "a"),
        "new/a/n.png": ("", "a"),
        "a/h.png": ("test", "a"),
    }


def test_an_option_that_no_source_heeds_is_an_error(tmp_path):
    with pytest.raises(InputError, match="--label-column does not apply"):
        listed(make(tmp_path, "1.png"), label_column="y")


def test_a_folder_that_repeats_its_split_is_passed_over(tmp_path):
    make(tmp_path, "train/train/cat/1.png", "train/train/dog/2.png", "test/test/3.png")
    assert listed(tmp_path) == {
        "train/train/cat/1.png": ("train", "cat"),
        "train/train/dog/2.png": ("train", "dog"),
        "test/test/3.png": ("test", None),
    }
    assert listed(f"test={tmp_path}/test") == {"test/3.png": ("test", None)}


def test_a_wrapper_inside_each_split_is_not_taken_for_the_one_class(tmp_path):
    make(tmp_path, "train/data/cat/1.png", "train/data/dog/2.png", "val/data/cat/3.png")
    with pytest.raises(InputError, match="below train/data/"):
        listed(tmp_path)


def test_folders_of_one_name_get_different_prefixes(tmp_path):
    folders = [make(tmp_path / name / "images", "1.png") for name in "abc"]
    assert set(listed(*folders)) == {"1.png", "images/1.png", "c/images/1.png"}
