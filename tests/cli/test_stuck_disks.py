"""A process's calls to the checkpoint directory never return."""

import os
import signal
from pathlib import Path

import pytest
from test_replication import EXACT, JOB


@pytest.fixture
def cluster(gradwell, embedded, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(Path(gradwell.executable).with_name("libstuck_disk.so")))
    monkeypatch.setenv("ASAN_OPTIONS", os.getenv("ASAN_OPTIONS", "") + ":verify_asan_link_order=0")
    return embedded


def train(cluster, *flags):
    """Returns the run, and its status once it has a checkpoint."""
    checkpoints = ["--checkpoint-dir=checkpoints", "--checkpoint-every=0.5s"]
    run = cluster.launch("run", *checkpoints, *flags, "--", cluster.counter, *JOB)
    cluster.await_batches(10)
    return run, cluster.until(lambda status: status["healthy"] and status["checkpoints"]["latest"])


def stick(cluster, call, process):
    return cluster.gradwell.directory / cluster.gradwell.write(f"stuck-{call}-{process['pid']}", "")


def await_rewind(cluster):
    cluster.until(lambda now: now["checkpoints"]["generation"] > 0 and not now["shards"]["lost"])


def reasons(status):
    return "\n".join(status["verdict"]["reasons"])


def test_a_server_is_named_and_other_copies_write_its_shards(cluster):
    run, status = train(cluster, "--servers=2")
    server = status["servers"][0]
    stick(cluster, "fsync", server)
    assert server["address"] in run.says("the checkpoint failed")
    cluster.until(lambda now: f"does not answer the server at {server['address']}" in reasons(now))
    cluster.hurry()
    assert EXACT in run.ends()


def test_a_lone_master_is_named_and_still_rewinds(cluster):
    run, status = train(cluster, "--servers=2", "--replicas=1")
    flag = stick(cluster, "fsync", status["master"])
    cluster.until(lambda now: f"the master at {status['master']['address']}" in reasons(now))
    os.kill(status["servers"][0]["pid"], signal.SIGKILL)
    await_rewind(cluster)
    cluster.await_batches(10)
    flag.unlink()
    cluster.hurry()
    assert EXACT in run.ends()


def test_a_standby_takes_over_from_such_a_master(cluster):
    run, status = train(cluster, "--servers=2", "--masters=2")
    stick(cluster, "fsync", status["master"])
    cluster.until(lambda now: now["master"] and now["master"]["pid"] != status["master"]["pid"])
    cluster.hurry()
    assert EXACT in run.ends()


def test_a_rewind_goes_on_without_a_server_that_cannot_read(cluster):
    run, status = train(cluster, "--servers=2", "--replicas=1")
    flag = stick(cluster, "pread", status["servers"][1])
    os.kill(status["servers"][0]["pid"], signal.SIGKILL)
    await_rewind(cluster)
    cluster.await_batches(10)
    flag.unlink()
    cluster.hurry()
    assert EXACT in run.ends()
