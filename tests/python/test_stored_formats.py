"""What was stored in format 2 opens whole. The tests of format 1 are with those of checkpoints."""

import shutil
from pathlib import Path

import numpy as np

import gradwell as gw

FIXTURE = Path(__file__).parents[1] / "fixtures/v2"


def train(client, steps):
    """The fixture has the first three steps, so this must stay as it is."""
    table = client.table("uniform", 3, gw.RowwiseAdagrad(lr=0.1), gw.Uniform(-1, 2, seed=5))
    for step in steps:
        table.push([step, step + 1], [[1, 2, 3], [step, 0, -1]])
    return table.pull(np.arange(10))


def test_version_2_opens_whole_and_trains_on(client, tmp_path):
    recorded = np.loadtxt(FIXTURE / "rows.txt", np.float32)
    assert (train(client, range(3)) == recorded).all()
    saved = gw.load_model(FIXTURE / "model.safetensors")
    assert (saved["uniform"].pull(np.arange(10)) == recorded).all()

    shutil.copytree(FIXTURE / "checkpoints", tmp_path / "checkpoints")
    with gw.LocalCluster(restore=tmp_path / "checkpoints") as restored:
        resumed = train(gw.connect(restored.address), range(3, 6))
    assert (resumed == train(client, range(3, 6))).all()
