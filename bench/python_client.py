"""Times the dense and sparse workloads through Python and through C++, in turns on one server.

PYTHONPATH=build/release/python python bench/python_client.py build/release/gradwell_turnbench
"""

import functools
import itertools
import os
import subprocess
import sys
from collections.abc import Callable

import numpy as np
from turns import Turn, race, turn_of

import gradwell as gw

ROUNDS = 40
BATCH_ROWS = 16384
DIM = 16


def cpp_turn(peer: "subprocess.Popen[str]", workload: str, count: int) -> list[float]:
    assert peer.stdout is not None
    print(workload, count, file=peer.stdin, flush=True)
    return [float(each) for each in peer.stdout.readline().split()]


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
            turns: dict[str, Turn] = {
                "C++": functools.partial(cpp_turn, peer, iteration.__name__),
                "reusing": turn_of(functools.partial(iteration, True)),
                "fresh": turn_of(functools.partial(iteration, False)),
            }
            cpp, reusing, fresh = race(turns, ROUNDS, count).values()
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
