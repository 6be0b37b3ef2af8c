"""A run whose last checkpoint fails, or does not come, says so with its status."""

import signal

import pytest
from clusters import Cluster, paused, until
from test_agents import in_home
from test_replication import EXACT, JOB

FAILURE = "gradwell: stopping without a last checkpoint"


def spoil_directory(cluster):
    """Puts a file in its place, after the checkpoint at the dataset's start."""
    cluster.until(lambda status: (status["checkpoints"] or {}).get("latest"))
    saved = cluster.gradwell.directory / "saved"
    saved.rename(saved.with_name("aside"))
    saved.touch()


@pytest.mark.parametrize("command", ["run", "train"])
def test_one_that_fails_after_a_signal(gradwell, embedded, shop, command):
    arguments = {
        "run": [embedded.counter, *JOB],
        "train": [gradwell.write("shop.csv", shop), "--passes=1000000"],
    }
    run = embedded.launch(command, "--checkpoint-dir=saved", *arguments[command])
    spoil_directory(embedded)
    run.send(signal.SIGTERM)
    assert f"{FAILURE}: the checkpoint failed" in run.ends(1)


@pytest.mark.parametrize("end", ["signal", "success"])
def test_one_that_does_not_come(gradwell, embedded, end):
    script = f"{embedded.counter} {' '.join(JOB)} & until [ -e go ]; do sleep 0.05; done"
    flags = ["--checkpoint-dir=saved", "--last-checkpoint-timeout=1"]
    run = embedded.launch("run", *flags, "sh", "-c", script)
    embedded.await_batches(10)
    with paused(embedded.status()["master"]["pid"]):
        run.send(signal.SIGTERM) if end == "signal" else gradwell.write("go", "")
        assert f"{FAILURE}: timed out after 1 s" in run.ends(1)


def test_one_that_keeps_failing_at_the_end_of_a_dataset(embedded):
    flags = ["--checkpoint-dir=saved", "--last-checkpoint-timeout=3"]
    run = embedded.launch("run", *flags, embedded.counter, *JOB)
    spoil_directory(embedded)
    embedded.hurry()
    assert f'{FAILURE}: dataset "numbers" has waited 3 s' in run.ends(1)


def test_there_is_time_to_mend_the_disk(gradwell, embedded):
    run = embedded.launch("run", "--checkpoint-dir=saved", embedded.counter, *JOB)
    spoil_directory(embedded)
    embedded.hurry()
    run.says("the run fails in 600 s unless")
    (gradwell.directory / "saved").unlink()
    (gradwell.directory / "aside").rename(gradwell.directory / "saved")
    assert EXACT in run.ends()


@pytest.mark.parametrize("stopped", ["job", "agent"])
def test_a_jobs(gradwell, token, on_etcd, stopped):
    agent = on_etcd.agent()
    flags = ["--id=a", "--checkpoint-dir=saved", f"--env=HOME={gradwell.directory}"]
    job = on_etcd.job("submit", *flags, *in_home(on_etcd), *JOB)
    until(on_etcd.batches)
    spoil_directory(Cluster(gradwell, on_etcd.job_status("a")["cluster"]))
    if stopped == "job":
        on_etcd.job("stop", "a").ends()
        assert "the checkpoint failed" in job.ends(1).splitlines()[-1]
    else:
        agent.send(signal.SIGTERM)
        assert f"{FAILURE} of job a" in agent.ends(1)
