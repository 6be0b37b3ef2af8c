"""Gradwell against PyTorch itself, for 100 steps."""

import copy
import dataclasses
import inspect

import pytest
import torch
from torch import nn

import gradwell as gw
import gradwell.torch as gwt

STEPS = 100
ROWS, DIM = 30, 5


def assert_close(actual, expected):
    torch.testing.assert_close(torch.as_tensor(actual), expected.detach(), rtol=0, atol=1e-5)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(1)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in ("SGD", "Adagrad", "Adadelta", "Adam", "AdamW")),
        ("SGD", {"lr": 0.01, "momentum": 0.9, "dampening": 0.1, "weight_decay": 0.01}),
        ("SGD", {"lr": 0.01, "momentum": 0.8, "nesterov": True}),
        (
            "Adagrad",
            {
                "lr": 0.1,
                "lr_decay": 0.01,
                "weight_decay": 0.1,
                "initial_accumulator_value": 0.5,
                "eps": 1e-3,
            },
        ),
        ("Adadelta", {"lr": 0.5, "rho": 0.8, "eps": 1e-4, "weight_decay": 0.1}),
        ("Adam", {"lr": 0.01, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
        ("AdamW", {"lr": 0.01, "betas": (0.5, 0.99), "weight_decay": 0.3}),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_optimizers(client, name, settings, dtype):
    local = torch.randn(70, 1000, dtype=dtype)
    remote = client.tensor("w", local, getattr(gw, name)(**settings))
    reference = getattr(torch.optim, name)([local], **settings)
    for _ in range(STEPS):
        local.grad = torch.randn_like(local)
        value = remote.push_pull(local.grad)
        reference.step()
        assert_close(value, local)


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "Adadelta", "Adam", "AdamW"])
def test_arguments_have_the_same_order_and_defaults(name):
    ours = [
        (each.name, each.default)
        for each in dataclasses.fields(getattr(gw, name))
        if not each.kw_only
    ]
    theirs = list(inspect.signature(getattr(torch.optim, name)).parameters.values())[1:]
    assert ours == [(each.name, each.default) for each in theirs[: len(ours)]]


def train_both(client, ours, theirs, rule, make_inputs):
    optimizer = gwt.Optimizer(client, ours, sparse=getattr(gw, rule)(lr=0.05))
    reference = getattr(torch.optim, rule)(theirs.parameters(), lr=0.05)
    table, trained = client.get_table(ours.name), torch.arange(ROWS)
    table.assign(trained, theirs.weight)
    for _ in range(STEPS):
        inputs = make_inputs()
        twins = [each.detach().requires_grad_(each.requires_grad) for each in inputs]
        actual, expected = ours(*inputs), theirs(*twins)
        assert_close(actual, expected)
        slope = torch.randn_like(expected)
        for each, output in [(optimizer, actual), (reference, expected)]:
            each.zero_grad()
            (output * slope).sum().backward()
            each.step()
        assert_close(table.pull(trained), theirs.weight)
        if inputs[-1].requires_grad:
            assert_close(inputs[-1].grad, twins[-1].grad)


@pytest.mark.parametrize("rule", ["SGD", "Adagrad"])
@pytest.mark.parametrize("padding", [None, 3])
def test_embedding(client, rule, padding):
    ours, theirs = gwt.Embedding("t", DIM, padding_idx=padding), nn.Embedding(ROWS, DIM, padding)
    train_both(client, ours, theirs, rule, lambda: [torch.randint(ROWS, (6, 4))])


@pytest.mark.parametrize("rule", ["SGD", "Adagrad"])
@pytest.mark.parametrize("padding", [None, 3])
@pytest.mark.parametrize("form", ["square", "offsets", "last offset", "weights"])
def test_embedding_bag(client, rule, padding, form):
    def make_inputs():
        if form == "square":
            return [torch.randint(ROWS, (6, 4))]
        ids = torch.randint(ROWS, (20,), dtype=torch.int32 if form == "offsets" else torch.int64)
        bounds = torch.cat(
            [torch.tensor([0]), torch.randint(21, (7,)).sort().values, torch.tensor([20])]
        )
        offsets = (bounds if form == "last offset" else bounds[:-1]).to(ids.dtype)
        return [ids, offsets] + [torch.rand(20, requires_grad=True)] * (form == "weights")

    for mode in ["sum"] if form == "weights" else ["sum", "mean", "max"]:
        settings = {
            "mode": mode,
            "padding_idx": padding,
            "include_last_offset": form == "last offset",
        }
        ours = gwt.EmbeddingBag(mode, DIM, **settings)
        train_both(client, ours, nn.EmbeddingBag(ROWS, DIM, **settings), rule, make_inputs)


class Net(nn.Module):
    """Two lookups in one table, statistics, and a layer that only some steps use."""

    def __init__(self, first, second):
        super().__init__()
        self.first, self.second = first, second
        self.body = nn.Sequential(nn.Linear(2 * DIM, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh())
        self.heads = nn.ModuleList([nn.Linear(8, 1), nn.Linear(8, 1)])

    def forward(self, ids, head):
        rows = torch.cat([self.first(ids[:, 0]), self.second(ids[:, 1])], 1)
        return self.heads[head](self.body(rows))


@pytest.mark.parametrize("scaling", [False, True])
def test_a_whole_model_with_groups_clipping_and_a_scheduler(client, scaling):
    shared = nn.Embedding(ROWS, DIM)
    theirs = Net(shared, shared)
    ours = copy.deepcopy(theirs)
    ours.first, ours.second = gwt.Embedding("t", DIM), gwt.Embedding("t", DIM)
    groups = [{"params": ours.heads.parameters(), "lr": 0.02, "weight_decay": 0.1}]
    optimizer = gwt.Optimizer(client, ours, gw.SGD(0.05, momentum=0.5), gw.SGD(0.1), groups=groups)
    client.get_table("t").assign(torch.arange(ROWS), shared.weight)
    reference = torch.optim.SGD(
        [
            {"params": theirs.heads.parameters(), "lr": 0.02, "weight_decay": 0.1},
            {"params": theirs.body.parameters()},
            {"params": shared.parameters(), "lr": 0.1, "momentum": 0},
        ],
        lr=0.05,
        momentum=0.5,
    )
    schedulers = [torch.optim.lr_scheduler.StepLR(each, 30, 0.5) for each in (optimizer, reference)]
    scaler = torch.amp.GradScaler("cpu", enabled=scaling)
    for step in range(STEPS):
        ids, labels, head = torch.randint(ROWS, (16, 2)), torch.randn(16, 1), int(step % 3 == 0)
        optimizer.zero_grad()
        reference.zero_grad()
        scaler.scale(nn.functional.mse_loss(ours(ids, head), labels)).backward()
        nn.functional.mse_loss(theirs(ids, head), labels).backward()
        if step % 2 == 0:
            scaler.unscale_(optimizer)
            norm = nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
            assert_close(optimizer.clip_grad_norm_(0.5), norm)
        scaler.step(optimizer)
        scaler.update()
        reference.step()
        for scheduler in schedulers:
            scheduler.step()
    assert_close(client.get_table("t").pull(torch.arange(ROWS)), shared.weight)
    for name, value in ours.state_dict().items():
        assert_close(value, theirs.state_dict()[name])
        assert_close(client.get_tensor(name).pull(), value)
