"""Times the dense and sparse workloads through Python and through C++, in turns on one server.

PYTHONPATH=build/release/python python bench/python_client.py build/release/gradwell_turnbench
"""

import functools
import itertools
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

import gradwell as gw

ROUNDS = 40
BATCH_ROWS = 16384
DIM = 16

Turn = Callable[[int], list[float]]


def timed(iteration: Callable[[], object], count: int) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        iteration()
        times.append(time.perf_counter() - start)
    return times


def cpp_turn(peer: "subprocess.Popen[str]", workload: str, count: int) -> list[float]:
    assert peer.stdout is not None
    print(workload, count, file=peer.stdin, flush=True)
    return [float(each) for each in peer.stdout.readline().split()]


def race(turns: list[Turn], count: int) -> list[float]:
    """Each one's median time. The first iteration of a turn only warms up."""
    samples: list[list[float]] = [[] for _ in turns]
    order = random.Random(1)
    for _ in range(ROUNDS):
        for index in order.sample(range(len(turns)), len(turns)):
            samples[index] += turns[index](count + 1)[1:]
    return [statistics.median(each) for each in samples]


def run(client: gw.Client, start_peer: Callable[[], "subprocess.Popen[str]"]) -> None:
    gradient = np.full(64 * 2**20 // 4, 0.001, np.float32)
    row_gradients = np.full((BATCH_ROWS, DIM), 0.001, np.float32)
    weights, rows = np.empty_like(gradient), np.empty_like(row_gradients)
    tensor = client.tensor("dense", gradient, gw.SGD())
    table = client.table("sparse", DIM, gw.Adagrad(), gw.Normal())
    generator = np.random.default_rng(1)
    ids = generator.integers(2**63, size=(2_000_000 // BATCH_ROWS, BATCH_ROWS))
    for batch in ids:
        table.push(batch, row_gradients)
    batches = itertools.cycle(generator.permutation(ids.ravel()).reshape(ids.shape))

    def dense(reuse: bool) -> None:
        tensor.push_pull(gradient, out=weights if reuse else None)

    def sparse(reuse: bool) -> None:
        batch = next(batches)
        table.pull(batch, out=rows if reuse else None)
        table.push(batch, row_gradients)

    print(f"{'workload':<10}{'C++':>18}{'Python, out=':>16}{'new arrays':>14}")
    with start_peer() as peer:
        for iteration, count, amount, unit in [
            (dense, 3, 2e-9 * gradient.nbytes, "GB/s"),
            (sparse, 30, 2e-6 * BATCH_ROWS, "M rows/s"),
        ]:
            turns: list[Turn] = [functools.partial(cpp_turn, peer, iteration.__name__)]
            for reuse in (True, False):
                turns.append(functools.partial(timed, functools.partial(iteration, reuse)))
            cpp, reusing, fresh = race(turns, count)
            rate = f"{amount / cpp:.1f} {unit}"
            print(f"{iteration.__name__:<10}{rate:>18}{cpp / reusing:>16.2f}{cpp / fresh:>14.2f}")


def main(peer: str) -> None:
    with gw.LocalCluster(servers=1) as cluster:
        environment = {**os.environ, "GRADWELL_CLUSTER": cluster.address}
        pipe = subprocess.PIPE
        run(
            gw.connect(cluster.address),
            lambda: subprocess.Popen([peer], stdin=pipe, stdout=pipe, text=True, env=environment),
        )


if __name__ == "__main__":
    main(sys.argv[1])
