"""TorchRec's DLRM (Naumov and others, 2019), with its tables in Gradwell, on generated clicks.

gradwell run --servers 2 --trainers 2 -- python examples/dlrm.py
"""

import argparse
from typing import Any

import numpy as np
import torch
from torch import nn
from torchrec import DataType, EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.models.dlrm import DLRM

import gradwell as gw
import gradwell.torch as gwt

FEATURES = ["user", "item", "shop", "hour"]
IDS, DIM, NUMBERS = 200, 16, 3
TRAIN_ROWS, VALID_ROWS = 100_000, 20_000


class Clicks:
    """Each id adds to the odds of a click, and so does the first number."""

    def __init__(self, rows: int) -> None:
        random = np.random.default_rng(0)
        self.ids = random.integers(IDS, size=(len(FEATURES), rows))
        self.numbers = random.normal(size=(rows, NUMBERS)).astype(np.float32)
        biases = random.normal(size=(len(FEATURES), IDS))
        odds = np.take_along_axis(biases, self.ids, axis=1).sum(0) + self.numbers[:, 0]
        self.labels = (odds + random.logistic(size=rows) > 0).astype(np.float32)

    def __getitem__(self, rows: Any) -> tuple[torch.Tensor, Any, torch.Tensor]:
        values = torch.from_numpy(self.ids[:, rows].ravel())
        features = KeyedJaggedTensor(FEATURES, values, lengths=torch.ones_like(values))
        return torch.from_numpy(self.numbers[rows]), features, torch.from_numpy(self.labels[rows])


def make_model(device: str, data_type: str = "FP32") -> Any:
    """Plain TorchRec. Tables on the "meta" device take no memory here, however large."""
    tables = [
        EmbeddingBagConfig(
            name=name,
            feature_names=[name],
            num_embeddings=IDS,
            embedding_dim=DIM,
            data_type=DataType[data_type],
        )
        for name in FEATURES
    ]
    return DLRM(
        EmbeddingBagCollection(tables, device=torch.device(device)),
        dense_in_features=NUMBERS,
        dense_arch_layer_sizes=[32, DIM],
        over_arch_layer_sizes=[32, 1],
    )


def loss_of(
    model: nn.Module, numbers: torch.Tensor, features: Any, labels: torch.Tensor
) -> torch.Tensor:
    return nn.functional.binary_cross_entropy_with_logits(model(numbers, features)[:, 0], labels)


@torch.no_grad()
def validate(model: nn.Module, clicks: Clicks) -> float:
    numbers, features, labels = clicks[TRAIN_ROWS:]
    return float(gw.Auc(labels, model(numbers, features)[:, 0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=4)
    parser.add_argument("--out", default="dlrm.safetensors")
    parser.add_argument("--data-type", choices=["FP32", "FP16", "BF16"], default="FP32")
    options = parser.parse_args()
    clicks = Clicks(TRAIN_ROWS + VALID_ROWS)

    client = gw.connect()
    model = gwt.from_torchrec(make_model("meta", options.data_type))
    optimizer = gwt.Optimizer(client, model, dense=gw.Adam(lr=2e-3), sparse=gw.Adagrad(lr=0.05))
    data = client.dataset("clicks", TRAIN_ROWS, batch_size=256, passes=options.passes)
    loader = gwt.DataLoader(data, lambda rows: clicks[rows.indices])
    bags = model.sparse_arch.embedding_bag_collection
    for batch in optimizer.pipeline(loader, ids=lambda batch: {bags: batch.data[1]}):
        optimizer.zero_grad()
        loss = loss_of(model, *batch.data)
        loss.backward()
        optimizer.step(batch=batch)
        client.log(loss=loss)

    with client.once("save") as mine:
        if mine:
            client.save(options.out)
            print(f"validation AUC {validate(model, clicks):.4f}")


if __name__ == "__main__":
    main()
