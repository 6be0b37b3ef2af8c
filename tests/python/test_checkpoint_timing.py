import itertools
import sys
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


def test_a_runs_last_checkpoint_has_what_was_pushed_after_its_dataset(gradwell):
    code = """if True:
        import numpy as np, gradwell as gw
        client = gw.connect()
        count = client.tensor("count", np.zeros(1, "i8"))
        for batch in client.dataset("rows", 10, batch_size=1):
            client.push({count: np.ones(1, "i8")}, batch=batch)
        count.push(np.array([100]))
    """
    gradwell.run("run", "--checkpoint-dir=saved", "--", sys.executable, "-c", code)
    with gw.LocalCluster(restore=gradwell.directory / "saved") as cluster:
        assert gw.connect(cluster.address).get_tensor("count").pull() == 110
