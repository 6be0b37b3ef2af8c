"""What a long history costs: a rewind, a resume, a checkpoint and `status`, after ten and many.

PYTHONPATH=build/release/python python bench/history.py ETCD_HOST:PORT [DATASETS]
"""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import gradwell as gw
from gradwell._local_cluster import EXECUTABLE

REPEATS = 9
CLIENTS = 4
IDS = np.arange(1000)


class Line:
    """One line of checkpoints, and the cluster that is on it now."""

    def __init__(self, etcd: str, directory: Path) -> None:
        self._etcd, self._directory = etcd, directory
        self.start()

    def start(self) -> None:
        """Under a new name, so that the whole history must be put into etcd again."""
        self._address = f"etcd://{self._etcd}/{uuid.uuid4().hex}"
        flags = [f"--cluster={self._address}", f"--checkpoint-dir={self._directory}", "--servers=1"]
        self._launcher = subprocess.Popen(
            [EXECUTABLE, "run", *flags, "--log-level=error", "sleep", "inf"],
            stderr=subprocess.DEVNULL,
        )
        self._client = gw.connect(self._address)
        self._table = self._client.table("t", 16, gw.SGD())
        self._table.pull(IDS)

    def stop(self) -> None:
        self._client.close()
        self._launcher.send_signal(signal.SIGINT)
        self._launcher.wait()

    def train(self, hours: range) -> None:
        """Each is a dataset, and two once blocks."""
        with gw.connect(self._address) as client:
            table = client.get_table("t")
            for hour in hours:
                for batch in client.dataset(f"hour-{hour}", 1):
                    client.push({table: (IDS, np.ones((len(IDS), 16)))}, batch=batch)
                for name in ("validate", "save"):
                    with client.once(f"{name}-{hour}"):
                        pass

    def status(self) -> int:
        """Returns the server's pid."""
        command = [EXECUTABLE, "status", f"--cluster={self._address}", "--json"]
        return int(json.loads(subprocess.check_output(command))["servers"][0]["pid"])

    def checkpoint(self) -> None:
        self._table.push(IDS, np.ones((len(IDS), 16)))
        self._client.checkpoint()

    def rewind(self, server: int) -> None:
        os.kill(server, signal.SIGKILL)
        self._table.pull(IDS)

    def measure(self) -> dict[str, float]:
        times = {"checkpoint": seconds_of(self.checkpoint), "status": seconds_of(self.status)}
        server = self.status()
        times["rewind"] = seconds_of(lambda: self.rewind(server))
        self.stop()
        times["resume"] = seconds_of(self.start)
        return times


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    gw.set_log_level("error")
    counts = [10, int(sys.argv[2]) if len(sys.argv) > 2 else 10_000]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory, contextlib.ExitStack() as stack:
        lines = []
        for count in counts:
            lines.append(line := Line(sys.argv[1], Path(directory, str(count))))
            stack.callback(line.stop)
            with ThreadPoolExecutor(CLIENTS) as pool:
                list(pool.map(line.train, [range(i, count, CLIENTS) for i in range(CLIENTS)]))
        turns = [[line.measure() for line in lines] for _ in range(REPEATS)]
    print(f"median ms after {counts[0]} and {counts[1]} datasets, and their ratio")
    for name in turns[0][0]:
        few, many = (statistics.median(turn[i][name] for turn in turns) for i in (0, 1))
        print(f"{name:<12}{1000 * few:8.0f}{1000 * many:8.0f}{many / few:8.2f}")


if __name__ == "__main__":
    main()
