"""Times an embedding step from PyTorch beside FBGEMM's fused kernel, which TorchRec trains with.

PYTHONPATH=build/release/python OMP_NUM_THREADS=1 python bench/step.py [COPIES...]

A step is the lookup, pooling, backward and row-wise Adagrad update of 26 tables.
"""

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm
from turns import Turn, race, turn_of

import gradwell as gw
import gradwell.torch as gwt

TABLES, ROWS, DIM, SAMPLES = 26, 200_000, 32, 2048
BATCHES = 16
RATE = 0.05
NAMES = [f"table{i}" for i in range(TABLES)]

Step = Callable[[torch.Tensor], None]


def zipf_batches(bag: int) -> Iterator[torch.Tensor]:
    """The id of rank r comes 1/r as often as the first."""
    exponents = np.random.default_rng(bag).random((BATCHES, TABLES, SAMPLES, bag))
    return itertools.cycle(torch.from_numpy((ROWS**exponents).astype(np.int64) % ROWS).unbind())


class Fused:
    def __init__(self, gradient: torch.Tensor) -> None:
        table = ROWS, DIM, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU
        self._kernel = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
            TABLES * [table], optimizer=fbgemm.OptimType.EXACT_ROWWISE_ADAGRAD, learning_rate=RATE
        )
        self._gradient = gradient

    def step(self, ids: torch.Tensor) -> None:
        offsets = torch.arange(0, ids.numel() + 1, ids.shape[2])
        self._kernel(ids.view(-1), offsets).backward(self._gradient)


class Remote:
    def __init__(self, client: gw.Client, gradient: torch.Tensor) -> None:
        self._modules = {name: gwt.EmbeddingBag(name, DIM, mode="sum") for name in NAMES}
        self._bags = gwt.EmbeddingBagCollection(self._modules)
        self._optimizer = gwt.Optimizer(client, self._bags, sparse=gw.RowwiseAdagrad(lr=RATE))
        self._gradient = gradient

    def _finish(self, pooled: torch.Tensor) -> None:
        pooled.backward(self._gradient)
        self._optimizer.step()

    def collection(self, ids: torch.Tensor) -> None:
        self._finish(self._bags(dict(zip(NAMES, ids, strict=True))))

    def modules(self, ids: torch.Tensor) -> None:
        pairs = zip(self._modules.values(), ids, strict=True)
        self._finish(torch.cat([module(own) for module, own in pairs], dim=1))

    def modules_with_prefetch(self, ids: torch.Tensor) -> None:
        self._optimizer.prefetch(zip(self._modules.values(), ids, strict=True))
        self.modules(ids)

    def pipelined(self, batches: Iterator[torch.Tensor], wait: float) -> Turn:
        """The wait stands for a GPU's work. A turn's first and last steps have less to overlap."""

        def turn(count: int) -> list[float]:
            features = (dict(zip(NAMES, ids, strict=True)) for ids in batches)
            data = itertools.islice(features, count + 3)
            starts = []
            for each in self._optimizer.pipeline(data, ids=lambda each: {self._bags: each}):
                starts.append(time.perf_counter())
                pooled = self._bags(each)
                time.sleep(wait)
                self._finish(pooled)
            return [end - start for start, end in itertools.pairwise(starts[1 : count + 2])]

        return turn


def turn_over(step: Step, batches: Iterator[torch.Tensor]) -> Turn:
    turn = turn_of(lambda: step(next(batches)))
    turn(BATCHES)
    return turn


def show(name: str, seconds: float, ratio: float, unit: str) -> None:
    print(f"  {name:<22}{1e3 * seconds:7.1f} ms {ratio:6.2f} {unit}", flush=True)


def compare(fused: Fused, remote: Remote, bag: int) -> None:
    steps: dict[str, Any] = {
        "FBGEMM": fused.step,
        "a collection": remote.collection,
        "separate modules": remote.modules,
        "those with prefetch": remote.modules_with_prefetch,
    }
    turns = {name: turn_over(step, zipf_batches(bag)) for name, step in steps.items()}
    times = race(turns, rounds=10, count=6)
    for name, seconds in times.items():
        show(name, seconds, times["FBGEMM"] / seconds, "times FBGEMM's rate")

    wait = times["FBGEMM"]
    turns = {"FBGEMM": turns["FBGEMM"], "pipelined": remote.pipelined(zipf_batches(bag), wait)}
    alone, pipelined = race(turns, rounds=3, count=30).values()
    show(
        "pipelined, with a wait", pipelined, pipelined / (alone + wait), "of FBGEMM's and the wait"
    )


def main() -> None:
    gradient = 0.01 * torch.randn(SAMPLES, TABLES * DIM)
    fused = Fused(gradient)
    for copies in map(int, sys.argv[1:] or ["1", "2"]):
        with gw.LocalCluster(servers=copies, replicas=copies) as cluster:
            remote = Remote(gw.connect(cluster.address), gradient)
            for bag in (1, 8):
                print(f"Copies: {copies}. Ids in a bag: {bag}.")
                compare(fused, remote, bag)


if __name__ == "__main__":
    main()
