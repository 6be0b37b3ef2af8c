"""Plots test loss against time for each consistency mode, with and without a slow trainer.

PYTHONPATH=build/release/python python bench/consistency_plot.py docs/consistency.png
"""

import contextlib
import multiprocessing
import runpy
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Literal

import matplotlib.pyplot as plt
import torch
from torch import nn

import gradwell as gw
import gradwell.torch as gwt

Mode = Literal["async", "ssp", "sync"]
Curve = list[tuple[float, float]]

MODES: list[Mode] = ["async", "ssp", "sync"]
RATES = [2.5e-4, 1e-3, 4e-3, 1.6e-2]
TRAINERS = 4
SECONDS = 15
SAMPLES = 20
WAIT = 0.02  # For each batch, in place of a GPU.
SLOWDOWN = 8
DATA = "/usr/share/datasets/fashion-mnist/{}-images-idx3-ubyte.gz"

gw.set_log_level("warning")
torch.set_num_threads(1)
example = runpy.run_path(str(Path(__file__).parents[1] / "examples/fashion_mlp.py"))
make_model: Callable[[], nn.Module] = example["make_model"]
train_images, train_labels = example["load"](DATA.format("train"))
test_images, test_labels = example["load"](DATA.format("t10k"))


def join(address: str, rate: float) -> tuple[gw.Client, nn.Module, gwt.Optimizer]:
    torch.manual_seed(0)
    client, model = gw.connect(address), make_model()
    return client, model, gwt.Optimizer(client, model, gw.Adam(lr=rate))


def train(address: str, mode: Mode, rate: float, wait: float, ready: Barrier) -> None:
    client, model, optimizer = join(address, rate)
    data = client.dataset("fashion", len(train_labels), 128, passes=1000, consistency=mode)
    ready.wait()
    for batch in data:
        optimizer.zero_grad()
        logits = model(train_images[batch.indices] / 255)
        nn.functional.cross_entropy(logits, train_labels[batch.indices]).backward()
        time.sleep(wait)
        optimizer.step(batch=batch)


@contextlib.contextmanager
def training(address: str, mode: Mode, rate: float, slowdown: int) -> Iterator[None]:
    context = multiprocessing.get_context("fork")
    ready = context.Barrier(TRAINERS + 1)
    waits = [slowdown * WAIT] + (TRAINERS - 1) * [WAIT]
    trainers = [
        context.Process(target=train, args=(address, mode, rate, each, ready)) for each in waits
    ]
    with contextlib.ExitStack() as running:
        for trainer in trainers:
            trainer.start()
            running.callback(trainer.join)
            running.callback(trainer.terminate)
        ready.wait(timeout=60)
        yield


@torch.no_grad()
def loss_of(state: dict[str, torch.Tensor]) -> float:
    """BatchNorm uses the test set's own statistics, since the running ones lag and add noise."""
    model = make_model()
    model.load_state_dict(state)
    return nn.functional.cross_entropy(model(test_images / 255), test_labels).item()


def measure(mode: Mode, rate: float, slowdown: int) -> Curve:
    """The weights are copied on the way, and tested afterwards, so as not to slow the run."""
    states = []
    with gw.LocalCluster(servers=1) as cluster, training(cluster.address, mode, rate, slowdown):
        start = time.monotonic()
        _, model, optimizer = join(cluster.address, rate)
        for sample in range(1, SAMPLES + 1):
            time.sleep(max(start + SECONDS * sample / SAMPLES - time.monotonic(), 0))
            optimizer.pull()
            state = {name: each.clone() for name, each in model.state_dict().items()}
            states.append((time.monotonic() - start, state))
    return [(seconds, loss_of(state)) for seconds, state in states]


def final_loss(curve: Curve) -> float:
    """The mean over the last quarter."""
    last = [loss for _, loss in curve[-SAMPLES // 4 :]]
    return sum(last) / len(last)


def main(out: str) -> None:
    figure, panels = plt.subplots(1, 2, sharey=True, figsize=(9, 3.6), layout="constrained")
    titles = {1: "Four equal trainers", SLOWDOWN: f"One of them waits {SLOWDOWN} times as long"}
    for panel, (slowdown, title) in zip(panels, titles.items(), strict=True):
        for mode in MODES:
            curves = {rate: measure(mode, rate, slowdown) for rate in RATES}
            rate, curve = min(curves.items(), key=lambda each: final_loss(each[1]))
            print(f"{title}, {mode}: {final_loss(curve):.3f} at rate {rate:g}", flush=True)
            panel.plot(*zip(*curve, strict=True), label=f"{mode}, rate {rate:g}")
        panel.set(title=title, xlabel="Seconds", xlim=(0, SECONDS), ylim=(0.3, 0.8))
        panel.grid(alpha=0.3)
        panel.legend()
    panels[0].set_ylabel("Test loss")
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
