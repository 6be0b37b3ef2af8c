"""Streams: from a Kafka message to a replica, what an idle one costs, and what a long one costs.

PYTHONPATH=build/release/python python bench/streams.py latency
PYTHONPATH=build/release/python python bench/streams.py growth ETCD_HOST:PORT [SEGMENTS]

`growth` needs etcdctl.
"""

import contextlib
import itertools
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import confluent_kafka
import numpy as np
from serving import cpu_seconds, replica, running

import gradwell as gw
from gradwell._local_cluster import EXECUTABLE

PROBES = 400


def count(address: str, source: str, options: dict[str, Any]) -> None:
    client = gw.connect(address)
    table = client.table("counts", 1, gw.SGD(lr=1))
    log = source if options.get("follow") else gw.Kafka(source, "events")
    for batch in client.dataset("events", log, columns={"n": int}, **options):
        client.push({table: (batch.columns["n"], -np.ones((len(batch), 1)))}, batch=batch)


@contextlib.contextmanager
def trainer(address: str, source: str, **options: object) -> Iterator[int]:
    with gw.connect(address) as client:
        client.table("counts", 1, gw.SGD(lr=1))
    process = multiprocessing.get_context("spawn").Process(
        target=count, args=(address, source, options)
    )
    process.start()
    try:
        assert process.pid
        yield process.pid
    finally:
        process.terminate()
        process.join()


def status_of(address: str) -> Any:
    return json.loads(
        subprocess.check_output([EXECUTABLE, "status", "--cluster", address, "--json"])
    )


class Events:
    """A producer whose librdkafka also runs the mock cluster. Each probe has a row of its own."""

    def __init__(self) -> None:
        self._producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self._producer.list_topics("events").brokers.values()
        self.servers = f"{broker.host}:{broker.port}"
        self._probes = itertools.count(1)

    def delays(self, served: gw.Table, probes: int, gap: float, others: float) -> list[float]:
        """Probes come `gap` seconds apart on average, among `others` messages a second."""
        random, start = np.random.default_rng(0), time.monotonic()
        due = list(start + np.cumsum(random.uniform(0.5 * gap, 1.5 * gap, probes)))
        waiting: dict[int, float] = {}
        delays, sent = [], 0
        while due or waiting:
            now = time.monotonic()
            while sent < (now - start) * others:
                self._producer.produce("events", b'{"n": 0}')
                sent += 1
            if due and due[0] <= now:
                waiting[probe := next(self._probes)] = now
                self._producer.produce("events", json.dumps({"n": probe}))
                del due[0]
            self._producer.poll(0)
            ids = np.array(list(waiting), np.int64)
            delays += [time.monotonic() - waiting.pop(i) for i in ids[served.pull(ids)[:, 0] > 0]]
            time.sleep(0.005)
        return delays


def latency() -> None:
    events = Events()
    with (
        gw.LocalCluster(servers=2) as cluster,
        trainer(cluster.address, events.servers, format="json") as pid,
        replica("--cluster", cluster.address) as (address, _),
    ):
        served = gw.connect(address).get_table("counts")
        events.delays(served, 1, 0.1, 0)
        for name, probes, gap, others in [
            ("5,000 messages a second", PROBES, 0.1, 5000),
            ("10 a second", PROBES, 0.1, 0),
            ("each after 12 s or more of silence", 8, 24, 0),
        ]:
            median, worst = np.percentile(events.delays(served, probes, gap, others), [50, 99])
            print(f"{name}: median {median:.2f} s, 99th percentile {worst:.2f} s", flush=True)
        time.sleep(12)
        pids = {"trainer": pid, "master": status_of(cluster.address)["master"]["pid"]}
        before = {name: cpu_seconds([each]) for name, each in pids.items()}
        time.sleep(20)
        for name, each in pids.items():
            print(
                f"idle, the {name} takes {(cpu_seconds([each]) - before[name]) / 20:.1%} of a core"
            )


class Files:
    """Each has one row, and so is a segment. They are removed once they are trained."""

    def __init__(self, directory: Path, table: gw.Table) -> None:
        self._directory, self._table = directory, table
        self.written = 0

    def pass_through(self, files: int) -> float:
        """Returns the seconds from the last one's arrival until all are trained."""
        paths = [self._directory / f"{uuid.uuid4().hex}.csv" for _ in range(files)]
        for path in paths:
            path.write_text("n,x\n0,0\n")
        self.written += files
        start = time.monotonic()
        while self._table.pull([0]).item() < self.written:
            time.sleep(0.002)
        seconds = time.monotonic() - start
        for path in paths:
            path.unlink()
        return seconds

    def time_to_find(self) -> float:
        times = []
        for pause in np.random.default_rng(0).uniform(0.3, 0.6, 41):
            time.sleep(pause)
            times.append(self.pass_through(1))
        return statistics.median(times)


def growth(etcd: str, segments: str = "100000") -> None:
    name = uuid.uuid4().hex
    address = f"etcd://{etcd}/{name}"
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        logs = Path(directory, "logs")
        logs.mkdir()
        flags = [f"--cluster={address}", f"--checkpoint-dir={directory}/saved", "--shards=4"]
        with (
            running(EXECUTABLE, "run", *flags, "--servers=1", "--log-level=error", "sleep", "inf"),
            trainer(address, str(logs), batch_size=1, follow=True, settle=0),
            gw.connect(address) as client,
        ):
            files, results = Files(logs, client.get_table("counts")), []
            for goal in 1000, int(segments):
                while files.written < goal:
                    files.pass_through(250)
                found = files.time_to_find()
                command = [EXECUTABLE, "checkpoint", "--full", "--cluster", address]
                saved = Path(subprocess.check_output(command, text=True).strip())
                memory = Path(f"/proc/{status_of(address)['master']['pid']}/status").read_text()
                listing = ["etcdctl", "--endpoints", etcd, "get", "--prefix", f"/gradwell/{name}/"]
                keys = json.loads(subprocess.check_output([*listing, "--write-out=json"]))
                results.append(
                    {
                        "the master's memory, MB": int(memory.split("VmRSS:")[1].split()[0]) / 1e3,
                        "the store's keys": keys["count"],
                        "a checkpoint, kB": sum(f.stat().st_size for f in saved.iterdir()) / 1e3,
                        "finding a file, ms": 1000 * found,
                    }
                )
    print(f"after 1,000 and {int(segments):,} segments, and their ratio")
    for figure, few in results[0].items():
        print(f"{figure:<26}{few:8.1f}{results[1][figure]:8.1f}{results[1][figure] / few:8.2f}")


if __name__ == "__main__":
    gw.set_log_level("error")
    growth(*sys.argv[2:]) if sys.argv[1:2] == ["growth"] else latency()
