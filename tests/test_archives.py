import gzip
import io
import resource
import stat
import struct
import tarfile
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline import compressed
from shardline.errors import InputError, ShardlineError
from shardline.transforms.sources import archive, tar_format, tar_images, tree, zips
from tests.binary_inputs import content, contents, damaged, listed, png, tar_bytes, write, zip_bytes
from tests.helpers import build, run_process, shard_bytes

IMAGES = {"cat/1.png": png(1), "cat/é [2].PNG": png(2), "dog/deep/3.png": png(3), "dog/4": png(4)}
CLUTTER = {"__MACOSX/cat/._1.png": b"x", "cat/.DS_Store": b"x", "README": b"words", "a.txt": b""}
PACKERS = {
    "zip": zip_bytes,
    "stored zip": lambda members: zip_bytes(members, zipfile.ZIP_STORED),
    "bzip2 zip": lambda members: zip_bytes(members, zipfile.ZIP_BZIP2),
    "lzma zip": lambda members: zip_bytes(members, zipfile.ZIP_LZMA),
    "tar": tar_bytes,
    "pax": lambda members: tar_bytes(members, format=tarfile.PAX_FORMAT),
    "tar.gz": lambda members: tar_bytes(members, "gz"),
    "tar.bz2": lambda members: tar_bytes(members, "bz2"),
    "tar.xz": lambda members: tar_bytes(members, "xz"),
}
main_kinds = pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz"])


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        return listed(write(tmp_path / "download", data), scratch=tmp_path / "scratch", **options)

    return read


def labels(references):
    return {key: reference.label for key, reference in references.items()}


@pytest.mark.parametrize("kind", PACKERS)
def test_members_are_read_as_a_folder_is(read, kind, monkeypatch):
    monkeypatch.setattr(archive, "PART_LENGTH", 3)
    references = read(PACKERS[kind]({**CLUTTER, **IMAGES}))
    assert contents(references) == IMAGES
    assert labels(references) == {key: key[:3] for key in IMAGES}


@main_kinds
@pytest.mark.parametrize("prefix", ["./", "/", "../../", "pets/", "/home/me/pets/", "pets\\"])
def test_what_surrounds_all_paths_is_no_part_of_the_keys(read, kind, prefix):
    separator = "\\" if "\\" in prefix else "/"
    members = {prefix + path.replace("/", separator): data for path, data in IMAGES.items()}
    assert contents(read(PACKERS[kind](members))) == IMAGES


@main_kinds
def test_split_folders(read, kind):
    references = read(PACKERS[kind]({"d/Train/a/1.png": png(1), "d/valid/b/1.png": png(2)}))
    assert [(r.split, r.label) for r in references.values()] == [("train", "a"), ("val", "b")]


@main_kinds
def test_the_last_of_one_name_counts_and_the_others_are_rejects(read, kind):
    found = contents(read(PACKERS[kind]([("1.png", png(1)), ("./1.png", png(2))])))
    assert found["1.png"] == png(2) and "later member" in found["1.png#1"]


@main_kinds
def test_a_member_over_the_limit_is_a_reject(read, kind, monkeypatch):
    for module in (zips, tar_images):
        monkeypatch.setattr(module, "MAX_FILE_BYTES", 5000)
    found = contents(read(PACKERS[kind]({"big.png": bytes(5001), "1.png": png(1)})))
    assert found == {"big.png": tree.TOO_LARGE, "1.png": png(1)}


@main_kinds
def test_expansion_limit(read, kind, monkeypatch):
    monkeypatch.setattr(compressed, "FREE_EXPANSION_BYTES", 1 << 20)
    data = PACKERS[kind]({f"{number}.bmp": bytes(1 << 20) for number in range(4)})
    if kind == "tar":
        assert len(read(data)) == 4
    else:
        with pytest.raises(InputError, match="would expand"):
            read(data)


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_a_bomb_is_refused_under_a_memory_cap(tmp_path, kind):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    size = 1000 << 20
    if kind == "zip":
        data = with_fields(zip_bytes({"a.png": bytes(1 << 20)}), 24, "<I", size)
    else:
        member = tarfile.TarInfo("a.png")
        member.size = size
        data = gzip.compress(member.tobuf()) + gzip.compress(bytes(1 << 20)) * 1001
    path = write(tmp_path / "bomb", data)
    outcome = run_process("build", path, "--output", tmp_path / "out", preexec_fn=cap)
    assert outcome.code == 2 and "would expand" in outcome.err


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_that_changes_fails_the_build(read, tmp_path, kind):
    reference = read(PACKERS[kind](IMAGES))["cat/1.png"]
    write(tmp_path / "download", PACKERS[kind]({"cat/1.png": png(9)}))
    with pytest.raises(ShardlineError, match="changed while"):
        content(reference)


def with_fields(data, offset, layout, value):
    """A zip with one field changed in the first entry of its directory."""
    changed = bytearray(data)
    struct.pack_into(layout, changed, data.index(b"PK\1\2") + offset, value)
    return bytes(changed)


@pytest.mark.parametrize(
    ("offset", "layout", "value", "reason"),
    [
        (8, "<H", 1, "encrypted"),
        (10, "<H", 9, "deflate64"),
        (16, "<I", 7, "damaged"),  # CRC
        (24, "<I", 10, "damaged"),  # size
    ],
)
def test_zip_members_that_cannot_be_read_are_rejects(read, offset, layout, value, reason):
    found = contents(read(with_fields(zip_bytes(IMAGES), offset, layout, value)))
    assert reason in found.pop("cat/1.png")
    assert len(found) == 3 and found.items() < IMAGES.items()


@pytest.mark.parametrize(
    ("stored", "unicode_field", "key"),
    [("é".encode(), "", "é.png"), (b"\x82\x81", "", "éü.png"), (b"\xc3\xa8", "猫.png", "猫.png")],
)
def test_zip_names_without_the_utf8_flag(read, stored, unicode_field, key):
    member = zipfile.ZipInfo("XX.png")
    if text := unicode_field.encode():
        crc = zlib.crc32(stored + b".png")
        member.extra = struct.pack("<HHBI", 0x7075, 5 + len(text), 1, crc) + text
    data = zip_bytes([(member, png(1))]).replace(b"XX.png", stored + b".png")
    assert contents(read(data)) == {key: png(1)}


def test_tar_names_that_are_not_utf8_stay_apart(read):
    found = contents(read(tar_bytes([("\udce9.png", png(1)), ("\udce8.png", png(2))])))
    assert found == {"\\xe9.png": png(1), "\\xe8.png": png(2)}


def test_an_encrypted_member_without_a_suffix_may_be_an_image(read):
    data = with_fields(zip_bytes({"scan": png(1)}), 8, "<H", 1)
    assert "encrypted" in content(read(data)["scan"])


def test_zip_link(read):
    link = zipfile.ZipInfo("dog/same.png")
    link.external_attr = stat.S_IFLNK << 16
    data = zip_bytes([*IMAGES.items(), (link, b"../cat/1.png")])
    assert contents(read(data)) == {**IMAGES, "dog/same.png": png(1)}


@pytest.mark.parametrize("kind", ["tar", "tar.gz"])
def test_tar_links(read, kind):
    links = {
        "dog/hard.png": (tarfile.LNKTYPE, "./cat/1.png"),
        "dog/soft.png": (tarfile.SYMTYPE, "hard.png"),
        "dog/out.png": (tarfile.SYMTYPE, "/elsewhere/1.png"),
        "dog/loop.png": (tarfile.SYMTYPE, "loop.png"),
        "dog/up": (tarfile.SYMTYPE, "../dog"),
    }
    found = contents(read(PACKERS[kind]({**IMAGES, **links})))
    assert "is a link" in found.pop("dog/out.png") and "is a link" in found.pop("dog/loop.png")
    assert found == {**IMAGES, "dog/hard.png": png(1), "dog/soft.png": png(1)}
    with pytest.raises(InputError, match="link to a folder"):
        read(PACKERS[kind]({**IMAGES, "hound": (tarfile.SYMTYPE, "dog")}))


def test_sparse_members_are_rejects(read):
    old, new = tarfile.TarInfo("old"), tarfile.TarInfo("GNUSparseFile.0/new.tif")
    old.type = tarfile.GNUTYPE_SPARSE
    new.pax_headers = {"GNU.sparse.name": "new.tif", "GNU.sparse.realsize": "9"}
    found = contents(
        read(old.tobuf(tarfile.GNU_FORMAT) + new.tobuf() + tar_bytes({"1.png": png(1)}))
    )
    assert "sparse" in found["old"] and "sparse" in found["new.tif"]
    assert found["1.png"] == png(1)


def test_tars_joined_end_to_end(read):
    assert len(read(tar_bytes({"1.png": png(1)}) + tar_bytes({"2.png": png(2)}))) == 2


TAR = tar_bytes({"1.png": b"a" * 512, "2.png": b"b" * 512, "3.png": b"c" * 512})


@pytest.mark.parametrize(
    "data",
    [
        TAR[:700],
        TAR[:1024],
        TAR[:1024] + b"?" + TAR[1025:],
        TAR[:1024] + bytes(512) + TAR[1536:],
        TAR[:1024] + bytes(5 << 20),
        gzip.compress(TAR)[:-4],
        gzip.compress(TAR)[:-8] + bytes(8),
        zip_bytes(IMAGES)[:-30],
    ],
    ids=["data", "between", "header", "wiped", "unfilled", "gzip cut", "gzip CRC", "zip cut"],
)
def test_a_cut_or_damaged_archive_is_an_error(read, data):
    with pytest.raises(InputError, match="download it again"):
        read(data)


edits = st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 255)), max_size=3)


@pytest.mark.parametrize("kind", ["zip", "lzma zip", "bzip2 zip", "pax", "tar.gz", "tar.xz"])
@given(edits=edits, length=st.none() | st.integers(0, 4000))
def test_any_damage_gives_records_or_an_error(read, kind, edits, length):
    members = {"é.png": b"1" * 300, "b.png": b"2"}
    data = damaged(PACKERS[kind](members), edits, length)
    try:
        found = contents(read(data, format="zip" if "zip" in kind else "tar"))
    except InputError:
        return
    if kind != "pax":  # a plain tar has no checksum of its data
        assert {data for data in found.values() if isinstance(data, bytes)} <= {*members.values()}


names = st.text("ab é/=\n", min_size=1, max_size=150).filter(lambda name: name[-1] != "/")


@given(
    st.dictionaries(names, st.binary(max_size=600), max_size=4),
    st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
)
def test_members_agree_with_tarfile(members, format):
    data = tar_bytes(members, format=format)
    tar = tar_format.Tar(io.BytesIO(data), "t", len(data))
    assert {member.path: tar.read(member.size) for member in tar} == members


def test_ustar_prefix_and_sizes_past_8_gib():
    member = tarfile.TarInfo("a" * 90 + "/" + "b" * 90)
    assert next(iter(tar_format.Tar(io.BytesIO(member.tobuf(0)), "t"))).path == member.name
    member.size = 9 << 30
    for format in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        assert next(iter(tar_format.Tar(io.BytesIO(member.tobuf(format)), "t"))).size == 9 << 30


CLASS_TARS = {
    "n01.tar": tar_bytes({"1.png": png(1), "./2.png": png(2)}),
    "n02.tar.gz": tar_bytes({"data/n02/1.png": png(3)}, "gz"),
}
IN_CLASS_TARS = {"n01/1.png": png(1), "n01/2.png": png(2), "n02/1.png": png(3)}


def folder_of(root, files):
    for name, data in files.items():
        write(root / name, data)
    return root


@pytest.mark.parametrize("kind", ["folder", "tar", "tar.gz"])
@pytest.mark.parametrize("top", ["", "val/"])
def test_class_tars(read, tmp_path, kind, top):
    files = {top + name: data for name, data in CLASS_TARS.items()}
    references = (
        listed(folder_of(tmp_path, files)) if kind == "folder" else read(PACKERS[kind](files))
    )
    assert contents(references) == {top + key: data for key, data in IN_CLASS_TARS.items()}
    assert {(r.split, r.label) for r in references.values()} == {(top[:3], "n01"), (top[:3], "n02")}


@pytest.mark.parametrize("kind", ["tar", "tar.gz"])
def test_tars_beside_images_in_a_tar(read, kind):
    found = contents(read(PACKERS[kind]({**CLASS_TARS, **IMAGES})))
    assert found == {**IN_CLASS_TARS, **IMAGES}
    notes = tar_bytes({"a.xml": b"<a/>"})
    assert labels(read(PACKERS[kind]({"notes.tar": notes, "1.png": png(1)}))) == {"1.png": None}


@pytest.mark.parametrize(
    ("names", "member"),
    [
        (["train", "val"], "1.png"),
        (["shard-000000", "shard-000001"], "1.png"),
        (["north", "south"], "cat/1.png"),
        (["photos"], "1.png"),
    ],
)
def test_tars_that_may_not_be_classes(tmp_path, names, member):
    folder_of(tmp_path, {f"{name}.tar": tar_bytes({member: png(1)}) for name in names})
    with pytest.raises(InputError, match="--format tar"):
        listed(tmp_path)
    if "train" not in names:
        assert sorted(labels(listed(tmp_path, format="tar")).values()) == names


def test_tars_beside_images_in_a_folder(tmp_path):
    folder_of(tmp_path, {**IMAGES, "download.tgz": tar_bytes(IMAGES, "gz")})
    assert contents(listed(tmp_path)) == IMAGES
    folder_of(tmp_path, CLASS_TARS)
    with pytest.raises(InputError, match=r"n01\.tar"):
        listed(tmp_path)


def test_builds_equal_that_of_the_folder(tmp_path):
    build(folder_of(tmp_path / "folder", IMAGES), "--output", tmp_path / "expected")
    for kind in ("zip", "tar", "tar.gz"):
        path, output = write(tmp_path / kind, PACKERS[kind](IMAGES)), tmp_path / f"{kind}-out"
        assert build(path, "--output", output)["splits"]["train"]["count"] == 4
        assert shard_bytes(output) == shard_bytes(tmp_path / "expected")
        assert not build(path, "--output", output)["changed"]
