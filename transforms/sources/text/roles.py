"""Which columns are the split, the key, the group and the kept ones."""

import re

from shardline.errors import InputError
from shardline.manifest import Feature, FeatureType, Notice
from shardline.transforms.reference import Form
from shardline.transforms.sources.base import ReadOptions, Target, is_usual_split
from shardline.transforms.sources.text import words
from shardline.transforms.sources.text.fields import UNASSIGNED, Fields, Kept
from shardline.transforms.sources.text.header import mostly
from shardline.transforms.sources.text.labels import Switches
from shardline.transforms.sources.text.sample import Column, NoSuchColumn, Sample

_TYPES: dict[str, FeatureType] = {"int": "int", "float": "float", "str": "str"}
_RESERVED = frozenset(
    {"image", "image_raw", "image_encoded", "image_num", "height", "width", "channels"}
    | {"values", "label", "key"}
)
_MOST_SPLITS = 32


def is_held_out(target: Target, options: ReadOptions) -> bool:
    """Whether the table may lack columns that the flags name for the training table."""
    return target.split not in ("", "train") or target.split in options.unlabelled


def choose_fields(sample: Sample, target: Target, options: ReadOptions, used: set[int]) -> Fields:
    """All but the label. `used` are the columns that name the image or hold its pixels."""
    key = None
    if options.key_column not in (None, words.NONE):
        key = sample.column(str(options.key_column), "key-column").index
    return Fields(
        split=_split_column(sample, target, options, used),
        key=key,
        group=_group_column(sample, options.group_by),
        kept=_kept(sample, options.keep_columns or "", is_held_out(target, options)),
    )


def _split_column(
    sample: Sample, target: Target, options: ReadOptions, used: set[int]
) -> int | None:
    if options.split_column == words.NONE:
        return None
    if options.split_column is None:
        return _evident_split_column(sample, options, used)
    try:
        column = sample.column(options.split_column, "split-column")
    except NoSuchColumn:
        if target.split:
            return None
        raise
    if len(column.values) > _MOST_SPLITS:
        raise sample.error(
            f"--split-column is {column}, which has over {_MOST_SPLITS} different values. "
            "Name the column that says train, val or test."
        )
    return column.index


def _evident_split_column(sample: Sample, options: ReadOptions, used: set[int]) -> int | None:
    others = sample.unused(used)
    if options.label_column is not None:
        label = sample.lookup(options.label_column)
        others = [column for column in others if column is not label]
    found = []
    for column in others:
        name = words.plain(column.name)
        if name in words.LABEL_NAMES:
            continue
        if name in words.SPLIT_NAMES and any(map(is_usual_split, column.values)):
            found.append(column)
        elif name == "split" and column.values:
            _ask_about_split(sample, column)
        elif _holds_splits(column):
            found.append(column)
            if len(others) == len(column.values) == 1 and options.label_column is None:
                _ask_about_split(sample, column)  # `train` may well be the vehicle
    if len(found) > 1:
        _ask_about_split(sample, found[0])
    return found[0].index if found else None


def _holds_splits(column: Column) -> bool:
    if all(map(str.isdecimal, column.values)):  # as are most columns of a wide table
        return False
    usual = sum(is_usual_split(value) or value.lower() == UNASSIGNED for value in column.values)
    if usual == len(column.values):
        return usual > 0
    return usual > 1 and usual * 2 >= len(column.values) and mostly(is_usual_split, column.cells)


def _ask_about_split(sample: Sample, column: Column) -> None:
    sample.doubt(
        f"The splits may be in {column}. If none are, use --split-column {words.NONE} instead.",
        sample.flag_for("split-column", column),
    )


def _group_column(sample: Sample, group_by: str | None) -> int | None:
    """None if `group_by` is no column, and so a regex."""
    if group_by is None or not re.fullmatch(r"[\w .#/-]+", group_by):
        found = [column for column in sample.columns if column.name == group_by]
        return found[0].index if found else None
    return sample.column(group_by, "group-by").index if sample.lookup(group_by) else None


def _kept(sample: Sample, text: str, may_lack: bool) -> tuple[Kept, ...]:
    kept = []
    for item in filter(None, text.split(",")):
        spec, _, type_name = item.rpartition(":")
        if type_name not in _TYPES:
            spec, type_name = item, "str"
        try:
            found: list[tuple[str, int | None]] = [
                (column.name or f"column_{column.index}", column.index)
                for column in sample.selection(spec, "keep-columns")
            ]
        except NoSuchColumn:
            if not may_lack or ":" in spec:
                raise
            found = [(spec, None)]
        if len(found) == 1 and words.plain(found[0][0]) == words.plain(spec):
            found = [(spec.strip(), found[0][1])]  # as typed, so that all tables agree
        for name, index in found:
            stored = f"column_{name}" if name in _RESERVED else name
            kept.append(Kept(Feature(stored, _TYPES[type_name]), index))
    if len({one.feature.name for one in kept}) < len(kept):
        raise InputError(f"--keep-columns {text!r} names a column twice. Give each once.")
    return tuple(kept)


def describe(sample: Sample, target: Target, options: ReadOptions, fields: Fields) -> Form:
    """The form of a table's references, as far as its labels and columns decide it."""
    label, notices = fields.label, []
    grouping = [column for column in sample.columns if words.names_groups(column.name)]
    if grouping and not (target.split or options.group_by or fields.split is not None):
        message = (
            f"{target.address} has a {grouping[0]}, but its rows were split one by one, so one "
            f"of them can be in two splits. Add {sample.flag_for('group-by', grouping[0])}."
        )
        notices.append(Notice(kind="ungrouped", message=message))
    return Form(
        target.address,
        labels=label.kind if label else "single",
        classes=label.names if isinstance(label, Switches) else (),
        columns=tuple(kept.feature for kept in fields.kept),
        warnings=tuple(notices),
    )
