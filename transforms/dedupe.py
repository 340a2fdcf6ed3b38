"""`--dedupe`: of identical files, keep the one already stored, else the smallest key."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from shardline.manifest import Notice
from shardline.transforms import placement, producing
from shardline.transforms.batch import Batch
from shardline.transforms.reference import Reference

# The checksum of a reference's content; for one that cannot be read, something unique.
Hashed = tuple[str, Reference]


def with_checksums(references: Iterable[Reference]) -> Iterator[Batch]:
    """Reads only what the previous version does not know."""
    known, unknown = Batch(), []
    for reference in references:
        stored = reference.stored
        if stored and stored.row.fingerprint == reference.fingerprint:
            known.append((stored.row.content, reference))
        else:
            unknown.append(reference)
    yield known
    for chunk in producing.chunks(unknown):
        items = list(map(producing.Made, chunk))
        producing.read_sources(items)
        yield Batch(
            (item.content if item.data else f"{ref.split or 'train'}/{ref.key}", ref)
            for item, ref in zip(items, chunk, strict=True)
        )


def bucket_of(item: Hashed) -> int:
    return placement.bucket(item[0])


def without_copies(items: Iterable[Hashed]) -> Batch:
    def rank(item: Hashed) -> tuple[bool, str, str]:
        content, reference = item
        is_stored = reference.stored is not None and reference.stored.row.content == content
        return not is_stored, reference.key, reference.split or "train"

    kept: dict[str, Reference] = {}
    for content, reference in sorted(items, key=rank):
        kept.setdefault(content, reference)
    return Batch(kept.values())


def split_sizes(references: Iterable[Reference]) -> Iterable[tuple[str, int]]:
    return Counter(reference.split or "train" for reference in references).items()


def notices(before: Mapping[str, int], after: Mapping[str, int]) -> list[Notice]:
    return [
        Notice("split_empty", f"--dedupe left nothing of {split}: other splits have all its files.")
        for split in sorted(before.keys() - after.keys())
    ]
