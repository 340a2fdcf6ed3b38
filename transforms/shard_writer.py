"""The unit of work: one call makes one shard, or finds it made."""

import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing

from msgspec import structs

from shardline import storage, tfrecord
from shardline.duplicates import Copy
from shardline.errors import BadRecord
from shardline.ledger import Ledger, Reject, Row, StoredLabel, crc_of
from shardline.ledger import decode as decode_ledger
from shardline.ledger import readable as readable_ledger
from shardline.manifest import shard_name
from shardline.pixels.processing import Converted
from shardline.transforms import (
    guards,
    labels,
    placement,
    producing,
    records,
    reuse,
    shard_files,
    statistics,
)
from shardline.transforms.crew import Crew
from shardline.transforms.holders import Faulty
from shardline.transforms.packing import batched
from shardline.transforms.plan import Plan
from shardline.transforms.producing import Made
from shardline.transforms.receipts import Receipt, changes
from shardline.transforms.reference import Label, Reference
from shardline.transforms.shard_files import Finished, Piece
from shardline.workspace import Workspace

ShardId = tuple[str, int]  # its split and its index
# Told how many records are done. It raises to stop the writer.
Progress = Callable[[int], None]

_COMPARED_AT_ONCE = 64


def shard_ids(plan: Plan) -> list[ShardId]:
    return [
        (split, index) for split, count in sorted(plan.shards.items()) for index in range(count)
    ]


def shards_of(references: Iterable[Reference], plan: Plan) -> list[ShardId]:
    hashed, counts = placement.hasher("place", plan.settings.seed), plan.shards
    return [
        (split, placement.share(hashed(reference.key.encode()), counts[split]))
        for reference in references
        for split in [reference.split or "train"]
    ]


def finish(
    shard: ShardId,
    plan: Plan,
    space: Workspace,
    digest: str,
    pieces: Iterable[Piece],
    image_num: int | None = None,
    will_do: Callable[[Ledger], bool] = lambda ledger: False,
) -> tuple[Receipt, Ledger, bool]:
    """Finds the shard with this digest, else writes `pieces`. The flag says that it was found.

    `will_do` may accept the previous version's shard though it has another digest.
    """
    split, index = shard
    name = shard_name(split, index, plan.shards[split])
    earlier = _earlier(plan, split, name)
    is_same = earlier is not None and (earlier.shard.digest == digest or will_do(earlier.ledger))
    if earlier and is_same and _is_intact(earlier, plan):
        return Receipt.of(split, earlier, is_as_before=True), earlier.ledger, True
    found = shard_files.find(space, name, digest)
    done = found or shard_files.write(space, name, digest, pieces, image_num)
    receipt = Receipt.of(split, done, _is_as_before(done, earlier, plan))
    return receipt, done.ledger, found is not None


def _is_as_before(done: Finished, earlier: Finished | None, plan: Plan) -> bool:
    """Another digest can give the same shard, as when only an image's metadata has changed."""
    return (
        earlier is not None
        and earlier.shard.checksum == done.shard.checksum
        and _is_intact(earlier, plan)
    )


def _earlier(plan: Plan, split: str, name: str) -> Finished | None:
    """The previous version's shard of this name."""
    if plan.previous is None or split not in plan.previous.manifest.splits:
        return None
    for shard in plan.previous.manifest.splits[split].shards:
        if shard.name == name and (found := readable_ledger(plan.previous.path, shard)):
            return Finished(shard, found, tuple(map(plan.previous.file, shard.files)))
    return None


def _is_intact(earlier: Finished, plan: Plan) -> bool:
    version = plan.previous.path if plan.previous else ""
    return reuse.is_intact(version, earlier.shard, earlier.ledger.index())


def write_shard(
    shard: ShardId,
    references: Iterable[Reference],
    plan: Plan,
    space: Workspace,
    progress: Progress = lambda count: None,
    crew: Crew | None = None,
) -> tuple[Receipt, list[Copy]]:
    """Also gives as much of the ledger as finding identical files needs."""
    hashed = placement.hasher("place", plan.settings.seed)
    ordered = sorted(references, key=lambda ref: (hashed(ref.key.encode()), ref.fingerprint))
    ids = {
        label: labels.stored(label, plan.labels.kind, plan.ids)
        for label in {reference.label for reference in ordered}
    }
    layout = plan.layout
    recipe = plan.recipe, plan.libraries, layout.columns, layout.image_num, plan.labels.kind
    image_num = plan.expected[shard[0]] if layout.image_num else None
    make = records.maker(layout, plan.labels.kind, image_num)
    made = _pieces(ordered, plan, lambda items: _piece(items, ids, plan, make), crew or Crew())
    reused: list[int] = []
    pieces = _counted(made, shard[0], plan, progress, reused)

    def digest(fingerprints: Iterable[str]) -> str:
        described = [
            (r.key, r.name, records.drawn_group(r), fingerprint, ids[r.label], r.columns)
            for r, fingerprint in zip(ordered, fingerprints, strict=True)
        ]
        return records.digest(recipe, described)

    def was_only_touched(earlier: Ledger) -> bool:
        rows = {row.key: row for row in earlier.rows}
        as_then = digest(rows.get(ref.key, ref).fingerprint for ref in ordered)
        return as_then == earlier.digest and _have_same_content(ordered, rows, progress)

    now = digest(ref.fingerprint for ref in ordered)
    with closing(made):
        receipt, ledger, was_found = finish(
            shard, plan, space, now, pieces, image_num, was_only_touched
        )
    if was_found:
        progress(len(ordered))
    counts, kept = changes(ordered, ledger)
    counts["reused"] = len(ledger.rows) if was_found else sum(reused)
    copies = [(row.content, receipt.split, row.key, row.label) for row in ledger.rows]
    return structs.replace(receipt, changes=counts, kept=kept), copies


def _have_same_content(
    references: Iterable[Reference], rows: Mapping[str, Row], progress: Progress
) -> bool:
    """Reads those whose fingerprint is new, a few at a time: one that differs ends the search."""
    touched = [ref for ref in references if rows.get(ref.key, ref).fingerprint != ref.fingerprint]
    if any(ref.size != rows[ref.key].size for ref in touched):
        return False
    for few in batched(touched, _COMPARED_AT_ONCE):
        for chunk in producing.chunks(few):
            items = list(map(Made, chunk))
            producing.read_sources(items)
            if any(item.content != rows[item.reference.key].content for item in items):
                return False
            progress(0)
    return True


def _pieces(
    references: Sequence[Reference], plan: Plan, work: Callable[[list[Made]], Piece], crew: Crew
) -> Generator[Piece, None, None]:
    chunks = producing.chunks(references, plan.samples_each if plan.layout.holds_images else 0)
    fetch = functools.partial(producing.fetched, version=plan.reusable)
    if references and producing.is_slight(references[0]):
        return (work(fetch(chunk)) for chunk in chunks)
    return crew.map(fetch, work, chunks)


def _piece(
    items: list[Made], ids: dict[Label, StoredLabel], plan: Plan, make: records.Maker
) -> Piece:
    sides = plan.layout.shape[:2] if plan.example_key else None
    piece = Piece(reused=sum([item.is_reused for item in items]))
    for item in producing.converted(items, plan.recipe):
        ref, result = item.reference, item.result
        if isinstance(result, Converted):
            if sides and result.sums[:2] != sides:
                guards.refuse_mixed_sizes((sides, plan.example_key), (result.sums, ref.key))
            row, parts = make(ref, ids[ref.label], item.content, result)
            piece.rows.append(row)
            piece.records += parts
        elif isinstance(result, BadRecord):
            piece.rejects.append(Reject(ref.key, ref.name, records.drawn_group(ref), str(result)))
            piece.is_provisional |= not item.content and not isinstance(ref.holder, Faulty)
    if plan.layout.kind == "values":
        payloads = [item.result.payload for item in items if isinstance(item.result, Converted)]
        piece.moments = statistics.of_values(payloads)
    return piece


def _counted(
    pieces: Iterable[Piece], split: str, plan: Plan, progress: Progress, reused: list[int]
) -> Iterator[Piece]:
    """Stops as soon as there are too many rejects."""
    rejects: list[tuple[str, str]] = []
    for piece in pieces:
        if piece.rejects:
            rejects += [(reject.key, reject.reason) for reject in piece.rejects]
            guards.check_rejects(split, plan.listed[split], len(rejects), rejects, plan.settings)
        reused.append(piece.reused)
        progress(len(piece.rows) + len(piece.rejects))
        yield piece


def restamped(receipt: Receipt, count: int, plan: Plan, space: Workspace) -> Receipt:
    """The shard with `count` as its image_num, which is known only once all rejects are."""
    if receipt.image_num == count:
        return receipt
    old = decode_ledger(storage.read(receipt.files[2]))

    def pieces() -> Iterator[Piece]:
        yield Piece(rejects=old.rejects, moments=old.moments)
        with storage.open_read(receipt.files[0]) as file:
            for row, (_, payload) in zip(old.rows, tfrecord.records(file), strict=True):
                record = records.with_image_num(payload, old.image_num, count)
                yield Piece(
                    [structs.replace(row, length=len(record), crc=crc_of(record))], [record]
                )

    done = shard_files.write(space, receipt.shard.name, old.digest, pieces(), count)
    is_as_before = _is_as_before(done, _earlier(plan, receipt.split, done.shard.name), plan)
    return structs.replace(
        receipt, shard=done.shard, files=done.files, image_num=count, is_as_before=is_as_before
    )
