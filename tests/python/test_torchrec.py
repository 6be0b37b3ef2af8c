"""Converted models against the TorchRec that they came from."""

import copy
import re

import numpy as np
import pytest
import torch
import torchrec
from test_examples import EXAMPLES, run_through_deaths
from torch import nn
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec import EmbeddingBagConfig, EmbeddingConfig, KeyedJaggedTensor, PoolingType
from torchrec.modules.feature_processor_ import PositionWeightedModule
from torchrec.modules.fp_embedding_modules import FeatureProcessedEmbeddingBagCollection

import gradwell as gw
import gradwell.torch as gwt

KEYS = ["c", "unused", "a", "b"]


@pytest.fixture
def dlrm(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return __import__("dlrm")


def bags(*tables, **options):
    tables = tables or [
        EmbeddingBagConfig(30, 5, "second", feature_names=["b", "a"]),
        EmbeddingBagConfig(30, 8, "first", feature_names=["a", "c"]),
    ]
    return torchrec.EmbeddingBagCollection(list(tables), **options)


def table(name="a", **settings):
    return EmbeddingBagConfig(30, 4, name, **settings)


def features(seed, samples=6, **options):
    generator = torch.Generator().manual_seed(seed)
    lengths = torch.randint(4, [len(KEYS) * samples], generator=generator, dtype=torch.int32)
    values = torch.randint(30, [int(lengths.sum())], generator=generator)
    weights = torch.rand(len(values), generator=generator)
    return KeyedJaggedTensor(KEYS, values, weights, lengths, **options)


def train_alike(client, original, values_of):
    """Returns the last results of both."""
    model = gwt.from_torchrec(copy.deepcopy(original))
    optimizer = gwt.Optimizer(client, model, gw.SGD(lr=0.1), gw.SGD(lr=0.1))
    steppers = optimizer, torch.optim.SGD(original.parameters(), lr=0.1)
    for step in range(5):
        results = model(features(step)), original(features(step))
        torch.testing.assert_close(*map(values_of, results))
        for stepper, result in zip(steppers, results, strict=True):
            stepper.zero_grad()
            values_of(result).cos().sum().backward()
            stepper.step()
    back = gwt.to_torchrec(model)
    assert type(back) is type(original)
    torch.testing.assert_close(back.state_dict(), original.state_dict())
    return results


@pytest.mark.parametrize(
    "make",
    [
        bags,
        lambda: bags(is_weighted=True),
        lambda: bags(table("a", pooling=PoolingType.MEAN), table("b", init_fn=nn.init.normal_)),
        lambda: FeatureProcessedEmbeddingBagCollection(
            bags(table("a"), is_weighted=True), {"a": PositionWeightedModule(4)}
        ),
    ],
)
def test_bags_train_as_in_torchrec(client, make):
    ours, theirs = train_alike(client, make(), lambda result: result.values())
    assert isinstance(ours, torchrec.KeyedTensor)
    assert (ours.keys(), ours.length_per_key()) == (theirs.keys(), theirs.length_per_key())


def test_a_processed_collection_is_pipelined_with_its_own_input(client):
    processed = FeatureProcessedEmbeddingBagCollection(
        bags(table("a"), is_weighted=True), {"a": PositionWeightedModule(4)}
    )
    model = gwt.from_torchrec(processed)
    optimizer = gwt.Optimizer(client, model, gw.SGD(), gw.SGD())
    given = torchrec.KeyedJaggedTensor(["a"], torch.tensor([1, 2, 3]), lengths=torch.tensor([1, 2]))
    expected = model(given).values()
    results = [
        model(each).values() for each in optimizer.pipeline(2 * [given], lambda each: {model: each})
    ]
    torch.testing.assert_close(results, 2 * [expected])


def test_unpooled_rows_train_as_in_torchrec(client):
    tables = [
        EmbeddingConfig(30, 4, "t", feature_names=["b", "a"]),
        EmbeddingConfig(30, 4, "u", feature_names=["a"]),
    ]
    original = torchrec.EmbeddingCollection(tables, need_indices=True)
    ours, theirs = train_alike(
        client, original, lambda result: torch.cat([each.values() for each in result.values()])
    )
    assert list(ours) == list(theirs) == ["b", "a@t", "a@u"]
    for key, each in ours.items():
        assert torch.equal(each.lengths(), theirs[key].lengths())
        assert torch.equal(each.weights(), theirs[key].weights())


def test_a_batch_without_duplicates_is_expanded(client):
    given = KeyedJaggedTensor(
        ["a", "b", "c"],
        torch.arange(9),
        lengths=torch.tensor([2, 1, 3, 0, 1, 2]),
        stride_per_key_per_rank=[[2], [1], [3]],
        inverse_indices=(["a", "b", "c"], torch.tensor([[0, 1, 0, 1], [0, 0, 0, 0], [2, 1, 0, 2]])),
    )
    original = bags()
    model = gwt.from_torchrec(copy.deepcopy(original))
    gwt.Optimizer(client, model, sparse=gw.SGD())
    torch.testing.assert_close(model(given).values(), original(given).values())


def test_native_collections_take_jagged_tensors(client):
    own = gwt.EmbeddingBagCollection({key: gwt.EmbeddingBag("t", 3, "sum") for key in "ba"})
    rows = gwt.EmbeddingCollection({"a": gwt.Embedding("t", 3)})
    gwt.Optimizer(client, nn.ModuleList([own, rows]), sparse=gw.SGD())
    given = features(1)
    parts = {
        key: (each.values(), each.offsets()[:-1], each.weights())
        for key, each in given.to_dict().items()
    }
    assert torch.equal(own(given), own(parts))
    assert torch.equal(own(given.to_dict()), own(parts))
    assert torch.equal(rows(given)["a"], rows["a"](given["a"].values()))


def test_weights_are_carried_over_only_when_a_table_is_created(client, other):
    first = bags(table("a"))
    carried = first.embedding_bags["a"].weight.detach().numpy().copy()
    gwt.Optimizer(client, gwt.from_torchrec(first), sparse=gw.SGD(lr=1))
    client.get_table("a").push([0], -np.ones((1, 4)))
    carried[0] += 1
    for again in bags(table("a")), bags(table("a"), table("b")):
        last = again.embedding_bags[again.embedding_bag_configs()[-1].name].weight
        gwt.Optimizer(other, gwt.from_torchrec(again), sparse=gw.SGD(lr=1))
        assert (client.get_table("a").pull(range(30)) == carried).all()
    assert (client.get_table("b").pull(range(30)) == last.detach().numpy()).all()


def test_meta_tables_take_no_memory_and_start_as_torchrec_would(client):
    huge = EmbeddingBagConfig(10**12, 64, "a")
    wide = table("b", weight_init_min=2.0, weight_init_max=3.0)
    model = gwt.from_torchrec(bags(huge, wide, device=torch.device("meta")))
    gwt.Optimizer(client, model, sparse=gw.SGD())
    for name, low, high in ("a", -1e-6, 1e-6), ("b", 2, 3):
        rows = client.get_table(name).pull(range(2000))
        assert (rows.min(), rows.max()) == pytest.approx((low, high), rel=0.01)
        assert len(client.get_table(name)) == 0


def test_a_row_that_torchrec_has_no_place_for_is_not_dropped(client):
    model = gwt.from_torchrec(bags(table("a")))
    gwt.Optimizer(client, model, sparse=gw.SGD())
    client.get_table("a").push([30], np.ones((1, 4)))
    with pytest.raises(gw.InvalidArgument, match="the id 30, but num_embeddings is 30"):
        gwt.to_torchrec(model)


def test_weights_that_go_unused_bring_a_warning(client):
    client.table("a", 4, gw.SGD(), gw.Uniform(0, 1))
    model = gwt.from_torchrec(bags(table("a", weight_init_min=0.0, weight_init_max=1.0)))
    with pytest.warns(UserWarning, match="left unused"):
        gwt.Optimizer(client, model, sparse=gw.SGD())
    with gw.LocalCluster() as fresh, pytest.warns(UserWarning, match="earlier cluster"):
        gwt.Optimizer(gw.connect(fresh.address), model, sparse=gw.SGD())


def test_a_checkpoint_of_torchrecs_comes_back_exactly(cluster):
    state = nn.Sequential(bags()).state_dict()
    model = gwt.from_torchrec(nn.Sequential(bags(device=torch.device("meta"))))
    model.load_state_dict(state)
    gwt.Optimizer(gw.connect(cluster.address, wire="bfloat16"), model, sparse=gw.SGD())
    torch.testing.assert_close(gwt.to_torchrec(model).state_dict(), state, rtol=0, atol=0)
    with pytest.raises(RuntimeError, match="before making the Optimizer"):
        model.load_state_dict(state, strict=False)


def test_freezing_a_module_reaches_the_tables_below(client):
    model = gwt.from_torchrec(nn.Sequential(nn.Sequential(bags())))
    gwt.Optimizer(client, model, sparse=gw.SGD())
    assert not model.requires_grad_(False)(features(0)).values().requires_grad
    model[0].requires_grad_()
    assert model(features(0)).values().requires_grad


class Custom(torchrec.EmbeddingBagCollection):
    pass


def tied():
    model = bags(table("a"), table("b"))
    model.embedding_bags["b"].weight = model.embedding_bags["a"].weight
    return model


@pytest.mark.parametrize(("data_type", "storage"), [("FP16", "float16"), ("BF16", "bfloat16")])
def test_a_data_type_becomes_a_storage(client, data_type, storage):
    original = bags(table(data_type=torchrec.DataType[data_type]))
    weights = original.embedding_bags["a"].weight.detach().to(getattr(torch, storage)).float()
    gwt.Optimizer(client, gwt.from_torchrec(original), sparse=gw.SGD(lr=1))
    rows = client.get_table("a")
    assert rows.storage == storage
    assert (rows.pull(np.arange(30)) == weights.numpy()).all()


def with_optimizer():
    model = bags(table("a"))
    _apply_optimizer_in_backward(torch.optim.SGD, model.parameters(), {})
    return model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bags(table(data_type=torchrec.DataType.INT8)), '"a": its data_type is INT8'),
        (lambda: bags(table(init_fn=nn.init.normal_), device=torch.device("meta")), "init_fn"),
        (lambda: bags(table(num_embeddings_post_pruning=3)), "num_embeddings_post_pruning"),
        (lambda: bags(table(pooling=PoolingType.MEAN), is_weighted=True), "sum pooling"),
        (lambda: nn.ModuleList([bags(table()), bags(table())]), 'each have a table "a"'),
        (lambda: Custom([table()]), "1, a test_torchrec.Custom"),
        (tied, '"a" and "b" share their weights'),
        (with_optimizer, "optimizer in backward"),
    ],
)
def test_what_cannot_be_mapped_is_refused_and_changes_nothing(make, message):
    model = nn.ModuleList([bags(table("fine")), make()])
    with pytest.raises(gw.InvalidArgument, match=message):
        gwt.from_torchrec(model)
    assert type(model[0]) is torchrec.EmbeddingBagCollection


def test_dlrm_matches_the_original_for_100_steps(client, dlrm):
    torch.manual_seed(0)
    clicks, original = dlrm.Clicks(6400), dlrm.make_model("cpu")
    model = gwt.from_torchrec(copy.deepcopy(original))
    optimizer = gwt.Optimizer(client, model, gw.SGD(lr=0.1), gw.SGD(lr=0.1))
    pairs = (model, optimizer), (original, torch.optim.SGD(original.parameters(), lr=0.1))
    for rows in np.arange(6400).reshape(100, 64):
        numbers, given, labels = clicks[rows]
        torch.testing.assert_close(
            model(numbers, given), original(numbers, given), rtol=0, atol=1e-5
        )
        for each, stepper in pairs:
            stepper.zero_grad()
            dlrm.loss_of(each, numbers, given, labels).backward()
            stepper.step()
    back = gwt.to_torchrec(model).state_dict()
    torch.testing.assert_close(back, original.state_dict(), rtol=0, atol=1e-5)


def test_dlrm_reaches_torchrecs_auc_through_deaths(gradwell, embedded, dlrm):
    log = run_through_deaths(embedded, EXAMPLES / "dlrm.py", server_after=10, trainer_after=30)
    (reported,) = map(float, re.findall(r"validation AUC ([\d.]+)", log))

    torch.manual_seed(0)
    clicks, original = dlrm.Clicks(dlrm.TRAIN_ROWS + dlrm.VALID_ROWS), dlrm.make_model("cpu")
    dense = [*original.dense_arch.parameters(), *original.over_arch.parameters()]
    tables = original.sparse_arch.parameters()
    steppers = torch.optim.Adam(dense, lr=2e-3), torch.optim.Adagrad(tables, lr=0.05)
    for _ in range(4):
        for rows in torch.randperm(dlrm.TRAIN_ROWS).split(256):
            original.zero_grad()
            dlrm.loss_of(original, *clicks[rows.numpy()]).backward()
            for stepper in steppers:
                stepper.step()
    assert reported == pytest.approx(dlrm.validate(original, clicks), abs=0.01)
    assert reported > 0.8

    saved = gwt.from_torchrec(dlrm.make_model("meta"))
    gwt.load_model(saved, gradwell.directory / "dlrm.safetensors")
    assert dlrm.validate(gwt.to_torchrec(saved), clicks) == pytest.approx(reported, abs=1e-4)
