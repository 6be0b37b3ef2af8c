"""What a launcher starts when it is given no sizes: two copies, with room left for trainers."""

import os
import signal

import pytest
from clusters import Cluster, paused, tasks_done, until
from test_replication import EXACT, JOB

WARNING = "keeps one copy of each shard and takes no checkpoints"
VICTIMS = {
    "server 0": lambda status: status["servers"][0],
    "server 1": lambda status: status["servers"][1],
    "master": lambda status: status["master"],
}


def kill_each_in_turn(cluster, run):
    """The trainer is paused wherever it is during each repair, so that the run cannot end first."""
    trainer = cluster.until(lambda s: s["trainers"] and tasks_done(s))["trainers"][0]["pid"]
    for name in ["server 0", "server 1", "master"]:
        status = cluster.status()
        with paused(trainer):
            victim = VICTIMS[name](status)["pid"]
            os.kill(victim, signal.SIGKILL)
            cluster.until(
                lambda s, pid=victim: s["healthy"] and s["master"] and pid not in pids_in(s)
            )
    os.kill(trainer, signal.SIGKILL)
    until(lambda: run.log.count("starting it again") == 4)


def pids_in(status):
    return [
        each["pid"] for each in [*status["servers"], *status["trainers"], status["master"]] if each
    ]


def cluster_of(gradwell, run, words):
    return Cluster(gradwell, run.says(words).split()[-1])


def memory_limits(cluster, count):
    def find():
        servers = (cluster.status()["activity"] or {}).get("servers", [])
        found = sorted(filter(None, (server["memory_limit_bytes"] for server in servers)))
        return len(found) == count and found

    return until(find)


def usable_memory(cluster):
    """As an agent reports it."""
    return cluster.status()["agents"][0]["memory_bytes"]


def test_run_survives_the_death_of_each_process(gradwell, embedded):
    run = embedded.command("run", embedded.counter, *JOB)
    cluster = cluster_of(gradwell, run, "the cluster is")
    kill_each_in_turn(cluster, run)
    cluster.hurry()
    assert EXACT in run.ends()
    assert WARNING not in run.log


def test_train_survives_the_death_of_each_process_and_writes_the_same_model(
    gradwell, embedded, shop
):
    # Under async, a batch that a dead trainer left on some shards is computed again from weights
    # that have moved, so only sync gives the same bits.
    line = ["train", gradwell.write("shop.csv", shop), "--passes=200", "--consistency=sync"]
    run = embedded.command(*line)
    kill_each_in_turn(cluster_of(gradwell, run, "training linear"), run)
    run.ends()
    gradwell.run(*line, "--servers=1", "--out=calm")
    models = [gradwell.directory / name for name in ["model.safetensors", "calm"]]
    assert models[0].read_bytes() == models[1].read_bytes()


def test_a_job_survives_the_death_of_each_server(gradwell, token, on_etcd):
    on_etcd.agent()
    script = f"cd {gradwell.directory} && exec {on_etcd.counter} {' '.join(JOB)}"
    job = on_etcd.job("submit", "--id=a", "sh", "-c", script)
    on_etcd.await_batches(10)
    cluster = Cluster(gradwell, on_etcd.job_status("a")["cluster"])
    assert memory_limits(cluster, 2) == [usable_memory(on_etcd) // 4] * 2
    for pid in cluster.pids("servers"):
        os.kill(pid, signal.SIGKILL)
        cluster.until(lambda status, pid=pid: status["healthy"] and pid not in pids_in(status))
    on_etcd.hurry()
    assert EXACT in job.ends()
    assert WARNING not in job.log
    assert WARNING in on_etcd.job("submit", "--replicas=1", "true").ends()


@pytest.mark.parametrize(
    ("flags", "servers", "warns"),
    [
        ([], 2, False),
        (["--replicas=3"], 3, False),
        (["--servers=1"], 1, True),
        (["--replicas=1"], 1, True),
        (["--shards=1"], 1, True),
        (["--servers=2", "--replicas=1"], 2, True),
        (["--servers=1", "--checkpoint-dir=saved"], 1, False),
    ],
)
def test_the_number_of_servers_and_the_warning_of_one_copy(embedded, flags, servers, warns):
    run = embedded.launch("run", *flags, "sh", "-c", "echo up; sleep 1000")
    run.says("] up")
    guest = embedded.command("run", "--cluster", embedded.address, "true")
    assert (WARNING in run.log, WARNING in guest.ends()) == (warns, warns)
    status = embedded.status()
    assert (len(status["servers"]), status["spares"]) == (servers, [])


@pytest.mark.parametrize("first", ["--servers=1", "--shards=1"])
def test_a_checkpoint_of_one_server_resumes_with_no_sizes(embedded, first):
    flags = ["--checkpoint-dir=saved", embedded.counter, *JOB]
    run = embedded.launch("run", first, *flags)
    embedded.await_batches(20)
    run.send(signal.SIGTERM)
    run.ends(143)
    embedded.hurry()
    log = embedded.launch("run", *flags).ends()
    assert "resuming from" in log
    assert EXACT in log


def test_servers_leave_half_of_the_memory_to_trainers(token, on_etcd):
    on_etcd.agent()
    on_etcd.launch("run", "--servers=3", "sleep", "1000")
    assert memory_limits(on_etcd, 3) == [usable_memory(on_etcd) // 2 // 3] * 3


@pytest.mark.parametrize("command", ["run", "train", "agent"])
def test_a_memory_limit_is_each_servers(gradwell, token, on_etcd, shop, command):
    flags = ["--servers=2", "--memory-limit=300M"]
    if command == "run":
        on_etcd.launch("run", *flags, "sleep", "1000")
    elif command == "train":
        on_etcd.launch("train", *flags, gradwell.write("shop.csv", shop), "--passes=1000000")
    else:
        on_etcd.master(2)
        on_etcd.agent(*flags)
    assert memory_limits(on_etcd, 2) == [300 << 20] * 2


def test_a_memory_limit_needs_servers_to_start(gradwell, embedded):
    flags = ["--cluster", embedded.address, "--memory-limit=1G"]
    assert "need --servers" in gradwell.refuse("run", *flags, "true")
