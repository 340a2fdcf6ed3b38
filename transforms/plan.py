"""The decisions that all shards share, taken once from the census."""

import math
from collections.abc import Collection

from msgspec import Struct, structs

from shardline.errors import InputError
from shardline.manifest import Feature, Labels, Layout, Notice
from shardline.pixels import processing
from shardline.pixels.processing import Converted
from shardline.recipe import CHANNELS, Recipe, flag
from shardline.transforms import guards, labels, placement, producing
from shardline.transforms.census import Census
from shardline.transforms.reference import Form
from shardline.transforms.settings import Settings
from shardline.versions import Version

_BUILT_IN = {"image_raw", "image_encoded", "height", "width", "channels", "values", "label", "key"}
# Stored bytes for each byte of pixels, roughly. Only the shard count depends on it.
_COMPRESSION = {"raw": 1.0, "png": 0.6, "jpeg": 0.2}
_MANY = 256


class Plan(Struct, frozen=True, kw_only=True):
    settings: Settings
    previous: Version | None
    recipe: Recipe  # with its channels decided
    libraries: dict[str, str]
    layout: Layout
    labels: Labels
    ids: dict[str, int] = {}  # of each label text
    listed: dict[str, int]  # records by split, rejects included
    shards: dict[str, int]  # by split
    expected: dict[str, int] = {}  # records by split, unless more are rejected
    assignment: str = ""
    example_key: str = ""  # of an image that has the layout's shape
    reasons: tuple[str, ...] = ()  # why the previous version's pixels will not do
    warnings: tuple[Notice, ...] = ()

    @property
    def reusable(self) -> str | None:
        """The folder of the version whose pixels can be taken over."""
        return self.previous.path if self.previous and not self.reasons else None

    @property
    def samples_each(self) -> int:
        """The most that a record has; 0 where images keep sizes that differ."""
        shape = (*self.recipe.size, self.layout.shape[2]) if self.recipe.size else self.layout.shape
        return math.prod(side or 0 for side in shape)


def make_plan(census: Census, settings: Settings, previous: Version | None) -> Plan:
    if not census.splits:
        raise InputError("The sources hold no records. Check the paths.")
    for name, split in sorted(census.splits.items()):
        examples = [(ref.key, ref.place) for ref in split.first_faulty]
        guards.check_rejects(name, split.count, split.faulty, examples, settings)
    guards.check_unlabelled(
        {name for form in census.forms for name in form.unlabelled}, census.splits
    )
    guards.check_shrink(previous, census.found_again, settings)
    forms = sorted(census.forms, key=lambda form: (form.source, form.shape))
    recipe, layout = _recipe_and_layout(forms, settings, previous)
    found, ids = _labels(census, forms, settings, previous)
    libraries = processing.library_versions(recipe) if layout.holds_images else {}
    plan = Plan(
        settings=settings,
        previous=previous,
        recipe=recipe,
        libraries=libraries,
        layout=layout,
        labels=found,
        ids=ids,
        listed={name: split.count for name, split in census.splits.items()},
        shards={},
        expected={name: split.count - split.faulty for name, split in census.splits.items()},
        assignment=next((str(form.draw) for form in forms if form.draw), ""),
        reasons=_reasons(previous, recipe, libraries),
        warnings=_warnings(census, forms),
    )
    if layout.kind == "raw" and None in layout.shape:
        plan = _with_shape_of_sample(plan, census)
    return structs.replace(plan, shards=_shard_counts(plan, census))


def is_worth_processes(plan: Plan, census: Census) -> bool:
    """Whether there are several shards of many small records. See `forks`."""
    count, size = sum(plan.listed.values()), plan.recipe.size
    source_bytes = sum(split.source_bytes for split in census.splits.values())
    if size and plan.recipe.resizer == "tf":
        # They are not ready until they have TensorFlow, which threads may never need.
        is_mostly_done = plan.reusable and census.found_again.total() > count / 2
        if is_mostly_done or all(form.shape[:2] == size for form in census.forms):
            return False
    is_small = max(source_bytes / count, plan.samples_each) <= producing.SLIGHT_BYTES
    return is_small and count >= _MANY and sum(plan.shards.values()) > 1


def _recipe_and_layout(
    forms: list[Form], settings: Settings, previous: Version | None
) -> tuple[Recipe, Layout]:
    recipe, columns = settings.recipe, _columns(forms, settings)
    if tables := [form for form in forms if form.content == "values"]:
        first = tables[0]
        if other := next(
            (f for f in forms if (f.content, f.shape) != ("values", first.shape)), None
        ):
            holds = f"{other.shape[0]} numbers a row" if other in tables else "images"
            raise InputError(
                f"{first.source} has {first.shape[0]} numbers a row, but {other.source} has "
                f"{holds}. One dataset holds one kind of record: build them apart."
            )
        if given := [n for n, v in structs.asdict(recipe).items() if v != getattr(Recipe(), n)]:
            raise InputError(
                f"{flag(given[0])} is for images, but {first.source} is read as numbers. "
                "Add --shape if each row is an image."
            )
        headings = guards.shared_headings(tables, previous)
        return recipe, Layout("values", first.shape, columns, settings.image_num, headings)
    own = max(form.shape[-1] if form.shape else 3 for form in forms)
    channels = recipe.channels or next((count for count in CHANNELS if count >= own), CHANNELS[-1])
    recipe = Recipe.parse(**structs.asdict(recipe) | {"channels": channels})
    sides = recipe.size if recipe.size and recipe.fit != "inside" else (None, None)
    return recipe, Layout(recipe.encoding, (*sides, channels), columns, settings.image_num)  # type: ignore[arg-type]


def _columns(forms: list[Form], settings: Settings) -> tuple[Feature, ...]:
    columns: dict[str, Feature] = {}
    for form in forms:
        for column in form.columns:
            if column.name in _BUILT_IN or (settings.image_num and column.name == "image_num"):
                raise InputError(
                    f"The column {column.name!r} of {form.source} cannot be kept: records have a "
                    "feature of that name already. Rename the column."
                )
            if columns.setdefault(column.name, column) != column:
                raise InputError(
                    f"The kept column {column.name!r} differs in type between sources."
                )
    return tuple(columns.values())


def _labels(
    census: Census, forms: list[Form], settings: Settings, previous: Version | None
) -> tuple[Labels, dict[str, int]]:
    earlier = previous.manifest.labels if previous else Labels()
    labelled = [form for form in forms if census.forms[form]]
    kind = labels.kind_of(labelled, census.has_one_label_each, earlier)
    own = tuple(dict.fromkeys(name for form in labelled for name in form.classes))
    found, ids = labels.resolve(kind, census.labels, own, settings.classes, earlier)
    guards.check_shared_classes(
        {name: {ids[text] for text in split.named_labels} for name, split in census.splits.items()},
        {label: text for text, label in ids.items()},
    )
    return found, ids


def _reasons(
    previous: Version | None, recipe: Recipe, libraries: dict[str, str]
) -> tuple[str, ...]:
    if previous is None:
        return ()
    if previous.manifest.layout.kind == "tensors":
        raise InputError(f"{previous.path} was made by `shardline transform`. Give another folder.")
    before = previous.manifest.libraries
    return tuple(recipe.differences(previous.manifest.recipe)) or tuple(
        f"{name} was {before.get(name, 'absent')}, now {libraries.get(name, 'absent')}"
        for name in sorted(before.keys() | libraries.keys())
        if before.get(name) != libraries.get(name)
    )


def _warnings(census: Census, forms: Collection[Form]) -> tuple[Notice, ...]:
    notices = [
        notice
        for form in forms
        for notice in form.warnings
        if notice.kind != "ungrouped" or census.drawn
    ]
    draw = next((form.draw for form in forms if form.draw), None)
    if draw and not census.drawn:
        message = "--split divided nothing, because every source names its own split."
        notices.append(Notice("split_unused", message))
    elif draw and (empty := [name for name in draw.names if name not in census.splits]):
        message = f"--split drew no record for {', '.join(empty)}: there are too few to divide."
        notices.append(Notice("split_empty", message))
    return tuple(dict.fromkeys(notices))


def _with_shape_of_sample(plan: Plan, census: Census) -> Plan:
    """Without --size the first image sets the size, and a writer stops at any that differs."""
    for reference in census.samples:
        (made,) = producing.converted(producing.fetched([reference], plan.reusable), plan.recipe)
        if isinstance(made.result, Converted):
            layout = structs.replace(
                plan.layout, shape=(*made.result.sums[:2], plan.layout.shape[2])
            )
            return structs.replace(plan, layout=layout, example_key=reference.key)
    return plan


def _shard_counts(plan: Plan, census: Census) -> dict[str, int]:
    each = plan.samples_each * _COMPRESSION.get(plan.layout.kind, 4)
    return {
        name: plan.settings.num_shards
        or placement.shard_count(split.count, each * split.count or split.source_bytes)
        for name, split in census.splits.items()
    }
