"""The checks that stop a build from committing a dataset that nobody wanted."""

from collections.abc import Collection, Mapping, Sequence
from typing import NoReturn

from shardline import ledger
from shardline.errors import InputError
from shardline.transforms.reference import Form
from shardline.transforms.settings import Settings
from shardline.versions import Version

MAX_LOSS = 0.2


def check_rejects(
    split: str, listed: int, rejected: int, examples: Sequence[tuple[str, str]], settings: Settings
) -> None:
    """`examples` are (key, reason). `rejected` may be the count so far."""
    is_over = rejected > settings.rejects_allowed(listed)
    if is_over or rejected == listed:
        limit = f", which is over --max-rejects {settings.max_rejects}" if is_over else ""
        advice = ", or raise --max-rejects to build without them" if rejected < listed else ""
        shown = "".join(f"\n  {key}: {reason}" for key, reason in examples[:3])
        raise InputError(
            f"At least {rejected:,} of the {listed:,} records of {split} are rejects{limit}, "
            f"so nothing was committed. Mend them{advice}. Among them:{shown}"
        )


def check_shrink(
    previous: Version | None,
    kept: Mapping[str, int],
    settings: Settings,
    counts: Mapping[str, int] | None = None,
) -> None:
    """`kept` counts the previous version's records that are still there, by their split in it.

    `counts` are the sizes of the new splits, once they are known.
    """
    if previous is None or settings.allow_shrink:
        return
    for name, split in previous.manifest.splits.items():
        if kept.get(name, 0) >= split.count * (1 - MAX_LOSS):
            continue
        # Records whose ledger is lost could not be recognised, and are not gone.
        known = sum(s.count for s in split.shards if ledger.readable(previous.path, s))
        lost = known - kept.get(name, 0)
        if known < split.count and counts is not None:
            lost = max(lost, split.count - counts.get(name, 0))
        if lost > split.count * MAX_LOSS:
            raise InputError(
                f"This build would lose {lost:,} of the {split.count:,} records of {name} in "
                f"{previous.path}, so nothing was committed. Check that the whole source is there "
                "(is its disk mounted?), or add --allow-shrink."
            )


def check_shared_classes(ids: Mapping[str, set[int]], names: Mapping[int, str]) -> None:
    """`ids` are the classes of each split that sources name."""
    for split, own in sorted(ids.items()):
        if own and ids.get("train") and not own & ids["train"]:
            shown = ", ".join(repr(names[label]) for label in sorted(own)[:3])
            raise InputError(
                f"The split {split} shares no class with train: it has {shown}. "
                f"Mend its labels or, if it has none, add --unlabelled {split}."
            )


def check_unlabelled(named: Collection[str], splits: Collection[str]) -> None:
    if unknown := sorted(set(named) - set(splits)):
        raise InputError(
            f"--unlabelled {unknown[0]} names no split. There are: {', '.join(sorted(splits))}."
        )


def shared_headings(tables: Sequence[Form], previous: Version | None) -> tuple[str, ...]:
    """Values are stored by position, so a column must not be in another place than elsewhere."""

    def plain(headings: Sequence[str]) -> list[str]:
        return [heading.casefold() for heading in headings]

    named = [(form.source, form.headings) for form in tables if form.headings]
    if not named:
        return ()
    source, headings = named[0]
    earlier = previous.manifest.layout.headings if previous else ()
    if previous and sorted(plain(earlier)) == sorted(plain(headings)):
        named.append((previous.path, earlier))
    for other, theirs in named:
        for ours, their in zip(plain(headings), plain(theirs), strict=False):
            if ours != their:
                raise InputError(
                    f"{source} has the column {ours!r} where {other} has {their!r}. "
                    "Give the columns the same names and the same order."
                )
    return headings


def refuse_mixed_sizes(*images: tuple[Sequence[int | None], str]) -> NoReturn:
    """`images` are (shape, key)."""
    found = " and ".join(f"{key} is {shape[0]}x{shape[1]}" for shape, key in images)
    raise InputError(
        f"The images differ in size ({found}), and raw records need one size. "
        "Add --size, such as --size 224, or keep the sizes with --encoding jpeg or png."
    )
