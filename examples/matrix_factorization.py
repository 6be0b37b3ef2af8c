"""Predicts ratings from files whose first three columns are a user, an item and a rating.

gradwell run --trainers 2 -- python examples/matrix_factorization.py 'ratings/*.csv' valid.csv
"""

import argparse

import torch
from torch import nn

import gradwell as gw
import gradwell.torch as gwt

COLUMNS = {1: str, 2: str, 3: "float32"}


class Factorization(nn.Module):
    def __init__(self, rank: int, mean: float) -> None:
        super().__init__()
        # A row is a bias, and then the factors.
        self.users = gwt.Embedding("users", 1 + rank, init=gw.Normal(std=0.05))
        self.items = gwt.Embedding("items", 1 + rank, init=gw.Normal(std=0.05))
        self.mean = nn.Parameter(torch.tensor(mean))

    def forward(self, user_ids: torch.Tensor, item_ids: torch.Tensor) -> torch.Tensor:
        users: torch.Tensor = self.users(user_ids)
        items: torch.Tensor = self.items(item_ids)
        return self.mean + users[:, 0] + items[:, 0] + (users[:, 1:] * items[:, 1:]).sum(1)


def tensors_of(rows: gw.Rows) -> list[torch.Tensor]:
    columns = rows.columns
    return [
        torch.from_numpy(each) for each in (gw.hash(columns[1]), gw.hash(columns[2]), columns[3])
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("valid")
    parser.add_argument("--rank", type=int, default=8)
    parser.add_argument("--passes", type=int, default=4)
    parser.add_argument("--out", default="ratings.safetensors")
    options = parser.parse_args()

    client = gw.connect()
    sample = next(gw.read(options.train, batch_size=10_000, columns=COLUMNS))
    model = Factorization(options.rank, mean=float(sample.columns[3].mean()))
    sparse = gw.Adagrad(lr=0.2, initial_accumulator_value=1.0, weight_decay=0.3)
    optimizer = gwt.Optimizer(client, model, dense=gw.Adagrad(), sparse=sparse)
    for batch in client.dataset("ratings", options.train, 256, options.passes, columns=COLUMNS):
        users, items, ratings = tensors_of(batch)
        optimizer.zero_grad()
        optimizer.prefetch({model.users: users, model.items: items})
        squares = (model(users, items) - ratings).square()
        (squares.sum() / 2).backward()
        optimizer.step(batch=batch)
        client.log(loss=squares.mean())

    with client.once("validate") as mine, torch.no_grad():
        if mine:
            client.save(options.out)
            valid = map(tensors_of, gw.read(options.valid, batch_size=4096, columns=COLUMNS))
            errors = torch.cat([model(users, items) - ratings for users, items, ratings in valid])
            print(f"validation RMSE {errors.square().mean().sqrt():.4f}")


if __name__ == "__main__":
    main()
