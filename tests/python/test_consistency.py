"""The ssp and sync modes, with gradients whose every bit depends on the weights."""

import concurrent.futures
import os
import signal

import numpy as np
import pytest
import test_datasets
from clusters import PATIENCE, paused, until
from test_failed_calls import plain_error

import gradwell as gw

ROWS, IDS = 230, np.arange(50)
SYNC = {"batch_size": 10, "passes": 3, "consistency": "sync", "round_size": 5}  # 23 batches a pass.


class Learner:
    def __init__(self, client):
        self.client = client
        self.w = client.tensor("w", np.ones(70_000, "float32"), gw.Adam(lr=0.01))  # Two blocks.
        self.rows = client.table("rows", 2, gw.Adagrad(lr=0.1), gw.Normal())
        self.seen = client.tensor("seen", np.zeros(ROWS, "int32"))

    def pull(self):
        return self.client.pull([self.w, (self.rows, IDS)])

    def gradients(self, batch, w, rows):
        ids = batch.indices % len(IDS)
        mix = np.float32(batch.seed % 7) + w[0] + w[-1] + rows.sum()
        return {
            self.w: np.full_like(w, np.sin(mix)),
            self.rows: (ids, np.cos(rows[ids] + mix)),
            self.seen: np.bincount(batch.indices, minlength=ROWS).astype("int32"),
        }

    def train(self, batch):
        self.client.push(self.gradients(batch, *self.pull()), batch=batch)

    def plain_loop(self, **options):
        for batch in self.client.dataset("d", ROWS, **options):
            self.train(batch)

    def loop_of_passes(self, **options):
        for one_pass in self.client.dataset("d", ROWS, **options).passes():
            for batch in one_pass:
                self.train(batch)

    def loop_that_pulls_with_its_push(self, **options):
        values = self.pull()
        for batch in self.client.dataset("d", ROWS, **options):
            wanted = [self.w, (self.rows, IDS)]
            values = self.client.push_pull(self.gradients(batch, *values), wanted, batch=batch)

    def loop_that_reads_ahead(self, **options):
        data, held = self.client.dataset("d", ROWS, **options, prefetch=3), []
        while not data.ended:
            for batch in data:
                held.append(batch)
                if len(held) == 3:
                    self.train(held.pop(0))
            while held:
                self.train(held.pop(0))

    def result(self):
        return [each.tobytes() for each in [*self.pull(), self.seen.pull()]]


LOOPS = [
    Learner.plain_loop,
    Learner.loop_of_passes,
    Learner.loop_that_pulls_with_its_push,
    Learner.loop_that_reads_ahead,
]


def connect(cluster):
    return Learner(gw.connect(cluster.address, timeout=PATIENCE))


def run_together(cluster, loops, **options):
    with concurrent.futures.ThreadPoolExecutor(len(loops)) as pool:
        for running in [pool.submit(loop, connect(cluster), **options) for loop in loops]:
            running.result()


@pytest.fixture(scope="module")
def alone():
    with gw.LocalCluster(shards=1) as cluster:
        run_together(cluster, [Learner.plain_loop], **SYNC)
        return connect(cluster).result()


@pytest.mark.parametrize("trainers", [1, 3, 7])
@pytest.mark.parametrize("loop", LOOPS)
def test_sync_gives_the_same_bits_for_any_loop_and_any_trainers(cluster, alone, loop, trainers):
    run_together(cluster, [loop] * trainers, **SYNC)
    assert connect(cluster).result() == alone


def test_sync_survives_trainers_that_come_and_go_and_a_resize(cluster, alone):
    for batches in [1, 4, 7, 2, 20]:
        learner = connect(cluster)
        for number, batch in enumerate(learner.client.dataset("d", ROWS, **SYNC)):
            if number == batches:
                break
            learner.train(batch)
        cluster.scale(servers=1 + batches % 3)
    run_together(cluster, LOOPS, **SYNC)
    assert connect(cluster).result() == alone


def test_sync_survives_a_rewind_in_the_middle_of_a_round(tmp_path, alone):
    with gw.LocalCluster(2, replicas=1, checkpoint_dir=tmp_path, shards=8, lease=2) as cluster:
        learner, rounds = connect(cluster), []
        for batch in learner.client.dataset("d", ROWS, **SYNC):
            rounds.append(batch.round)
            if len(rounds) == 13:
                learner.client.checkpoint()
            if len(rounds) == 29:
                os.kill(cluster.status()["servers"][0]["pid"], signal.SIGKILL)
            learner.train(batch)
        assert rounds != sorted(rounds)
        assert connect(cluster).result() == alone


@pytest.mark.parametrize("loop", LOOPS)
def test_ssp_applies_every_batch_once(cluster, loop):
    run_together(cluster, [loop] * 3, **SYNC | {"consistency": "ssp", "staleness": 1})
    assert connect(cluster).seen.pull().tolist() == [3] * ROWS


def test_a_round_is_one_step_with_the_mean_of_its_batches(client, other):
    w = client.tensor("w", [0.0], gw.SGD(lr=gw.Schedule([(0, 1), (1, 10)])))
    table = client.table("t", 1, gw.SGD(lr=1))
    data = client.dataset("d", 5, 1, shuffle=False, consistency="sync", round_size=3)
    seen = []
    for one_pass in data.passes():
        for batch in one_pass:
            (row,) = batch.indices
            seen.append((row, batch.round, w.pull()[0]))
            if row == 1:
                batch.skip()
            else:
                client.push({w: [3.0 * row], table: ([row % 2], [[6.0]])}, batch=batch)
    assert seen == [(0, 0, 0), (1, 0, 0), (2, 0, 0), (3, 1, -2), (4, 1, -2)]
    assert (data.batches, data.steps) == (5, 2)
    assert other.get_tensor("w").pull() == [-2 - 10 * 10.5]
    assert other.get_table("t").pull([0, 1]).ravel().tolist() == [-4 - 3, -3]


def test_every_client_sees_a_pass_whole_at_its_barrier(client, other):
    w = client.tensor("w", [0.0], gw.SGD(lr=1))
    for one_pass in client.dataset("d", 4, 1, passes=3, consistency="sync").passes():
        for batch in one_pass:
            client.push({w: [-1.0]}, batch=batch)
        assert other.get_tensor("w").pull() == [one_pass.index + 1]


def test_two_sync_datasets_can_take_turns(client):
    tensors = [client.tensor(name, [0.0], gw.SGD(lr=1)) for name in "ab"]
    datasets = [client.dataset(name, 6, 1, consistency="sync", round_size=2) for name in "ab"]
    for batches in zip(*datasets, strict=True):
        for w, batch in zip(tensors, batches, strict=True):
            assert w.pull() == [batch.round]
            client.push({w: [-1.0]}, batch=batch)
    assert [w.pull()[0] for w in tensors] == [3, 3]


SLOW = """
    import signal
    for batch in gw.connect().dataset("d", 100, 1, consistency="ssp", round_size=2, staleness=3):
        print("holding")
        signal.pause()
"""


@pytest.mark.parametrize("fault", ["killed", "paused"])
def test_ssp_runs_ahead_only_so_far_and_a_lost_trainer_blocks_nobody(
    cluster, client, script, fault
):
    slow = script(SLOW, cluster)
    slow.says("holding")
    until(lambda: cluster.status()["datasets"][0]["waiting_for"])
    (status,) = cluster.status()["datasets"]
    assert (status["consistency"], status["round"]) == ("ssp", 0)
    assert [each["pid"] for each in status["waiting_for"]] == [slow.pid]
    rounds = []
    with paused(slow.pid):
        for batch in client.dataset("d", 100, 1, consistency="ssp", round_size=2, staleness=3):
            rounds.append(batch.round)
            batch.skip()
            if fault == "killed" and len(rounds) == 7:
                slow.kill()
    assert sorted(rounds[:8]) == [0, 0, 1, 1, 2, 2, 3, 3]
    assert len(rounds) == 100


def test_a_plain_push_is_refused_until_the_dataset_ends(client, other):
    w, free = (client.tensor(name, [0.0], gw.SGD(lr=1)) for name in ["w", "free"])
    for batch in client.dataset("d", 4, 1, consistency="sync", round_size=2):
        w.pull()
        with pytest.raises(gw.InvalidArgument, match=r'"w".*sync.*no plain push'):
            w.push([1.0])
        free.push([1.0])
        client.push({w: [1.0]}, batch=batch)
        if batch.round == 0:
            with plain_error('"w".*sync.*no plain push.*possibly applied in part'):
                other.get_tensor("w").push([1.0])
            for foreign in other.dataset("e", 1):
                with plain_error("another dataset.*possibly applied in part"):
                    other.push({other.get_tensor("w"): [1.0]}, batch=foreign)
                foreign.skip()
    w.push([1.0])
    assert (w.pull(), free.pull()) == ([-3], [-4])


def test_what_a_batchs_push_pulls_is_kept_from_plain_pushes_for_the_next_batch(client):
    w, before, after = (client.tensor(name, [0.0], gw.SGD(lr=1)) for name in "abc")
    batches = iter(client.dataset("d", 2, 1, consistency="sync", round_size=2, prefetch=2))
    first, second = next(batches), next(batches)
    before.pull()
    client.push_pull({w: [1.0]}, [after], first)
    before.push([1.0])
    with pytest.raises(gw.InvalidArgument, match="pulled for a batch"):
        after.push([1.0])
    second.skip()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"consistency": "async"}, "consistency sync, round_size 5.*consistency async"),
        ({"consistency": "ssp"}, "consistency sync.*consistency ssp"),
        ({"round_size": 2}, "round_size 5.*round_size 2"),
        ({"round_size": 0}, "round_size"),
        ({"round_size": 1025}, "from 1 to 1024"),
        ({"consistency": "ssp", "staleness": -1}, "staleness"),
        ({"consistency": "bsp"}, "async, ssp or sync"),
        ({"consistency": None}, "consistency"),
    ],
)
def test_trainers_must_agree_on_valid_rounds(client, other, change, words):
    client.dataset("d", ROWS, **SYNC)
    with pytest.raises(gw.InvalidArgument, match=words):
        other.dataset("d", ROWS, **SYNC | change)


def test_a_dataset_with_no_batch_has_no_rounds(client):
    with pytest.raises(gw.InvalidArgument, match="no batch"):
        client.dataset("d", 3, 4, drop_last=True, consistency="sync")


def test_a_bad_gradient_stages_nothing(client):
    w = client.tensor("w", [0.0], gw.SGD(lr=1))
    for batch in client.dataset("d", 2, 1, consistency="sync"):
        with pytest.raises(gw.InvalidArgument, match="NaN"):
            client.push({w: [np.nan]}, batch=batch)
        client.push({w: [1.0]}, batch=batch)
    assert w.pull() == [-1]


def test_weights_from_an_earlier_round_bring_a_warning(client):
    w = client.tensor("w", [0.0], gw.SGD(lr=1))
    w.pull()
    batches = iter(client.dataset("d", 2, 1, consistency="sync", round_size=1))
    client.push({w: [1.0]}, batch=next(batches))
    with pytest.warns(UserWarning, match="pull after taking each batch"):
        client.push({w: [1.0]}, batch=next(batches))


def test_a_push_that_pulls_what_was_stale_gets_its_batch_again(client, other):
    w, unrelated = (client.tensor(name, [0.0], gw.SGD(lr=1)) for name in ["w", "unrelated"])
    options = {"batch_size": 1, "consistency": "sync", "round_size": 1}
    value, rounds = w.pull(), []
    for batch in other.dataset("d", 3, **options):
        other.push({other.get_tensor("w"): [-1.0]}, batch=batch)
        break
    for batch in client.dataset("d", 3, **options):
        rounds.append(batch.round)
        unrelated.pull()
        (value,) = client.push_pull({w: -value}, [w], batch=batch)
    assert (rounds, value) == ([1, 1, 2], [4])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_rounds_of_files_have_every_row_once(client, tmp_path, kind, shuffle):
    options = {"batch_size": 32, "shuffle": shuffle, "consistency": "sync"}
    rows = []
    for batch in client.dataset("d", test_datasets.write(tmp_path, kind), **options):
        assert batch.columns["n"].tolist() == batch.indices.tolist()
        rows += batch.indices.tolist()
        batch.skip()
    assert (sorted(rows) if shuffle else rows) == list(range(test_datasets.ROWS))
