"""Inputs that are not read: each message names the cause and what to do."""

import gzip
import zipfile
import zlib

import pytest

from shardline import tfrecord
from shardline.errors import InputError
from tests.binary_inputs import listed, write
from tests.helpers import run

ZLIB_RECORDS = zlib.compress(tfrecord.frame(b"\0" * 100))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("iris.csv.gz", gzip.compress(b"1,2,a\n3,4,b\n"), "compressed with gzip.*Unpack"),
        ("labels.XLSX", b"PK\3\4\0", "spreadsheet.*CSV"),
        ("labels.json", b'[\n {"file": "a.jpg", "label": 1}\n]', "JSON.*CSV"),
        ("train.parquet", b"PAR1\0", "Parquet.*CSV"),
        ("train.tfrecord", ZLIB_RECORDS, "ZLIB.*Unpack"),
        ("train.zz", ZLIB_RECORDS, "ZLIB.*Unpack"),
        ("train.dat", b"\0\1\2", "no kind of source.*--format"),
    ],
)
def test_files(tmp_path, name, data, message):
    with pytest.raises(InputError, match=message):
        listed(write(tmp_path / name, data))


def test_inspect_names_zlib(tmp_path):
    assert "ZLIB" in run("inspect", write(tmp_path / "train.tfrecord", ZLIB_RECORDS)).err


def test_cifar_in_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "cifar.zip", "w") as archive:
        archive.writestr("cifar-10-batches-bin/test_batch.bin", bytes(3073))
    with pytest.raises(InputError, match=r"CIFAR.*unpack"):
        listed(tmp_path / "cifar.zip")
