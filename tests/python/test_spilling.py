"""Servers that keep their cold rows on disk."""

import contextlib
import itertools
import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from clusters import PATIENCE, Cluster, Replica, peak_bytes, until
from web import scrape

import gradwell as gw

DIM = 64
ROW_BYTES = 8 * DIM
SMALL = 8_000_000
SMALL_ROWS = 5 * SMALL // ROW_BYTES


class Twins:
    """Gives a table of the cluster the same pushes as one that is all in memory."""

    def __init__(self, reference, cluster, rows=SMALL_ROWS, **settings):
        self.rows, self.settings, self.random = rows, settings, np.random.default_rng(0)
        self.plain = self.open(reference)
        self.move_to(cluster)
        for ids in self.pieces():
            self.push(ids)

    def open(self, client):
        return client.table("t", DIM, gw.Adagrad(lr=0.1), gw.Uniform(-1, 1), **self.settings)

    def move_to(self, cluster):
        self.client = gw.connect(cluster.address, timeout=PATIENCE)
        self.table = self.open(self.client)

    def pieces(self):
        return np.array_split(np.arange(self.rows), self.rows // 4096)

    def push(self, ids):
        gradients = self.random.random((len(ids), DIM), np.float32)
        self.table.push(ids, gradients)
        self.plain.push(ids, gradients)

    def train(self, steps):
        for _ in range(steps):
            self.push(self.random.integers(self.rows, size=2000))

    def check(self, table=None):
        for ids in self.pieces():
            assert ((table or self.table).pull(ids) == self.plain.pull(ids)).all()


@pytest.fixture
def reference():
    with gw.LocalCluster(servers=1, shards=8) as started:
        yield gw.connect(started.address, timeout=PATIENCE)


@pytest.fixture
def spilling(tmp_path):
    def start(memory_limit=SMALL, **options):
        options = {"shards": 8, "lease": 2} | options
        return gw.LocalCluster(memory_limit=memory_limit, spill_dir=tmp_path / "ssd", **options)

    return start


def pids_of(cluster):
    return [server["pid"] for server in cluster.status()["servers"]]


def spill_file_of(pid):
    for each in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if "/ssd/" in os.readlink(each):
                return each
    raise AssertionError("it has no spill file")


def await_replacement(gradwell, cluster, pid):
    def is_whole(status):
        others = [server for server in status["servers"] if server["pid"] != pid]
        return len(others) == 2 and all(server["shards"] == 8 for server in others)

    Cluster(gradwell, cluster.address).until(is_whole)


def test_ten_times_the_limit_through_a_death_and_a_restore(gradwell, reference, spilling, tmp_path):
    limit = 200_000_000
    with spilling(limit, checkpoint_dir=tmp_path / "saved") as cluster:
        twins = Twins(reference, cluster, rows=10 * limit // ROW_BYTES)
        victim = pids_of(cluster)[0]
        peaks = [peak_bytes(victim)]
        os.kill(victim, signal.SIGKILL)
        twins.train(100)
        await_replacement(gradwell, cluster, victim)
        gradwell.run("checkpoint", "--cluster", cluster.address)
        twins.train(50)
        peaks += map(peak_bytes, pids_of(cluster))
    with spilling(limit, restore=tmp_path / "saved") as cluster:
        twins.move_to(cluster)
        twins.train(50)
        twins.check()
        peaks += map(peak_bytes, pids_of(cluster))
    print("resident memory over the limit:", [round(peak / limit, 3) for peak in peaks])
    assert max(peaks) < 1.25 * limit
    assert os.listdir(tmp_path / "ssd") == []


def test_resizing_saving_and_serving(gradwell, reference, spilling, tmp_path):
    with spilling() as cluster:
        twins = Twins(reference, cluster, storage="float16")
        cluster.scale(3)
        twins.train(20)
        replica = Replica(gradwell, "--cluster", cluster.address, "--threads=1")
        served = gw.connect(replica.address, timeout=PATIENCE).get_table("t")
        twins.check(served)
        twins.client.save(tmp_path / "model")
        twins.check(gw.load_model(tmp_path / "model")["t"])
        twins.push(np.arange(5000))
        until(lambda: (served.pull(np.arange(5000)) == twins.plain.pull(np.arange(5000))).all())
        cluster.scale(2)
        twins.check()


def test_rows_in_use_stay_in_memory_through_a_save_and_a_checkpoint(
    gradwell, reference, spilling, tmp_path
):
    def misses_after_hot_pull():
        def counts():
            figures = scrape(cluster.status()["servers"][0]["http"])
            return [figures[f'server_cache_rows_total{{result="{r}"}}'] for r in ("hit", "miss")]

        twins.table.pull(hot)
        pulled.append(len(hot))
        until(lambda: sum(counts()) >= sum(pulled))
        return counts()[1]

    with spilling(servers=1, checkpoint_dir=tmp_path / "saved") as cluster:
        twins, hot, pulled = Twins(reference, cluster), np.arange(1000), []
        before = [misses_after_hot_pull() for _ in range(6)][-1]
        twins.client.save(tmp_path / "model")
        gradwell.run("checkpoint", "--cluster", cluster.address)
        assert misses_after_hot_pull() == before > 0


def test_a_table_that_evicts_has_small_increments(gradwell, reference, spilling, tmp_path):
    def checkpoint_bytes():
        path = Path(gradwell.run("checkpoint", "--cluster", cluster.address).stdout.strip())
        return sum(file.stat().st_size for file in path.iterdir())

    with spilling(checkpoint_dir=tmp_path / "saved") as cluster:
        twins = Twins(reference, cluster, max_rows=SMALL_ROWS * 3 // 4)
        whole = checkpoint_bytes()
        twins.train(1)
        assert checkpoint_bytes() < whole / 10
    gradwell.run("export", "saved", "model")
    twins.check(gw.load_model(tmp_path / "model")["t"])
    with spilling(restore=tmp_path / "saved") as cluster:
        twins.move_to(cluster)
        twins.train(10)
        twins.check()
        assert (twins.table.ids() == twins.plain.ids()).all()


def test_rounds_give_the_same_bits(reference, spilling):
    with spilling() as cluster:
        twins = Twins(reference, cluster)
        for client, table in (twins.client, twins.table), (reference, twins.plain):
            for batch in client.dataset("d", 40, batch_size=1, consistency="sync", round_size=4):
                ids = np.random.default_rng(batch.indices[0]).integers(SMALL_ROWS, size=1000)
                client.push({table: (ids, table.pull(ids))}, batch=batch)
        twins.check()


def test_a_damaged_file_is_rebuilt_from_the_other_copy(gradwell, reference, spilling):
    with spilling() as cluster:
        twins = Twins(reference, cluster)
        victim = pids_of(cluster)[0]
        with spill_file_of(victim).open("r+b") as file:
            file.write(bytes(os.fstat(file.fileno()).st_size // 2))
        twins.check()
        await_replacement(gradwell, cluster, victim)
        twins.train(10)
        twins.check()


def test_a_full_disk_refuses_writes_until_it_has_room(reference, spilling):
    with spilling(servers=1) as cluster:
        twins = Twins(reference, cluster)
        (pid,) = pids_of(cluster)
        size = spill_file_of(pid).stat().st_size
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        more = twins.client.table("more", DIM, gw.Adagrad())
        pushes = (more.push(ids, np.ones((len(ids), DIM))) for ids in twins.pieces())
        with pytest.raises(gw.ResourceExhausted, match="the disk of --spill-dir is full"):
            list(pushes)
        twins.check()
        until(lambda: "--spill-dir is full" in str(cluster.status()))
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)

        def takes_a_push():
            with contextlib.suppress(gw.ResourceExhausted):
                more.push([0], np.ones((1, DIM)))
                return True

        until(takes_a_push)
        twins.train(10)
        twins.check()


def test_a_full_cluster_restores_its_own_checkpoint(spilling, tmp_path):
    options = {"servers": 1, "shards": 64, "checkpoint_dir": tmp_path / "saved"}
    with spilling(16 << 20, **options) as cluster:
        table = gw.connect(cluster.address).table("t", 8)
        pieces = np.arange(2_000_000).reshape(-1, 4000)
        with pytest.raises(gw.ResourceExhausted, match="all else that cannot spill"):
            list(map(table.assign, pieces, itertools.repeat(np.ones((4000, 8)))))
        rows = len(table)
    with spilling(16 << 20, **options) as cluster:
        assert len(gw.connect(cluster.address).get_table("t")) == rows


def test_small_tables_waste_little_of_the_disk(spilling):
    with spilling(servers=1, shards=64) as cluster:
        client = gw.connect(cluster.address)
        for name in range(40):
            client.table(str(name), DIM, gw.Adagrad()).assign(np.arange(2000), np.ones((2000, DIM)))
        assert spill_file_of(pids_of(cluster)[0]).stat().st_size < 2 * 40 * 2000 * ROW_BYTES


def test_a_change_of_settings_that_a_full_disk_cut_short_is_finished(spilling):
    with spilling(servers=2, replicas=1, shards=4) as cluster:
        ids, ones = np.arange(SMALL_ROWS), np.ones((SMALL_ROWS, 2 * DIM))
        with gw.connect(cluster.address) as client:
            client.table("t", 2 * DIM, gw.SGD(lr=1)).assign(ids, ones)
        pid = pids_of(cluster)[1]
        size = spill_file_of(pid).stat().st_size
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        with gw.connect(cluster.address) as client, pytest.raises(gw.ResourceExhausted):
            client.table("t", 2 * DIM, gw.SGD(lr=1, momentum=0.5)).push(ids[:200], ones[:200])
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
        table = gw.connect(cluster.address).get_table("t")
        for _ in range(2):
            table.push(ids[:200], ones[:200])
        assert np.unique(table.pull(ids[:200])).tolist() == [-1.5]


def test_a_stuck_disk_is_a_failed_server(gradwell, reference, spilling, monkeypatch):
    monkeypatch.chdir(gradwell.directory)
    monkeypatch.setenv("LD_PRELOAD", str(Path(gradwell.executable).with_name("libstuck_disk.so")))
    with spilling() as cluster:
        twins = Twins(reference, cluster)
        victim = pids_of(cluster)[0]
        gradwell.write(f"stuck-pread-{victim}", "")
        twins.train(10)
        await_replacement(gradwell, cluster, victim)
        twins.check()


def test_status_and_metrics_show_it(gradwell, reference, spilling):
    with spilling(servers=1) as cluster:
        twins = Twins(reference, cluster)
        twins.train(200)
        url = cluster.status()["servers"][0]["http"]
        until(lambda: scrape(url)['server_cache_rows_total{result="miss"}'] > 200_000)
        figures = scrape(url)
        assert 0 < figures['server_cache_rows_total{result="hit"}'] < 100_000
        assert 4 * SMALL < figures['server_spill_bytes{state="used"}'] < 15 * SMALL
        assert figures["server_spill_read_duration_seconds_count"] >= 200
        until(lambda: "MB on disk" in gradwell.run("status", "--cluster", cluster.address).stdout)
        assert "has used" not in str(cluster.status())


def test_a_directory_that_cannot_be_used_is_refused_at_once(gradwell):
    gradwell.write("file", "")
    for command in "server", "agent", "run":
        assert "cannot create" in gradwell.refuse(command, "--spill-dir=file/rows")
    assert "s3://" in gradwell.refuse("server", "--spill-dir=s3://bucket/rows")
