"""A trainer for the tests of what is shown. It has work for some minutes.

Its table, its dataset and one of its values are named by its argument. It logs `loss` as the
number in the file "loss", or 0.25. While a file "hold-PID" is there, that process keeps its batch.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

import gradwell as gw

name = sys.argv[1]
client = gw.connect()
table = client.table(name, 4, gw.SGD(lr=1))
bias = client.tensor("bias", np.zeros(8, "float32"), gw.SGD(lr=1))
for batch in client.dataset(name, 2_000_000, batch_size=100, batches_per_task=10):
    while Path(f"hold-{os.getpid()}").exists():
        time.sleep(0.02)
    time.sleep(0.02)
    table.pull(batch.indices)
    client.push({table: (batch.indices, np.ones((100, 4))), bias: np.ones(8)}, batch=batch)
    loss = float(Path("loss").read_text() or 0.25) if Path("loss").exists() else 0.25
    client.log({name: 7}, loss=loss)
