"""Counting jobs under faults: a lost or doubled batch shows as a wrong count."""

import os
import random
import signal
import time

import pytest
from clusters import LEASE, Cluster, free_address, paused, tasks_done, until


def stopped_pid(process):
    return int(process.says("stopping").split()[-1])


@pytest.mark.parametrize(
    ("store", "style"),
    [("etcd", "prefetch=2"), ("embedded", "barrier=1")],
    ids=["etcd", "embedded"],
)
def test_three_passes_through_every_fault(request, store, style):
    cluster = request.getfixturevalue("on_etcd" if store == "etcd" else "embedded")
    flags = ["--servers=3", "--masters=2", "--trainers=4", "--task-timeout=5", "--max-restarts=99"]
    job = [cluster.counter, "rows=40000", "passes=3", "batch=20", "pace=40", style]
    run = cluster.launch("run", *flags, "--", *job)
    cluster.until(lambda status: len(status["trainers"]) == 4 and tasks_done(status) > 0)
    spare = cluster.server()
    seated = cluster.pids("servers")
    chance = random.Random(1)

    def hurt_a_trainer():
        """Then lets work get done, so that no task fails three times in one place."""
        status = cluster.until(lambda status: status["trainers"] or status["datasets"][0]["ended"])
        data = status["datasets"][0]
        goal = tasks_done(status) + 12
        if goal > 2.8 * data["tasks"]:
            return False
        pid = chance.choice(status["trainers"])["pid"]
        kill = chance.random() < 0.5
        with paused(pid):
            if kill:
                os.kill(pid, signal.SIGKILL)
            cluster.await_batches(50)
        until(lambda: not kill or pid not in cluster.pids("trainers"))
        return True

    for _ in range(4):
        hurt_a_trainer()
    master = cluster.status()["master"]["pid"]
    os.kill(master, signal.SIGKILL)
    status = cluster.until(lambda s: s["standbys"] and s["master"] and s["master"]["pid"] != master)
    hurt_a_trainer()

    # Training goes on without the store, and when it is back nobody has lost a place.
    with paused(request.getfixturevalue("etcd").process.pid if store == "etcd" else run.pid):
        start = time.monotonic()
        while time.monotonic() < start + 2 * LEASE:
            cluster.await_batches(50)
    start = time.monotonic()
    while time.monotonic() < start + 2 * LEASE:
        hurt_a_trainer()
    after = cluster.until(lambda s: s["healthy"] and s["master"] and s["spares"])
    assert after["master"] == status["master"]
    assert [server["pid"] for server in after["servers"]] == seated
    assert after["spares"][0]["pid"] == spare.pid

    # The rest goes faster, with a fault in every fifth of a pass.
    cluster.gradwell.write("pace", "2")
    while hurt_a_trainer():
        cluster.await_batches(min(400, max(0, 5800 - cluster.batches())))
    log = run.ends()
    assert "counts from 3 to 3, total 120000\n" in log
    assert "mixed" not in log
    if style == "barrier=1":
        assert "counts from 1 to 1, total 40000\n" in log


@pytest.fixture
def cluster(on_etcd):
    on_etcd.master(2, "--task-timeout=1h")
    on_etcd.server()
    on_etcd.server()
    return on_etcd


@pytest.mark.parametrize("place", ["init", "once", "995"], ids=["init", "once", "last-task"])
@pytest.mark.parametrize("fate", ["dies", "wakes"])
def test_another_trainer_takes_over_from_one_that_stops(cluster, place, fate):
    first = cluster.trainer(f"stop={place}")
    stopped_pid(first)
    second = cluster.trainer()
    if fate == "dies":
        cluster.until(
            lambda status: second.pid in [each["pid"] for each in status["trainers"]] or second.log
        )
        first.kill()
    assert "counts from 1 to 1, total 1000\n" in second.ends()
    if fate == "wakes":
        first.send(signal.SIGCONT)
        first.ends()
        assert "counts from 1 to 1, total 1000\n" in cluster.trainer("report=again").ends()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_sigterm_hands_a_task_back_at_no_cost_and_a_kill_does_not(
    cluster, monkeypatch, number, status
):
    monkeypatch.setenv("GRADWELL_RUN", "one")
    job = ["rows=10", "batch=10"]
    for _ in range(3):
        trainer = cluster.trainer(*job, "stop=5", "always=1", "pace=1000000")
        stopped_pid(trainer)
        trainer.send(number)
        trainer.send(signal.SIGCONT)
        trainer.ends(-number)
    log = cluster.trainer(*job).ends(status)
    assert ("total 10" if status == 0 else "1 batch was given up") in log


def test_sigterm_costs_nothing_under_tls_either(tls, on_etcd, monkeypatch):
    on_etcd.master()
    on_etcd.server()
    test_sigterm_hands_a_task_back_at_no_cost_and_a_kill_does_not(
        on_etcd, monkeypatch, signal.SIGTERM, 0
    )


def test_a_batch_that_keeps_failing_is_given_up_and_named(embedded):
    job = [embedded.counter, "rows=40", "batch=10", "per_task=1", "poison=0"]
    log = embedded.launch("run", "--trainers=2", "--", *job).ends(1)
    assert log.count("exited with status 3") >= 2
    message = log[log.rindex("gradwell: ") :]
    assert 'dataset "numbers": 1 batch was given up' in message
    assert "(rows 0 to 0, and 9 more strips) failed 3 times" in message
    assert embedded.batches() == 3


def test_a_trainer_that_always_fails_reaches_the_limit_and_not_every_task(embedded):
    job = [embedded.counter, "rows=1000", "batch=1000", "passes=50", "poison=0"]
    log = embedded.launch("run", "--max-restarts=4", "--", *job).ends(1)
    assert log.count("starting it again") == 4


def test_a_batch_that_hangs_its_trainers_ends_the_run(embedded):
    job = [embedded.counter, "rows=10", "stop=0", "always=1"]
    run = embedded.launch("run", "--trainers=4", "--task-timeout=1", "--", *job)
    assert "its trainer made no progress for 1 s" in run.ends(1).splitlines()[-1]


def test_an_earlier_failure_is_not_a_later_runs(cluster):
    job = [cluster.counter, "rows=10", "poison=0"]
    assert "given up" in cluster.launch("run", "--", *job).ends(1)
    cluster.launch("run", "--", "true").ends()


def test_a_trainer_never_reports_to_another_clusters_master_on_the_same_port(gradwell, etcd):
    port = free_address()
    old, new = (Cluster(gradwell, etcd.address(name)) for name in ("old", "new"))
    master = old.master(1, "--listen", port)
    old.server()
    stray = old.trainer("rows=10000", "pace=50")
    old.await_batches(1)
    master.kill()
    old.hurry()
    new.master(1, "--listen", port, "--log-level=debug").says("had this port before")
    new.server()
    assert "counts from 1 to 1," in new.trainer("rows=10000").ends()
    assert stray.process.poll() is None
