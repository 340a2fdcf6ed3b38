"""WriteDataset: batches of references in, a committed version out."""

import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsDict, AsSingleton, TaggedOutput

from shardline import storage, versions, workspace
from shardline.duplicates import Copy, Findings
from shardline.transforms import (
    commit,
    dedupe,
    history,
    listing,
    shard_writer,
    steps,
    watch,
)
from shardline.transforms.batch import Batch
from shardline.transforms.census import Census
from shardline.transforms.packing import Packed
from shardline.transforms.plan import Plan, is_worth_processes, make_plan
from shardline.transforms.receipts import Receipt, Tally
from shardline.transforms.settings import Settings
from shardline.transforms.shard_writer import ShardId
from shardline.workspace import Workspace


def _plan(census: Census, settings: Settings, space: Workspace) -> Iterator[Plan]:
    space.begin()
    previous = versions.read(versions.folder(space.root, space.base)) if space.base else None
    plan = make_plan(census, settings, previous)
    watcher = watch.of(space.build_id)
    watcher.expect(sum(plan.listed.values()))
    if not is_worth_processes(plan, census):
        watcher.dismiss_forks()
    yield plan


def _empty_shards(plan: Plan) -> Iterator[tuple[ShardId, bytes]]:
    """A shard that no record hashes to is still written: readers count on every number."""
    return map(steps.empty_piece, shard_writer.shard_ids(plan))


def _write(element: tuple[ShardId, Batch], plan: Plan, space: Workspace) -> Iterator[Any]:
    watcher, (shard, references) = watch.of(space.build_id), element
    if watcher.forks:
        task = shard, Packed(references), plan, space
        receipt, copies = watcher.forks.call(shard_writer.write_shard, *task)
        watcher.advance(len(references))
    else:
        receipt, copies = shard_writer.write_shard(
            *element, plan, space, watcher.advance, watcher.crew
        )
    steps.counter("written").inc(receipt.shard.count)
    steps.counter("reused").inc(receipt.changes["reused"])
    steps.counter("rejected").inc(receipt.totals.rejected)
    yield receipt
    yield TaggedOutput("copies", Batch(copies))


def _content_bucket(copy: Copy) -> str:
    return copy[0][:2]


def _findings(bucket: tuple[str, Batch]) -> Findings:
    return Findings.of(bucket[1])


def _restamp(
    receipt: Receipt, counts: dict[str, int], plan: Plan, space: Workspace
) -> Iterator[Receipt]:
    yield shard_writer.restamped(receipt, counts[receipt.split], plan, space)


def _commit(
    tally: Tally, plan: Plan, space: Workspace, findings: Findings, listed: dict[str, int]
) -> Iterator[str]:
    """`listed` counts each split before --dedupe, and is empty without it."""
    deduplicated = sum(count - plan.listed.get(split, 0) for split, count in listed.items())
    warnings = [*findings.notices(), *dedupe.notices(listed, plan.listed)]
    yield commit.commit(tally, plan, space, warnings, deduplicated)


class WriteDataset(beam.PTransform):
    """Writes, refreshes or resumes the dataset at `output`. Gives the version's folder.

    `options` are those of `shardline.build` that concern pixels and output, such as `size`.
    """

    def __init__(self, output: "str | os.PathLike[str]", **options: Any) -> None:
        super().__init__()
        self._root = storage.absolute(output)
        self._settings = Settings.parse(**options)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        previous = workspace.check_output(self._root)
        base = previous.manifest.version if previous else 0
        space = Workspace(self._root, steps.job_id(batches.pipeline), base)
        listed = {}
        if previous:
            batches = batches | "MatchEarlier" >> _MatchEarlier(previous.path)
        if self._settings.dedupe:
            sizes = batches | "Sizes" >> steps.each(batches, dedupe.split_sizes)
            listed = AsDict(sizes | "WholeSizes" >> beam.CombinePerKey(sum))
            batches = batches | "Dedupe" >> _Dedupe()

        census = (
            batches | "Census" >> steps.apply(Census.of) | "WholeCensus" >> steps.merged(Census)
        )
        plans = census | "Plan" >> steps.each(census, _plan, self._settings, space)
        plan = AsSingleton(plans)
        keyed = batches | "ByShard" >> steps.Sort(shard_writer.shards_of, plan)
        shards = (plans | beam.FlatMap(_empty_shards), keyed) | steps.Gather()
        write = steps.each(shards, _write, plan, space).with_outputs("copies", main="receipts")
        receipts, copies = shards | "WriteShards" >> write

        if self._settings.image_num:
            counts = (
                receipts | steps.apply(lambda r: (r.split, r.shard.count)) | beam.CombinePerKey(sum)
            )
            receipts |= "SetImageNum" >> steps.each(receipts, _restamp, AsDict(counts), plan, space)
        findings = (
            copies
            | "ByContent" >> steps.Regroup(_content_bucket)
            | "FindIdentical" >> steps.Summary(Findings, _findings)
        )
        tally = receipts | "Tally" >> steps.Summary(Tally, Tally.of)
        return tally | "Commit" >> steps.each(
            tally, _commit, plan, space, AsSingleton(findings, Findings()), listed
        )


class _MatchEarlier(beam.PTransform):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        shards = batches.pipeline | "Shards" >> steps.Spread(history.shards_of, self._path)
        stored = shards | "Ledgers" >> steps.each(shards, history.stored_records)
        return (
            (batches, stored)
            | "ByName" >> steps.Regroup(history.bucket_of)
            | "Match" >> beam.MapTuple(lambda _, items: history.matched(items))
        )


class _Dedupe(beam.PTransform):
    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        spread = batches | "Spread" >> steps.Regroup(listing.key_bucket) | beam.Values()
        return (
            spread
            | "Checksums" >> steps.each(spread, dedupe.with_checksums)
            | "ByContent" >> steps.Regroup(dedupe.bucket_of)
            | "KeepOne" >> beam.MapTuple(lambda _, items: dedupe.without_copies(items))
        )
