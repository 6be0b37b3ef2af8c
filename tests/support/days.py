"""Runs that follow each other on one line of checkpoints."""

import contextlib
import sys
import textwrap

import numpy as np
from clusters import PATIENCE

import gradwell as gw


class Days:
    def __init__(self, gradwell):
        self.gradwell = gradwell
        self.directory = gradwell.directory / "checkpoints"
        self.cluster = None

    @contextlib.contextmanager
    def day(self, **options):
        """A cluster in this process, and its client."""
        options = {"servers": 1, "shards": 4, "checkpoint_dir": self.directory, **options}
        with gw.LocalCluster(**options) as self.cluster, self.connect() as client:
            yield client

    def connect(self):
        return gw.connect(self.cluster.address, timeout=PATIENCE)

    def run(self, code, *flags, status=0):
        """Launches code that has `client`. `crash(name)` ends its trainer the first time."""
        start = """
import os, sys, numpy as np, gradwell as gw
from days import count, counts_of

def crash(name, everything=False):
    if not os.path.exists(name):
        open(name, "w").close()
        if everything:
            os.kill(int(open("launcher").read()), 9)
        os._exit(3)

client = gw.connect()
"""
        command = ["run", "--servers=1", "--shards=4", f"--checkpoint-dir={self.directory}", *flags]
        launcher = self.gradwell.start(
            *command, sys.executable, "-c", start + textwrap.dedent(code)
        )
        self.gradwell.write("launcher", str(launcher.pid))
        output, log = launcher.communicate(timeout=self.gradwell.longest_run)
        assert launcher.returncode == status, log
        return output + log

    def write(self, name, numbers):
        """A file whose rows are the numbers."""
        self.gradwell.write(name, [["n", "x"], *([n, 0] for n in numbers)])
        return self.gradwell.directory / name


def count(client, batches, table=None):
    """Pushes a gradient of -1 for the number of each row."""
    table = table or client.table("counts", 1, gw.SGD(lr=1))
    for batch in batches:
        try:
            ids = batch.columns["n"]
        except gw.InvalidArgument:
            ids = batch.indices
        client.push({table: (ids, -np.ones((len(ids), table.dim)))}, batch=batch)
    return table


def counts_of(client, rows, name="counts"):
    return client.get_table(name).pull(np.arange(rows))[:, 0].tolist()


def runs(client, name, **options):
    with client.once(name, **options) as mine:
        return mine
