"""An MLP on Fashion-MNIST, whose images each trainer reads for itself.

gradwell run --servers 2 --trainers 2 -- python examples/fashion_mlp.py
"""

import argparse

import numpy as np
import torch
from torch import nn

import gradwell as gw
import gradwell.torch as gwt


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Linear(784, 256),
        nn.BatchNorm1d(256),
        nn.ReLU(),
        nn.Linear(256, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


def load(path: str) -> tuple[torch.Tensor, torch.Tensor]:
    parts = [rows.columns for rows in gw.read(path, batch_size=10_000)]
    images, labels = (np.concatenate([part[name] for part in parts]) for name in ("image", "label"))
    return torch.from_numpy(images), torch.from_numpy(labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--passes", type=int, default=4)
    parser.add_argument("--consistency", choices=["async", "ssp", "sync"], default="async")
    parser.add_argument("--out", default="mlp.safetensors")
    options = parser.parse_args()
    images, labels = load(f"{options.data}/train-images-idx3-ubyte.gz")

    client = gw.connect()
    data = client.dataset(
        "fashion", len(labels), 128, options.passes, consistency=options.consistency
    )
    if options.consistency == "sync":
        torch.set_num_threads(1)  # The order of a sum, and so its last bits, can depend on them.
    torch.manual_seed(0)
    model = make_model()
    rate = gw.Schedule([(0, 2e-3), (options.passes * data.steps, 0.0)])
    optimizer = gwt.Optimizer(client, model, dense=gw.Adam(lr=rate))
    for batch in data:
        optimizer.zero_grad()
        logits = model(images[batch.indices] / 255)
        loss = nn.functional.cross_entropy(logits, labels[batch.indices])
        loss.backward()
        optimizer.step(batch=batch)
        client.log(loss=loss)

    with client.once("test") as mine, torch.no_grad():
        if mine:
            client.save(options.out)
            images, labels = load(f"{options.data}/t10k-images-idx3-ubyte.gz")
            guesses = model.eval()(images / 255).argmax(1)
            print(f"test accuracy {(guesses == labels).float().mean():.4f}")


if __name__ == "__main__":
    main()
