"""Plots the AUC of a streamed model, and of one that is retrained each day, as tastes drift.

PYTHONPATH=build/release/python python bench/drift.py docs/drift.png

Each hour's clicks are predicted before any model has been trained on them.
"""

import contextlib
import os
import runpy
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray
from serving import running

import gradwell as gw
from gradwell._local_cluster import EXECUTABLE

DAY, DAYS, ROWS, BATCH = 24, 5, 5120, 256
FLAGS = ["--model=fm", "--categorical=user,item,city", "--servers=1", "--shards=4", "--trainers=1"]
example = runpy.run_path(str(Path(__file__).parents[1] / "examples/click_events.py"))


def gradwell(*arguments: object) -> str:
    command = [EXECUTABLE, *map(str, arguments), "--log-level=error"]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)


def auc_of(model: str, clicks: NDArray[np.int64]) -> float:
    example["write_file"](Path("next.csv"), clicks)
    scores = np.array(gradwell("predict", model, "next.csv").split()[-len(clicks) :], float)
    ranks, clicked = scores.argsort().argsort(), clicks[:, -1] == 1
    return float((ranks[clicked].mean() - (clicked.sum() - 1) / 2) / (~clicked).sum())


def measure() -> dict[str, list[float]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        listen = f"127.0.0.1:{free.getsockname()[1]}"
    Path("hours").mkdir()
    shoppers = example["Shoppers"]()
    curves: dict[str, list[float]] = {"streamed": [], "retrained": []}
    follow = ["--follow", "--settle=0s", "--listen", listen, "--log-level=error", *FLAGS]
    with (
        running(EXECUTABLE, "train", "hours", *follow),
        gw.connect(f"gradwell://{listen}") as client,
    ):
        for hour in range(DAY * DAYS):
            clicks = shoppers.next_period(ROWS)
            if hour % DAY == 0 and hour > 0:
                files = [f"hours/{each}.csv" for each in range(hour - DAY, hour)]
                gradwell("train", *files, *FLAGS, "--out=retrained")
            if hour >= DAY:
                client.save("streamed")
                for name, curve in curves.items():
                    curve.append(auc_of(name, clicks))
            example["write_file"](Path(f"hours/{hour}.csv"), clicks)
            steps = (hour + 1) * ROWS // BATCH
            while "bias" not in client.names() or client.get_tensor("bias").steps < steps:
                time.sleep(0.02)
    return curves


def main(out: str) -> None:
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        curves = measure()
    figure, panel = plt.subplots(figsize=(8, 3.4), layout="constrained")
    labels = {"streamed": "Streamed", "retrained": "Retrained each day, on that day's clicks"}
    for name, curve in curves.items():
        print(f"{name}: mean AUC {np.mean(curve):.4f}")
        panel.plot(range(DAY, DAY * DAYS), curve, label=labels[name])
    panel.set(
        xlabel="Hour", ylabel="AUC on the coming hour", xticks=range(DAY, DAY * DAYS + 1, DAY)
    )
    panel.grid(alpha=0.3)
    panel.legend(loc="lower left")
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
