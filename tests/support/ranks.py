"""Groups of real processes that talk through Gloo, for the tests of `process_group=`."""

import itertools
import os
import sys
import textwrap

from clusters import Logged

_stores = itertools.count()

START = """
import os, sys, numpy as np, pytest, torch, torch.distributed as dist
import gradwell as gw, gradwell.torch as gwt
from torch import nn

rank, size, store, backend = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4]
if backend == "nccl":
    torch.cuda.set_device(rank)
dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=size)
group = dist.group.WORLD
client = gw.connect(timeout=120)
ADD = gw.SGD(lr=1)

class Counter(nn.Module):
    "Each row counts itself in the table, and in `total`."

    def __init__(self):
        super().__init__()
        self.counts = gwt.Embedding("counts", 1, init=gw.Zeros())
        self.total = nn.Parameter(torch.zeros(()))

    def forward(self, ids):
        return -size * (self.counts(ids).sum() + self.total * len(ids))

def indices_of(rows):
    return torch.from_numpy(rows.indices)
"""
END = """
dist.barrier()
dist.destroy_process_group()
"""


def start_group(gradwell, address, code, size=2, backend="gloo"):
    environment = os.environ | {
        "GRADWELL_CLUSTER": address,
        "GRADWELL_RUN": "test",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }
    command = [sys.executable, "-u", "-c", START + textwrap.dedent(code) + END]
    store = gradwell.directory / f"store-{next(_stores)}"
    return [
        Logged(gradwell, *command, rank, size, store, backend, env=environment)
        for rank in range(size)
    ]


def run_group(gradwell, address, code, **options):
    """Returns each rank's log."""
    ranks = start_group(gradwell, address, code, **options)
    statuses = [each.process.wait() for each in ranks]
    logs = [each.log for each in ranks]
    assert statuses == [0] * len(ranks), "\n".join(logs)
    return logs
