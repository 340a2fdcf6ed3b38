"""How `shardline.storage` talks to a store: how many requests, and what happens when they fail."""
# ruff: noqa: F811

import gzip
import itertools
import random
import ssl
import threading

import pytest
from boto3.s3.transfer import TransferConfig
from werkzeug.serving import make_ssl_devcert

from shardline import storage
from shardline.errors import InputError
from shardline.storage import bucket, connection, plain, ranges
from shardline.storage import gcs as gcs_backend
from shardline.storage import s3 as s3_backend
from shardline.storage.plain import PlainReader
from tests.relay import Answer, Relay
from tests.stores import gcs, s3, store  # noqa: F401

MEGABYTE = 1 << 20
DATA = random.Random(0).randbytes(11 * MEGABYTE)
SMALL = DATA[:5000]
FAULTS = [Answer(500), Answer(503), Answer(429), "drop", "lose answer"]


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", (0,) * len(connection.PAUSES))


@pytest.fixture
def small_parts(monkeypatch):
    parts = TransferConfig(multipart_threshold=6 * MEGABYTE, multipart_chunksize=5 * MEGABYTE)
    monkeypatch.setattr(s3_backend, "PARTS", parts)
    monkeypatch.setattr(gcs_backend, "CHUNK_BYTES", 5 * MEGABYTE)


def cost(store, action):
    """What `action` returns, and the requests that it makes."""
    connection.to(store.url)
    store.relay.seen.clear()
    return action(), list(store.relay.seen)


def anything(seen):
    return True


def test_small_things_cost_one_small_request(store):
    _, (write,) = cost(store, lambda: storage.write(f"{store.url}/small", SMALL))
    assert "expect" not in write.headers
    assert len(cost(store, lambda: storage.read(f"{store.url}/small"))[1]) == 1
    file = storage.stat(store.put("large", DATA[:MEGABYTE]))
    head, (request,) = cost(store, lambda: storage.head(file, 32))
    assert (head, request.answered) == (DATA[:32], 32)


def test_near_ranges_share_a_request_and_far_ones_overlap(store):
    file = storage.stat(store.put("large", DATA[: 3 * MEGABYTE]))
    wanted = [(start + n * 100, 90) for n in range(50) for start in (0, MEGABYTE, 2 * MEGABYTE)]
    together = threading.Barrier(3)
    store.relay.spoil(anything, *[lambda seen: together.wait(20) and None] * 3)
    pieces, requests = cost(store, lambda: storage.read_ranges(file, wanted))
    assert pieces == [DATA[start : start + length] for start, length in wanted]
    assert [request.answered for request in requests] == [4990] * 3


def test_a_stream_is_fetched_once_and_ahead():
    size, fetched, last = 10 * ranges.BLOCK_BYTES, [], threading.Event()

    def fetch(start, end):
        fetched.append((start, end))
        if end == size:
            last.set()
        return bytes(end - start)

    with ranges.Stream(fetch, size) as file:
        file.read(10)
        assert fetched == [(0, ranges.FIRST_BYTES)]
        while file.tell() < size - 2 * ranges.BLOCK_BYTES:
            file.read(1 << 16)
        assert last.wait(20)
        file.read()
    assert len(fetched) <= 12
    assert all(one[1] == other[0] for one, other in itertools.pairwise(sorted(fetched)))


def test_a_walk_is_one_listing_and_pages_come_when_wanted(store, monkeypatch):
    for name in ["a/b/c/1", "a/d/2", "e/3", "4", "5", "6"]:
        store.put(f"in/{name}")
    files, requests = cost(store, lambda: list(storage.walk(f"{store.url}/in")))
    assert (len(files), len(requests)) == (6, 1)
    monkeypatch.setattr(bucket, "PAGE_LENGTH", 2)
    assert len(cost(store, lambda: next(storage.children(f"{store.url}/in")))[1]) == 1


def test_folder_markers_are_no_files(s3):
    for name in ["in/", "in/empty/", "in/cat/", "in/cat/1.png", "in/odd.png/"]:
        s3.put(name)
    folder = f"{s3.url}/in"
    assert s3.names("in") == ["cat/1.png"]
    assert storage.names(folder) == ["cat", "empty", "odd.png"]
    assert storage.is_folder(f"{folder}/empty") and storage.names(f"{folder}/empty") == []
    assert storage.stat(f"{folder}/empty/") is None
    storage.delete_tree(folder)
    assert not storage.is_folder(folder) and storage.is_folder(s3.url)


def test_names_that_no_disk_allows(s3):
    names = ["in/./a", "in//a", "in/a", "in/a/b", "in/c/../a", "in/tab\tbed"]
    for name in names:
        s3.put(name, name.encode())
    assert [storage.read(file.address).decode() for file in storage.walk(s3.url)] == names


@pytest.mark.parametrize("fault", [None, *FAULTS], ids=str)
def test_many_reads_share_a_thread_and_never_get_each_others_answers(store, fault, monkeypatch):
    monkeypatch.setattr(plain, "PARALLEL_REQUESTS", 3)
    contents = [DATA[at : at + 900 + at] for at in range(10)]
    addresses = [store.put(f"in/{at}", data) for at, data in enumerate(contents)]
    addresses.insert(4, f"{store.url}/in/missing")
    contents.insert(4, None)
    reader = connection.to(store.url)._plain
    for link in [reader._link() for _ in range(3)]:
        link.connect()
        reader._keep(link)
    one_by_one, read = [], storage.read
    monkeypatch.setattr(storage, "read", lambda at: one_by_one.append(at) or read(at))
    unused = store.relay.spoil(lambda seen: seen.reads("in/6"), *[fault] * bool(fault))
    assert (storage.read_many(addresses), unused) == (contents, [])
    assert (one_by_one == [addresses[4]]) == (fault is None)
    assert storage.read_many(addresses[::-1]) == contents[::-1]


def test_a_peek_asks_for_few_names_and_can_still_go_on(store):
    names = [store.put(f"in/{at:02}", b"x") for at in range(12)]
    walk = storage.walk(f"{store.url}/in", is_peek=True)
    first, (request,) = cost(store, lambda: next(walk))
    assert int(request.query.get("max-keys") or request.query["maxResults"]) < len(names)
    assert [file.address for file in (first, *walk)] == names


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_every_request_is_tried_again(store, fault):
    file = storage.stat(store.put("in/file", SMALL))
    for action, expected in [
        (lambda: storage.stat(file.address), file),
        (lambda: storage.names(f"{store.url}/in"), ["file"]),
        (lambda: storage.read(file.address), SMALL),
        (lambda: storage.read_ranges(file, [(5, 9)]), [SMALL[5:14]]),
        (lambda: storage.write(f"{store.url}/new", SMALL), None),
        (lambda: storage.copy(f"{store.url}/new", f"{store.url}/copy"), None),
        (lambda: storage.delete(f"{store.url}/new"), None),
    ]:
        unused = store.relay.spoil(anything, *[fault] * 3)
        assert (action(), unused) == (expected, [])
    assert store.names() == ["copy", "in/file"] and storage.read(f"{store.url}/copy") == SMALL


@pytest.mark.parametrize("fault", ["cut", "stall", "silence"])
def test_an_answer_that_breaks_off_is_asked_for_again(store, fault, monkeypatch):
    file = storage.stat(store.put("in/file", SMALL))
    monkeypatch.setattr(bucket, "SILENCE_SECONDS", 0.2)
    connection.forget()
    connection.to(store.url)
    for action, expected in [
        (lambda: storage.read(file.address), SMALL),
        (lambda: storage.read_ranges(file, [(5, 900)]), [SMALL[5:905]]),
        (lambda: list(storage.walk(store.url)), [file]),
    ]:
        unused = store.relay.spoil(anything, fault, fault)
        assert (action(), unused) == (expected, [])


def test_a_store_that_keeps_failing_is_reported_and_nothing_counts_as_missing(store):
    address = store.put("file", SMALL)
    store.relay.spoil(anything, *[Answer(503)] * 100)
    for action in (storage.read, storage.stat, storage.names):
        with pytest.raises(ConnectionError, match=r"keeps failing \(HTTP 503") as caught:
            action(address)
        assert caught.value.filename == address


def is_later_part(seen):
    is_google = seen.headers.get("content-range", "bytes 0-").partition("-")[0] != "bytes 0"
    return is_google or seen.query.get("partNumber") == "2"


def test_a_large_upload_that_is_cut_short_starts_again(store, small_parts):
    unused = store.relay.spoil(is_later_part, "drop")
    storage.write(f"{store.url}/large", DATA)
    with storage.open_read(f"{store.url}/large") as file:
        assert file.read() == DATA and not unused


def test_an_upload_that_never_finishes_leaves_nothing(store, small_parts, monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", (0,))
    store.put("large", b"old")
    store.relay.spoil(is_later_part, *["drop"] * 9)
    with pytest.raises(ConnectionError, match="no whole answer"):
        storage.write(f"{store.url}/large", DATA)
    assert storage.read(f"{store.url}/large") == b"old"
    if store.scheme == "s3":  # where parts are billed until they are aborted
        assert b"<Upload>" not in store.ask("GET", f"/{store.bucket}?uploads").data


def test_s3_copies_in_parts_what_is_too_large_for_one_request(s3, small_parts):
    source = s3.put("large", DATA)
    too_large = Answer(400, b"<Error><Code>InvalidRequest</Code></Error>")
    s3.relay.spoil(lambda seen: seen.copies, too_large)
    _, requests = cost(s3, lambda: storage.copy(source, f"{s3.url}/copy"))
    assert sum("x-amz-copy-source-range" in request.headers for request in requests) == 3
    assert max(len(request.body) + request.answered for request in requests) < 2000
    assert storage.read(f"{s3.url}/copy") == DATA


def test_s3_copy_that_fails_after_its_200_is_tried_again(s3):
    source = s3.put("file", SMALL)
    failed = Answer(200, b"<Error><Code>InternalError</Code></Error>")
    s3.relay.spoil(lambda seen: seen.copies, failed)
    storage.copy(source, f"{s3.url}/copy")
    assert storage.read(f"{s3.url}/copy") == SMALL


def test_gcs_goes_on_with_a_copy_that_takes_several_calls(gcs):
    source = gcs.put("file", SMALL)
    partly = b'{"done": false, "totalBytesRewritten": 1, "objectSize": 2, "rewriteToken": "more"}'
    gcs.relay.spoil(lambda seen: seen.copies, Answer(200, partly))
    _, requests = cost(gcs, lambda: storage.copy(source, f"{gcs.url}/copy"))
    assert [request.query.get("rewriteToken") for request in requests] == [None, "more"]
    assert storage.read(f"{gcs.url}/copy") == SMALL


def test_gcs_object_with_gzip_encoding_is_read_whole_or_refused(gcs):
    packed = gzip.compress(SMALL)
    file, encoding = storage.stat(gcs.put("table.csv", packed)), {"content-encoding": "gzip"}
    gcs.relay.spoil(anything, *[Answer(200, packed, encoding)] * 2)
    assert storage.read(file.address) == SMALL
    gcs.relay.spoil(anything, *[Answer(206, packed[:9], encoding)] * 2)
    with pytest.raises(InputError, match="Upload it again without -z"):
        storage.head(file, 9)


def test_plain_reads_over_tls_check_the_certificate_and_its_name(tmp_path):
    certificate, key = make_ssl_devcert(str(tmp_path / "server"), host="localhost")
    tls, relay = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Relay(target=None)
    tls.load_cert_chain(certificate, key)
    relay.socket = tls.wrap_socket(relay.socket, server_side=True)
    relay.spoil(anything, *[Answer(200, SMALL)] * 3)

    def get(host, authorities):
        reader = PlainReader(f"https://{host}:{relay.server_port}", authorities)
        return reader.get(bucket.Request("/file", {}))

    with relay:
        assert get("localhost", certificate) == SMALL
        assert get("localhost", None) is None and get("127.0.0.1", certificate) is None
    assert len(relay.seen) == 1


def test_s3_deletes_a_page_of_objects_in_one_request(s3):
    for name in [
        "out/a",
        "out/b/<é & c>",
        "out/b/d",
        "out/line\rbreak",
        "out/tab\tbed",
        "outer",
    ]:
        s3.put(name)
    _, requests = cost(s3, lambda: storage.delete_tree(f"{s3.url}/out"))
    assert [request.method for request in requests] == ["GET", "POST", "DELETE", "DELETE"]
    assert s3.names() == ["outer"]


@pytest.mark.parametrize("fault", [Answer(400), Answer(200, b"<DeleteResult/>"), *FAULTS], ids=str)
def test_what_a_bulk_delete_leaves_is_deleted_singly(s3, fault):
    for name in "abc":
        s3.put(f"out/{name}")
    unused = s3.relay.spoil(lambda seen: seen.method == "POST", fault)
    storage.delete_tree(f"{s3.url}/out")
    assert (s3.names(), unused) == ([], [])
