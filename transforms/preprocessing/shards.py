"""From the analysed model to a committed version: one output shard for each input shard."""

from collections import Counter
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from msgspec import Struct, field, structs

from shardline import checksum, ledger, storage
from shardline.ledger import Row, StoredLabel
from shardline.manifest import Labels, Notice, Shard
from shardline.transforms import commit, records, shard_writer
from shardline.transforms.plan import Plan
from shardline.transforms.preprocessing import inputs, model, outputs
from shardline.transforms.receipts import Tally
from shardline.transforms.settings import Settings
from shardline.transforms.shard_files import Piece
from shardline.transforms.shard_writer import Progress, ShardId
from shardline.versions import Version
from shardline.workspace import Workspace


class Job(Struct, frozen=True):
    source: Version
    previous: Version | None  # of the output
    space: Workspace
    scratch: str  # a folder that TensorFlow can reach

    @property
    def model_folder(self) -> str:
        return storage.join(self.scratch, "chosen")

    def shard(self, shard: ShardId) -> Shard:
        return self.source.manifest.splits[shard[0]].shards[shard[1]]


class Written(Struct):
    """Some shards, and whether the function changed a label in them."""

    tally: Tally = field(default_factory=Tally)
    relabelled: bool = False

    def merge(self, other: "Written") -> None:
        self.tally.merge(other.tally)
        self.relabelled |= other.relabelled


def chosen_model(job: Job, folder: str, extra: model.Files) -> model.Files:
    """The model in `folder`, unless the previous version has the same. Put where workers look."""
    train = job.source.manifest.splits["train"].shards
    analysed = "".join(f"{shard.checksum}\n" for shard in train).encode()
    files = model.read(folder) | extra | {model.ANALYSED: analysed}
    earlier = model.of_version(job.previous)
    files = earlier if model.is_same(files, earlier) else files
    for name, data in files.items():
        storage.write(storage.join(job.model_folder, name), data)
    return files


def make_plan(job: Job, serve: Any, uint8: set[str], files: model.Files) -> Plan:
    before, returned = job.source.manifest, serve.structured_outputs
    libraries = {"tensorflow-transform": metadata.version("tensorflow-transform")}
    whole = records.digest(sorted((name, checksum.of_bytes(data)) for name, data in files.items()))
    return Plan(
        settings=Settings(seed=before.seed, allow_shrink=True),
        previous=job.previous,
        recipe=before.recipe,
        libraries={**before.libraries, **libraries, model.FOLDER: whole},
        layout=outputs.layout(returned, uint8),
        labels=outputs.labels(returned, before.labels),
        listed={name: split.count for name, split in before.splits.items()},
        shards={name: len(split.shards) for name, split in before.splits.items()},
        assignment=before.assignment,
        warnings=before.warnings,
    )


def _earlier_rows(job: Job, shard: ShardId, count: int) -> Iterator[Row]:
    """Those of the previous version that can have this shard's keys: each shard has one stretch
    of the keys' hashes."""
    split, index = shard
    if job.previous and split in job.previous.manifest.splits:
        shards = job.previous.manifest.splits[split].shards
        for earlier in shards[
            index * len(shards) // count : -(-(index + 1) * len(shards) // count)
        ]:
            found = ledger.readable(job.previous.path, earlier)
            yield from found.rows if found else ()


def _changes(rows: list[Row], earlier: dict[str, Row]) -> Counter[str]:
    def change(row: Row, old: Row | None) -> str:
        if old is None:
            return "added"
        if old.columns != row.columns:
            return "changed"
        return "" if old.label == row.label else "relabelled"

    return Counter(filter(None, (change(row, earlier.get(row.key)) for row in rows)))


def _as_set(label: StoredLabel) -> object:
    """So that a one-hot label equals its id."""
    if outputs.is_unlabelled(label):
        return None
    return set(label) if isinstance(label, tuple) else {label}


def write_shard(shard: ShardId, job: Job, plan: Plan, serve: Any, progress: Progress) -> Written:
    source = job.shard(shard)
    rows = ledger.read(job.source.path, source).rows
    was_labelled = job.source.manifest.labels.kind != "none"
    making = outputs.Making(plan.layout.columns, plan.labels.kind, was_labelled)

    def pieces() -> Iterator[Piece]:
        start = 0
        for batch in inputs.batches(job.source, source):
            end = start + len(batch["key"])
            yield outputs.piece(serve(batch), rows[start:end], making)
            progress(end - start)
            start = end

    digest = records.digest(source.checksum, source.ledger_checksum, plan.libraries, making)
    receipt, written, was_found = shard_writer.finish(shard, plan, job.space, digest, pieces())
    progress(len(rows) if was_found else 0)
    earlier = {row.key: row for row in _earlier_rows(job, shard, plan.shards[shard[0]])}
    changes = _changes(written.rows, earlier)
    kept = Counter({shard[0]: len(rows) - changes["added"]})
    pairs = {(old.label, new.label) for old, new in zip(rows, written.rows, strict=True)}
    relabelled = any(_as_set(old) != _as_set(new) for old, new in pairs)
    return Written(Tally.of(structs.replace(receipt, changes=changes, kept=kept)), relabelled)


def _final_labels(planned: Labels, before: Labels, done: Written) -> Labels:
    """Class names are kept only if they still name every record's label."""
    if planned == before and not done.relabelled:
        return before
    if planned.kind == "float":
        return planned
    if not done.relabelled and before.kind != "float":
        if planned.kind == "single":
            return before
        if planned.num_classes == before.num_classes:
            return structs.replace(before, kind=planned.kind)
    seen = (label for totals in done.tally.splits.values() for label in totals.labels)
    return structs.replace(planned, num_classes=planned.num_classes or max(seen, default=-1) + 1)


def finish(done: Written, job: Job, plan: Plan, files: model.Files) -> str:
    before = job.source.manifest
    labels = _final_labels(plan.labels, before.labels, done)
    warnings = []
    if before.labels.classes and not labels.classes:
        message = "preprocessing_fn changed the labels, so the class names were left out."
        warnings.append(Notice("labels_changed", message))
    final = structs.replace(before, layout=plan.layout, labels=labels)
    files = files | model.schema(final.features, files)
    plan = structs.replace(plan, labels=labels)
    return commit.commit(done.tally, plan, job.space, warnings, extra_files=files)
