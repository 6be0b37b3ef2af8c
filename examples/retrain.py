"""A click model that is trained again each day. `day` stands for the edits that its code gets.

gradwell run --trainers 2 --checkpoint-dir checkpoints -- python examples/retrain.py logs 1
"""

import argparse

import torch
from torch import nn

import gradwell as gw
import gradwell.torch as gwt

DIM = 8


class ClickModel(nn.Module):
    def __init__(self, extras: list[str], width: int) -> None:
        super().__init__()
        names = ["user", "item", *extras]
        self.tables = nn.ModuleDict(
            {name: gwt.Embedding(name, DIM, init=gw.Normal(std=0.1)) for name in names}
        )
        self.top = nn.Sequential(nn.Linear(DIM, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, rows: gw.Rows) -> torch.Tensor:
        """The mean loss."""
        user, item, *extras = (
            table(torch.from_numpy(rows.columns[name])) for name, table in self.tables.items()
        )
        scores = (user * item).sum(1) + self.top(sum(extras, item)).squeeze(1)
        clicks = torch.from_numpy(rows.columns["click"]).float()
        return nn.functional.binary_cross_entropy_with_logits(scores, clicks)


@torch.no_grad()
def validate(model: ClickModel, logs: str) -> float:
    return float(model(next(gw.read(f"{logs}/valid.csv", batch_size=4096))))


def stop_unless_better(data: gw.Dataset, losses: gw.Table, index: int, loss: float) -> None:
    """The losses are kept on the servers, since another trainer may judge the next pass."""
    losses.assign([index], [[loss]])
    if index > 0 and loss > losses.pull([index - 1]).item() - 0.002:
        print(f"stopping after pass {index}")
        data.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs")
    parser.add_argument("day", type=int)
    options = parser.parse_args()
    day = options.day

    client = gw.connect()
    rate = 0.2 if day < 3 else 0.1  # Day 3 lowers the rate.
    extras = ["hour"] if day < 4 else ["hour", "city"]  # Day 4 adds a table.
    if day >= 5:  # Day 5 retires one.
        extras.remove("hour")
        client.drop("hour")
    if day == 6:  # Day 6 widens a layer, so that starts afresh.
        for name in ["top.0.weight", "top.0.bias", "top.2.weight"]:
            client.drop(name)
    passes = 2 if day < 7 else 20  # Day 7 stops early.

    data = client.dataset("clicks", f"{options.logs}/day-*.csv", 128, passes, consistency="sync")
    torch.manual_seed(0)
    model = ClickModel(extras, width=16 if day < 6 else 32)
    adagrad = gw.Adagrad(gw.Schedule([(0, rate), (passes * data.steps, 0)], per_dataset=True))
    optimizer = gwt.Optimizer(client, model, dense=adagrad, sparse=adagrad)
    losses = client.table("losses", 1)

    for one_pass in data.passes():
        for batch in one_pass:
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step(batch=batch)
        with client.once(f"judge pass {one_pass.index}") as mine:
            if mine and day >= 7:
                stop_unless_better(data, losses, one_pass.index, validate(model, options.logs))

    with client.once("save") as mine:
        if mine:
            client.save("clicks.safetensors")
            print(f"validation loss {validate(model, options.logs):.4f}")
    client.checkpoint(name=f"day-{day}")


if __name__ == "__main__":
    main()
