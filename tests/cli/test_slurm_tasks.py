"""`gradwell run` with the variables that srun sets. tests/deploy has a real Slurm."""

import os
import pty
import signal
from pathlib import Path

import pytest
from clusters import Logged, descendants
from test_replication import EXACT, JOB


def variables(rank, **others):
    slurm = {"JOB_ID": 7, "STEP_ID": 0, "STEP_NUM_TASKS": 3, "PROCID": rank, "NODEID": 0}
    slurm |= {"STEP_NODELIST": "node1", **others}
    return os.environ | {f"SLURM_{name}": str(value) for name, value in slurm.items()}


def start_task(cluster, rank, *arguments, restarts=0, **others):
    environment = variables(rank, RESTART_COUNT=restarts, **others)
    return cluster.launch("run", *arguments, env=environment)


def memory_limits_of_servers(task):
    commands = [Path(f"/proc/{pid}/cmdline").read_text() for pid in descendants(task.pid)]
    return [
        int(command.split("--memory-limit=")[1].split("\0")[0])
        for command in commands
        if "\0server\0" in command
    ]


@pytest.mark.parametrize(
    ("nodes", "counts", "flags", "servers"),
    [
        ([0, 0, 0, 0, 0, 0, 1, 2], "6,1(x2)", [], [1, 1, 1]),
        ([0, 1, 0, 1], "2(x2)", [], [1, 1]),
        ([0, 1, 2, 0, 0], "3,1(x2)", ["--servers=5"], [2, 2, 1]),
        ([0, 0], "2", [], [2]),
    ],
    ids=["6-1-1", "cyclic", "uneven", "one node"],
)
def test_servers_go_by_node_and_share_half_of_its_memory(embedded, nodes, counts, flags, servers):
    step = {"STEP_NUM_TASKS": len(nodes), "STEP_TASKS_PER_NODE": counts}
    step["STEP_NODELIST"] = f"node[1-{len(servers)}]"
    command = [*flags, "sh", "-c", "echo up; exec sleep 1000"]
    tasks = [
        start_task(embedded, rank, *command, NODEID=node, LOCALID=nodes[:rank].count(node), **step)
        for rank, node in enumerate(nodes)
    ]
    limits = [[] for _ in servers]
    for node, task in zip(nodes, tasks, strict=True):
        task.says("] up")
        limits[node] += memory_limits_of_servers(task)
    assert [len(each) for each in limits] == servers

    alone = embedded.command("run", "--servers=1", *command[-3:])
    alone.says("] up")
    [half] = memory_limits_of_servers(alone)
    assert limits == [[half // count] * count for count in servers]


def test_a_command_typed_into_the_shell_of_srun_pty_runs_alone(gradwell, embedded):
    ours, theirs = pty.openpty()
    gradwell.cleanup.callback(os.close, ours)
    gradwell.cleanup.callback(os.close, theirs)
    line = f"{gradwell.executable} run --servers 3 {embedded.counter}; exit $?"
    shell = ["setsid", "--ctty", "--wait", "bash", "--norc", "-ic", f"exec 2>&1; {line}"]
    log = Logged(gradwell, *shell, stdin=theirs, env=variables(0, PTY_PORT=1)).ends()
    assert "running on this node alone" in log
    assert "counts from 1 to 1" in log


def test_a_task_whose_fellows_do_not_come_names_the_way_out(embedded):
    task = start_task(embedded, 0, "--servers=3", "true", PTY_PORT=1)
    assert "--no-slurm" in task.says("only 1 of Slurm's 3 tasks joined")


def test_tasks_share_the_counts_out_and_wait_for_a_late_one(embedded):
    script = "echo $GRADWELL_TRAINER_INDEX of $GRADWELL_TRAINER_COUNT"
    arguments = ["--servers=1", "--trainers=4", "sh", "-c", script]
    tasks = [start_task(embedded, rank, *arguments) for rank in [1, 0]]
    tasks[0].says("2 of 4")
    tasks[1].says("1 of 4")
    tasks.append(start_task(embedded, 2, *arguments))
    lines = "".join(task.ends() for task in tasks).splitlines()
    assert sorted(line for line in lines if line.endswith(" of 4")) == [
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
