"""What ten times the rows, tensors or clients cost in time, and in the server's memory.

PYTHONPATH=build/release/python python bench/growth.py
"""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import gradwell as gw

Work = Callable[[str, int], object]


def fill_table(address: str, rows: int) -> object:
    table = gw.connect(address).table("t", 16, gw.Adagrad())
    gradients = np.ones((10_000, 16), "f4")
    for first in range(0, rows, len(gradients)):
        table.push(np.arange(first, first + len(gradients)), gradients)
    return table


def train_tensors(address: str, count: int) -> object:
    client, values = gw.connect(address), np.ones(1024, "f4")
    gradients = {client.tensor(f"t{i}", values, gw.SGD()): values for i in range(count)}
    for _ in range(20):
        client.push_pull(gradients, list(gradients))
    return client


def run_clients(address: str, count: int) -> object:
    values = np.ones(4096, "f4")

    def run(_: int) -> gw.Client:
        client = gw.connect(address)
        tensor = client.tensor("w", values, gw.SGD())
        for _ in range(1000):
            client.push_pull({tensor: values}, [tensor])
        return client

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def cost(work: Work, size: int) -> tuple[float, float]:
    """Seconds, and the MB by which a new server grew while the work's clients are connected."""
    with gw.LocalCluster(servers=1) as cluster:
        statm = Path(f"/proc/{cluster.status()['servers'][0]['pid']}/statm")
        pages, start = int(statm.read_text().split()[1]), time.perf_counter()
        _connected = work(cluster.address, size)
        seconds = time.perf_counter() - start
        return seconds, (int(statm.read_text().split()[1]) - pages) * resource.getpagesize() / 1e6


def main() -> None:
    gw.set_log_level("warning")
    for work, size in [(fill_table, 2_000_000), (train_tensors, 2000), (run_clients, 20)]:
        runs = [[cost(work, size), cost(work, 10 * size)] for _ in range(3)]
        small, large = np.median(runs, axis=0)
        print(
            f"{work.__name__}, {size} and ten times that: {small[0]:.2f} s and "
            f"{large[0] / small[0]:.1f} times, "
            f"{small[1]:.0f} MB and {large[1] / small[1]:.1f} times"
        )


if __name__ == "__main__":
    main()
