"""`shardline inspect`: a dataset of ours, or TFRecords that others wrote."""

import itertools

from shardline import foreign, storage, summary, versions

_FILES_TO_DECIDE = 1000


def _is_foreign(address: str) -> bool:
    if storage.stat(address):
        return True
    if not storage.is_folder(address):
        return foreign.is_pattern(address)
    if versions.is_complete(address) or versions.claimed(address):
        return False
    below = itertools.islice(foreign.files_below(address), _FILES_TO_DECIDE)
    names = itertools.chain(storage.names(address), (file.address for file in below))
    return any(map(foreign.is_named_as_records, names))


def command(paths: list[str], json: bool = False) -> None:
    addresses = list(map(storage.absolute, paths))
    if len(addresses) > 1 or _is_foreign(addresses[0]):
        description = foreign.describe(addresses)
        print(summary.to_json(description) if json else foreign.render(description))
        return
    version = versions.find(paths[0])
    print(summary.to_json(summary.of_version(version)) if json else summary.version_text(version))
