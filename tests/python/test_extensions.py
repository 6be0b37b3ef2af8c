"""Datasets that go on: new files, batches that come back, early stops, and what is folded away."""

import concurrent.futures
import contextlib
import itertools
import os
import signal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clusters import until
from days import count, counts_of
from tqdm import tqdm

import gradwell as gw

TRAIN = """
data = client.dataset("d", "*.csv", 2, passes=2)
count(client, data)
with client.once("report") as mine:
    if mine:
        print("counts", counts_of(client, 12), "of", len(data))
"""


def test_each_run_trains_the_files_that_are_new_and_then_its_once_blocks(days):
    first = days.write("1.csv", range(4))
    assert f"counts {[2.0] * 4 + [0.0] * 8} of 4" in days.run(TRAIN, "--trainers=2")
    log = days.run(TRAIN)
    assert "has ended, and has nothing new" in log
    assert "counts" not in log
    first.unlink()
    days.write("2.csv", range(4, 12))
    log = days.run(TRAIN, "--trainers=2")
    assert f"counts {[2.0] * 12} of 8" in log
    assert "goes on with 1 new file, of 8 rows" in log


def test_a_restart_keeps_to_the_files_that_its_run_began_with(days):
    days.write("1.csv", range(4))
    late = 'open("2.csv", "w").write("n,x\\n5,0\\n"); crash("late"); print(counts_of(client, 6))'
    log = days.run(TRAIN + late)
    assert str([2.0] * 4 + [0.0] * 2) in log
    assert "1 new one is left" in log
    assert str([2.0] * 4 + [0.0, 2.0]) in days.run(TRAIN + late)


def test_a_dataset_that_has_not_ended_is_finished_before_it_grows(days, tmp_path):
    days.write("1.csv", range(4))
    with days.day() as client:
        count(client, itertools.islice(client.dataset("d", tmp_path / "*.csv", 1), 2))
    days.write("2.csv", range(4, 6))
    for expected in ([1] * 4 + [0] * 2, [1] * 6):
        with days.day() as client:
            count(client, client.dataset("d", tmp_path / "*.csv", 1))
            assert counts_of(client, 6) == expected


def test_a_changed_file_is_an_error_and_a_copied_or_respelt_one_is_not(days, tmp_path, monkeypatch):
    path = days.write("1.csv", range(4))
    with days.day() as client:
        count(client, client.dataset("d", tmp_path / "*.csv"))
        days.write("1.csv", range(1, 5))
        with pytest.raises(gw.InvalidArgument, match=r"1\.csv has changed since"):
            client.dataset("d", tmp_path / "*.csv")
        os.utime(days.write("1.csv", range(4)), (0, 0))
        days.write("2.csv", [4])
        monkeypatch.chdir(tmp_path)
        count(client, client.dataset("d", [f"./{path.name}", "2.csv"], passes=3))
        assert counts_of(client, 5) == [1, 1, 1, 1, 3]


def test_a_link_is_no_new_file(days, tmp_path):
    link = tmp_path / "latest.csv"
    (tmp_path / "again").symlink_to(tmp_path)
    for day, directory in enumerate([tmp_path, tmp_path, tmp_path / "again"]):
        link.unlink(missing_ok=True)
        link.symlink_to(days.write(f"{day}.csv", [day]))
        with days.day() as client:
            count(client, client.dataset("d", directory / "*.csv"))
            assert counts_of(client, day + 1) == [1] * (day + 1)


def test_an_unfinished_file_that_is_gone_is_named_with_the_way_out(days, tmp_path):
    path = days.write("1.csv", [0])
    with days.day() as client:
        client.dataset("d", tmp_path / "*.csv")
        path.unlink()
        with pytest.raises(
            gw.InvalidArgument, match=r"1\.csv, which is gone.*restore a checkpoint"
        ):
            client.dataset("d", tmp_path / "*.csv")


def test_parquet_files_extend_a_dataset_too(days, tmp_path):
    for day in range(3):
        pq.write_table(
            pa.table({"n": [2 * day, 2 * day + 1]}), tmp_path / f"{day} of (3).parquet", 1
        )
        with days.day() as client:
            count(client, client.dataset("d", tmp_path / "*.parquet"))
            assert counts_of(client, 6) == [1] * (2 * day + 2) + [0] * (4 - 2 * day)


FAILING = """
from tqdm import tqdm
table = client.table("counts", 1, gw.SGD(lr=1))
for batch in {wrap}(client.dataset("d", "*.csv", 1, batches_per_task=20, shuffle=False)):
    gradient = -1.0
    if batch.columns["n"][0] in {bad}:
        {fault}
    client.push({{table: (batch.columns["n"], [[gradient]])}}, batch=batch)
"""


@pytest.mark.parametrize(
    ("wrap", "fault"), [("", "os._exit(1)"), ("tqdm", "gradient = np.nan"), ("tqdm", "1 / 0")]
)
def test_only_the_batch_is_given_up_and_the_next_run_trains_it_once(days, wrap, fault):
    days.write("1.csv", range(20))
    log = days.run(FAILING.format(wrap=wrap, fault=fault, bad=(7, 12)), status=1)
    assert "2 batches were given up" in log
    with days.day() as client:
        assert counts_of(client, 20) == [n not in (7, 12) for n in range(20)]
    days.write("2.csv", range(20, 25))
    for _ in range(2):
        days.run(FAILING.format(wrap=wrap, fault=fault, bad=()))
    with days.day() as client:
        assert counts_of(client, 25) == [1] * 25


def test_a_batch_that_is_on_some_shards_is_sent_only_to_the_others(days):
    ids = np.arange(200_000)

    def train(client):
        table = client.table("counts", 16, gw.SGD(lr=1))
        for batch in client.dataset("d", 1):
            client.push({table: (ids, -np.ones((len(ids), 16)))}, batch=batch)

    with days.day(shards=16, memory_limit=10_000_000) as client:
        for _ in range(3):
            with pytest.raises(gw.ResourceExhausted):
                train(client)
        with pytest.raises(gw.Error, match="1 batch was given up"):
            train(client)
        assert set(counts_of(client, len(ids))) == {0, 1}
    with days.day(shards=16) as client:
        train(client)
        assert set(counts_of(client, len(ids))) == {1}


def test_a_revived_batch_makes_once_blocks_run_again(days):
    def train(client, bad):
        for _ in range(9):
            with contextlib.suppress(ZeroDivisionError, gw.Error):
                for batch in tqdm(client.dataset("d", 4, 1)):
                    1 / (int(batch.indices[0]) - bad)
                    count(client, [batch])
        with client.once("save") as mine:
            return mine, counts_of(client, 4)

    for bad, result in [(2, (True, [1, 1, 0, 1])), (9, (True, [1] * 4)), (9, (False, [1] * 4))]:
        with days.day() as client:
            assert train(client, bad) == result


@pytest.mark.parametrize("consistency", ["async", "ssp", "sync"])
def test_a_stop_ends_the_dataset_for_all_trainers_and_later_runs(days, consistency):
    def train(client, stops):
        data = client.dataset("d", 10**6, 1, 3, consistency=consistency, shuffle=False)
        table, total = client.table("t", 1, gw.SGD(lr=1)), client.tensor("total", [0])
        passes = 0
        for one_pass in data.passes():
            passes += 1
            for batch in one_pass:
                client.push({table: (batch.indices, [[-4.0]]), total: [1]}, batch=batch)
                if stops and table.steps >= 50:
                    data.stop()
        assert data.ended
        return passes

    with days.day() as client, days.connect() as other:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            assert list(pool.map(train, [client, other], [True, False])) == [1, 1]
        trained = client.get_tensor("total").pull().item()
        assert len(client.get_table("t")) == trained < 10**5
        client.get_table("t").push([-1], [[1.0]])
    with days.day() as client:
        assert train(client, stops=False) == 1
        assert client.get_tensor("total").pull() == trained
        assert days.cluster.status()["datasets"][0]["stopped"]


def test_a_stop_under_sync_discards_the_round_that_is_not_whole(client, other):
    table = client.table("counts", 1, gw.SGD(lr=4))
    data = client.dataset("d", 100, 1, consistency="sync", shuffle=False)
    for batch in data:
        if batch.indices[0] == 6:
            data.stop()
        count(client, [batch], table)
    assert (table.ids().tolist(), counts_of(other, 8)) == ([0, 1, 2, 3], [1] * 4 + [0] * 4)


def test_a_stop_does_not_wait_for_a_trainer_that_is_held_up(client, other):
    batches = iter(other.dataset("d", 100, 1))
    held = next(batches)
    client.dataset("d", 100, 1).stop()
    table = count(other, itertools.chain([held], batches))
    assert len(table) == 0


def test_len_is_the_batches_of_a_loop(client):
    data = client.dataset("d", 10, batch_size=4, passes=2)
    assert [len(data), *map(len, data.passes())] == [6, 3, 3]


def test_ended_datasets_fold_up_and_stay_ended_through_a_rewind_and_a_resume(days, tmp_path):
    def replay(client, hours):
        for hour in range(hours):
            days.write(f"{hour:02}.csv", [hour])
            count(client, client.dataset("files", tmp_path / "*.csv", consistency="ssp"))
            count(client, client.dataset(f"hour {hour}", 1), client.table("hours", 1, gw.SGD(lr=1)))
            with client.once("once") as mine:
                if mine:
                    client.tensor("onces", [0]).push([1])
        assert counts_of(client, hours) == [1] * hours
        assert counts_of(client, 1, "hours") == [hours] == client.get_tensor("onces").pull()

    with days.day() as client:
        replay(client, 20)
        status = until(lambda: (s := days.cluster.status())["earlier_datasets"] >= 32 and s)
        assert len(status["datasets"]) <= 8
        client.checkpoint()
        os.kill(status["servers"][0]["pid"], signal.SIGKILL)
        replay(client, 21)
    with days.day() as client:
        replay(client, 22)
        with pytest.raises(gw.InvalidArgument, match="exists with batch_size 512"):
            client.dataset("hour 0", 1, batch_size=7)
        days.write("00.csv", [9])
        with pytest.raises(gw.InvalidArgument, match="has changed"):
            client.dataset("files", tmp_path / "*.csv", consistency="ssp")
