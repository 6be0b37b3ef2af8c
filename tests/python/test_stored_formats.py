"""What earlier code has stored opens whole. More of format 1 is tested with checkpoints."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from days import count, counts_of, runs
from streams import JSON, ListLog, events

import gradwell as gw

FIXTURE = Path(__file__).parents[1] / "fixtures/v2"


def train(client, steps):
    """The fixture has the first three steps, so this must stay as it is."""
    table = client.table("uniform", 3, gw.RowwiseAdagrad(lr=0.1), gw.Uniform(-1, 2, seed=5))
    for step in steps:
        table.push([step, step + 1], [[1, 2, 3], [step, 0, -1]])
    return table.pull(np.arange(10))


def test_version_2_opens_whole_and_trains_on(client, tmp_path):
    recorded = np.loadtxt(FIXTURE / "rows.txt", np.float32)
    assert (train(client, range(3)) == recorded).all()
    saved = gw.load_model(FIXTURE / "model.safetensors")
    assert (saved["uniform"].pull(np.arange(10)) == recorded).all()

    shutil.copytree(FIXTURE / "checkpoints", tmp_path / "checkpoints")
    with gw.LocalCluster(restore=tmp_path / "checkpoints") as restored:
        resumed = train(gw.connect(restored.address), range(3, 6))
    assert (resumed == train(client, range(3, 6))).all()


@pytest.mark.parametrize("storage", ["float16", "int8"])
def test_version_2_with_narrow_rows_opens_whole(storage):
    rows = gw.load_model(FIXTURE / f"{storage}.safetensors")["t"].pull([-3, 9])
    assert rows.tolist() == [[0, 255, 7, 100, 1], [-2, 0, 508, 4, 10]]


def train_narrow(client, steps):
    """The fixture "narrow" has a checkpoint after the first 8 steps and one after the next 1, which
    builds on it. So this must stay as it is."""
    tables = [
        client.table(storage, 5, gw.Adagrad(lr=0.1), gw.Normal(), storage=storage, max_rows=40)
        for storage in ("float16", "bfloat16")
    ]
    for step in steps:
        ids = np.arange(7 * step, 7 * step + 8)
        client.push({table: (ids, np.outer(ids - 30, [1, 2, -3, 0.25, 0])) for table in tables})
    return np.concatenate([table.pull(np.arange(100)) for table in tables])


def test_version_2_with_16_bit_rows_and_evictions_resumes_bit_for_bit(tmp_path):
    shutil.copytree(FIXTURE / "narrow", tmp_path / "narrow")
    recorded = np.loadtxt(tmp_path / "narrow/rows.txt", np.float32)
    with gw.LocalCluster(restore=tmp_path / "narrow/checkpoints") as restored:
        assert (train_narrow(gw.connect(restored.address), range(9, 12)) == recorded).all()
    with gw.LocalCluster(shards=2) as fresh:
        assert (train_narrow(gw.connect(fresh.address), range(12)) == recorded).all()


def first_days(client, days):
    """Each fixture called "days" is what this has left, so it must stay as it is."""
    with client.once("set up"):
        pass
    for day in range(days):
        count(client, client.dataset(f"day {day}", f"{day}-*.csv", batch_size=1))
        with client.once(f"save {day}"):
            pass


@pytest.mark.parametrize(("version", "ended"), [(1, 2), (2, 12)])
def test_what_was_done_stays_done_until_there_are_new_files(days, monkeypatch, version, ended):
    monkeypatch.chdir(days.gradwell.directory)
    shutil.copytree(FIXTURE.parent / f"v{version}/days", ".", dirs_exist_ok=True)
    with days.day(shards=2) as client:
        assert not runs(client, "set up")
        for day in range(ended):
            assert not list(client.dataset(f"day {day}", f"{day}-*.csv", batch_size=1))
            assert not runs(client, f"save {day}")
    days.write("0-b.csv", [ended])
    with days.day(shards=2) as client:
        assert not runs(client, "set up")
        client.get_table("counts").set_lr(1)
        count(client, client.dataset("day 0", "0-*.csv", batch_size=1))
        assert runs(client, "save 0")
        assert counts_of(client, ended + 1) == [1] * (ended + 1)


def test_version_2_keeps_its_name_its_settings_and_the_batch_that_it_gave_up(days, monkeypatch):
    """After the first days, rows 20 to 22 were trained but for 21, the rate was set to 2, and
    "gone" was dropped. The code gave a rate of 1."""
    monkeypatch.chdir(days.gradwell.directory)
    shutil.copytree(FIXTURE / "days", ".", dirs_exist_ok=True)
    with days.day(shards=2, restore="checkpoints/kept") as client:
        assert client.names() == ["counts"]
        count(client, client.dataset("failing", "failing.csv", batch_size=1))
        assert counts_of(client, 23)[20:] == [1, 2, 1]


def open_streams(client):
    """The fixture "streams" has trained one batch of each, so this must stay as it is."""
    log = ListLog()
    log.add(events(range(10, 15)), gap=1)
    log.add(events(range(15, 20)), partition=2)
    files = client.dataset("files", "logs", 4, follow=True, settle=0, max_wait=0)
    return files, client.dataset("log", log, 4, max_wait=0, **JSON)


def test_version_2_goes_on_with_its_streams(days, monkeypatch):
    monkeypatch.chdir(days.gradwell.directory)
    shutil.copytree(FIXTURE / "streams", ".", dirs_exist_ok=True)
    days.write("logs/new.csv", [20])
    with days.day(shards=2) as client:
        assert 0 < sum(counts_of(client, 21)) <= 8
        for stream, ids in zip(open_streams(client), ([*range(10), 20], range(21)), strict=True):
            for batch in stream:
                if count(client, [batch]).pull(np.array(ids)).all():
                    break
        assert counts_of(client, 21) == [1] * 21
