"""Output that is read slowly, or not at all, holds up nothing but the trainer that writes it."""

import contextlib
import os
import signal
import subprocess
import time

import pytest
from clusters import PATIENCE, Cluster, peak_bytes, until

LINES = 300_000
CHATTER = f"seq -f '%0100.0f' {LINES}"  # Far more than a launcher keeps.


def fill(descriptor):
    os.set_blocking(descriptor, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(descriptor, b"\n" * 4096)
    os.set_blocking(descriptor, True)


@pytest.fixture
def full_pipe(gradwell):
    """The options that give a process a full pipe for both of its streams."""
    reader, writer = os.pipe()
    gradwell.cleanup.callback(os.close, reader)
    gradwell.cleanup.callback(os.close, writer)
    fill(writer)
    return {"stdout": writer, "stderr": writer}


def launch(cluster, command, *arguments, **options):
    listen = cluster.address.removeprefix("gradwell://")
    return cluster.gradwell.start(command, "--listen", listen, "--lease=2", *arguments, **options)


def replace_a_server(cluster):
    victim = cluster.until(lambda status: status["healthy"])["servers"][0]["pid"]
    os.kill(victim, signal.SIGKILL)
    cluster.until(lambda s: s["healthy"] and victim not in [each["pid"] for each in s["servers"]])


@pytest.mark.parametrize("command", ["run", "train"])
def test_a_launcher_still_restarts_and_stops(gradwell, embedded, full_pipe, shop, command):
    arguments = {
        "run": ["--", "sh", "-c", "yes out & yes error >&2"],
        "train": [gradwell.write("shop.csv", shop), "--passes=1000000"],
    }
    run = launch(embedded, command, *arguments[command], **full_pipe)
    replace_a_server(embedded)
    run.terminate()
    assert run.wait(PATIENCE) == 143


def test_a_launcher_that_fails_still_exits(embedded, full_pipe):
    assert launch(embedded, "run", "--max-restarts=0", "false", **full_pipe).wait(PATIENCE) == 1


def test_a_slow_reader_gets_every_line(embedded):
    run = launch(embedded, "run", "sh", "-c", CHATTER)
    for number in range(1, LINES + 1):
        assert run.stdout.readline() == f"[trainer 0] {number:0100}\n"
        if number % 1000 == 0:
            time.sleep(0.01)
    assert run.wait(PATIENCE) == 0


def test_training_outlasts_a_stalled_reader_who_is_told_what_it_missed(gradwell, embedded):
    script = (
        f"touch begun; until [ -e go ]; do sleep 0.1; done; for i in 1 2 3 4; do {CHATTER}; done"
    )
    run = launch(embedded, "run", "sh", "-c", f"{script}; touch done")
    until((gradwell.directory / "begun").exists)
    before = peak_bytes(run.pid)
    gradwell.write("go", "")
    until((gradwell.directory / "done").exists)
    if not gradwell.is_sanitized:
        assert peak_bytes(run.pid) - before < 20e6
    lines = run.communicate(timeout=PATIENCE)[0].splitlines()
    [notice] = [line for line in lines if "dropped" in line]
    dropped = int(notice.split("dropped ")[1].split()[0].replace(",", ""))
    assert (len(lines) - 1 + dropped, run.returncode) == (4 * LINES, 0)


def test_a_reader_that_leaves_does_not_end_the_run(embedded):
    run = launch(embedded, "run", "sh", "-c", f"{CHATTER}; exec {embedded.counter} >&2")
    run.stdout.close()
    assert "counts from 1 to 1" in run.stderr.read()
    assert run.wait(PATIENCE) == 0


def test_daemons_serve_with_a_full_log_pipe(gradwell, on_etcd, full_pipe):
    flags = ["--cluster", on_etcd.address, "--lease=2", "--log-level=debug"]
    commands = [["master", "--servers=2"], ["server"], ["server"], ["server"]]
    daemons = [gradwell.start(*command, *flags, **full_pipe) for command in commands]
    replace_a_server(on_etcd)
    assert "counts from 1 to 1" in on_etcd.trainer().ends()
    daemons[0].terminate()
    assert daemons[0].wait(PATIENCE) == 143


@pytest.mark.parametrize("blocks_in", ["open", "write"])
def test_an_agent_supervises_a_job_whose_log_is_stuck(
    gradwell, token, on_etcd, full_pipe, blocks_in
):
    flags = ["agent", "--cluster", on_etcd.address, "--lease=2"]
    agents = [gradwell.start(*flags, **full_pipe)]
    on_etcd.job("submit", "--id=a", "--hosts=2", "--no-wait", "yes").ends()
    job = Cluster(gradwell, on_etcd.job_status("a")["cluster"])
    [home] = gradwell.directory.glob("state/gradwell/*")
    log = home / "jobs" / job.address.split("/")[-1] / "log"
    log.parent.mkdir()
    os.mkfifo(log)
    if blocks_in == "write":
        gradwell.cleanup.callback(os.close, pipe := os.open(log, os.O_RDWR))
        fill(pipe)
    agents.append(gradwell.start(*flags, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    for pid in [each["pid"] for each in job.until(lambda status: status["healthy"])["servers"]]:
        os.kill(pid, signal.SIGKILL)
        job.until(lambda s, pid=pid: s["healthy"] and pid not in [e["pid"] for e in s["servers"]])
    assert "STOPPED" in on_etcd.job("stop", "a").ends()
    for agent in agents:
        agent.terminate()
        assert agent.wait(PATIENCE) == 143
