import os
import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import torch
from clusters import Logged, tasks_done
from safetensors.torch import load_file

import gradwell as gw

EXAMPLES = Path(__file__).parents[2] / "examples"
FASHION = Path("/usr/share/datasets/fashion-mnist")


def run(gradwell, name, *arguments):
    """The figures that it prints."""
    command = ["run", "--trainers=2", "--max-restarts=0", "--", sys.executable, EXAMPLES / name]
    output = gradwell.run(*command, *arguments).stdout
    return [float(each) for each in re.findall(r"validation \w+ ([\d.]+)", output)]


def run_through_deaths(embedded, script, server_after, trainer_after):
    """Kills a server and then a trainer, each once that many tasks are done. Returns the log."""
    launcher = embedded.launch("run", "--servers=2", "--trainers=2", "--", sys.executable, script)
    for kind, tasks in [("servers", server_after), ("trainers", trainer_after)]:
        status = embedded.until(lambda s, tasks=tasks: s["healthy"] and tasks_done(s) > tasks)
        os.kill(status[kind][0]["pid"], signal.SIGKILL)
    log = launcher.ends()
    assert re.findall(r"(server|trainer) \S+ was killed", log) == ["server", "trainer"]
    return log


@pytest.mark.skipif(not FASHION.exists(), reason="Debian's dataset-fashion-mnist is not installed")
def test_the_mlp_trains_while_a_server_and_a_trainer_are_killed(gradwell, embedded):
    script = EXAMPLES / "fashion_mlp.py"
    log = run_through_deaths(embedded, script, server_after=30, trainer_after=90)
    (reported,) = map(float, re.findall(r"test accuracy ([\d.]+)", log))
    assert reported >= 0.87

    example = runpy.run_path(script)
    model = example["make_model"]().eval()
    model.load_state_dict(load_file(gradwell.directory / "mlp.safetensors"))
    assert model[1].num_batches_tracked > 100
    assert (model[1].running_var != 1).all()
    images, labels = example["load"](FASHION / "t10k-images-idx3-ubyte.gz")
    with torch.no_grad():
        accuracy = (model(images / 255).argmax(1) == labels).float().mean()
    assert accuracy == pytest.approx(reported, abs=3e-4)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_deepfm_learns_what_only_pairs_explain(gradwell, kind):
    random = np.random.default_rng(1)
    tastes = random.normal(size=(2, 50, 2))
    for name, rows in [("train", 20_000), ("valid", 4000)]:
        user, item = random.integers(50, size=(2, rows))
        clicks = 3 * (tastes[0, user] * tastes[1, item]).sum(1) + random.logistic(size=rows) > 0
        price = pa.array(random.exponential(100, rows), mask=random.random(rows) < 0.1)
        table = pa.table(
            {
                "user": user,
                "item": [f"i{each}" for each in item],
                "price": price,
                "label": 1 * clicks,
            }
        )
        path = gradwell.directory / f"{name}.{kind}"
        pyarrow.csv.write_csv(table, path) if kind == "csv" else pq.write_table(table, path, 2048)
    areas = run(gradwell, "deepfm.py", f"train.{kind}", f"valid.{kind}", "--numeric", "price")
    assert len(areas) == 3
    assert max(areas) > 0.88


def test_matrix_factorization_learns_what_biases_cannot(gradwell):
    random = np.random.default_rng(1)
    tastes = random.normal(size=(2, 100, 2))
    for name, rows in [("train", 20_000), ("valid", 2000)]:
        user, item = random.integers(100, size=(2, rows))
        ratings = 5 + (tastes[0, user] * tastes[1, item]).sum(1)
        gradwell.write(f"{name}.csv", zip(user, item, ratings, strict=True))
    (error,) = run(gradwell, "matrix_factorization.py", "train.csv", "valid.csv")
    assert error < ratings.std() / 4


def test_matrix_factorization_on_movietweetings(gradwell, public_data):
    lines = (public_data / "movietweetings-100k/ratings.dat").read_text().splitlines(keepends=True)
    gradwell.write("valid.dat", "".join(lines[4::5]))
    del lines[4::5]
    (error,) = run(
        gradwell,
        "matrix_factorization.py",
        gradwell.write("train.dat", "".join(lines)),
        "valid.dat",
    )
    assert error < 1.6


def test_two_towers_stop_at_their_best_recall(gradwell):
    random = np.random.default_rng(1)
    for name, rows in [("train", 10_000), ("valid", 2000)]:
        user = random.integers(300, size=rows)
        item = 10 * (user % 20) + random.integers(10, size=rows)
        gradwell.write(f"{name}.csv", zip(user, item, strict=True))
    recalls = run(gradwell, "two_tower.py", "train.csv", "valid.csv", "--items=200")
    assert len(recalls) < 20
    assert max(recalls) > 0.95
    assert set(gw.load_model(gradwell.directory / "towers.safetensors")) > {"users", "items"}


@pytest.fixture
def logs(gradwell):
    for day in "123":
        command = [sys.executable, EXAMPLES / "click_logs.py", "logs", day]
        subprocess.run(command, cwd=gradwell.directory, check=True)
    return "logs"


def test_the_lightning_example(gradwell, logs):
    areas = run(gradwell, "lightning_clicks.py", logs)
    assert len(areas) == 4
    assert max(areas) > 0.77


def test_the_torchrun_example_goes_on_when_a_rank_is_killed(embedded, logs, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--standalone", "--local-addr=127.0.0.1"]
    launcher = embedded.launch("run", "--", *torchrun, EXAMPLES / "torchrun_clicks.py", logs)
    os.kill(embedded.until(lambda status: status["trainers"])["trainers"][0]["pid"], signal.SIGKILL)
    log = launcher.ends()
    assert log.count("starting it again") == 1
    assert float(re.findall(r"pass 3: validation AUC ([\d.]+)", log)[0]) > 0.77


def test_the_streamed_example_learns_from_kafka(gradwell, embedded, kafka):
    kafka.create("clicks", 2)
    source = ["clicks", "--kafka", kafka.servers]
    Logged(gradwell, sys.executable, EXAMPLES / "click_events.py", *source, "--rate=20000")
    launcher = embedded.launch("run", sys.executable, EXAMPLES / "streamed_clicks.py", *source)
    embedded.until(
        lambda s: s["activity"] and any(v["value"] < 0.55 for v in s["activity"]["values"])
    )
    gradwell.run("stop", "clicks", "--cluster", embedded.address)
    launcher.ends()
    assert len(gw.load_model(gradwell.directory / "clicks.safetensors")["user"].ids) == 300
