"""Tables whose weights take 16 bits."""

import numpy as np
import pytest
import torch
from clusters import PATIENCE, Cluster

import gradwell as gw
import gradwell.torch as gwt

narrow = pytest.mark.parametrize("storage", ["float16", "bfloat16"])
IDS = np.arange(200)


def rounded(values, storage):
    return torch.tensor(values, dtype=torch.float32).to(getattr(torch, storage)).float().numpy()


def train(table, steps):
    for step in steps:
        table.push(IDS, np.random.default_rng(step).normal(size=(len(IDS), table.dim)))
    return table.pull(IDS)


@narrow
def test_assigned_and_initial_rows_are_the_nearest_that_it_holds(client, storage):
    table = client.table("t", 7, gw.SGD(lr=1), gw.Normal(), storage=storage)
    initial = table.pull(IDS)
    assert (initial == rounded(initial, storage)).all()
    assert initial.std() > 0
    table.push(IDS, np.zeros((200, 7)))
    assert (table.pull(IDS) == initial).all()
    values = np.random.default_rng(0).normal(size=(200, 7)) * np.logspace(-8, 4, 7)
    table.assign(IDS, values)
    assert (table.pull(IDS) == rounded(values, storage)).all()


@narrow
def test_steps_too_small_to_show_add_up(client, storage):
    table = client.table("t", 16, gw.SGD(lr=1e-4), storage=storage)
    table.assign(IDS, np.ones((200, 16)))
    for _ in range(200):
        table.push(IDS, -np.ones((200, 16)))
    assert table.pull(IDS).mean() == pytest.approx(1.02, abs=0.001)


@pytest.mark.parametrize(
    "optimizer", [gw.SGD(0.1, momentum=0.5), gw.RowwiseAdagrad(0.1), gw.Adam(0.1), gw.Ftrl(0.1)]
)
def test_it_trains_as_float32_does_but_for_the_rounding(client, optimizer):
    tables = [client.table(each, 5, optimizer, storage=each) for each in ("float32", "float16")]
    for table in tables:
        table.assign(IDS, np.full((200, 5), 0.5))
    wide, half = (train(table, range(10)) for table in tables)
    assert 0 < np.abs(wide - half).max() < 0.01


@narrow
def test_the_bits_depend_on_no_cluster_and_survive_every_way_of_keeping_them(
    gradwell, client, storage
):
    def table_of(owner):
        return owner.table("t", 9, gw.Adagrad(lr=0.1), gw.Normal(), storage=storage)

    saved = gradwell.directory / "checkpoints"
    with gw.LocalCluster(servers=1, shards=3, checkpoint_dir=saved) as first:
        early = train(table_of(gw.connect(first.address)), range(3))
    with gw.LocalCluster(restore=saved) as second:
        late = train(table_of(gw.connect(second.address)), range(3, 6))
    assert (late == train(table_of(client), range(6))).all()

    gradwell.run("export", "checkpoints", "exported")
    assert (gw.load_model(gradwell.directory / "exported")["t"].pull(IDS) == early).all()
    every, path = np.arange(300), gradwell.directory / "model"
    expected = table_of(client).pull(every)
    client.save(path)
    assert (gw.load_model(path)["t"].pull(every) == expected).all()
    client.drop("t")
    client.load(path)
    assert client.get_table("t").storage == storage
    assert (client.get_table("t").pull(every) == expected).all()


def test_a_weight_past_float16_is_refused_or_held_with_a_warning(gradwell, cluster, client):
    table = client.table("t", 2, gw.SGD(lr=1), storage="float16")
    for value in 70000, np.inf:
        with pytest.raises(gw.InvalidArgument, match="only numbers from -65504 to 65504"):
            table.assign([1, 2], [[1, 1], [0, value]])
    assert len(table) == 0
    table.push([1], [[1e6, -1e6]])
    assert table.pull([1]).tolist() == [[-65504, 65504]]
    Cluster(gradwell, cluster.address).until(lambda status: "held at 65504" in str(status))
    with pytest.raises(gw.InvalidArgument, match="the largest float16"):
        client.table("wide", 2, init=gw.Uniform(0, 1e5), storage="float16")


def test_a_table_keeps_its_storage(cluster, client):
    model = gwt.EmbeddingBag("t", 4, storage="bfloat16")
    gwt.Optimizer(client, model, sparse=gw.SGD(lr=1))
    with pytest.raises(gw.InvalidArgument, match="exists as a bfloat16 table of dim 4"):
        gw.connect(cluster.address, timeout=PATIENCE).table("t", 4, gw.SGD(lr=1))
    for wrong in "int8", "fp16", np.float16:
        with pytest.raises(gw.InvalidArgument, match="storage"):
            client.table("u", 4, storage=wrong)
