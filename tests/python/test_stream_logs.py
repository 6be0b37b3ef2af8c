"""Streams of messages, from a log of the user's own."""

import contextlib
import io
import json
import random

import numpy as np
import pyarrow as pa
import pytest
from clusters import Cluster, until
from days import count, counts_of
from streams import JSON, Counter, ListLog, events, stream_in

import gradwell as gw
from gradwell._messages import decoder_for


@pytest.fixture
def log():
    return ListLog()


@pytest.fixture
def status(gradwell, cluster):
    return Cluster(gradwell, cluster.address)


def first_batch(client, log, **options):
    return next(iter(client.dataset("d", log, 100, shuffle=False, max_wait=0, **options)))


def test_a_trickle_new_partitions_and_gaps_of_any_size(cluster, log):
    with Counter(cluster.address, log, **JSON) as counter:
        log.add(events([0]))
        counter.await_counts([1])
        log.add(events(range(1, 50)), partition=7, gap=3)
        log.add(events([50]), gap=10**12)
        log.add(events(range(51, 5000)), partition=2)
        counter.await_counts([1] * 5000)
        until(lambda: log.position == log.ends)
    assert log.reads < 1000


def test_messages_keep_their_order_and_say_where_they_are_from(client, log):
    log.add([b"a", b""], partition=3, gap=1)
    log.add([b"c"])
    batch = first_batch(client, log)
    assert batch.records == [b"c", b"a", b""]
    assert (batch.partitions.tolist(), batch.indices.tolist()) == ([0, 3, 3], [0, 1, 3])
    with pytest.raises(gw.InvalidArgument, match='format="json"'):
        _ = batch.columns


def test_too_few_messages_wait_for_a_batch_and_show_as_lag(gradwell, cluster, status, log):
    with Counter(cluster.address, log, max_wait=3600, **JSON) as counter:
        log.add(events(range(11)))
        status.until(
            lambda each: stream_in(each)["lag_rows"] == 3 and stream_in(each)["lag_seconds"] > 0
        )
        assert (
            "behind, with 3 rows to train"
            in gradwell.run("status", "--cluster", cluster.address).stdout
        )
        log.add(events(range(11, 16)))
        counter.await_counts([1] * 16)
        idle = status.until(lambda each: stream_in(each)["lag_rows"] == 0)
        assert (idle["verdict"]["level"], stream_in(idle)["lag_seconds"]) == ("ok", 0)
    assert list(map(len, counter.batches)) == [8, 8]


def test_an_outage_is_shown_and_waited_out(cluster, status, log):
    def fail(*_):
        raise ConnectionError("the line is dead")

    with Counter(cluster.address, log, **JSON) as counter:
        log.offsets = fail
        status.until(lambda each: "the line is dead" in str(each["verdict"]))
        del log.offsets
        failures = iter(range(8))
        log.read = lambda *place: (
            ListLog.read(log, *place) if next(failures, None) is None else fail()
        )
        log.add(events(range(20)))
        counter.await_counts([1] * 20)
        status.until(lambda each: each["verdict"]["level"] == "ok")


@pytest.mark.parametrize("is_found_first", [False, True])
def test_expired_offsets_are_an_error_that_names_them(client, status, log, is_found_first):
    log.add(events(range(32)))
    options = {"shuffle": False, "batches_per_task": 1, **JSON}
    if is_found_first:
        next(iter(client.dataset("d", log, 8, **options)))
    data = client.dataset("d", log, 8, **options)
    log.firsts[0] = 6
    for _ in range(7):  # However often it is tried, nothing is set aside.
        with pytest.raises(gw.DataLoss, match="offsets 0 to 5 of partition 0 of a list expired"):
            count(client, data)
    log.skip_expired = True
    for batch in client.dataset("d", log, 8, **options):
        count(client, [batch])
        if sum(counts_of(client, 32)) == 26:
            break
    assert counts_of(client, 32) == [0] * 6 + [1] * 26
    status.until(lambda each: each["datasets"][0]["set_aside"] == 6)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"offsets": lambda: [3]}, gw.InvalidArgument, "a dict with a range"),
        ({"offsets": lambda: {0: range(1)}}, gw.DataLoss, "ends at offset 1"),
        ({"read": lambda *_: [b"x"]}, gw.InvalidArgument, "a gradwell.Message"),
        ({"read": lambda *_: [gw.Message(2, b"")] * 2}, gw.InvalidArgument, "twice"),
        ({"read": lambda *_: [gw.Message(9, b"")]}, gw.InvalidArgument, "gave others too"),
        ({"read": lambda *_: 1 / 0}, ZeroDivisionError, "division"),
    ],
)
def test_a_log_that_makes_no_sense_is_an_error(client, log, change, error, words):
    log.add([b"a", b"b", b"c"])
    log.start = lambda: {0: 2}
    data = client.dataset("d", log, max_wait=0)
    vars(log).update(change)
    with pytest.raises(error, match=words):
        next(iter(data))


def test_json(client, status, log):
    good = [
        {"id": 2**63 - 1, "price": 1, "tags": ["a", 7], "user": {"name": "Zoë"}},
        {"id": "-12", "price": None, "user.name": 3.0, "more": [1]},
        {"id": 5.0, "price": "0.5", "tags": []},
    ]
    bad = [b"", b"\xff", b"[1]", b"{}", b'{"id": 1}{"id": 2}', b"[" * 10**5, b'{"id": 1.5}']
    bad += [
        b'{"id": 9223372036854775808}',
        b'{"id": 1e18}',
        b'{"price": 1}',
        b'{"id": 1, "tags": "a"}',
    ]
    bad += [b'{"id": 1, "price": 1e39}', b'{"id": 1, "tags": ["\\ud800"]}']
    log.add([b"\xef\xbb\xbf" + json.dumps(good[0], indent=1).encode(), *bad])
    log.add(json.dumps(each).encode() for each in good[1:])
    types = {"id": int, "price": np.float32, "tags": [str], "user.name": str}
    columns = first_batch(client, log, format="json", columns=types).columns
    assert columns["id"].tolist() == [2**63 - 1, -12, 5]
    np.testing.assert_array_equal(columns["price"], np.float32([1, np.nan, 0.5]), strict=True)
    assert [list(each) for each in columns["tags"]] == [["a", "7"], [], []]
    assert columns["user.name"].tolist() == ["Zoë", "3", None]
    stream = stream_in(status.until(lambda each: stream_in(each)["set_aside"] == len(bad)))
    assert "offset 1 of partition 0: it is not JSON" in stream["last_set_aside"][0]


def arrow_of(**columns):
    table, sink = pa.table(columns), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_arrow(client, log):
    first = arrow_of(id=pa.array([1, 2], pa.int8()), tags=[[5], []], name=["a", "b"])
    bad = [first[:-40], b"x", arrow_of(id=[1]), arrow_of(id=[0.5], tags=[[1]], name=["x"])]
    bad += [arrow_of(id=[1], tags=[1], name=["x"]), first + first]
    log.add([first, *bad, arrow_of(name=[9], id=[3], tags=[[6, 7]], more=[0])])
    batch = first_batch(
        client, log, format="arrow", columns={"id": int, "tags": [int], "name": str}
    )
    assert (len(batch), batch.columns["id"].tolist()) == (2, [1, 2, 3])
    assert [each.tolist() for each in batch.columns["tags"]] == [[5], [], [6, 7]]
    assert batch.split(1)[1].columns["name"].tolist() == ["9"]


@pytest.mark.parametrize("format", ["json", "arrow"])
def test_a_damaged_message_is_refused_or_makes_columns(format):
    decoder = decoder_for(format, {"id": np.int32, "tags": [str], "x": float})
    whole = b'{"id": 12, "tags": ["a", 3], "x": 1e5}'
    whole = whole if format == "json" else arrow_of(id=[12], tags=[["a"]], x=[1e5])
    chance, parsed = random.Random(1), []
    for _ in range(3000):
        value = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            value[chance.randrange(len(value))] = chance.choice([*b'019e-"[{}].n', 0, 255])
        with contextlib.suppress(ValueError):
            parsed.append(decoder.parse(bytes(value)))
    assert 0 < len(parsed) < 3000
    assert len({len(decoder.column(parsed, number)) for number in range(3)}) == 1


def test_a_decoder_that_does_not_fit_is_an_error(client, log):
    log.add(events(range(50)))
    with pytest.raises(gw.InvalidArgument, match=r"none of the first 50 .* is missing"):
        first_batch(client, log, format="json", columns={"m": int})
    assert len(first_batch(client, log, **JSON)) == 50
    for options in {"format": "json"}, {"columns": {"n": int}}, {"separator": ","}:
        with pytest.raises(gw.InvalidArgument, match="messages"):
            client.dataset("other", log, **options)


@pytest.mark.parametrize("consistency", ["async", "ssp", "sync"])
def test_only_the_messages_that_keep_failing_are_set_aside(client, status, log, consistency):
    """One raises, one makes a gradient NaN, and one fails only twice."""
    log.add(events(range(64)))
    table = client.table("counts", 1, gw.SGD(lr=1))
    data = client.dataset(
        "d", log, 16, shuffle=False, consistency=consistency, round_size=1, **JSON
    )
    flukes = iter(range(2))

    def train():
        for batch in data:
            ids = batch.columns["n"]
            if 3 in ids or (40 in ids and next(flukes, None) is not None):
                raise ArithmeticError
            gradients = np.where(ids == 9, np.nan, -1.0)[:, None]
            client.push({table: (ids, gradients)}, batch=batch)
            if sum(counts_of(client, 64)) >= 62:
                return True

    def survive():
        with contextlib.suppress(ArithmeticError, gw.InvalidArgument):
            return train()

    until(survive)
    assert counts_of(client, 64) == [int(n not in (3, 9)) for n in range(64)]
    stream = stream_in(status.until(lambda each: stream_in(each)["set_aside"] == 2))
    assert "offset 9 of partition 0 failed 3 times" in stream["last_set_aside"][1]


def test_a_program_that_fails_on_everything_does_not_use_the_stream_up(client, status, log):
    log.add(events(range(64)))
    data = client.dataset("d", log, 64, **JSON)
    for _ in range(150):
        with contextlib.suppress(ArithmeticError):
            for _ in data:
                raise ArithmeticError
    status.until(lambda each: "program is likely at fault" in str(each["verdict"]))
    for batch in data:
        count(client, [batch])
        if sum(counts_of(client, 64)) > 0:
            break
    assert sum(counts_of(client, 64)) == 44


def test_full_servers_set_no_message_aside(gradwell, log):
    log.add(events(range(4)))
    with gw.LocalCluster(servers=1, shards=1, memory_limit=3_000_000) as cluster:
        client = gw.connect(cluster.address)
        table = client.table("t", 64, gw.SGD())
        data, sizes = client.dataset("d", log, 4, **JSON), set()
        for _ in range(10):
            with contextlib.suppress(gw.ResourceExhausted):
                for batch in data:
                    sizes.add(len(batch))
                    table.push(np.arange(10**5), np.ones((10**5, 64)))
        assert sizes == {4}
        client.close()
