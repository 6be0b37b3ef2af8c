"""A model trains on a GPU as it does on the CPU."""

import numpy as np
import pytest
import torch
from torch import nn

import gradwell as gw
import gradwell.torch as gwt

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

ROWS, SAMPLES = 3000, 512


class Net(nn.Module):
    """Has every kind of lookup. It keeps the GPU busy, so a copy that is not awaited shows."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        init = gw.Uniform(-1, 1)
        modes = ("sum", "mean", "max")
        self.bags = gwt.EmbeddingBagCollection(
            {mode: gwt.EmbeddingBag(mode, 8, mode, init=init, padding_idx=7) for mode in modes}
        )
        self.rows = gwt.Embedding("rows", 4, init=init)
        self.top = nn.Sequential(nn.Linear(28, 256), nn.Tanh(), nn.Linear(256, 1))

    def forward(self, features):
        if features["sum"][0].is_cuda:
            torch.cuda._sleep(5_000_000)
        first_ids = features["mean"][0][:SAMPLES]
        return self.top(torch.cat([self.bags(features), self.rows(first_ids)], 1)).sin().mean()


def batches_on(device):
    random = np.random.default_rng(1)
    for _ in range(20):
        lengths = random.integers(6, size=SAMPLES)
        ids = torch.tensor(random.integers(ROWS, size=lengths.sum()), device=device)
        offsets = torch.tensor(np.cumsum(lengths) - lengths, device=device)
        weights = torch.tensor(random.random(len(ids), np.float32), device=device)
        yield {"sum": (ids, offsets, weights), "mean": (ids, offsets), "max": (ids, offsets)}


def train(device, path, loop):
    with gw.LocalCluster(servers=2, shards=8) as cluster:
        client = gw.connect(cluster.address)
        model = Net().to(device)
        optimizer = gwt.Optimizer(client, model, gw.SGD(0.1), gw.SGD(10))
        batches = batches_on(device)
        if loop == "pipelined":
            batches = optimizer.pipeline(batches, lambda each: {model.bags: each})
        for features in batches:
            if loop == "prefetched":
                optimizer.prefetch({model.bags: features})
            optimizer.zero_grad()
            model(features).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
        client.save(path)
    saved = gw.load_model(path)
    return {name: np.array(getattr(each, "values", each)) for name, each in saved.items()}


@pytest.mark.parametrize("loop", ["plain", "prefetched", "pipelined"])
def test_the_weights_end_up_as_on_the_cpu(tmp_path, loop):
    on_gpu, on_cpu = (train(device, tmp_path / device, loop) for device in ("cuda", "cpu"))
    torch.testing.assert_close(on_gpu, on_cpu, atol=1e-4, rtol=0)


def test_a_saved_model_runs_on_a_gpu(tmp_path):
    train("cuda", tmp_path / "model", "plain")
    losses = []
    for device in "cuda", "cpu":
        model = Net().to(device)
        gwt.load_model(model, tmp_path / "model")
        losses.append(model(next(batches_on(device))).item())
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)
