"""Two trainers push one batch, with ids that differ."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradwell as gw

DIM = 1024


@pytest.mark.parametrize("consistency", ["async", "sync"])
def test_its_own_ids_get_one_step_among_any_negatives(client, other, consistency):
    positives = np.arange(4000)
    pushes = []
    # The first trainer says nothing more, so the second is granted the batch too.
    for seed, trainer in enumerate([client, other]):
        table = trainer.table("items", DIM, gw.SGD(lr=1.0), init=gw.Zeros())
        loop = iter(trainer.dataset("pairs", 1, batch_size=1, consistency=consistency))
        random = np.random.default_rng(seed)
        ids = random.permutation([*positives, *random.integers(10**6, 10**7, 4000)])
        pushes.append((trainer, {table: (ids, -np.ones((len(ids), DIM), "f4"))}, next(loop), loop))

    def finish(trainer, gradients, batch, loop):
        trainer.push(gradients, batch=batch)
        assert list(loop) == []

    with ThreadPoolExecutor(2) as pool:
        for done in [pool.submit(finish, *push) for push in pushes]:
            done.result()
    assert (table.pull(positives) == 1).all()


def test_more_rows_than_one_shard_takes_at_once_are_refused_with_nothing_applied():
    with gw.LocalCluster(servers=2, shards=2) as cluster:
        client = gw.connect(cluster.address)
        table = client.table("items", 16384, gw.SGD(lr=1.0), init=gw.Zeros())
        ids, ones = np.arange(2200), -np.ones((2200, 16384), "f4")
        for batch in client.dataset("pairs", 1, batch_size=1):
            with pytest.raises(gw.InvalidArgument, match="the limit is 1023"):
                client.push({table: (ids, ones)}, batch=batch)
            client.push({table: (ids[:1800], ones[:1800])}, batch=batch)
        assert table.pull(ids)[:, -1].tolist() == [1] * 1800 + [0] * 400
