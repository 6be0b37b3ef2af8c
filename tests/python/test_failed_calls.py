"""InvalidArgument means that nothing changed. Other errors say what did, and a repeat is safe."""

import contextlib

import numpy as np
import pytest
import torch

import gradwell as gw
import gradwell.torch as gwt

ADD = gw.SGD(lr=1)


@contextlib.contextmanager
def plain_error(words):
    with pytest.raises(gw.Error, match=words) as caught:
        yield
    assert caught.type is gw.Error


@contextlib.contextmanager
def taken_by_a_round(client, name):
    """Shards refuse other gradients for the tensor meanwhile. It is left as it was."""
    tensor = client.get_tensor(name)
    batches = iter(client.dataset("rounds", 2, 1, consistency="sync", round_size=2))
    client.push({tensor: np.zeros(tensor.shape, "float32")}, batch=next(batches))
    yield
    for batch in batches:
        batch.skip()


@pytest.mark.parametrize("with_others", [False, True])
def test_a_refused_batch_is_applied_once_when_it_is_pushed_again(client, other, with_others):
    ones = np.ones(600_000, "float32")  # On every shard.
    w, wide = client.tensor("w", [0.0], ADD), client.tensor("wide", 0 * ones, ADD)
    gradients = {w: [10.0]} | ({wide: ones} if with_others else {})
    for batch in client.dataset("d", 1):
        with taken_by_a_round(other, "w"), plain_error("another dataset.*possibly applied in part"):
            client.push(gradients, batch=batch)
        client.push(gradients, batch=batch)
    assert w.pull() == [-10]
    assert (wide.pull() == -int(with_others)).all()


def test_an_erase_that_a_round_refuses_may_be_applied_in_part(client):
    rows = client.table("rows", 1, ADD)
    for number, batch in enumerate(client.dataset("d", 2, 1, consistency="sync", round_size=2)):
        client.push({rows: ([7], [[1.0]])}, batch=batch)
        if number == 0:
            with plain_error("between passes.*possibly applied in part"):
                rows.erase([7])
    assert rows.pull([7]) == [[-1]]


@pytest.mark.parametrize("consistency", ["ssp", "sync"])
def test_a_push_that_cannot_read_the_next_batch_says_it_was_applied(client, tmp_path, consistency):
    first, second = files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for file in files:
        file.write_text("x\n1\n")
    w = client.tensor("w", [0.0], ADD)
    options = {"round_size": 1, "shuffle": False, "batches_per_task": 1}
    batches = iter(client.dataset("d", [first, second], 1, consistency=consistency, **options))
    batch = next(batches)
    hidden = second.rename(tmp_path / "hidden")
    with plain_error(r"b\.csv.*the batch was applied"):
        client.push_pull({w: [1.0]}, [w], batch)
    hidden.rename(second)
    assert client.push_pull({w: [1.0]}, [w], batch) == [[-1]]
    client.push({w: [2.0]}, batch=next(batches))
    assert (list(batches), w.pull()) == ([], [-3])


def test_a_rejected_batch_still_keeps_plain_pushes_from_what_was_pulled_for_it(client):
    w = client.tensor("w", [0.0], ADD)
    for batch in client.dataset("d", 1, consistency="sync", round_size=1):
        w.pull()
        with pytest.raises(gw.InvalidArgument, match="NaN"):
            client.push({w: [np.nan]}, batch=batch)
        with pytest.raises(gw.InvalidArgument, match="no plain push"):
            w.push([1.0])
        client.push({w: [2.0]}, batch=batch)
    assert w.pull() == [-2]


def test_a_model_that_does_not_fit_the_cluster_is_not_loaded_in_part(client, tmp_path):
    client.tensor("a", [1.0], ADD)
    client.table("t", 1, ADD, max_rows=8)
    client.save(tmp_path / "model")
    with gw.LocalCluster(shards=16) as larger:
        second = gw.connect(larger.address)
        a = second.tensor("a", [5.0], ADD)
        with pytest.raises(gw.InvalidArgument, match="max_rows must be at least 16"):
            second.load(tmp_path / "model")
        assert a.pull() == [5]


def test_a_scaled_step_that_failed_can_be_repeated(client, other):
    dense, rows = torch.nn.Linear(1, 1, bias=False), gwt.Embedding("t", 1, init=gw.Zeros())
    torch.nn.init.zeros_(dense.weight)
    model = torch.nn.ModuleDict({"dense": dense, "rows": rows})
    optimizer, scaler = gwt.Optimizer(client, model, ADD, ADD), torch.amp.GradScaler("cpu")
    for batch in client.dataset("d", 1):
        scaler.scale(dense(torch.ones(1)).sum() + rows(torch.arange(100)).sum()).backward()
        with taken_by_a_round(other, "dense.weight"), plain_error("pushing it again"):
            scaler.step(optimizer, batch=batch)
        scaler.step(optimizer, batch=batch)
    assert other.get_tensor("dense.weight").pull() == [[-1]]
    assert (other.get_table("t").pull(np.arange(100)) == -1).all()


def test_an_optimizer_that_is_rejected_leaves_the_earlier_one_in_charge(client):
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    earlier = gwt.Optimizer(client, model, ADD)
    with pytest.raises(gw.InvalidArgument, match="lrr"):
        gwt.Optimizer(client, model, ADD, groups=[{"params": [model.weight], "lrr": 1}])
    model(torch.ones(1)).backward()
    earlier.step()
    assert client.get_tensor("weight").pull() == [[-1]]
    gwt.Optimizer(client, model, ADD)
    with pytest.raises(gw.InvalidArgument, match="later Optimizer"):
        earlier.step()
