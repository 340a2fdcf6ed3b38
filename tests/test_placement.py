from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.errors import InputError
from shardline.transforms import placement, splitting
from shardline.transforms.holders import INLINE
from shardline.transforms.reference import Form, Reference


def splits(names, split="train=0.8,val=0.2", seed=0):
    references = [Reference(name, "", None, Form("x"), INLINE, b"", 0, "") for name in names]
    return [ref.split for ref in splitting.by_hash(references, splitting.parse(split, seed))]


def test_the_hashes_are_part_of_the_format():
    assert placement.hasher("place", 0)(b"roses/1.jpg") == 0xCA318928A745A92B
    assert placement.hasher("split", 7)(b"1.jpg") == 0xB0E9E2F87CC88641
    assert (
        "".join(name[0] for name in splits(f"{n}.jpg" for n in range(24)))
        == "tttttvtvtvtttttvtttvvttt"
    )


def test_splits_have_their_fractions_however_they_are_typed():
    names = [f"{n}.jpg" for n in range(20_000)]
    drawn = splits(names, "train=0.7,val=0.2,test=0.1")
    shares = {name: count / len(names) for name, count in Counter(drawn).items()}
    assert shares == pytest.approx({"train": 0.7, "val": 0.2, "test": 0.1}, abs=0.01)
    assert drawn == splits(names, "TEST=10%, validation=20%, training=70%")
    assert drawn != splits(names, "train=0.7,val=0.2,test=0.1", seed=1)


def test_a_split_fills_all_its_shards():
    names = [f"{n}.jpg" for n in range(5000)]
    val = [name for name, split in zip(names, splits(names), strict=True) if split == "val"]
    shards = Counter(placement.share(placement.hasher("place", 0)(n.encode()), 8) for n in val)
    assert len(shards) == 8 and min(shards.values()) > 0.7 * len(val) / 8


@pytest.mark.parametrize(
    "text", ["0.8", "train=0.8", "train=1,val=0", "train=.5,training=.5", "a/b=1", "all=1", "a=nan"]
)
def test_a_wrong_split_is_refused(text):
    with pytest.raises(InputError):
        splitting.parse(text, 0)


@pytest.mark.parametrize(
    ("records", "each", "shards"),
    [(1, 10**9, 1), (127, 3072, 1), (128, 3072, 2), (50_000, 3072, 64), (1_281_167, 150_528, 2048)],
)
def test_shard_counts(records, each, shards):
    assert placement.shard_count(records, records * each) == shards


@given(st.integers(1, 10**9), st.integers(0, 10**8))
def test_a_shard_count_is_a_power_of_two_and_never_more_than_the_records(records, each):
    count = placement.shard_count(records, records * each)
    assert count.bit_count() == 1 and count <= min(records, placement.MAX_SHARDS)


@pytest.mark.parametrize("pattern", ["{}", "{:07d}.jpg", "a.b/img_{}.jpeg", "data.bin:{}"])
def test_numbered_keys_spread_over_the_buckets(pattern):
    sizes = Counter(placement.bucket(pattern.format(number)) for number in range(100_000))
    assert max(sizes.values()) < 2000
