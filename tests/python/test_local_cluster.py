"""The defaults of LocalCluster and of `gradwell run`, and how a LocalCluster ends."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
from clusters import Cluster, Logged, tasks_done, until

import gradwell as gw


def test_it_keeps_two_copies_and_takes_a_memory_limit(monkeypatch):
    monkeypatch.setenv("GRADWELL_CLUSTER", "gradwell://127.0.0.1:1")  # Which it must not join.
    with gw.LocalCluster() as cluster:
        count = gw.connect(cluster.address).tensor("count", [0])
        for pid in [server["pid"] for server in cluster.status()["servers"]]:
            os.kill(pid, signal.SIGKILL)
            count.push([1])
            until(lambda pid=pid: (s := cluster.status())["healthy"] and pid not in pids_of(s))
        assert list(count.pull()) == [2]

    with gw.LocalCluster(memory_limit=300 << 20) as cluster:

        def limits():
            servers = (cluster.status()["activity"] or {}).get("servers", [])
            return [server["memory_limit_bytes"] for server in servers]

        until(lambda: limits() == [300 << 20] * 2)


def pids_of(status):
    return [server["pid"] for server in status["servers"]]


def test_it_warns_of_one_copy(capfd):
    gw.LocalCluster(servers=1).close()
    assert "keeps one copy of each shard" in capfd.readouterr().err


@pytest.fixture(params=["text", "json"])
def doomed(request, tmp_path, monkeypatch):
    """A cluster whose checkpoint directory has become a file."""
    monkeypatch.setenv("GRADWELL_LOG_FORMAT", request.param)
    saved = tmp_path / "saved"
    with gw.LocalCluster(checkpoint_dir=saved) as cluster:
        client = gw.connect(cluster.address)
        client.tensor("w", [1.0])
        client.checkpoint()
        saved.rename(tmp_path / "aside")
        saved.touch()
        yield cluster


def test_a_failed_last_checkpoint_is_raised_once(doomed):
    with pytest.raises(gw.Error, match="without a last checkpoint: the checkpoint failed"), doomed:
        pass
    doomed.close()


def test_it_does_not_hide_another_exception(doomed):
    with pytest.raises(KeyError) as caught, doomed:
        raise KeyError("mine")
    assert "without a last checkpoint" in caught.value.__notes__[0]


def test_it_does_not_pass_for_a_successful_exit(doomed):
    with pytest.raises(gw.Error, match="without a last checkpoint"), doomed:
        sys.exit(0)


def test_it_closes_while_nobody_reads_its_log(script):
    code = """
        import threading
        class Stuck:
            def write(self, text):
                threading.Event().wait()
            def flush(self):
                pass
        sys.stderr = Stuck()
        gw.LocalCluster(servers=1).close()
        print("closed")
    """
    assert "closed" in script(code).ends()


def test_the_readmes_program_survives_the_death_of_each_process(gradwell):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    program = re.search(r"^# train\.py\n.*?(?=^```)", readme, re.M | re.S)[0]
    # The test sets its pace, and keeps what it has learnt.
    program += """\
    import os, time
    time.sleep(0.3 if os.path.exists("slow") else 0)
import numpy as np
np.save("users.npy", client.get_table("user").pull(gw.hash([f"u{i}" for i in range(50)])))
"""
    gradwell.write("train.py", program)
    rows = [[f"u{row % 50}", f"i{row % 31}", row % 3 % 2] for row in range(40_000)]
    gradwell.write("clicks.csv", [["user", "item", "clicked"], *rows])
    slow = gradwell.directory / gradwell.write("slow", "")
    line = ["run", "--", sys.executable, "train.py"]
    run = Logged(gradwell, gradwell.executable, *line)
    cluster = Cluster(gradwell, run.says("the cluster is").split()[-1])

    def members(status):
        return [*status["servers"], status["master"], *status["trainers"]]

    def is_whole(status, without):
        pids = [each["pid"] for each in members(status) if each]
        return status["healthy"] and len(pids) == 4 and without not in pids

    victim = None
    cluster.until(lambda status: tasks_done(status) > 0)
    for index in range(4):
        victim = members(cluster.until(lambda s, last=victim: is_whole(s, last)))[index]["pid"]
        os.kill(victim, signal.SIGKILL)
    slow.unlink()
    assert run.ends().count("starting it again") == 4
    survived = (gradwell.directory / "users.npy").read_bytes()
    gradwell.run(*line)
    assert survived == (gradwell.directory / "users.npy").read_bytes()
