"""What to do with the kinds of file that people bring but no reader takes."""

import re

from shardline import compressed, foreign, storage
from shardline.storage import Entry

_AS_IMAGES = "Save the images as files or, if it is a table, as CSV."
# By the end of the name: what it is, and what to do.
_KINDS = {
    r"\.(xls[xmb]?|ods|numbers)": ("a spreadsheet", "Save the sheet as 'CSV UTF-8'."),
    r"\.(json|jsonl|ndjson)": ("JSON", "Save its paths and labels as CSV."),
    r"\.(parquet|arrow|feather)": ("a Parquet or Arrow file", _AS_IMAGES),
    r"\.(np[yz]|h5|hdf5|mat|pkl|pickle)": ("a file of arrays", _AS_IMAGES),
    r"\.(7z|rar|zst)": ("packed by 7-Zip, RAR or Zstandard", "Unpack it and give the result."),
}


def is_json(file: Entry) -> bool:
    """By its start too, since JSON lines of bare numbers read well as a table."""
    is_named = file.address.lower().endswith((".json", ".jsonl", ".ndjson"))
    return is_named and re.match(rb"(\xef\xbb\xbf)?[\s\[]*\{", storage.head(file, 64)) is not None


def advice(file: Entry) -> str | None:
    """A whole message, if the file is of such a kind."""
    if compression := compressed.compression_of(storage.head(file, 16)):
        return (
            f"{file.address} is compressed with {compression}, and only tars and TFRecords are "
            "read that way. Unpack it and give the result."
        )
    if foreign.is_zlib(file):
        return str(foreign.not_records(file))
    for suffix, (kind, remedy) in _KINDS.items():
        if re.search(f"{suffix}$", file.address, re.IGNORECASE):
            return f"{file.address} is {kind}, which shardline does not read. {remedy}"
    return None
