"""Measures what the number of tables costs one server, in time and in memory.

PYTHONPATH=build/release/python python bench/tables.py
"""

import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
from turns import Turn, race, turn_of

import gradwell as gw

IDS, ROWS, DIM = 16384, 2_000_000, 16


def pull_and_push(client: gw.Client, count: int) -> Turn:
    """The same number of rows, and of ids in a call, cut into that many tables."""
    with client.initialize(group=f"{count} tables"):
        tables = [client.table(f"{i} of {count}", DIM, gw.Adagrad()) for i in range(count)]
    generator = np.random.default_rng(count)
    batches = [
        np.array_split(ids, count) for ids in generator.integers(2**63, size=(ROWS // IDS, IDS))
    ]
    gradients = [np.full((len(ids), DIM), 0.001, np.float32) for ids in batches[0]]
    outs = [np.empty_like(each) for each in gradients]
    cycle = itertools.cycle(batches)

    def iteration() -> None:
        ids = next(cycle)
        client.pull(list(zip(tables, ids, strict=True)), out=outs)
        client.push(list(zip(tables, zip(ids, gradients, strict=True), strict=True)))

    turn = turn_of(iteration)
    turn(len(batches))
    return turn


def server_megabytes(cluster: gw.LocalCluster) -> float:
    command = [
        str(Path(gw.__file__).parent / "bin/gradwell"),
        "status",
        "--json",
        "--cluster",
        cluster.address,
    ]
    pid = json.loads(subprocess.check_output(command))["servers"][0]["pid"]
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024e-6


def main() -> None:
    with gw.LocalCluster(servers=1) as cluster:
        client = gw.connect(cluster.address)
        times = race({count: pull_and_push(client, count) for count in (1, 26, 200)}, 20, 20)
    for count, seconds in times.items():
        print(f"{count} tables: {1e3 * seconds:.2f} ms, {seconds / times[1]:.2f} times one")

    with gw.LocalCluster(servers=1) as cluster:
        client = gw.connect(cluster.address)
        before = server_megabytes(cluster)
        for i in range(300):
            client.table(f"small {i}", 8, gw.Adagrad()).push(np.arange(200), np.ones((200, 8)))
        after = server_megabytes(cluster)
    print(
        f"300 tables of 200 rows at dim 8: the server has {after:.0f} MB, and had {before:.0f} MB"
    )


if __name__ == "__main__":
    main()
