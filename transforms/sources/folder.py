"""Image files: in a folder, matched by a pattern, or named one by one."""

import functools
import itertools
from collections.abc import Iterable, Iterator

from msgspec import Struct

from shardline import storage
from shardline.storage import Entry
from shardline.transforms.holders import FILES
from shardline.transforms.reference import Form, Reference
from shardline.transforms.sources import globs, tree
from shardline.transforms.sources.base import Context, ReadOptions, Source, Target, is_usual_split


def is_image_file(file: Entry) -> bool:
    return tree.looks_like_image(
        file.address, lambda: storage.head(file, tree.HEAD_BYTES) if file.size else b""
    )


class _Images(Source, frozen=True):
    unlabelled: tuple[str, ...]
    is_plain: bool

    def _relative(self, address: str) -> str:
        return address[len(self.target.address) :].lstrip("/")

    def _survey(self, files: Iterable[Entry]) -> tree.Tree:
        paths = (self._relative(file.address) for file in files)
        return tree.survey(paths, self.target, self.unlabelled, is_plain=self.is_plain)

    def _references(self, layout: tree.Tree, files: Iterable[Entry]) -> Iterator[Reference]:
        form = Form(self.target.address)
        for file in files:
            located = FILES, file.address, file.size, file.fingerprint
            yield layout.reference(self._relative(file.address), form, located)


class ImageFiles(_Images, frozen=True):
    """As a shell gives them for `photos/*/*.jpg`."""

    files: tuple[Entry, ...]

    def read(self, part: None, context: Context) -> Iterator[Reference]:
        return self._references(self._survey(self.files), self.files)


# A folder, and whether to go below it.
Listing = tuple[str, bool]


class Part(Struct, frozen=True):
    """Not a tuple: Beam would code its text as UTF-8, which a folder's name need not be."""

    layout: tree.Tree
    listings: list[Listing]


class Folder(_Images, frozen=True):
    @property
    def lists_local_files(self) -> bool:
        return not storage.is_remote(self.target.address)

    def parts(self, context: Context) -> list[Part]:
        """One a class folder, so that listing is spread too."""
        listings = list(self._listings(self.target.address, context))
        firsts = storage.overlapped(
            lambda listing: next(self._images(listing, context, is_peek=True), None), listings
        )
        layout = self._survey(filter(None, firsts))
        held = list(itertools.compress(listings, firsts))
        # Many small folders in a store would otherwise cost a round trip each, one after another.
        step = min(32, 1 + len(held) // 32) if storage.is_remote(self.target.address) else 1
        return [Part(layout, held[at : at + step]) for at in range(0, len(held), step)]

    def read(self, part: Part, context: Context) -> Iterator[Reference]:
        folders = [self._images(listing, context) for listing in part.listings]
        firsts = storage.overlapped(lambda images: next(images, None), folders)  # starts each
        return self._references(part.layout, itertools.chain(filter(None, firsts), *folders))

    def _listings(self, folder: str, context: Context, depth: int = 0) -> Iterator[Listing]:
        yield folder, False
        below = self._folders(folder, context)
        for child in below:
            # The layout depends on what is inside a split folder, or inside the only folder.
            if depth < 3 and (len(below) <= 3 or is_usual_split(storage.name(child))):
                yield from self._listings(child, context, depth + 1)
            else:
                yield child, True

    def _folders(self, address: str, context: Context) -> list[str]:
        return [
            folder
            for folder in storage.folders(address)
            if not self._skips(folder, context)
            and not storage.leads_back(folder, self._above(folder))
        ]

    def _above(self, address: str) -> tuple[str, ...]:
        names = self._relative(address).split("/")
        return tuple(storage.join(self.target.address, *names[:at]) for at in range(len(names)))

    def _skips(self, address: str, context: Context) -> bool:
        path, pattern = self._relative(address), self.target.pattern
        if pattern and not globs.matches(pattern.split("/"), path.split("/"), partly=True):
            return True
        return address == context.output or tree.is_hidden(path)

    def _images(self, listing: Listing, context: Context, is_peek: bool = False) -> Iterator[Entry]:
        (folder, is_deep), pattern = listing, self.target.pattern
        if is_deep:
            skip = functools.partial(self._skips, context=context)
            files = storage.walk(folder, skip, self._above(folder), is_peek=is_peek)
        else:
            found = (child for child in storage.children(folder) if isinstance(child, Entry))
            files = (file for file in found if not self._skips(file.address, context))
        for file in files:
            if pattern and not globs.matches(
                pattern.split("/"), self._relative(file.address).split("/")
            ):
                continue
            if is_image_file(file):
                yield file


def detect(target: Target, options: ReadOptions) -> Source | None:
    if target.file is not None:
        return None
    return Folder(target, options.unlabelled, options.format == "folder")


def of_files(files: list[Entry], split: str, options: ReadOptions) -> Source:
    """Images named one by one are one source, at the deepest folder that holds them all."""
    folders = zip(*(file.address.split("/")[:-1] for file in files), strict=False)
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, folders)
    target = Target("/".join(names[0] for names in shared) or "/", split, None)
    return ImageFiles(target, options.unlabelled, options.format == "folder", tuple(files))
