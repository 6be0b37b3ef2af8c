"""`gradwell run` with the variables that srun sets. tests/deploy has a real Slurm."""

import os
import signal

import pytest
from test_replication import EXACT, JOB


def start_task(cluster, rank, *arguments, restarts=0):
    slurm = {"JOB_ID": 7, "STEP_ID": 0, "STEP_NUM_TASKS": 3, "PROCID": rank, "NODEID": 0}
    slurm |= {"STEP_NODELIST": "node1", "RESTART_COUNT": restarts}
    environment = os.environ | {f"SLURM_{name}": str(value) for name, value in slurm.items()}
    return cluster.launch("run", *arguments, env=environment)


def test_tasks_share_the_counts_out_and_wait_for_a_late_one(embedded):
    script = "echo $GRADWELL_TRAINER_INDEX of $GRADWELL_TRAINER_COUNT"
    arguments = ["--servers=1", "--trainers=4", "sh", "-c", script]
    tasks = [start_task(embedded, rank, *arguments) for rank in [1, 0]]
    tasks[0].says("2 of 4")
    tasks[1].says("1 of 4")
    tasks.append(start_task(embedded, 2, *arguments))
    lines = "".join(task.ends() for task in tasks).splitlines()
    assert sorted(line for line in lines if " of " in line) == [
        f"[trainer {i}] {i} of 4" for i in range(4)
    ]


@pytest.mark.parametrize("store", ["embedded", "on_etcd"])
def test_tasks_that_are_stopped_take_a_checkpoint_and_resume(request, store):
    cluster = request.getfixturevalue(store)
    arguments = ["--servers=3", "--checkpoint-dir=saved", cluster.counter, *JOB]
    tasks = [start_task(cluster, rank, *arguments) for rank in range(3)]
    cluster.await_batches(200)
    assert len(cluster.pids("servers")) == 3
    daemons = [*cluster.pids("servers"), cluster.status()["master"]["pid"]]
    for pid in [*daemons, *(task.pid for task in reversed(tasks))]:
        os.kill(pid, signal.SIGTERM)
    log = "".join(task.ends(143) for task in tasks)
    assert "wrote" in log
    assert "starting it again" not in log
    cluster.hurry()
    tasks = [start_task(cluster, rank, *arguments, restarts=1) for rank in range(3)]
    log = "".join(task.ends() for task in tasks)
    assert "resuming from" in log
    assert EXACT in log
    assert cluster.batches() < 2000 + 200


def test_the_others_end_when_the_first_task_dies(embedded):
    tasks = [start_task(embedded, rank, "sh", "-c", "echo up; sleep 1000") for rank in range(3)]
    for task in tasks:
        task.says("] up")
    tasks[0].kill()
    for task in tasks[1:]:
        assert "the first task, which ran the master, has gone" in task.ends(1)
