"""`gradwell train` across checkpoints, saved models and releases."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def model_bytes(gradwell, name="model.safetensors"):
    return (gradwell.directory / name).read_bytes()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_the_same_line_carries_on_to_the_same_model(gradwell, embedded, shop, number):
    line = [gradwell.write("shop.csv", shop), "--model=fm", "--passes=400", "--shards=4"]
    rows = gradwell.train(*line, "--servers=1", "--out=straight")["rows"]
    line += ["--checkpoint-dir=saved", "--checkpoint-every=200ms"]
    run = embedded.launch("train", *line, "--servers=1")
    embedded.until(lambda status: status["datasets"] and status["datasets"][0]["pass"] > 0)
    (trainer,) = embedded.pids("trainers")
    os.kill(trainer, signal.SIGSTOP)  # So that the run cannot end first.
    gradwell.run("checkpoint", "--cluster", embedded.address)
    run.send(number)
    run.ends(-number if number == signal.SIGKILL else 128 + number)

    again = gradwell.run("train", *line, "--servers=3")
    assert "resuming from" in again.stderr
    assert f"trained on {400 * rows:,} rows" not in again.stdout
    assert model_bytes(gradwell) == model_bytes(gradwell, "straight")

    assert "trained on 0 rows" in gradwell.run("train", *line, "--out=once more").stdout
    gradwell.run("export", "saved", "exported")
    for name in ["once more", "exported"]:
        assert model_bytes(gradwell, name) == model_bytes(gradwell)
    assert "another --checkpoint-dir" in gradwell.refuse("train", *line, "--seed=1")


def test_the_next_day_trains_the_new_files_and_gives_the_same_model_through_a_crash(
    gradwell, embedded, shop
):
    def days(*names):
        return [*names, "--consistency=sync", "--shards=4", "--servers=1"]

    gradwell.write("1.csv", shop)
    gradwell.train(*days("1.csv"), "--checkpoint-dir=straight")
    shutil.copytree(gradwell.directory / "straight", gradwell.directory / "crashed")
    before = np.double(gradwell.predict("1.csv")).mean()
    # It has one class, so it can only be trained with the first day's.
    buyers = [row for row in shop if row[3] != "no"]
    line = days("1.csv", gradwell.write("2.csv", buyers), "--passes=1000")
    assert gradwell.train(*line, "--checkpoint-dir=straight")["rows"] == len(buyers) - 1
    assert np.double(gradwell.predict("1.csv")).mean() > before + 0.1

    line += ["--checkpoint-dir=crashed", "--out=again"]
    run = embedded.launch("train", *line)
    embedded.until(lambda status: status["trainers"])
    (trainer,) = embedded.pids("trainers")
    os.kill(trainer, signal.SIGSTOP)  # So that the run cannot end first.
    gradwell.run("checkpoint", "--cluster", embedded.address)
    run.send(signal.SIGKILL)
    run.ends(-signal.SIGKILL)
    gradwell.train(*line)
    assert model_bytes(gradwell, "again") == model_bytes(gradwell)

    assert "trained on 0 rows" in gradwell.run("train", *line).stdout
    gradwell.write("2.csv", shop)
    assert "2.csv has changed" in gradwell.refuse("train", *line)


def test_init_goes_on_from_a_model_with_its_own_columns_and_scales(gradwell, shop):
    gradwell.train(gradwell.write("monday.csv", shop), "--model=fm", "--out=monday")
    before = gradwell.run("predict", "monday", "monday.csv").stdout.split()
    # One class, other scales and another order of columns, which alone could not be trained on.
    buyers = [row[::-1] for row in shop if row[3] != "no"]
    gradwell.write("tuesday.csv", buyers)
    gradwell.train("tuesday.csv", "--init=monday", "--lr=1e-9", "--passes=1", "--seed=5")
    assert np.allclose(np.double(gradwell.predict("monday.csv")), np.double(before), atol=1e-5)
    gradwell.train("tuesday.csv", "--init=monday", "--label=bought", "--model=fm")
    assert np.double(gradwell.predict("monday.csv")).mean() > np.double(before).mean() + 0.1

    for flag in ["--model=linear", "--rank=3", "--label=age", "--task=regress", "--positive=no"]:
        assert flag.split("=")[0] in gradwell.refuse("train", "tuesday.csv", "--init=monday", flag)
    gradwell.write("narrow.csv", [row[1:] for row in shop])
    assert '"age"' in gradwell.refuse("train", "narrow.csv", "--init=monday")
    assert "safetensors" in gradwell.refuse("train", "monday.csv", "--init=monday.csv")


def test_a_model_is_verified_unless_it_was_saved_without_a_checksum(gradwell, shop):
    gradwell.train(gradwell.write("shop.csv", shop), "--passes=1")
    path = gradwell.directory / "model.safetensors"
    assert "verified" in gradwell.run("inspect", path).stdout
    with safe_open(path, "numpy") as model:
        metadata = model.metadata()
    arrays = {name: array.copy() for name, array in load_file(path).items()}
    arrays["bias"] += 1
    save_file(arrays, path, metadata)
    assert "checksum" in gradwell.refuse("inspect", path)
    assert "checksum" in gradwell.refuse("predict", path, "shop.csv")
    del metadata["gradwell.checksum"]
    save_file(arrays, path, metadata)
    assert "no checksum" in gradwell.run("inspect", path).stdout


@pytest.mark.parametrize(("version", "name"), [(1, "optimizers"), (2, "model")])
def test_inspect_names_the_version_that_a_model_was_saved_in(gradwell, version, name):
    listing = gradwell.run("inspect", FIXTURES / f"v{version}/{name}.safetensors").stdout
    assert f"a Gradwell model, format version {version}, verified" in listing


def test_version_1_opens_whole(gradwell):
    shutil.copytree(FIXTURES / "v1/train", gradwell.directory, dirs_exist_ok=True)
    recorded = np.loadtxt(gradwell.directory / "predictions.txt")
    assert np.allclose(np.double(gradwell.predict("shop.csv")), recorded, atol=1e-6)
    stored = load_file(gradwell.directory / "model.safetensors")

    assert "verified" in gradwell.run("inspect", "checkpoints").stdout
    line = ["shop.csv", "--model=fm", "--rank=2", "--passes=2000", "--checkpoint-dir=checkpoints"]
    assert "resuming from" in gradwell.run("train", *line).stderr
    resumed = load_file(gradwell.directory / "model.safetensors")
    assert resumed.keys() == stored.keys()
    for name, array in stored.items():
        assert np.allclose(resumed[name], array, atol=1e-4), name

    # Its schedule has run out, so only a new one moves the weights.
    rows = (gradwell.directory / "shop.csv").read_text().splitlines()
    (gradwell.directory / "next.csv").write_text("\n".join(rows[:11]) + "\n")
    assert gradwell.train("next.csv", *line)["rows"] == 10
    assert abs(load_file(gradwell.directory / "model.safetensors")["bias"] - stored["bias"]) > 1e-3
