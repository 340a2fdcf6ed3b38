"""The one hash for files and contents: XXH3-128, in hex. It finds accidents, not forgeries."""

import xxhash

from shardline import storage

of_bytes = xxhash.xxh3_128_hexdigest
Running = xxhash.xxh3_128


def of_file(address: str) -> str:
    running, block = Running(), memoryview(bytearray(1 << 20))
    with storage.open_read(address, cache=False) as file:
        while filled := file.readinto(block):  # type: ignore[attr-defined]
            running.update(block[:filled])
    return running.hexdigest()
