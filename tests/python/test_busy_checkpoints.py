import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from clusters import PATIENCE

import gradwell as gw


def test_checkpoints_finish_and_restore_while_tables_are_created_without_pause(tmp_path):
    stop = threading.Event()

    def create(client):
        for number in itertools.takewhile(lambda _: not stop.is_set(), range(5000)):
            client.tensor(f"w{number}", np.full(3, number, "f4"), optimizer=gw.SGD(lr=1.0))

    with gw.LocalCluster(servers=2, checkpoint_dir=tmp_path / "a") as cluster:
        client = gw.connect(cluster.address, timeout=PATIENCE)
        table = client.table("big", 64, gw.Adagrad())
        with ThreadPoolExecutor(1) as pool:
            creating = pool.submit(create, gw.connect(cluster.address, timeout=PATIENCE))
            try:
                for _ in range(3):
                    table.push(np.arange(50_000), np.ones((50_000, 64), "f4"))
                    path = client.checkpoint()
                assert not creating.done(), "the checkpoints had to wait for the last creation"
            finally:
                stop.set()
            creating.result()

    with gw.LocalCluster(servers=2, restore=path) as cluster:
        client = gw.connect(cluster.address, timeout=PATIENCE)
        # Each is there whole, or can be created: none is left on only some shards.
        found = [
            client.tensor(f"w{number}", np.full(3, -1, "f4"), optimizer=gw.SGD(lr=1.0)).pull()[0]
            for number in range(300)
        ]
        restored = [value for value in found if value >= 0]
        assert found[: len(restored)] == list(range(len(restored))) != []
