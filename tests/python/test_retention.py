"""Tables that admit, expire, evict and erase rows."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from clusters import PATIENCE, until

import gradwell as gw
import gradwell.torch as gwt

COUNTING = gw.SGD(lr=1.0)


def add_one(table, ids):
    table.push(ids, np.full((len(ids), table.dim), -1, "f4"))


def values(table, ids):
    return table.pull(ids)[:, 0].tolist()


def test_a_row_comes_with_its_min_count_th_push(client):
    table = client.table("t", 1, COUNTING, min_count=3)
    for ids in [[1, 2, 2, 2], [1, 2], [1], [1]]:
        add_one(table, ids)
    table.assign([3], [[7]])
    assert values(table, [1, 2, 3]) == [2, 0, 7]
    assert table.ids().tolist() == [1, 3]


def test_a_row_expires_by_the_steps_of_the_whole_table(client):
    table = client.table("t", 1, COUNTING, expire_after=3)
    add_one(table, range(100))
    for _ in range(2):
        add_one(table, [0])
        table.pull(range(100))
    assert len(table) == 100
    add_one(table, [])
    assert table.ids().tolist() == [0]


def test_the_least_recently_updated_go_first(client):
    table = client.table("t", 1, COUNTING, max_rows=1001)
    for first in range(0, 5000, 100):
        add_one(table, [-1, *range(first, first + 100)])
    assert len(table) == 1001
    assert values(table, [-1, 0, 3000, 4500, 4999]) == [50, 0, 0, 1, 1]


def test_an_erased_row_starts_afresh(client):
    table = client.table("t", 2, gw.Adagrad(lr=0.5), gw.Normal())
    initial = table.pull([1, 2])
    add_one(table, [1, 2])
    once = table.pull([1, 2])
    table.erase([[1, 1], [-5, 99]])
    table.erase([])
    assert table.ids().tolist() == [2]
    assert (table.pull([1, 2]) == [initial[0], once[1]]).all()
    add_one(table, [1])
    assert (table.pull([1, 2]) == once).all()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"min_count": 0}, "min_count"),
        ({"expire_after": -1}, "expire_after"),
        ({"max_rows": 1.5}, "max_rows"),
        ({"max_rows": 7}, "at least 8, one for each shard"),
    ],
)
def test_bad_settings_are_refused(client, settings, words):
    with pytest.raises(gw.InvalidArgument, match=words):
        client.table("t", 1, COUNTING, **settings)


def test_the_settings_are_kept_by_the_cluster_and_by_a_saved_model(client, tmp_path):
    add_one(client.table("t", 1, COUNTING, max_rows=16), range(100))
    client.table("t", 1, COUNTING)  # Only a write would change them.
    client.save(tmp_path / "model")
    with gw.LocalCluster(shards=8) as second:
        other = gw.connect(second.address, timeout=PATIENCE)
        other.load(tmp_path / "model")
        assert (other.get_table("t").ids() == client.get_table("t").ids()).all()
        add_one(other.get_table("t"), range(100, 200))
        assert len(other.get_table("t")) == 16


def test_modules_take_them(client):
    model = torch.nn.ModuleList([gwt.Embedding("t", 1, min_count=2), gwt.EmbeddingBag("t", 1)])
    optimizer = gwt.Optimizer(client, model, sparse=COUNTING)
    for ids in [[1, 2], [1]]:
        optimizer.zero_grad()
        model[0](torch.tensor(ids)).sum().backward()
        optimizer.step()
    assert client.get_table("t").ids().tolist() == [1]


def churn(client, steps):
    table = client.table("t", 4, gw.Adam(), gw.Normal(), min_count=2, expire_after=25, max_rows=800)
    for step in steps:
        add_one(table, np.random.default_rng(step).integers(3000, size=300))
    return table.ids().tolist(), table.pull(range(3000)).tobytes()


def test_the_same_rows_go_through_kills_and_a_restore(client, tmp_path, gradwell):
    expected = churn(client, range(60))
    options = {"shards": 8, "checkpoint_dir": tmp_path / "saved"}
    with gw.LocalCluster(servers=2, replicas=2, **options) as first:
        trainer = gw.connect(first.address, timeout=PATIENCE)
        for server in range(2):
            pid = until(lambda: (s := first.status())["healthy"] and s)["servers"][server]["pid"]
            os.kill(pid, signal.SIGKILL)
            ids, _ = churn(trainer, range(20 * server, 20 * server + 20))
            until(lambda pid=pid: pid not in [each["pid"] for each in first.status()["servers"]])
        gradwell.run("export", trainer.checkpoint(), "model")
        assert gw.load_model(tmp_path / "model")["t"].ids.tolist() == ids
    with gw.LocalCluster(servers=3, **options) as second:
        assert churn(gw.connect(second.address, timeout=PATIENCE), range(40, 60)) == expected


@pytest.mark.parametrize("min_count", [1, 2])
def test_ten_times_max_rows_of_new_ids_leave_memory_flat(min_count, monkeypatch):
    # AddressSanitizer would hold back all that is freed.
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=0", prepend=":")
    most, step = 400_000, 10_000
    with gw.LocalCluster(servers=1) as cluster:
        client = gw.connect(cluster.address, timeout=PATIENCE)
        table = client.table("t", 16, gw.Adagrad(), min_count=min_count, max_rows=most)
        statm = Path(f"/proc/{cluster.status()['servers'][0]['pid']}/statm")
        pages = []
        for first in range(0, 12 * most, step):
            add_one(table, np.arange(first - step // 2, first + step))
            pages.append(int(statm.read_text().split()[1]))
        assert len(table) == most
        assert pages[-1] <= 1.02 * pages[3 * most // step]
