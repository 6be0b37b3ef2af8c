"""Gradwell beside a PyTorch RPC parameter server and a Gloo all-reduce, taking turns in one run.

PYTHONPATH=build/release/python python bench/peers.py [--json]

Each has one trainer and one other process, on loopback, and is driven from Python with the
workloads of `gradwell bench`. The RPC server is given what helps it most: TensorPipe's shared
memory, many tensors as one buffer, and a fixed set of ids that index its table directly.
"""

import functools
import itertools
import json
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Literal

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed import rpc
from turns import race, timed

import gradwell as gw

ROWS, DIM, BATCH_ROWS = 2_000_000, 16, 16384
RATE = 0.01
# The number of tensors, the elements of each, and the iterations of a turn.
TENSORS = {"dense": (1, 2**24, 1), "many": (200, 2**12, 5), "small": (1, 2**8, 50)}
SPARSE_ITERATIONS = 5

Iteration = Callable[[], object]


@functools.cache
def weights_of(name: str) -> torch.Tensor:
    count, size, _ = TENSORS[name]
    return torch.zeros(count * size)


@functools.cache
def table() -> tuple[torch.Tensor, torch.Tensor]:
    return torch.randn(ROWS, DIM), torch.full((ROWS, DIM), 0.1)


def push_pull(name: str, gradient: torch.Tensor) -> torch.Tensor:
    return weights_of(name).sub_(gradient, alpha=RATE)


def pull_rows(ids: torch.Tensor) -> torch.Tensor:
    return table()[0].index_select(0, ids)


def push_rows(ids: torch.Tensor, gradients: torch.Tensor) -> None:
    weights, squares = table()
    sums = squares.index_select(0, ids).addcmul_(gradients, gradients)
    squares.index_copy_(0, ids, sums)
    weights.index_add_(0, ids, gradients / sums.sqrt_().add_(1e-10), alpha=-RATE)


def batches() -> "itertools.cycle[torch.Tensor]":
    return itertools.cycle(torch.randperm(ROWS)[: ROWS - ROWS % BATCH_ROWS].split(BATCH_ROWS))


def rpc_iteration(name: str) -> Iteration:
    if name in TENSORS:
        gradient = torch.full_like(weights_of(name), 0.001)
        return lambda: rpc.rpc_sync("1", push_pull, (name, gradient))
    ids, gradients = batches(), torch.full((BATCH_ROWS, DIM), 0.001)

    def iteration() -> None:
        batch = next(ids)
        rpc.rpc_sync("1", pull_rows, (batch,))
        rpc.rpc_sync("1", push_rows, (batch, gradients))

    return iteration


@functools.cache
def gloo_iteration(name: str) -> Iteration:
    """Each rank holds the whole model. For rows, it gathers the other's and applies both."""
    if name in TENSORS:
        gradient = torch.zeros_like(weights_of(name))

        def dense() -> None:
            dist.all_reduce(gradient)
            push_pull(name, gradient)

        return dense
    ids, gradients = batches(), torch.full((BATCH_ROWS, DIM), 0.001)
    all_ids = [torch.empty(BATCH_ROWS, dtype=torch.int64) for _ in range(2)]
    all_gradients = [torch.empty_like(gradients) for _ in range(2)]

    def sparse() -> None:
        batch = next(ids)
        pull_rows(batch)
        dist.all_gather(all_ids, batch)
        dist.all_gather(all_gradients, gradients)
        for each in zip(all_ids, all_gradients, strict=True):
            push_rows(*each)

    return sparse


def gloo_turn(other: Connection, name: str, count: int) -> list[float]:
    other.send((name, count))
    return timed(gloo_iteration(name), count)


def gradwell_iteration(client: gw.Client, name: str) -> Iteration:
    if name in TENSORS:
        count, size, _ = TENSORS[name]
        gradients, outputs = (list(np.full((count, size), 0.001, "f4")) for _ in range(2))
        tensors = [client.tensor(f"{name}-{i}", gradients[i], gw.SGD(RATE)) for i in range(count)]
        pushed = dict(zip(tensors, gradients, strict=True))
        return lambda: client.push_pull(pushed, tensors, out=outputs)
    rows = client.table(name, DIM, gw.Adagrad(RATE), gw.Normal())
    row_gradients, out = np.full((2, BATCH_ROWS, DIM), 0.001, "f4")
    for batch in itertools.islice(batches(), ROWS // BATCH_ROWS):
        rows.push(batch, row_gradients)
    ids = (batch.numpy() for batch in batches())

    def iteration() -> None:
        batch = next(ids)
        rows.pull(batch, out=out)
        rows.push(batch, row_gradients)

    return iteration


def join(rank: int, directory: str) -> None:
    torch.set_num_threads(1)
    os.environ.update(GLOO_SOCKET_IFNAME="lo", TP_SOCKET_IFNAME="lo")
    dist.init_process_group("gloo", f"file://{directory}/gloo", rank=rank, world_size=2)
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=f"file://{directory}/rpc", num_worker_threads=2
    )
    rpc.init_rpc(str(rank), rank=rank, world_size=2, rpc_backend_options=options)


def serve(directory: str, trainer: Connection) -> None:
    join(1, directory)
    while turn := trainer.recv():
        timed(gloo_iteration(turn[0]), turn[1])
    rpc.shutdown()


def measure(address: str, other: Connection) -> dict[str, dict[str, float]]:
    """The median seconds of an iteration, by workload and contender."""
    transports: dict[str, Literal["auto", "tcp"]] = {"Gradwell": "auto", "Gradwell, TCP": "tcp"}
    clients = {title: gw.connect(address, transport=each) for title, each in transports.items()}
    results = {}
    for name in [*TENSORS, "sparse"]:
        turns = {
            **{
                title: functools.partial(timed, gradwell_iteration(client, name))
                for title, client in clients.items()
            },
            "PyTorch RPC": functools.partial(timed, rpc_iteration(name)),
            "Gloo": functools.partial(gloo_turn, other, name),
        }
        count = TENSORS[name][2] if name in TENSORS else SPARSE_ITERATIONS
        results[name] = race(turns, rounds=40, count=count)
    return results


def main() -> None:
    gw.set_log_level("warning")
    context = multiprocessing.get_context("spawn")
    near, far = context.Pipe()
    with tempfile.TemporaryDirectory() as directory, gw.LocalCluster(servers=1) as cluster:
        other = context.Process(target=serve, args=(directory, far), daemon=True)
        other.start()
        join(0, directory)
        results = measure(cluster.address, near)
        near.send(None)
        rpc.shutdown()
        other.join()
    if "--json" in sys.argv:
        print(json.dumps(results))
        return
    print(f"{'ms':8}" + "".join(f"{title:>16}" for title in results["dense"]))
    for name, times in results.items():
        print(f"{name:8}" + "".join(f"{1e3 * each:16.3f}" for each in times.values()))


if __name__ == "__main__":
    main()
