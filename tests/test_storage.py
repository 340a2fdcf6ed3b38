"""What `shardline.storage` promises, on a disk and on both stores alike."""

import errno
import io
import multiprocessing
import os
import random
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline import storage
from shardline.errors import InputError, ShardlineError
from shardline.storage import bucket, overlap, ranges
from tests.stores import serve

NAMES = ["a b.jpg", "é ü.jpg", "[1].jpg", "100%.jpg", "a%20b.jpg", "*.jpg", "a+b&c=d?#.jpg", "猫"]


@pytest.fixture(params=["disk", "s3", "gs"])
def root(request, tmp_path):
    if request.param == "disk":
        yield str(tmp_path)
    else:
        with serve(request.param) as store:
            yield f"{store.url}/top"


def below(root, files):
    return sorted(file.address[len(root) + 1 :] for file in files)


@pytest.mark.parametrize("folder", ["plain", "é [x] 5%41 *"])
def test_names_are_literal(root, folder):
    folder = f"{root}/{folder}"
    for name in NAMES:
        storage.write(f"{folder}/{name}", name.encode())
    assert storage.names(folder) == sorted(NAMES)
    for file in list(storage.walk(root)):
        name = storage.name(file.address)
        assert storage.stat(file.address) == file
        assert storage.read(file.address) == storage.head(file, 99) == name.encode()
        storage.copy(file.address, f"{root}/copy/{name}")
        assert storage.read(f"{root}/copy/{name}") == name.encode()
    storage.delete(f"{folder}/*.jpg")
    assert storage.names(folder) == sorted(set(NAMES) - {"*.jpg"})


def test_listings_go_past_one_page_and_stop_at_the_folder(root, monkeypatch):
    monkeypatch.setattr(bucket, "PAGE_LENGTH", 3)
    names = [*"12345", "a/1", "a/b/2", "b/1", "c/skip/1", "c/skip/deep/2", "c/skipper", "d/skip"]
    for name in [*(f"in/{name}" for name in names), "inn/1", "in.txt"]:
        storage.write(f"{root}/{name}", b"x")
    folder = f"{root}/in"
    assert storage.names(folder) == [*"12345abcd"]
    assert storage.folders(folder) == [f"{folder}/{name}" for name in "abcd"]
    assert below(folder, storage.walk(folder)) == names
    kept = storage.walk(folder, lambda address: storage.name(address) in ("skip", "in"))
    assert below(folder, kept) == [*"12345", "a/1", "a/b/2", "b/1", "c/skipper"]
    storage.delete_tree(folder)
    assert below(root, storage.walk(root)) == ["in.txt", "inn/1"]


def test_files_folders_and_what_is_missing(root):
    storage.write(f"{root}/folder/empty", b"")
    assert storage.stat(f"{root}/folder/empty").size == 0
    assert storage.read(f"{root}/folder/empty") == b""
    assert storage.head(storage.stat(f"{root}/folder/empty"), 9) == b""
    assert storage.is_folder(f"{root}/folder") and storage.stat(f"{root}/folder") is None
    assert not storage.is_folder(f"{root}/folder/empty") and not storage.is_folder(f"{root}/fold")
    assert storage.names(f"{root}/none") == []
    for name in ("none", "x" * 2000, "a\0b", "\udce9"):
        assert storage.stat(f"{root}/{name}") is None
    storage.delete(f"{root}/none")
    storage.delete_tree(f"{root}/none")
    for reader in (storage.read, storage.open_read):
        with pytest.raises(FileNotFoundError) as caught:
            reader(f"{root}/none")
        assert caught.value.filename == f"{root}/none"


@pytest.mark.parametrize("change", [lambda at: storage.write(at, b"9876543210"), storage.delete])
def test_ranges_are_of_the_file_that_was_listed(root, change):
    storage.write(f"{root}/file", b"0123456789")
    file = storage.stat(f"{root}/file")
    pieces = storage.read_ranges(file, [(8, 5), (0, 2), (1, 3), (4, 0), (20, 1)])
    assert pieces == [b"89", b"01", b"123", b"", b""]
    change(file.address)
    with pytest.raises(ShardlineError, match="changed while it was being read"):
        storage.read_ranges(file, [(0, 2)])


def test_a_failed_write_leaves_what_was_there(root):
    storage.write(f"{root}/file", b"old")
    with pytest.raises(KeyboardInterrupt), storage.open_write(f"{root}/file") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert storage.names(root) == ["file"] and storage.read(f"{root}/file") == b"old"


def test_one_of_many_creates_a_file(root):
    won = storage.overlapped(lambda n: storage.create(f"{root}/claim", b"%d" % n), range(8))
    assert won.count(True) == 1
    assert storage.read(f"{root}/claim") == b"%d" % won.index(True)


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_forked_children_read_beside_their_parent(root):
    addresses = [f"{root}/{number}" for number in range(8)]
    storage.overlapped(lambda address: storage.write(address, address.encode()), addresses)

    def check():
        assert storage.overlapped(storage.read, addresses) == [at.encode() for at in addresses]
        together = threading.Barrier(4)
        storage.overlapped(lambda _: together.wait(30), range(4))

    check()
    children = [multiprocessing.get_context("fork").Process(target=check) for _ in range(2)]
    for child in children:
        child.start()
    check()
    for child in children:
        child.join(60)
        child.kill()
    assert [child.exitcode for child in children] == [0, 0]


def test_a_loop_of_links_ends(tmp_path):
    storage.write(f"{tmp_path}/a/file", b"x")
    os.symlink(tmp_path, tmp_path / "a/back")
    os.symlink(tmp_path / "none", tmp_path / "broken")
    assert below(str(tmp_path), storage.walk(str(tmp_path))) == ["a/file", "broken"]


def test_other_schemes_are_refused():
    with pytest.raises(InputError, match="Give a local path, or a gs:// or s3:// address"):
        storage.absolute("ftp://host/folder")


def test_nested_overlaps_finish_though_they_outnumber_the_threads():
    def inner(number):
        return sum(storage.overlapped(lambda other: number * other, range(40)))

    assert storage.overlapped(inner, range(300)) == [number * 780 for number in range(300)]


def test_an_overlap_stops_at_a_failure_and_raises_the_earliest():
    begun = []

    def fail(number):
        begun.append(number)
        raise KeyError(number)

    with pytest.raises(KeyError, match=r"^0$"):
        storage.overlapped(fail, range(1000))
    assert len(begun) <= overlap.PARALLEL_REQUESTS


DATA = random.Random(0).randbytes(400)


@pytest.fixture(scope="class")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        for name, size in {"GAP_BYTES": 4, "FIRST_BYTES": 8, "BLOCK_BYTES": 32}.items():
            patch.setattr(ranges, name, size)
        yield


def fetch(start, end):
    assert 0 <= start < end <= len(DATA)
    return DATA[start:end]


@pytest.mark.usefixtures("small_blocks")
class TestRanges:
    @given(st.lists(st.tuples(st.integers(0, 420), st.integers(0, 80))))
    def test_merging_changes_no_piece(self, wanted):
        pieces = ranges.read_ranges(fetch, len(DATA), wanted)
        assert pieces == [DATA[offset : offset + length] for offset, length in wanted]

    def test_only_near_ranges_merge_and_only_up_to_a_block(self):
        spans = [(0, 10), (12, 20), (20, 30), (30, 40), (50, 60)]
        assert ranges.merged(spans) == [(0, 30), (30, 40), (50, 60)]

    @given(st.lists(st.tuples(st.none() | st.integers(0, 420), st.integers(-1, 150))))
    def test_a_stream_reads_like_a_file(self, steps):
        model = io.BytesIO(DATA)
        with io.BufferedReader(ranges.Stream(fetch, len(DATA)), 4) as file:
            for offset, length in steps:
                if offset is not None:
                    assert file.seek(offset) == model.seek(offset)
                assert (file.read(length), file.tell()) == (model.read(length), model.tell())


@pytest.mark.parametrize("refusal", [None, errno.EOPNOTSUPP, errno.ENOSYS])
def test_uncached_files_work_whether_or_not_the_system_has_them(tmp_path, monkeypatch, refusal):
    def refuse(*arguments):
        raise OSError(refusal, os.strerror(refusal))

    if refusal:
        monkeypatch.setattr(os, "pwritev", refuse)
        monkeypatch.setattr(os, "preadv", refuse)
    pieces = [random.Random(size).randbytes(size) for size in (5, 3 << 20, 0, 70_000)]
    with storage.open_write(str(tmp_path / "file"), cache=False) as file:
        file.writelines(pieces)
    whole = b"".join(pieces)
    assert (tmp_path / "file").read_bytes() == whole
    with storage.open_read(str(tmp_path / "file"), cache=False) as file:
        assert file.read(1 << 20) == whole[: 1 << 20]
        file.seek(2 << 20)
        assert file.read(len(whole)) == whole[2 << 20 :]
