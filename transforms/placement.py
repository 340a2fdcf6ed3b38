"""Seeded hashes give each record its split, its shard and its place in the shard.

They are part of the format. Another hash would move records between train and val on the next
refresh of every dataset, so tests/test_placement.py pins their values.
"""

import functools
import math
from collections.abc import Callable

import xxhash

SHARD_BYTES = 128 << 20
# Small datasets are cut further, so that every worker has some, while shards stay this long.
SHARDS_FOR_WORKERS = 64
MIN_SHARD_RECORDS = 64
MAX_SHARDS = 1 << 16
# Steps that must see related records together hash them into this many groups. Never stored.
BUCKETS = 256


def hasher(purpose: str, seed: int) -> Callable[[bytes], int]:
    """A 64-bit hash. Each purpose has its own, or a split would fill only some of its shards."""
    salt = xxhash.xxh3_64_intdigest(f"{purpose}:{seed}".encode())
    return functools.partial(xxhash.xxh3_64_intdigest, seed=salt)


def share(hashed: int, count: int) -> int:
    """Which of `count` equal ranges a hash lies in."""
    return hashed * count >> 64


def bucket(text: str) -> int:
    """Neighbours, such as 0100.jpg to 0199.jpg, share one. They are neighbours in memory too, and
    a pass over a group of strangers takes several times as long."""
    dot = text.find(".", -6)  # of an extension
    stem = (text if dot < 0 else text[:dot])[:-2]
    return xxhash.xxh3_64_intdigest(stem.encode()) % BUCKETS


def shard_count(records: int, total_bytes: float) -> int:
    """A power of two that depends on the data alone."""
    by_size = 1 << math.ceil(math.log2(max(1, min(total_bytes / SHARD_BYTES, MAX_SHARDS))))
    for_workers = min(SHARDS_FOR_WORKERS, _power_below(records // MIN_SHARD_RECORDS))
    return min(max(by_size, for_workers), _power_below(records))


def _power_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1
