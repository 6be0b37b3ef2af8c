"""Tables larger than memory: their rate, their reads from disk, and the size of 16-bit rows.

PYTHONPATH=build/release/python python bench/spill.py DIRECTORY_ON_AN_SSD

It needs fio, and 6 GB of the disk.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gradwell as gw

LIMIT = 200_000_000
DIM, BATCH = 64, 8192
ROWS = 10 * LIMIT // (8 * DIM)
GRADIENTS = np.full((BATCH, DIM), 0.01, np.float32)
RANDOM = np.random.default_rng(0)


class Server:
    """One, with a table that has every row."""

    def __init__(self, rows: int = ROWS, storage: Any = None, **options: Any) -> None:
        self.cluster = gw.LocalCluster(servers=1, **options)
        self.pid = self.cluster.status()["servers"][0]["pid"]
        optimizer = gw.RowwiseAdagrad() if storage else gw.Adagrad()
        self.table = self.connect().table("rows", DIM, optimizer, storage=storage)
        self.empty_bytes = self.memory("VmRSS")
        for ids in np.array_split(RANDOM.permutation(rows), rows // BATCH + 1):
            self.table.push(ids, GRADIENTS[: len(ids)])

    def connect(self) -> gw.Client:
        return gw.connect(self.cluster.address, check_finite=False)

    def memory(self, kind: str) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(status.split(f"{kind}:")[1].split()[0])

    def spill_file(self) -> Path:
        files = Path(f"/proc/{self.pid}/fd").iterdir()
        return next(each for each in files if each.is_file() and each.stat().st_size > LIMIT)

    def rate(self, batches: NDArray[np.int64]) -> float:
        """In ids a second, each pulled and then pushed."""
        rows = np.empty_like(GRADIENTS)
        start = time.perf_counter()
        for ids in batches:
            self.table.pull(ids, rows)
            self.table.push(ids, GRADIENTS)
        return batches.size / (time.perf_counter() - start)


def zipf(batches: int) -> NDArray[np.int64]:
    """The id of each rank comes with odds of 1 over the rank."""
    return (ROWS ** RANDOM.random((batches, BATCH))).astype(np.int64)


def uniform(batches: int) -> NDArray[np.int64]:
    return RANDOM.integers(ROWS, size=(batches, BATCH))


def show(what: str, pairs: list[tuple[float, float]]) -> None:
    ratios = sorted(own / other for own, other in pairs)
    own, other = (statistics.median(each) for each in zip(*pairs, strict=True))
    print(
        f"{what}: {own:,.0f} against {other:,.0f} a second, "
        f"ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )


def compare(
    what: str, own: Server, other: Server, draw: Callable[[int], Any], batches: int, turns: int = 15
) -> None:
    for _ in range(30):  # Until its cache is warm, and its file has stopped growing.
        own.rate(draw(batches))
    drawn = (draw(batches) for _ in range(turns))
    show(what, [(own.rate(ids), other.rate(ids)) for ids in drawn])


def forget_cached_pages(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk_rate(path: Path) -> float:
    flags = ["--rw=randread", "--bs=4k", "--direct=1", "--ioengine=libaio", "--iodepth=128"]
    command = ["fio", "--name=reads", f"--filename={path}", "--readonly", "--runtime=1", *flags]
    report = json.loads(subprocess.check_output([*command, "--output-format=json"]))
    return float(report["jobs"][0]["read"]["iops"])


def miss_rate(server: Server) -> float:
    """Two clients pull so few rows that hardly two share a page. It counts the pages that came from
    the disk, over the 1.125 that a row lies on."""

    def pages() -> float:
        text = Path(f"/proc/{server.pid}/io").read_text()
        return int(text.split("read_bytes:")[1].split()[0]) / 4096

    tables = [server.connect().get_table("rows") for _ in range(2)]
    forget_cached_pages(server.spill_file())
    before, start = pages(), time.perf_counter()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda table: [table.pull(ids) for ids in uniform(3)], tables))
    return (pages() - before) / 1.125 / (time.perf_counter() - start)


def main(directory: str) -> None:
    narrow = Server(storage="float16")
    size = (narrow.memory("VmRSS") - narrow.empty_bytes) / ROWS
    print(f"a row of float16 with RowwiseAdagrad: {size:.0f} bytes")
    narrow.cluster.close()

    plain, roomy = Server(), Server(spill_dir=directory)
    compare("it fits, with --spill-dir and without", roomy, plain, uniform, 20, turns=101)
    roomy.cluster.close()

    spilling = Server(memory_limit=LIMIT, spill_dir=directory)
    compare("Zipf ids, at ten times the limit and in memory", spilling, plain, zipf, 100)
    compare("the same for uniform ids", spilling, plain, uniform, 40)
    path = spilling.spill_file()
    show("misses, and fio's reads", [(miss_rate(spilling), disk_rate(path)) for _ in range(5)])
    print(f"resident memory at its peak: {spilling.memory('VmHWM') / LIMIT:.2f} of the limit")
    print(f"the file: {path.stat().st_size / (10 * LIMIT):.2f} of the table")


if __name__ == "__main__":
    gw.set_log_level("error")
    main(sys.argv[1])
