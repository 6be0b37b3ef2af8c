"""What the tests of streams share."""

import contextlib
import itertools
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from clusters import PATIENCE, until

import gradwell as gw

JSON = {"format": "json", "columns": {"n": int}}
_times = itertools.count(time.time_ns() - 10**10, 1000)


def events(numbers):
    return [json.dumps({"n": int(n)}).encode() for n in numbers]


def text_of(numbers, header=True):
    return "n,x\n" * header + "".join(f"{n},0\n" for n in numbers)


def arrive(path, numbers):
    """Writes a file under another name, and then moves it into place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text(text_of(numbers))
    moment = next(_times)  # The kernel's own times may be equal for files that follow each other.
    os.utime(draft, ns=(moment, moment))
    draft.rename(path)


class ListLog(gw.Log):
    """`messages` has a dict for each partition, from offset to value."""

    name = "a list"

    def __init__(self):
        self.messages, self.firsts, self.ends = {}, {}, {}
        self.position = None
        self.reads = 0

    def add(self, values, partition=0, gap=0):
        for value in values:
            offset = self.ends.get(partition, 0) + gap
            self.messages.setdefault(partition, {})[offset] = value
            self.ends[partition] = offset + 1

    def offsets(self):
        return {key: range(self.firsts.get(key, 0), end) for key, end in dict(self.ends).items()}

    def read(self, partition, offsets):
        self.reads += 1
        first, held = self.firsts.get(partition, 0), dict(self.messages[partition])
        return [gw.Message(*each) for each in held.items() if first <= each[0] in offsets]

    def note_trained(self, position):
        self.position = position


class Counter:
    """Adds 1 to the row of each event's number, on a thread of its own, until the stream ends."""

    def __init__(self, address, source, batch_size=8, **options):
        self.client = gw.connect(address, timeout=PATIENCE)
        self.table = self.client.table("counts", 1, gw.SGD(lr=1))
        self.data = self.client.dataset("events", source, batch_size, **options)
        self.batches = []
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self):
        self.result = self._thread.submit(self._count)
        return self

    def __exit__(self, kind, *_):
        with contextlib.suppress(gw.Error) if kind else contextlib.nullcontext():
            self.data.stop()
        self._thread.shutdown()
        self.client.close()
        if kind is None:
            self.result.result()

    def _count(self):
        for batch in self.data:
            ids = batch.columns["n"]
            self.client.push({self.table: (ids, -np.ones((len(ids), 1)))}, batch=batch)
            self.batches.append(ids.tolist())

    def counts(self, size):
        return self.table.pull(np.arange(size)).ravel().tolist()

    def await_counts(self, expected):
        """Waits until every count is at least that. None may be higher."""

        def is_reached():
            assert not self.result.done(), self.result.result()
            return (np.array(self.counts(len(expected))) >= expected).all()

        until(is_reached)
        counts = self.counts(len(expected))
        assert counts == expected, counts


def stream_in(status):
    """The master's word on the only dataset. Until it has one, all figures are None."""
    datasets = (status["activity"] or {}).get("datasets")
    return (
        datasets[0]["stream"]
        if datasets
        else dict.fromkeys(["set_aside", "lag_rows", "lag_seconds", "waiting_files"])
    )
