"""PyTorch under sync: the same bits whatever happens, and those of one process within rounding."""

import concurrent.futures
import os
import runpy
import signal
import sys

import pytest
import torch
from clusters import PATIENCE, Cluster, free_address
from test_examples import EXAMPLES, FASHION
from torch import nn

import gradwell as gw
import gradwell.torch as gwt

MLP = EXAMPLES / "fashion_mlp.py"
needs_fashion = pytest.mark.skipif(not FASHION.exists(), reason="dataset-fashion-mnist is missing")


def round_of(status):
    return status["datasets"][0]["round"] if status["datasets"] else 0


@needs_fashion
def test_the_mlp_example_gives_the_same_file_whatever_fails(gradwell, embedded):
    def command(out):
        return ["--", sys.executable, MLP, "--consistency=sync", "--passes=2", f"--out={out}"]

    assert "test accuracy 0.8" in gradwell.run("run", *command("alone")).stdout

    flags = ["--servers=3", "--trainers=4", "--checkpoint-dir=saved"]
    launcher = embedded.launch("run", *flags, *command("crowd"))
    for kind, after in [("servers", 10), ("trainers", 30), ("master", 50)]:
        status = embedded.until(lambda s, after=after: s["healthy"] and round_of(s) > after)
        victim = status[kind] if kind == "master" else status[kind][0]
        os.kill(victim["pid"], signal.SIGKILL)
    embedded.until(lambda status: status["healthy"] and round_of(status) > 70)
    gradwell.run("checkpoint", "--cluster", embedded.address)
    launcher.kill()
    assert not (gradwell.directory / "crowd").exists()

    again = Cluster(gradwell, f"gradwell://{free_address()}")
    flags = ["--servers=2", "--trainers=2", "--checkpoint-dir=saved"]
    assert "resuming from" in again.launch("run", *flags, *command("crowd")).ends()
    assert (gradwell.directory / "crowd").read_bytes() == (
        gradwell.directory / "alone"
    ).read_bytes()


# In float32, Adam grows the last bit to 0.02, as it does in PyTorch between two orders of the sum.
@needs_fashion
@pytest.mark.parametrize(
    ("dtype", "rule", "tolerance"), [(torch.float64, "Adam", 1e-8), (torch.float32, "SGD", 1e-4)]
)
def test_the_mlp_matches_one_process_that_averages_its_batches(client, dtype, rule, tolerance):
    example = runpy.run_path(MLP)
    images, labels = example["load"](FASHION / "t10k-images-idx3-ubyte.gz")

    def loss(model, rows):
        return nn.functional.cross_entropy(model(images[rows].to(dtype) / 255), labels[rows])

    torch.manual_seed(0)
    model, plain = (example["make_model"]().to(dtype) for _ in range(2))
    plain.load_state_dict(model.state_dict())
    optimizer, rounds = gwt.Optimizer(client, model, getattr(gw, rule)(lr=2e-3)), {}
    for batch in client.dataset("d", len(labels), 128, passes=5, consistency="sync"):
        rounds.setdefault(batch.round, []).append(batch.indices)
        optimizer.zero_grad()
        loss(model, batch.indices).backward()
        optimizer.step(batch=batch)
    assert [len(batches) for batches in rounds.values()] == 5 * [*19 * [4], 3]

    reference = getattr(torch.optim, rule)(plain.parameters(), lr=2e-3)
    for batches in rounds.values():
        reference.zero_grad()
        start = [each.clone() for each in plain.buffers()]
        for rows in batches:
            for buffer, value in zip(plain.buffers(), start, strict=True):
                buffer.copy_(value)
            (loss(plain, rows) / len(batches)).backward()
        reference.step()
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=tolerance)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows = gwt.Embedding("rows", 4, init=gw.Normal(1))
        self.norm, self.out = nn.BatchNorm1d(4), nn.Linear(4, 1)
        nn.init.ones_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, ids, seed):
        return self.score(ids, seed)

    def score(self, ids, seed):
        keep = torch.rand(len(ids), 4, generator=torch.Generator().manual_seed(seed)) < 0.5
        return (self.out.weight * self.norm(self.rows(ids)) * keep + self.out.bias - 1).square()


def train(address, workers, calls_model, prefetch=1):
    client, model = gw.connect(address, timeout=PATIENCE), Net()
    optimizer = gwt.Optimizer(client, model, gw.Adam(lr=0.01), gw.Adagrad(lr=0.1))

    def step(batch):
        optimizer.zero_grad()
        ids = torch.from_numpy(batch.indices % 20)
        (model if calls_model else model.score)(ids, batch.seed).sum().backward()
        if batch.seed % 5 == 0:
            batch.skip()  # After it has moved BatchNorm's statistics.
        else:
            optimizer.step(batch=batch)

    data, held = client.dataset("d", 184, 8, passes=3, consistency="sync", prefetch=prefetch), []
    while not data.ended:
        for batch in data if workers is None else gwt.DataLoader(data, len, workers):
            held.append(batch)
            if len(held) == prefetch:
                step(held.pop(0))
        while held:
            step(held.pop(0))
    assert model.norm.num_batches_tracked == client.get_tensor("norm.num_batches_tracked").pull()


def trained(path, trainers, *how):
    with gw.LocalCluster(shards=4) as cluster, concurrent.futures.ThreadPoolExecutor() as pool:
        for running in [pool.submit(train, cluster.address, *how) for _ in range(trainers)]:
            running.result()
        gw.connect(cluster.address).save(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    "how",
    [
        (3, None, True),
        (3, None, False),
        (3, None, True, 3),
        (3, None, False, 3),
        (3, 0, True),
        (1, 2, True),
    ],
)
def test_dropout_buffers_and_skips_do_not_depend_on_the_trainers(tmp_path, how):
    assert trained(tmp_path / "a", *how) == trained(tmp_path / "b", 1, None, True)


def test_a_loader_gives_back_what_it_read_ahead_when_its_round_is_deserted(client, other):
    count = client.tensor("count", [0] * 12)
    deserter = iter(other.dataset("d", 12, 1, shuffle=False, consistency="sync", round_size=2))
    next(deserter)
    data = client.dataset("d", 12, 1, shuffle=False, consistency="sync", round_size=2)
    rounds = []
    for batch in gwt.DataLoader(data, len, num_workers=2):
        deserter = None
        rounds.append(batch.round)
        client.push({count: [int(row in batch.indices) for row in range(12)]}, batch=batch)
    assert rounds == [row // 2 for row in range(12)]
    assert count.pull().tolist() == [1] * 12


@pytest.mark.parametrize("mode", ["ssp", "sync"])
def test_the_next_batch_may_be_taken_in_the_middle_of_a_step(client, mode):
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    optimizer = gwt.Optimizer(client, model, gw.SGD(lr=0.1))
    batches = iter(client.dataset("d", 6, 1, consistency=mode, round_size=2, prefetch=2))
    batch, steps = next(batches), 0
    while batch is not None:
        loss = model(torch.ones(1))
        following = next(batches, None)
        loss.backward()
        optimizer.step(batch=batch)
        batch, steps = following, steps + 1
    assert steps == 6


@pytest.mark.parametrize("cause", ["set a rate", "GradScaler", "no batch", "between batches"])
def test_what_would_depend_on_timing_brings_a_warning(client, cause):
    model, second = nn.BatchNorm1d(1), nn.Sequential(nn.Linear(1, 1))
    optimizer, plain = (gwt.Optimizer(client, each, gw.SGD(lr=1)) for each in [model, second])
    scaler = torch.amp.GradScaler("cpu", enabled=cause == "GradScaler")
    optimizer.param_groups[0]["lr"] = 0.5 if cause == "set a rate" else 1
    if cause == "between batches":
        model(torch.ones(2, 1))

    def loop():
        for batch in client.dataset("d", 1, consistency="sync"):
            scaler.scale(second(model(torch.ones(2, 1))).sum()).backward()
            scaler.step(optimizer, batch=batch)
            if cause == "no batch":
                plain.step()

    with pytest.warns(UserWarning, match=cause) as warnings:
        loop()
    assert len(warnings) == 1
