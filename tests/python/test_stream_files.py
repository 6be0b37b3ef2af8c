"""Streams of files: which are taken, when, and in what order."""

import gzip
import os
import shutil
import signal
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clusters import Cluster, until
from days import count, counts_of
from streams import Counter, arrive, stream_in, text_of

import gradwell as gw

QUICK = {"follow": True, "settle": 0, "max_wait": 0}


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def watch(gradwell, cluster):
    """Waits until the stream's figures meet a condition, and returns them."""
    return lambda condition: stream_in(
        Cluster(gradwell, cluster.address).until(lambda status: condition(stream_in(status)))
    )


def test_files_are_trained_once_as_they_arrive_and_the_oldest_first(cluster, logs):
    for name, first in ("z.csv", 0), ("day=2/a.csv", 20), ("m.csv", 40):
        arrive(logs / name, range(first, first + 20))
    with Counter(cluster.address, logs, **QUICK) as counter:
        counter.await_counts([1] * 60)
        assert [batch[0] // 20 for batch in counter.batches] == [0] * 3 + [1] * 3 + [2] * 3
        (logs / "z.csv").unlink()
        arrive(logs / "0.csv", range(60, 63))
        counter.await_counts([1] * 63)
    assert counter.data.ended


def test_it_may_start_before_its_directory_exists(gradwell, cluster, tmp_path):
    with Counter(cluster.address, tmp_path / "later" / "*.csv", **QUICK) as counter:
        Cluster(gradwell, cluster.address).until(lambda status: "later/ does not" in str(status))
        arrive(tmp_path / "later" / "a.csv", range(3))
        counter.await_counts([1] * 3)


def test_small_files_wait_to_share_a_batch(cluster, logs, watch):
    with Counter(cluster.address, logs, **QUICK | {"max_wait": 3600}) as counter:
        for n in range(0, 6, 2):
            arrive(logs / f"{n}.csv", [n, n + 1])
        watch(lambda stream: stream["lag_rows"] == 6)
        assert counter.batches == []
        arrive(logs / "last.csv", [6, 7])
        counter.await_counts([1] * 8)
    assert len(counter.batches) == 1


def test_a_file_that_is_being_written_is_not_taken(cluster, logs):
    with Counter(cluster.address, logs, **QUICK) as counter:
        (logs / "b.csv.tmp").write_text(text_of([20]))
        with (logs / "a.csv").open("w") as file:
            file.write(text_of(range(10)) + "1")
            file.flush()
            arrive(logs / "c.csv", [12])
            counter.await_counts([0] * 12 + [1])
            file.write("0,0\n11,0\n")
        counter.await_counts([1] * 13 + [0] * 8)


def test_a_file_is_taken_only_once_it_has_settled(cluster, logs, watch):
    arrive(logs / "a.csv", range(8))
    with Counter(cluster.address, logs, **QUICK | {"settle": 3600}) as counter:
        watch(lambda stream: stream["waiting_files"] == 1)
    assert counter.batches == []


def test_rows_that_are_appended_are_trained_by_themselves(cluster, logs):
    arrive(logs / "a.csv", range(10))
    with Counter(cluster.address, logs, **QUICK) as counter:
        for end in 20, 21, 3000:
            counter.await_counts([1] * (start := sum(map(len, counter.batches)) or 10))
            until(lambda start=start: sum(map(len, counter.batches)) == start)
            with (logs / "a.csv").open("a") as file:
                file.write(text_of(range(start, end), header=False))
            counter.await_counts([1] * end)
            until(lambda end=end: sum(map(len, counter.batches)) == end)


def test_the_same_rows_under_another_name_or_time_are_not_trained_again(cluster, logs):
    for i, name in enumerate("abc"):
        arrive(logs / f"{name}.csv", range(8 * i, 8 * i + 8))
    with Counter(cluster.address, logs, **QUICK) as counter:
        counter.await_counts([1] * 24)
        (logs / "done").mkdir()
        (logs / "a.csv").rename(logs / "done" / "a.csv")
        arrive(logs / "b.csv", range(8, 16))
        (logs / "c.csv").rename(logs.parent / "away.csv")
        arrive(logs / "d.csv", [24])
        counter.await_counts([1] * 25)
        shutil.copy(logs.parent / "away.csv", logs / "c.csv")
        (logs / "e.csv").write_text(text_of([25]))
        counter.await_counts([1] * 26)


@pytest.mark.parametrize("suffix", ["", "~"])  # The stream passes over names with the second.
def test_rotated_logs_are_trained_once(cluster, logs, suffix):
    arrive(logs / "a.csv", range(8))
    with Counter(cluster.address, logs, **QUICK) as counter:
        counter.await_counts([1] * 8)
        for end in 16, 24:
            arrive(logs / "_next", range(end - 8, end))
            if end == 24:
                (logs / f"a.1{suffix}").rename(logs / f"a.2{suffix}")
            os.link(logs / "a.csv", logs / f"a.1{suffix}")
            (logs / "_next").rename(logs / "a.csv")
            counter.await_counts([1] * end)
        with (logs / "a.csv").open("a") as file:
            (logs / "a.csv").rename(logs / "closed.csv")
            file.write(text_of([24, 25], header=False))
        counter.await_counts([1] * 26)
        (logs / "closed.csv").touch()
        arrive(logs / "last.csv", [26])
        counter.await_counts([1] * 27)


def test_files_that_move_while_they_wait_are_found(client, logs):
    for first in range(0, 24, 8):
        arrive(logs / "new" / f"{first}.csv", range(first, first + 8))
    table, seen = client.table("counts", 1, gw.SGD(lr=1)), []
    data = client.dataset("logs", logs, batch_size=2, prefetch=1, **QUICK)
    for batch in data:
        if not seen:
            (logs / "new").rename(logs / "old")
        seen += batch.columns["n"].tolist()
        client.push({table: ([0], [[1.0]])}, batch=batch)
        if len(seen) == 24:
            break
    assert sorted(seen) == list(range(24))


def test_a_file_that_stays_open_adds_to_the_lag(cluster, logs, watch):
    with Counter(cluster.address, logs, **QUICK), (logs / "a.csv").open("w") as file:
        file.write(text_of(range(10)))
        file.flush()
        watch(lambda stream: (stream["lag_seconds"] or 0) > 1)


def test_a_name_may_come_back_with_new_rows(cluster, logs):
    arrive(logs / "a.csv", range(8))
    with Counter(cluster.address, logs, **QUICK) as counter:
        counter.await_counts([1] * 8)
        (logs / "a.csv").unlink()
        arrive(logs / "b.csv", [8])
        counter.await_counts([1] * 9)
        arrive(logs / "a.csv", [9, 10])
        counter.await_counts([1] * 11)


def test_unfit_files_are_set_aside_until_they_are_mended(cluster, logs, watch):
    arrive(logs / "first.csv", range(8))
    with Counter(cluster.address, logs, columns=["n"], **QUICK) as counter:
        counter.await_counts([1] * 8)
        arrive(logs / "first.csv", range(100, 109))
        (logs / "README").write_text("These are clicks.\nDo not touch.\n")
        (logs / "other.csv").write_text("m,x\n1,2\n")
        (logs / "cut.csv.gz").write_bytes(gzip.compress(text_of(range(8, 900)).encode())[:-30])
        accounts = " ".join(watch(lambda stream: stream["set_aside"] == 4)["last_set_aside"])
        for words in "first.csv has changed", "README", "no column 'n'", "cut.csv.gz":
            assert words in accounts
        (logs / "cut.csv.gz").write_bytes(gzip.compress(text_of(range(8, 20)).encode()))
        counter.await_counts([1] * 20 + [0] * 100)


@pytest.mark.parametrize("consistency", ["async", "sync"])
def test_files_that_go_before_they_are_trained_are_counted(client, logs, watch, consistency):
    arrive(logs / "a.csv", range(8))
    arrive(logs / "gone.csv", range(100, 130))
    arrive(logs / "small.csv", [8, 9])
    arrive(logs / "small-and-changed.csv", [200, 201, 202])
    arrive(logs / "z.csv", range(10, 18))
    data = client.dataset("d", logs, 8, consistency=consistency, **QUICK)
    seen = []
    for batch in data:
        if not seen:
            (logs / "gone.csv").unlink()
            arrive(logs / "small-and-changed.csv", [300, 301, 302])
        seen += batch.columns["n"].tolist()
        batch.skip()
        if len(seen) >= 18:
            break
    assert sorted(seen) == list(range(18))
    watch(lambda stream: (stream["set_aside"] or 0) >= 33)


def test_parquet_and_a_loader_with_workers(client, logs):
    import gradwell.torch as gwt

    def write(first):
        table = pa.table({"n": range(first, first + 50)})
        pq.write_table(table, logs / f".{first}", row_group_size=20)
        (logs / f".{first}").rename(logs / f"{first}.parquet")

    write(0)
    (logs / "cut.parquet").write_bytes((logs / "0.parquet").read_bytes()[:-9])
    data, seen = client.dataset("d", logs, 8, **QUICK), []
    for batch in gwt.DataLoader(data, lambda rows: rows.columns["n"].tolist(), num_workers=2):
        seen += batch.data
        batch.skip()
        if len(seen) == 50:
            write(50)
        if len(seen) == 100:
            data.stop()
    assert sorted(seen) == list(range(100))


def test_a_prefix_in_a_bucket(cluster, bucket):
    with Counter(cluster.address, f"{bucket.url}/logs/", follow=True) as counter:
        for name, first in ("b", 0), ("a/b", 10):
            bucket.put(f"logs/{name}.csv", text_of(range(first, first + 10)).encode())
            counter.await_counts([1] * (first + 10))


def test_a_stream_follows_passes_over_the_same_directory_and_resumes(days, logs):
    def follow(client, rows):
        table = client.table("counts", 1, gw.SGD(lr=1))
        for batch in client.dataset("d", logs, 8, **QUICK):
            count(client, [batch], table)
            if (table.pull(np.arange(rows)) > 0).all():
                break

    arrive(logs / "old.csv", range(10))
    with days.day() as client:
        count(client, client.dataset("d", logs, 8, passes=2))
    for first in 10, 20:
        arrive(logs / f"{first}.csv", range(first, first + 10))
        with days.day() as client:
            follow(client, first + 10)
    with days.day() as client:
        assert counts_of(client, 30) == [2] * 10 + [1] * 20
        with pytest.raises(gw.InvalidArgument, match="exists with the stream of"):
            client.dataset("d", logs, 8)


def test_a_waiting_loop_is_stopped_by_a_signal_handler_or_a_command(
    gradwell, cluster, client, logs
):
    data = client.dataset("signal", logs, follow=True)
    before = signal.signal(signal.SIGUSR1, lambda *_: data.stop())
    try:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        assert list(data) == []
    finally:
        signal.signal(signal.SIGUSR1, before)
    data = client.dataset("command", logs, follow=True, consistency="sync")
    stopper = gradwell.start("stop", "command", "--cluster", cluster.address)
    assert list(data) == []
    assert stopper.communicate()[0] == 'dataset "command" has ended\n'
    assert list(client.dataset("command", logs, follow=True, consistency="sync")) == []


def test_what_a_stream_refuses(client, logs):
    for source, options, words in [
        (logs, {"follow": True, "passes": 2}, "no passes or drop_last"),
        (logs, {"follow": True, "drop_last": True}, "no passes or drop_last"),
        (logs, {"follow": True, "max_wait": -1}, "max_wait must be from 0"),
        (logs, {"follow": True, "settle": float("nan")}, "settle"),
        (logs, {"follow": True, "columns": {"n": complex}}, "the type of column"),
        (logs, {"max_wait": 1}, "max_wait is for streams"),
        ("gs://bucket/logs", {"follow": True}, "gs://"),
        (100, {"follow": True}, "only files and logs"),
    ]:
        with pytest.raises(gw.InvalidArgument, match=words):
            client.dataset("d", source, **options)
    arrive(logs / "a.csv", [1])
    data = client.dataset("d", logs, **QUICK)
    with pytest.raises(TypeError, match="a stream has no len"):
        len(data)
    with pytest.raises(gw.InvalidArgument, match="has no size"):
        _ = data.steps
    with pytest.raises(gw.InvalidArgument, match="exists with the stream"):
        client.dataset("d", logs.parent, follow=True)
    table = client.table("t", 1, gw.SGD(gw.Schedule([(0, 1), (100, 0)])))
    with pytest.raises(gw.InvalidArgument, match='stream "d" has no end'):
        count(client, data, table)
