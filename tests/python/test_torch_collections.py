"""Collections against torch.nn's modules with the same rows."""

import copy
import pickle

import numpy as np
import pytest
import torch
from clusters import PATIENCE
from torch import nn

import gradwell as gw
import gradwell.torch as gwt

ROWS = 50


def random_bags(random, samples, longest=4):
    lengths = random.integers(longest + 1, size=samples)
    ids = torch.from_numpy(random.integers(ROWS, size=lengths.sum()))
    return ids, torch.from_numpy(np.cumsum(lengths) - lengths)


def rows_of(client, name):
    return torch.from_numpy(client.get_table(name).pull(np.arange(ROWS)))


@pytest.mark.parametrize("seed", range(8))
def test_random_collections_train_as_torch_does(client, seed):
    random = np.random.default_rng(seed)
    dims = {f"t{i}": int(random.choice([1, 3, 8, 20, 37, 64])) for i in range(3)}
    modes = ["sum", "mean", "max"] if seed % 4 == 3 else ["sum", "mean"]
    modules = {}
    for key in "a", "b.c", "d", "e", "f":
        name = str(random.choice(list(dims)))
        modules[key] = gwt.EmbeddingBag(
            name,
            dims[name],
            str(random.choice(modes)),
            init=gw.Uniform(-1, 1),
            padding_idx=7 if random.random() < 0.4 else None,
        )
    modules["f"].requires_grad_(False)
    bags = gwt.EmbeddingBagCollection(modules)
    optimizer = gwt.Optimizer(client, bags, sparse=gw.SGD(lr=0.05))
    weights = {each.name: nn.Parameter(rows_of(client, each.name)) for each in modules.values()}
    reference = torch.optim.SGD(weights.values(), lr=0.05)

    for step in range(6):
        samples, features, expected = int(random.integers(1, 40)), {}, []
        for key, module in modules.items():
            ids, offsets = random_bags(random, samples)
            weighs = module.mode == "sum" and random.random() < 0.5
            factors = torch.from_numpy(random.random(len(ids), np.float32)) if weighs else None
            features[key] = ids, offsets, factors
            weight = weights[module.name].detach() if key == "f" else weights[module.name]
            expected.append(
                nn.functional.embedding_bag(
                    ids,
                    weight,
                    offsets,
                    mode=module.mode,
                    per_sample_weights=factors,
                    padding_idx=module.padding_idx,
                )
            )
        if step % 2:
            optimizer.prefetch({bags: features})
        results = bags(features), torch.cat(expected, dim=1)
        torch.testing.assert_close(*results)
        for result, stepper in zip(results, (optimizer, reference), strict=True):
            stepper.zero_grad()
            result.sin().sum().backward()
            stepper.step()
    for name, weight in weights.items():
        torch.testing.assert_close(rows_of(client, name), weight.detach(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_a_lookup_of_several_round_trips_gives_the_bits_of_a_prefetched_one(cluster, transport):
    client = gw.connect(cluster.address, PATIENCE, transport=transport)
    random = np.random.default_rng(1)
    dims, bag_sizes = (3, 32, 1, 8, 20, 5, 16, 2), (300, 0, 900, 1, 40, 0, 1200, 2)
    features = {str(i): random.integers(9000, size=(500, n)) for i, n in enumerate(bag_sizes)}

    def train(name, prefetches):
        modules = {
            key: gwt.EmbeddingBag(name + key, dim, init=gw.Zeros(), padding_idx=7)
            for key, dim in zip(features, dims, strict=True)
        }
        bags = gwt.EmbeddingBagCollection(modules)
        optimizer = gwt.Optimizer(client, bags, sparse=gw.RowwiseAdagrad())
        for _ in range(3):
            if prefetches:
                optimizer.prefetch({bags: features})
            pooled = bags(features)
            (pooled + torch.arange(500)[:, None]).sin().sum().backward()
            optimizer.step()
        return pooled

    pooled = train("pulled", prefetches=False)
    assert pooled.any(dim=0).sum() == sum(dims) - 32 - 5
    assert torch.equal(pooled, train("prefetched", prefetches=True))


def test_a_collection_may_span_two_clusters(client):
    with gw.LocalCluster(servers=1) as second:
        clients = {"x": client, "y": gw.connect(second.address, PATIENCE), "z": client}
        modules = {key: gwt.EmbeddingBag(key, 1) for key in clients}
        for value, (key, own) in enumerate(clients.items()):
            gwt.Optimizer(own, modules[key], sparse=gw.SGD())
            own.get_table(key).assign([5], [[value]])
        pooled = gwt.EmbeddingBagCollection(modules)({key: [5] for key in clients})
        assert pooled.tolist() == [[0, 1, 2]]


@pytest.fixture
def bags(client):
    modules = {key: gwt.EmbeddingBag(key, 2, mode="sum", init=gw.Zeros()) for key in ("x", "y")}
    collection = gwt.EmbeddingBagCollection(modules)
    collection.optimizer = gwt.Optimizer(client, collection, sparse=gw.SGD(lr=1))
    for key in modules:
        client.get_table(key).assign(range(ROWS), np.arange(ROWS).repeat(2).reshape(-1, 2))
    return collection


@pytest.mark.parametrize(
    ("given", "sums"),
    [
        ([3, 4], [3, 4]),
        ((3, 4), [3, 4]),
        (np.array([3, 4], np.uint8), [3, 4]),
        (torch.tensor([[1, 2], [3, 4]]).T, [4, 6]),
        (torch.tensor([[1, 2], [3, 4]], dtype=torch.int32), [3, 7]),
        (torch.zeros(2, 0, dtype=torch.int64), [0, 0]),
        (gw.Ragged(np.array([1, 2, 4]), np.array([0, 0])), [0, 7]),
        ((np.array([1, 2, 4]), [0, 1], [1, 1, 0.5]), [1, 4]),
    ],
)
def test_each_form_of_a_feature(bags, given, sums):
    pooled = bags({"unused": "text", "y": [9, 8], "x": given})
    assert pooled.tolist() == [[sums[0], sums[0], 9, 9], [sums[1], sums[1], 8, 8]]


@pytest.mark.parametrize("weight", [np.nan, np.inf])
def test_the_weight_of_padding_is_ignored(client, weight):
    bag = gwt.EmbeddingBag("t", 1, "sum", padding_idx=0, init=gw.Zeros())
    optimizer = gwt.Optimizer(client, bag, sparse=gw.SGD(lr=1))
    for expected in 0, -4:
        pooled = bag([[0, 1]], None, [[weight, 2]])
        assert pooled.item() == expected
        pooled.backward()
        optimizer.step()


def test_zero_grad_on_a_part_clears_the_tables_below_it(client):
    towers = nn.ModuleList(nn.Sequential(gwt.Embedding(name, 1, init=gw.Zeros())) for name in "abc")
    optimizer = gwt.Optimizer(client, towers, sparse=gw.SGD(lr=1))
    sum(tower([5]) for tower in towers).backward()
    towers[0].zero_grad()
    towers[1][0].zero_grad()
    optimizer.step()
    assert [tower([5]).item() for tower in towers] == [0, 0, -1]


def test_a_batch_of_no_samples(bags):
    pooled = bags({"x": [], "y": []})
    assert pooled.shape == (0, 4)
    pooled.sum().backward()
    bags.optimizer.step()


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"x": [1]}, "have no 'y'; they have 'x'"),
        ({"x": [1], "y": [1, 2]}, "'y' has 2 bags, but 'x' has 1"),
        ({"x": [1.5], "y": [1]}, "must be integers"),
        ({"x": [[[1]]], "y": [1]}, "must have two axes"),
        ({"x": (np.array([1]), [0, 5]), "y": [1, 2]}, "offsets must rise"),
        ({"x": [torch.tensor([3, 2]), torch.tensor([0, 1])], "y": [1, 2]}, "as a tuple"),
        ([[1], [2]], "a dict or a KeyedJaggedTensor"),
    ],
)
def test_bad_features_are_refused(bags, features, message):
    with pytest.raises(gw.InvalidArgument, match=message):
        bags(features)


@pytest.mark.parametrize("modules", [{}, [], {"a": gwt.Embedding("a", 1)}, {"a": nn.Linear(1, 1)}])
def test_bad_members_are_refused(modules):
    with pytest.raises(gw.InvalidArgument):
        gwt.EmbeddingBagCollection(modules)


def test_inputs_may_change_before_the_backward(client, bags):
    ids, offsets, factors = torch.tensor([1, 2]), torch.tensor([0, 1]), torch.tensor([1.0, 2.0])
    pooled = bags({"x": (ids, offsets, factors), "y": ids})
    for each in ids, offsets, factors:
        each.zero_()
    pooled.sum().backward()
    bags.optimizer.step()
    assert rows_of(client, "x")[:3, 0].tolist() == [0, 0, 0]


def test_ids_that_changed_after_a_prefetch_get_their_own_rows(bags):
    features = {"x": torch.tensor([1, 2]), "y": torch.tensor([3, 4])}
    bags.optimizer.prefetch({bags: features})
    features["x"][:] = torch.tensor([2, 1])
    features["y"][0] = 5
    assert bags(features)[:, ::2].tolist() == [[2, 5], [1, 4]]


def test_a_feature_that_the_loss_leaves_out_takes_no_step(client):
    rows = gwt.EmbeddingCollection({key: gwt.Embedding("t", 3) for key in ("used", "unused")})
    optimizer = gwt.Optimizer(client, rows, sparse=gw.Adam())
    found = rows({"used": [[1, 2]], "unused": [3]})
    assert {key: each.shape for key, each in found.items()} == {"used": (1, 2, 3), "unused": (1, 3)}
    found["used"].sum().backward()
    optimizer.step()
    assert client.get_table("t").ids().tolist() == [1, 2]


def test_a_frozen_collection_and_copies(client, bags, tmp_path):
    features = {"x": [1], "y": [2]}
    del bags.optimizer
    assert copy.deepcopy(bags)(features).tolist() == [[1, 1, 2, 2]]
    client.save(tmp_path / "model")
    loaded = pickle.loads(pickle.dumps(bags))
    gwt.load_model(loaded, tmp_path / "model")
    assert loaded(features).tolist() == [[1, 1, 2, 2]]
    assert not bags.requires_grad_(False)(features).requires_grad


def test_uniform_rows_are_even_and_survive_a_save(client, tmp_path):
    table = client.table("u", 50, gw.SGD(), gw.Uniform(-2, 6, seed=3))
    rows = table.pull(np.arange(2000))
    assert np.histogram(rows, bins=8, range=(-2, 6))[0] == pytest.approx(rows.size / 8, rel=0.05)
    client.save(tmp_path / "model")
    assert (gw.load_model(tmp_path / "model")["u"].pull(np.arange(2000)) == rows).all()
    for low, high in (1, 0), (0, np.inf), (np.nan, 1):
        with pytest.raises(gw.InvalidArgument, match=r"low|high"):
            client.table("v", 1, init=gw.Uniform(low, high))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_ids_on_a_gpu_are_pooled_there(client, bags):
    features = {"x": torch.tensor([[1, 2], [2, 2]]).cuda(), "y": torch.tensor([3, 4]).cuda()}
    for each in bags.optimizer.pipeline([features], lambda each: {bags: each}):
        pooled = bags(each)
        pooled.sum().backward()
        bags.optimizer.step()
    assert pooled.is_cuda
    assert pooled[:, ::2].tolist() == [[3, 3], [4, 4]]
    assert rows_of(client, "x")[:3, 0].tolist() == [0, 0, -1]
