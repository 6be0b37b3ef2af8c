"""A daemon that cannot start again never takes the healthy ones with it."""

import ctypes
import os
import shutil
import signal

import pytest
from clusters import Cluster, Logged, until
from test_agents import in_home
from test_defaults import VICTIMS
from test_replication import EXACT, JOB

PTRACE_SEIZE = 0x4206


class Breakable:
    """A copy of the executable, in which one command can be made to exit with status 1."""

    def __init__(self, gradwell):
        self.gradwell = gradwell
        self.path = gradwell.directory / "gradwell"
        shutil.copy(gradwell.executable, self.path)

    def start(self, *arguments):
        return Logged(self.gradwell, self.path, *arguments)

    def fail(self, command):
        script = (
            f'#!/bin/sh\n[ "$1" = {command} ] && exit 1\nexec {self.gradwell.executable} "$@"\n'
        )
        draft = self.gradwell.directory / self.gradwell.write("draft", script)
        draft.chmod(0o700)
        draft.replace(self.path)

    def mend(self):
        self.fail("nothing")


@pytest.fixture
def breakable(gradwell):
    return Breakable(gradwell)


@pytest.mark.parametrize("victim", ["server 0", "master"])
def test_a_launcher_keeps_trying(on_etcd, breakable, victim):
    flags = ["--cluster", on_etcd.address, "--servers=2", "--lease=2", "--max-restarts=0"]
    run = breakable.start("run", *flags, on_etcd.counter, *JOB)
    on_etcd.await_batches(10)
    before = VICTIMS[victim](on_etcd.status())
    breakable.fail(victim.split()[0])
    os.kill(before["pid"], signal.SIGKILL)
    until(lambda: run.log.count("in spite of --max-restarts, since other servers hold") >= 3)
    if victim != "master":
        on_etcd.await_batches(10)
    breakable.mend()
    after = VICTIMS[victim](on_etcd.until(lambda status: status["healthy"] and status["master"]))
    assert after["pid"] != before["pid"]
    on_etcd.hurry()
    assert EXACT in run.ends()


def test_trainers_that_fail_for_want_of_a_master_do_not_end_the_run(gradwell, embedded, breakable):
    listen = embedded.address.removeprefix("gradwell://")
    script = "echo up; until [ -e fail ]; do sleep 0.05; done; [ -e succeed ]"
    run = breakable.start("run", "--listen", listen, "--max-restarts=0", "sh", "-c", script)
    run.says("] up")
    breakable.fail("master")
    os.kill(embedded.status()["master"]["pid"], signal.SIGKILL)
    run.says("master pid=")
    embedded.until(lambda status: not status["master"])
    gradwell.write("fail", "")
    run.says("since it cannot train while there is no master")
    gradwell.write("succeed", "")
    run.ends()


def test_a_launcher_gives_up_once_no_server_is_left(embedded, breakable):
    flags = ["--listen", embedded.address.removeprefix("gradwell://"), "--lease=1", "--servers=1"]
    flags += ["--checkpoint-dir=saved", "--max-restarts=1"]
    run = breakable.start("run", *flags, embedded.counter, *JOB)
    embedded.await_batches(10)
    breakable.fail("server")
    os.kill(embedded.pids("servers")[0], signal.SIGKILL)
    assert "exited with status 1, and has reached --max-restarts 1" in run.ends(1)


@pytest.mark.parametrize("victim", ["server 0", "master"])
def test_an_agent_keeps_trying(gradwell, token, on_etcd, breakable, victim):
    breakable.start("agent", "--cluster", on_etcd.address, "--lease=2").says("is taking jobs")
    flags = ["--id=a", "--max-restarts=1", f"--env=HOME={gradwell.directory}"]
    job = on_etcd.job("submit", *flags, *in_home(on_etcd), *JOB)
    on_etcd.await_batches(10)
    cluster = Cluster(gradwell, on_etcd.job_status("a")["cluster"])
    breakable.fail(victim.split()[0])
    os.kill(VICTIMS[victim](cluster.status())["pid"], signal.SIGKILL)
    until(lambda: job.log.count("for as long as other servers hold the model") >= 3)
    breakable.mend()
    cluster.until(lambda status: status["healthy"] and status["master"])
    on_etcd.hurry()
    assert EXACT in job.ends()


def test_a_job_whose_servers_never_start_fails(token, on_etcd, breakable):
    breakable.start("agent", "--cluster", on_etcd.address, "--lease=2").says("is taking jobs")
    breakable.fail("server")
    job = on_etcd.job("submit", "--max-restarts=1", "sleep", "1000")
    assert "exited with status 1" in job.ends(1).splitlines()[-1]


def test_a_process_that_cannot_be_reaped_holds_up_nothing(gradwell, embedded):
    """Its parent does not hear of a traced process's end, as of one that a stuck disk holds."""
    run = embedded.launch("run", "--servers=3", "sleep", "1000")
    held, other, _ = (s["pid"] for s in embedded.until(lambda status: status["healthy"])["servers"])
    if ctypes.CDLL(None).ptrace(PTRACE_SEIZE, held, None, None) != 0:
        pytest.skip("this user cannot trace processes")
    gradwell.cleanup.callback(os.waitpid, held, 0)
    os.kill(held, signal.SIGKILL)
    os.kill(other, signal.SIGKILL)
    run.says(f"server pid={other} was killed")
    run.send(signal.SIGTERM)
    assert f"server pid={held} has not ended" in run.ends(143)
