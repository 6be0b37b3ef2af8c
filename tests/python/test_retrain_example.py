"""The week of docs/retraining.md, run as it stands there and again through failures."""

import contextlib
import os
import re
import signal
import sys
from pathlib import Path

from clusters import Cluster, Logged, descendants, free_address, until

import gradwell as gw

ROOT = Path(__file__).parents[2]
# Runs the example, whose trainers then take no more steps between them than a file allows.
GATED = """
import os, runpy, sys, time
import gradwell.torch as gwt

def gated(self, batch, step=gwt.Optimizer.step):
    while os.path.getsize("steps") >= os.path.getsize("allowed"):
        time.sleep(0.01)
    step(self, batch=batch)
    with open("steps", "a") as steps:
        steps.write(".")

gwt.Optimizer.step = gated
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def commands_of_the_page():
    page = (ROOT / "docs/retraining.md").read_text()
    return re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S)[0]


def calm_week(gradwell):
    """The model, and all that was printed."""
    directories = [Path(gradwell.executable).parent, Path(sys.executable).parent]
    path = os.pathsep.join([*map(str, directories), os.environ["PATH"]])
    (gradwell.directory / "calm").mkdir()
    (gradwell.directory / "calm/examples").symlink_to(ROOT / "examples")
    script = "cd calm\n" + commands_of_the_page()
    log = Logged(gradwell, "bash", "-euc", script, env=os.environ | {"PATH": path}).ends()
    return gradwell.directory / "calm/clicks.safetensors", log


def stormy_day(gradwell, day, *first_flags, flipped=False):
    def launch(*flags):
        cluster = Cluster(gradwell, f"gradwell://{free_address()}")
        command = [sys.executable, "-c", GATED, ROOT / "examples/retrain.py", "logs", day]
        flags = ["--servers=3", "--checkpoint-dir=checkpoints", *flags]
        return cluster, cluster.launch("run", *flags, "--", *command)

    def allow(steps):
        gradwell.write("allowed", "." * steps)
        until(lambda: run.process.poll() is not None or counted.stat().st_size >= steps)

    logs = [ROOT / "examples/click_logs.py", "logs", day, *["--flipped"] * flipped]
    Logged(gradwell, sys.executable, *logs).ends()
    counted = gradwell.directory / gradwell.write("steps", "")
    gradwell.write("allowed", "")
    cluster, run = launch("--trainers=2", *first_flags)
    allow(10 + day)
    os.kill(cluster.pids("trainers")[0], signal.SIGKILL)
    allow(40 + day)
    os.kill(cluster.pids("servers")[0], signal.SIGKILL)
    allow(70 + day)
    gradwell.run("checkpoint", "--cluster", cluster.address)
    allow(100 + day)
    everyone = [run.pid, *descendants(run.pid)]
    for pid in everyone:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    run.kill()
    gradwell.write("allowed", "." * 10_000)
    launch()[1].ends()


def test_the_week_gives_the_same_model_whatever_dies_on_each_day(gradwell):
    model, log = calm_week(gradwell)
    losses = [float(each) for each in re.findall(r"validation loss ([\d.]+)", log)]
    assert len(losses) == 8
    assert losses[7] < losses[4] < losses[0] < 0.69
    assert losses[5] > losses[4] > losses[6] - 0.02
    assert 0 < int(re.search(r"stopping after pass (\d+)", log)[1]) < 19
    saved = gw.load_model(model)
    assert ("city" in saved, "hour" in saved, len(saved["top.0.bias"])) == (True, False, 32)

    for day in range(1, 7):
        stormy_day(gradwell, day, flipped=day == 6)
    gradwell.run("checkpoint", "--checkpoint-dir=checkpoints", "--delete=day-6")
    stormy_day(gradwell, 6, "--restore=checkpoints/day-5")
    stormy_day(gradwell, 7)
    assert (gradwell.directory / "clicks.safetensors").read_bytes() == model.read_bytes()
