"""The job's last step: from the receipts to a manifest, and from that to a version."""

import csv
import io
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from msgspec import structs

from shardline import checksum, ledger, pruning, publishing, storage, versions
from shardline.errors import ShardlineError
from shardline.manifest import UNLABELLED, Changes, Layout, Manifest, Notice, Split
from shardline.sidecars import sidecars
from shardline.transforms import guards, statistics
from shardline.transforms.plan import Plan
from shardline.transforms.receipts import REDRAWN, Placed, Tally, Totals
from shardline.verifying import is_whole
from shardline.versions import Claim, Version
from shardline.workspace import Workspace

REJECTS_FILE = "rejects.csv"


def commit(
    tally: Tally,
    plan: Plan,
    space: Workspace,
    warnings: Sequence[Notice] = (),
    deduplicated: int = 0,
    extra_files: Mapping[str, bytes] | None = None,
) -> str:
    """Returns the folder of the version that holds the result. Safe to run more than once."""
    latest = versions.latest(space.root)
    result = _own_version(space, latest)
    if result is None:
        shards = sorted(tally.shards, key=lambda placed: placed.shard.name)
        manifest = _manifest(tally, shards, plan, space.build_id, warnings, deduplicated)
        files = {**sidecars(manifest), REJECTS_FILE: _rejects(shards), **(extra_files or {})}
        listed = {name: checksum.of_bytes(data) for name, data in sorted(files.items())}
        manifest = structs.replace(manifest, files=listed)
        if latest is None or _essence(latest.manifest) != _essence(manifest):
            result = _publish(manifest, shards, files, plan, space)
        elif _is_intact(latest, tally, plan):
            result = latest
        else:
            reasons = (f"{storage.name(latest.path)} is damaged",)
            changes = structs.replace(manifest.changes, reasons=reasons)
            result = _publish(
                structs.replace(manifest, changes=changes), shards, files, plan, space
            )
    publishing.point_latest(space)
    space.clear()
    pruning.remove_unfinished(space.root)
    if plan.settings.keep:
        pruning.prune(space.root, plan.settings.keep)
    return result.path


def _own_version(space: Workspace, latest: Version | None) -> Version | None:
    """The version that another attempt at this commit has made."""
    if latest is None or latest.manifest.build_id == space.build_id:
        return latest
    for number in range(space.base + 1, latest.manifest.version):
        path = versions.folder(space.root, number)
        claim = Claim.of(path)
        if claim and claim.build_id == space.build_id and versions.is_complete(path):
            return versions.read(path)
    return None


def _publish(
    manifest: Manifest,
    shards: Sequence[Placed],
    files: Mapping[str, bytes],
    plan: Plan,
    space: Workspace,
) -> Version:
    def check() -> None:
        is_alive, latest = storage.both(space.renew, lambda: versions.latest(space.root))
        if not is_alive:
            raise ShardlineError(
                f"Another build of {space.root} took this one for dead and cleared its files. "
                "Nothing was committed. Run it again."
            )
        _check_classes(latest, manifest, plan)

    check()  # and again after the copying, which takes a while on a store
    copies = {n: at for p in shards for n, at in zip(p.shard.files, p.files, strict=True)}
    return publishing.publish(space.root, manifest, copies, files, check)


def _manifest(
    tally: Tally,
    shards: Sequence[Placed],
    plan: Plan,
    build_id: str,
    warnings: Sequence[Notice],
    deduplicated: int,
) -> Manifest:
    splits, overall = {}, Totals()
    for name in sorted(plan.shards, key=lambda name: (name != "train", name != "val", name)):
        totals = tally.splits.get(name, Totals())
        own = tuple(placed.shard for placed in shards if placed.split == name)
        count = sum(shard.count for shard in own)
        if (len(own), count + totals.rejected) != (plan.shards[name], plan.listed[name]):
            raise ShardlineError(
                f"The runner returned {count + totals.rejected:,} records of {name}, not the "
                f"{plan.listed[name]:,} that were listed. Nothing was committed. Run it again."
            )
        guards.check_rejects(
            name, plan.listed[name], totals.rejected, totals.first_rejects, plan.settings
        )
        classes = {label: n for label, n in sorted(totals.labels.items()) if label != UNLABELLED}
        splits[name] = Split(count, totals.rejected, totals.labels[UNLABELLED], classes, own)
        overall.merge(totals)
    counts = {name: split.count for name, split in splits.items()}
    guards.check_shrink(plan.previous, tally.kept, plan.settings, counts)
    changes = dict(tally.changes)
    redrawn = _redrawn(changes.pop(REDRAWN, 0))
    before = sum(shard.count for shard in plan.previous.manifest.shards) if plan.previous else 0
    mean, std = statistics.mean_and_std(tally.splits.get("train", overall).moments)
    return Manifest(
        version=0,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        build_id=build_id,
        recipe=plan.recipe,
        libraries=plan.libraries,
        seed=plan.settings.seed,
        assignment=plan.assignment,
        layout=_layout(plan.layout, overall),
        labels=plan.labels,
        splits=splits,
        mean=mean,
        std=std,
        deduplicated=deduplicated,
        changes=Changes(**changes, removed=before - tally.kept.total(), reasons=plan.reasons),
        warnings=(*warnings, *plan.warnings, *redrawn),
    )


def _redrawn(count: int) -> list[Notice]:
    message = (
        f"{count:,} {'record is' if count == 1 else 'records are'} in another split than in the "
        "version before, so a model trained on that one may have seen what is held out now. "
        "A change of --split, --seed, --stratify or the groups does this."
    )
    return [Notice("redrawn", message, count)] if count else []


def _layout(layout: Layout, totals: Totals) -> Layout:
    """With each side that all images turned out to share."""
    if not layout.holds_images:
        return layout
    sides = []
    for least, greatest in (totals.heights, totals.widths):
        if least[0] != greatest[0] and layout.kind == "raw":
            guards.refuse_mixed_sizes(least[1:], greatest[1:])
        sides.append(least[0] if least[0] == greatest[0] else None)
    return structs.replace(layout, shape=(*sides, layout.shape[2]))


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) or cell[:1] in "\t\r" else cell


def _rejects(shards: Sequence[Placed]) -> bytes:
    def rejects_of(placed: Placed) -> list[tuple[str, str]]:
        found = ledger.decode(storage.read(placed.files[2])).rejects
        return [(reject.key, reject.reason) for reject in found]

    found = storage.overlapped(rejects_of, [placed for placed in shards if placed.has_rejects])
    text = io.StringIO()
    text.write("key,reason\n")
    # Quoted throughout, or a spreadsheet that divides cells at ";" could start one at a formula.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerows(map(_as_text, row) for row in sorted(row for rows in found for row in rows))
    return text.getvalue().encode()


def _essence(of: Manifest) -> object:
    """Two versions that agree in this hold the same."""
    shards = [(shard.name, shard.checksum) for shard in of.shards]
    return shards, of.files, of.recipe, of.libraries, of.seed, of.assignment, of.labels


def _is_intact(latest: Version, tally: Tally, plan: Plan) -> bool:
    """The writers have checked the base's shards. A version that came since is fresh."""
    is_base = plan.previous is not None and plan.previous.path == latest.path
    files = latest.manifest.files
    return (tally.is_as_before or not is_base) and all(
        storage.overlapped(lambda name: is_whole(latest.file(name), files[name]), files)
    )


def _check_classes(latest: Version | None, manifest: Manifest, plan: Plan) -> None:
    """A build that raced ours may have given out ids that we did not know of."""
    if latest is None or (plan.previous and plan.previous.path == latest.path):
        return
    theirs = latest.manifest.labels.classes
    if manifest.labels.classes[: len(theirs)] != theirs:
        raise ShardlineError(
            f"Another build committed {latest.path} meanwhile, with other classes. "
            "Nothing was committed. Run this one again."
        )
