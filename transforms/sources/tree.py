"""What a path inside a folder or an archive says about an image: its key, split and class."""

import re
from collections.abc import Callable, Iterable

from msgspec import Struct

from shardline.errors import InputError
from shardline.pixels.decode import IMAGE_SUFFIXES, is_image
from shardline.transforms.holders import MAX_FILE_BYTES
from shardline.transforms.reference import Form, Reference
from shardline.transforms.sources.base import (
    Located,
    Target,
    is_usual_split,
    printable,
    reject,
    split_name,
    text_label,
)

HEAD_BYTES = 32
# Annotations lie beside images by the million, and are not worth opening.
_NEVER_IMAGES = frozenset(
    {".txt", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".md", ".npy", ".mat", ".tfrecord"}
)
TOO_LARGE = "the file is over the limit of 1 GiB"
_HIDDEN = re.compile(r"(?:^|/)(?:\.[^/]|__MACOSX(?:/|$)|@eaDir(?:/|$))")


def is_hidden(path: str) -> bool:
    """Whether a relative path is the clutter of a file manager or a tool."""
    return _HIDDEN.search(path) is not None


def looks_like_image(path: str, head: Callable[[], bytes]) -> bool:
    """By its suffix, so that a broken image is a reject; else by its first `HEAD_BYTES`."""
    suffix = path[path.rfind(".") :].lower()
    return suffix in IMAGE_SUFFIXES or (suffix not in _NEVER_IMAGES and is_image(head()))


class Tree(Struct, frozen=True):
    split: str  # of the whole source, if named
    wrapper: str  # the folders that an archive has around everything; no part of the keys
    has_splits: bool
    with_classes: frozenset[str]  # the split folders that hold class folders ("": the top)
    doubled: frozenset[str]  # those with a folder of the same name between, as in train/train/

    def reference(self, path: str, form: Form, located: Located) -> Reference:
        """For the image at `path`, which is relative to the source and has / between names."""
        key = printable(path[len(self.wrapper) :])
        top, split, rest = "", self.split, key
        if self.has_splits:
            top, slash, rest = key.partition("/")
            if not slash:
                return reject(key, "train", None, form, "lies beside the split folders, in none")
            split = split_name(top)
        if top in self.doubled:
            rest = rest.partition("/")[2]
        folder, slash, name = rest.partition("/")
        if not slash and top in self.with_classes:
            return reject(key, split, None, form, "lies beside the class folders, in none")
        label = text_label(folder) if slash else None
        if located[2] > MAX_FILE_BYTES:
            return reject(key, split, label, form, TOO_LARGE)
        return Reference(key, split, label, form, *located, name=name)


def survey(
    paths: Iterable[str],
    target: Target,
    unlabelled: Iterable[str] = (),
    *,
    is_archive: bool = False,
    is_plain: bool = False,
) -> Tree:
    """Reads the layout from the images' paths. One path a folder is enough.

    `unlabelled` is ReadOptions.unlabelled. `is_plain` takes first-level folders as classes,
    whatever their names.
    """
    folders = {tuple(path.split("/")[:-1]) for path in paths}
    if not folders:
        advice = "Check the path. To read a table or another file in it, give that file."
        if is_archive:
            advice = "If it holds CIFAR's binaries, TFRecords or a table, unpack it and give those."
        raise InputError(f"{target.address} holds no images. {advice}")
    wrapper = ""
    while is_archive and (only := _only_top(folders)) and not _is_own_split(only, target):
        wrapper += f"{only}/"
        folders = {folder[1:] for folder in folders}
    is_doubled = not is_plain and _repeats(target.split, folders)
    has_splits = not (is_plain or is_doubled) and _has_splits(folders, target, is_archive)
    # The folders below each split folder, or else below the top.
    scopes: dict[str, set[tuple[str, ...]]] = {} if has_splits else {"": folders}
    for folder in filter(None, folders if has_splits else ()):
        scopes.setdefault(folder[0], set()).add(folder[1:])
    splits = {top: split_name(top) if top else target.split for top in scopes}
    doubled = frozenset(
        top for top in scopes if not is_plain and _repeats(splits[top], scopes[top])
    )
    labelled = {
        top: {folder[top in doubled :] for folder in below}
        for top, below in scopes.items()
        if (splits[top] or "train") not in unlabelled
    }
    labelled = {top: below for top, below in labelled.items() if any(below)}
    if not is_plain:
        _check_wrapper(labelled, target, is_archive)
    return Tree(target.split, wrapper, has_splits, frozenset(labelled), doubled)


def _repeats(split: str, folders: set[tuple[str, ...]]) -> bool:
    """Whether all of a split's images are in one more folder that has its name."""
    only = _only_top(folders)
    return bool(only and is_usual_split(only) and split_name(only) == split)


def _only_top(folders: set[tuple[str, ...]]) -> str | None:
    tops = {folder[:1] for folder in folders}
    return "".join(tops.pop()) if len(tops) == 1 else None


def _is_own_split(name: str, target: Target) -> bool:
    return is_usual_split(name) and not target.split


def _has_splits(folders: set[tuple[str, ...]], target: Target, is_archive: bool) -> bool:
    tops = {folder[0] for folder in folders if folder}
    splits = set(filter(is_usual_split, tops))
    nested = {folder[0] for folder in folders if len(folder) > 1}
    if not splits or (splits != tops and len(splits) == 1 and not splits & nested):
        return False  # a lone "train" among "bus" and "car" is a class
    if splits == tops and not target.split:
        return True
    found = ", ".join(
        f"{top}/" for top in sorted(tops, key=lambda top: (top not in splits, top))[:6]
    )
    given = f", though it is given as the split {target.split}" if target.split else ""
    raise InputError(
        f"{target.address} has the folders {found}, which may be splits or classes{given}. "
        f"{'Unpack it, then give' if is_archive else 'Give'} each split as SPLIT=FOLDER, "
        "or add --format folder to read them all as classes."
    )


def _check_wrapper(
    scopes: dict[str, set[tuple[str, ...]]], target: Target, is_archive: bool
) -> None:
    """One class, all in subfolders, is more likely one more folder around the real classes."""
    onlies = {top: _only_top(below) for top, below in scopes.items()}
    for top, below in sorted(scopes.items()) if all(onlies.values()) else ():
        if min(map(len, below)) > 1 and len({folder[1] for folder in below}) > 1:
            path = "/".join(filter(None, [top, onlies[top]]))
            source = "each such folder as SPLIT=FOLDER" if top else f"{target.address}/{path}"
            plainly = "give the split folders as SPLIT=FOLDER and " if top else ""
            raise InputError(
                f"The images of {target.address} are in folders below {path}/. If those are the "
                f"classes, {'unpack it and ' * is_archive}give {source} as the source. "
                f"If {onlies[top]} is the one class, {plainly}add --format folder."
            )
