"""Streams while real processes are killed."""

import os
import random
import signal
import sys
import textwrap
import threading
import time

import numpy as np
import pytest
from clusters import PATIENCE, Cluster, Watched, descendants, free_address, until
from ranks import run_group
from streams import arrive, events

import gradwell as gw

TRAINER = """
import sys, numpy as np, gradwell as gw
client = gw.connect()
table = client.table("counts", 1, gw.SGD(lr=1))
if sys.argv[1] == "logs":
    source, options = "logs", {"follow": True, "settle": 0}
else:
    source, options = gw.Kafka(sys.argv[1], "events"), {"format": "json", "columns": {"n": int}}
# A round of one batch is not averaged.
data = client.dataset("d", source, 16, consistency=sys.argv[2], round_size=1, **options)
for batch in data:
    ids = batch.columns["n"]
    client.push({table: (ids, -np.ones((len(ids), 1)))}, batch=batch)
"""


class Producer(threading.Thread):
    def __init__(self, send):
        super().__init__(daemon=True)
        self.send, self.sent, self.is_done = send, 0, False

    def run(self):
        chance = random.Random(1)
        while not self.is_done:
            numbers = range(self.sent, self.sent + chance.randint(1, 60))
            self.send(numbers)
            self.sent = numbers.stop
            time.sleep(0.05)


def counts_in(address, size):
    try:
        with gw.connect(address, timeout=PATIENCE) as client:
            return client.table("counts", 1, gw.SGD(lr=1)).pull(np.arange(size)).ravel()
    except gw.DataLoss:
        return np.zeros(size)


@pytest.mark.parametrize(
    ("source", "consistency"), [("files", "async"), ("kafka", "async"), ("kafka", "sync")]
)
def test_every_event_counts_once_through_any_death(gradwell, embedded, kafka, source, consistency):
    logs, chance = gradwell.directory / "logs", random.Random(source)
    kafka.create("events", 4)
    producer = Producer(
        (lambda numbers: arrive(logs / f"{chance.random()}.csv", numbers))
        if source == "files"
        else (lambda numbers: kafka.send("events", events(numbers), partition=numbers[0] % 4))
    )
    gradwell.cleanup.callback(lambda: (setattr(producer, "is_done", True), producer.join()))
    producer.start()
    flags = ["--servers=3", "--trainers=2", "--shards=8", "--max-restarts=100"]
    flags += [
        "--checkpoint-dir=checkpoints",
        "--checkpoint-every=2s",
        sys.executable,
        "-c",
        TRAINER,
    ]
    flags += ["logs" if source == "files" else kafka.servers, consistency]

    def await_training():
        """Returns a status from after every event so far was trained."""
        goal = producer.sent + 1
        until(lambda: counts_in(embedded.address, goal).min() >= 1)
        return embedded.until(
            lambda status: status["healthy"] and status["master"] and len(status["trainers"]) >= 2
        )

    def kill(members):
        watched = Watched(gradwell, pids := [each["pid"] for each in members])
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        watched.await_end()
        embedded.until(
            lambda status: (
                not any(
                    f"'pid': {pid},"
                    in str([status[kind] for kind in ("servers", "trainers", "master")])
                    for pid in pids
                )
            )
        )

    launcher = embedded.launch("run", *flags)
    kill(await_training()["trainers"])  # One of them was the last to look at the source.
    kill(await_training()["servers"][:1])
    kill([await_training()["master"]])
    kill(await_training()["servers"])
    assert await_training()["checkpoints"]["generation"] > 0
    everything = Watched(gradwell, descendants(launcher.pid))
    launcher.kill()
    everything.await_end()
    launcher = embedded.launch("run", *flags)
    await_training()
    producer.is_done = True
    producer.join()
    until(lambda: counts_in(embedded.address, producer.sent).min() >= 1)
    gradwell.run("stop", "d", "--cluster", embedded.address)
    assert "set aside" not in launcher.ends()
    gradwell.run("export", "checkpoints", "model")
    counts = gw.load_model(gradwell.directory / "model")["counts"].pull(
        np.arange(producer.sent + 9)
    )
    assert counts.ravel().tolist() == [1] * producer.sent + [0] * 9


PYTORCH = """
import os, random, sys, torch, gradwell as gw, gradwell.torch as gwt
torch.manual_seed(0)
norm = torch.nn.BatchNorm1d(4, track_running_stats=False)
model = torch.nn.Sequential(gwt.Embedding("rows", 4), norm, torch.nn.Linear(4, 1))
client = gw.connect()
optimizer = gwt.Optimizer(client, model, gw.Adam(0.01), gw.Adagrad(0.1))
data = client.dataset("d", "logs", 8, follow=True, settle=0, **OPTIONS)
loader = gwt.DataLoader(data, lambda rows: torch.from_numpy(rows.columns["n"]), WORKERS)
for batch in optimizer.pipeline(loader, lambda batch: {model[0]: batch.data % 50}):
    if POISON in batch.data or random.random() < DEATHS:
        os.kill(os.getpid(), 9)
    optimizer.zero_grad()
    (model(batch.data % 50).flatten() - batch.data % 3).square().mean().backward()
    optimizer.step(batch=batch)
client.save("model")
"""


def train(gradwell, options, trainers, workers=0, poison=-1, deaths=0):
    """Until nothing is left. Returns the model, and the last status."""
    cluster = Cluster(gradwell, f"gradwell://{free_address()}")
    code = f"OPTIONS, WORKERS, POISON, DEATHS = {options, workers, poison, deaths}{PYTORCH}"
    launcher = cluster.launch(
        "run", f"--trainers={trainers}", "--shards=4", sys.executable, "-c", code
    )

    def is_idle(status):
        assert launcher.process.poll() is None, launcher.log
        datasets = (status["activity"] or {}).get("datasets")
        return (
            datasets
            and datasets[0]["done"]
            > 0
            == datasets[0]["stream"]["lag_rows"]
            == datasets[0]["stream"]["waiting_files"]
        )

    status = cluster.until(is_idle)
    gradwell.run("stop", "d", "--cluster", cluster.address)
    launcher.ends()
    model = gw.load_model(gradwell.directory / "model")
    return {
        name: np.array(getattr(each, "values", each)).tobytes() for name, each in model.items()
    }, status


def test_under_sync_the_same_segments_give_the_same_bits(gradwell):
    for first in range(0, 600, 100):
        arrive(gradwell.directory / "logs" / f"{first}.csv", range(first, first + 100))
    options = {"consistency": "sync", "round_size": 3}
    assert train(gradwell, options, trainers=1)[0] == train(gradwell, options, 2, deaths=0.02)[0]


def test_a_row_that_kills_a_pipeline_is_set_aside_within_the_limit_of_restarts(gradwell):
    arrive(gradwell.directory / "logs" / "a.csv", range(64))
    _, status = train(gradwell, {"shuffle": False}, trainers=1, workers=1, poison=21)
    (account,) = status["activity"]["datasets"][0]["stream"]["last_set_aside"]
    assert account.startswith("logs/a.csv line 23 failed 3 times")


def test_a_process_group_follows_a_stream(gradwell, cluster):
    arrive(gradwell.directory / "logs" / "a.csv", range(20))
    code = """
        import streams, pathlib, threading
        model = Counter()
        optimizer = gwt.Optimizer(client, model, ADD, ADD, process_group=group)
        data = client.dataset("d", "logs", 8, follow=True, settle=0)
        if rank == 0:
            threading.Timer(2, streams.arrive, (pathlib.Path("logs/b.csv"), range(20, 23))).start()
        transform = lambda rows: torch.from_numpy(rows.columns["n"])
        for step, batch in enumerate(gwt.DataLoader(data, transform, process_group=group)):
            optimizer.zero_grad()
            model(batch.data).backward()
            optimizer.step(batch=batch)
            if step == 3:
                data.stop()
    """
    run_group(gradwell, cluster.address, textwrap.dedent(code))
    assert counts_in(cluster.address, 24).tolist() == [1] * 23 + [0]
