"""Times a photo build on a slow store against the same build on disk.

    python -m benchmarks.latency PHOTOS [--delay 0.03] [--trace FILE] [build options]

The store is a loopback server that speaks as much S3 as a build needs and waits before each
answer. It shares the cores with the build, so it does little else: moto would take most of them.
Of an uploaded shard it keeps only the size, as a real store's disks cost the build no time.
"""

import argparse
import bisect
import itertools
import json
import os
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

BUCKET = "bench"
DISK, READING, BOTH = "disk to disk", "store to disk", "store to store"
PROMPT = "store to store, no delay"
Fields = dict[str, str]
Piece = tuple[str, int]  # a file and its size


class Stored(NamedTuple):
    parts: tuple[Piece, ...]  # so that a copy moves no bytes
    tag: str
    time: time.struct_time

    @property
    def size(self) -> int:
        return sum(size for _, size in self.parts)


def _stored(*parts: Piece) -> Stored:
    return Stored(parts, f'"{uuid.uuid4().hex}"', time.gmtime())


class Server(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 512

    def __init__(self, photos: Path, scratch: Path, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.scratch, self.delay = scratch, delay
        self.objects = {
            f"photos/{path.relative_to(photos)}": _stored((str(path), path.stat().st_size))
            for path in photos.rglob("*")
            if path.is_file()
        }
        self.names = sorted(self.objects)
        self.uploads: dict[str, dict[int, Piece]] = {}
        self.trace: list[tuple[float, str]] = []
        self.lock = threading.Lock()

    def set(self, name: str, value: Stored | None) -> None:
        with self.lock:
            if self.objects.pop(name, None):
                del self.names[bisect.bisect_left(self.names, name)]
            if value:
                self.objects[name] = value
                bisect.insort(self.names, name)

    def listing(self, query: Fields) -> str:
        prefix, items = query.get("prefix", ""), []
        start = query.get("continuation-token", prefix)
        with self.lock:
            at = bisect.bisect_left(self.names, start)
            while at < len(self.names) and (name := self.names[at]).startswith(prefix):
                if len(items) == int(query["max-keys"]):
                    items.append(f"<NextContinuationToken>{escape(name)}</NextContinuationToken>")
                    break
                if "delimiter" in query and (end := name.find("/", len(prefix))) >= 0:
                    folder = escape(name[: end + 1])
                    items.append(f"<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>")
                    at = bisect.bisect_left(self.names, name[:end] + "0")  # "0" follows "/"
                    continue
                found, at = self.objects[name], at + 1
                items.append(
                    f"<Contents><Key>{escape(name)}</Key><Size>{found.size}</Size>"
                    f"<LastModified>{time.strftime('%FT%T.000Z', found.time)}</LastModified>"
                    f"<ETag>{found.tag}</ETag></Contents>"
                )
        return f"<ListBucketResult>{''.join(items)}</ListBucketResult>"


class Handler(socketserver.StreamRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            while line := self.rfile.readline().decode():
                self.server.trace.append((time.monotonic(), line))
                lines = itertools.takewhile(bytes.strip, self.rfile)
                fields = (field.decode().partition(":") for field in lines)
                headers = {name.lower(): value.strip() for name, _, value in fields}
                if "expect" in headers:
                    time.sleep(self.server.delay)
                    self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                method, target, _ = line.split()
                path, _, query = target.partition("?")
                name, length = unquote(path)[len(BUCKET) + 2 :], headers.get("content-length", 0)
                body = self._receive(int(length), is_kept=not name.endswith(".tfrecord"))
                time.sleep(self.server.delay)
                self._answer(method, name, dict(parse_qsl(query, True)), headers, body)

    def _receive(self, length: int, is_kept: bool) -> Piece:
        if not length:
            return os.devnull, 0
        path = self.server.scratch / uuid.uuid4().hex
        with open(path, "wb") as file:
            if is_kept:
                file.write(self.rfile.read(length))
            else:
                left, sink = length, memoryview(bytearray(1 << 18))
                while left and (count := self.rfile.readinto(sink[:left])):
                    left -= count
                file.truncate(length)
        return str(path), length

    def _send(self, status: int, text: str = "", headers: str = "", length: int = 0) -> None:
        body = text.encode()
        head = f"HTTP/1.1 {status} -\r\n{headers}Content-Length: {length or len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)

    def _answer(self, method: str, name: str, query: Fields, headers: Fields, body: Piece) -> None:
        server = self.server
        if "delete" in query:
            self._delete_together(body)
        elif not name:
            self._send(200, server.listing(query) if method == "GET" else "")
        elif method == "PUT":
            self._put(name, query, headers, body)
        elif method == "POST":
            if upload := query.get("uploadId"):
                parts = sorted(server.uploads.pop(upload).items())
                server.set(name, _stored(*(part for _, part in parts)))
            self._send(200, f"<Result><UploadId>{upload or uuid.uuid4().hex}</UploadId></Result>")
        elif method == "DELETE":
            server.set(name, None)
            self._send(204)
        elif found := server.objects.get(name):
            self._get(found, headers.get("range", ""), method == "GET")
        else:
            self._send(404)

    def _delete_together(self, body: Piece) -> None:
        keys = [key.text or "" for key in ElementTree.parse(body[0]).findall(".//{*}Key")]
        for key in keys:
            self.server.set(key, None)
        deleted = "".join(f"<Deleted><Key>{escape(key)}</Key></Deleted>" for key in keys)
        self._send(200, f"<DeleteResult>{deleted}</DeleteResult>")

    def _put(self, name: str, query: Fields, headers: Fields, body: Piece) -> None:
        server = self.server
        if source := headers.get("x-amz-copy-source"):
            server.set(name, _stored(*server.objects[unquote(source).partition("/")[2]].parts))
            return self._send(200, "<CopyObjectResult/>")
        if "if-none-match" in headers and name in server.objects:
            return self._send(412)
        if upload := query.get("uploadId"):
            server.uploads.setdefault(upload, {})[int(query["partNumber"])] = body
        else:
            server.set(name, _stored(body))
        self._send(200, headers='ETag: "part"\r\n')

    def _get(self, found: Stored, span: str, has_body: bool) -> None:
        start, last = map(int, span[len("bytes=") :].split("-")) if span else (0, found.size - 1)
        modified = time.strftime("%a, %d %b %Y %T GMT", found.time)
        headers = f"ETag: {found.tag}\r\nLast-Modified: {modified}\r\n"
        self._send(206 if span else 200, "", headers, last + 1 - start)
        for path, size in found.parts if has_body else ():
            offset, end = max(start, 0), min(last + 1, size)
            if offset < end:
                with open(path, "rb", buffering=0) as file:
                    while offset < end:
                        sent = os.sendfile(
                            self.request.fileno(), file.fileno(), offset, end - offset
                        )
                        offset += sent
            start, last = start - size, last - size


@contextmanager
def slow_store(photos: Path, scratch: Path, delay: float) -> Iterator[tuple[Server, Fields]]:
    """Serves the folder as s3://bench/photos. Also gives the environment that leads there."""
    with Server(photos, scratch, delay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if name[:4] != "AWS_"}
        environment.update(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.server_address[1]}",
            AWS_ACCESS_KEY_ID="none",
            AWS_SECRET_ACCESS_KEY="none",
            AWS_CONFIG_FILE=os.devnull,
            AWS_EC2_METADATA_DISABLED="true",
            NO_GCE_CHECK="true",
            no_proxy="127.0.0.1",
        )
        try:
            yield server, environment
        finally:
            server.shutdown()


def _build(source: str, output: str, options: Sequence[str], environment: Fields) -> dict:
    command = [sys.executable, "-m", "shardline", "build", source, "--output", output, "--json"]
    start, before = time.perf_counter(), os.times()
    done = subprocess.run([*command, *options], env=environment, capture_output=True, text=True)
    seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    if done.returncode:
        raise RuntimeError(done.stderr)
    count = sum(split["count"] for split in json.loads(done.stdout)["splits"].values())
    return {"count": count, "seconds": round(seconds, 2), "cpu_seconds": round(cpu, 2)}


def compare(
    photos: Path,
    options: Sequence[str] = ("--size", "224"),
    delay: float = 0.03,
    trace: Path | None = None,
) -> dict:
    """Whole processes: on disk, from the store, and from and to it without and with the delay."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        slow_store(photos, Path(scratch), delay) as (server, environment),
    ):
        builds = {
            DISK: (str(photos), f"{scratch}/from-disk"),
            READING: (f"s3://{BUCKET}/photos", f"{scratch}/from-store"),
            PROMPT: (f"s3://{BUCKET}/photos", f"s3://{BUCKET}/prompt"),
            BOTH: (f"s3://{BUCKET}/photos", f"s3://{BUCKET}/out"),
        }
        results = {}
        for name, (source, output) in builds.items():
            server.trace.clear()
            server.delay = 0 if name == PROMPT else delay
            start, cpu = time.monotonic(), time.process_time()
            results[name] = _build(source, output, options, environment)
            server_cpu = round(time.process_time() - cpu, 2)
            results[name].update(requests=len(server.trace), server_cpu=server_cpu)
    if trace:
        trace.write_text("".join(f"{at - start:.3f} {line}" for at, line in server.trace))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--delay", type=float, default=0.03, help="seconds added to each request")
    parser.add_argument("--trace", type=Path, help="write the last build's requests here")
    given, options = parser.parse_known_args()
    photos = given.photos.resolve()
    print(json.dumps(compare(photos, options or ("--size", "224"), given.delay, given.trace)))


if __name__ == "__main__":
    main()
