"""A real Slurm, with its controller and each of two nodes in a namespace."""

import os
import pty
import subprocess
from pathlib import Path

import pytest
from clusters import PATIENCE, Cluster, Etcd, Logged, until
from networks import HUB, Network

ROOT = Path(__file__).resolve().parents[2]
JOB = ["rows=20000", "passes=2", "batch=20", "pace=50"]
EXACT = "counts from 2 to 2, total 40000"
SETTINGS = """
ClusterName=test
SlurmctldHost=hub
SlurmUser=root
AuthInfo=socket={here}/munge.socket,cred_expire=5
StateSaveLocation={here}/slurm
SlurmdSpoolDir={here}/slurm/%n
SlurmctldPidFile={here}/slurm/controller.pid
SlurmdPidFile={here}/slurm/%n.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SchedulerParameters=sched_interval=1
SlurmdParameters=config_overrides
NodeName=node[1-2] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, gradwell):
        self.gradwell = gradwell
        self.network = network = Network(gradwell, as_root=True)
        here = gradwell.directory
        (here / "slurm").mkdir()
        gradwell.write("slurm.conf", SETTINGS.format(here=here))
        gradwell.write("munge.key", os.urandom(64))
        files = [f"--{kind}-file={here}/munge.{kind}" for kind in ["key", "pid", "seed"]]
        Logged(
            gradwell, "munged", "--foreground", "--force", f"--socket={here}/munge.socket", *files
        )
        until((here / "munge.socket").exists)

        names = {"hub": HUB, "node1": "10.7.0.2", "node2": "10.7.0.3"}
        nodes = {name: network.add_machine(name) for name in ["node1", "node2"]}
        network.set_names(network.hub, names)
        Logged(gradwell, *network.hub, "slurmctld", "-D")
        for name, enter in nodes.items():
            network.set_names(enter, names | {name: "127.0.1.1"})  # As Debian has it.
            Logged(gradwell, *enter, "slurmd", "-D")
        until(lambda: self.run("sinfo", "--noheader", "--format=%D %t") == "2 idle")
        gradwell.cleanup.callback(self.cancel_all)

    def run(self, *command):
        result = subprocess.run(
            [*self.network.hub, *map(str, command)], capture_output=True, text=True
        )
        return result.stdout.strip()

    def cancel_all(self):
        self.run("scancel", "--partition=all")
        self.await_idle()

    def await_idle(self):
        until(lambda: not self.run("squeue", "--noheader"))

    def requeue(self, job):
        self.run("scontrol", "requeue", job)
        until(lambda: self.run("squeue", "--noheader", "--format=%t") == "PD")
        self.run("scontrol", "update", f"JobId={job}", "StartTime=now")

    def output_of(self, job):
        self.await_idle()
        output = (self.gradwell.directory / f"slurm-{job}.out").read_text()
        assert "JobState=COMPLETED" in self.run("scontrol", "show", "job", job), output
        return output


@pytest.fixture
def slurm(gradwell, monkeypatch):
    if os.geteuid() != 0:
        pytest.skip("Slurm needs root")
    monkeypatch.setenv("SLURM_CONF", str(gradwell.directory / "slurm.conf"))
    return Slurm(gradwell)


@pytest.mark.parametrize("layout", ["--ntasks=4 --distribution=cyclic", "--ntasks=3"])
def test_each_node_gets_a_server_wherever_the_tasks_are(gradwell, slurm, layout):
    command = ["gradwell", "run", "--", "sh", "-c", "echo up; sleep 1000"]
    step = Logged(gradwell, *slurm.network.hub, "srun", "--nodes=2", *layout.split(), *command)
    address = step.says("the cluster is").split()[-1]
    status = Cluster(gradwell, address, slurm.network.hub).status()
    assert sorted(server["host"] for server in status["servers"]) == ["node1", "node2"]


def test_an_interactive_shell_runs_a_command_alone_and_a_step_as_a_whole(gradwell, slurm):
    ours, theirs = pty.openpty()
    gradwell.cleanup.callback(os.close, ours)
    gradwell.cleanup.callback(os.close, theirs)
    line = "gradwell run --servers 3 -- printenv GRADWELL_TRAINER_COUNT"
    typed = f"{line} > alone 2> log; srun --overlap -n4 {line} > whole 2>> log; exit\n"
    os.write(ours, typed.encode())
    shell = [*slurm.network.hub, "srun", "-n4", "--pty", "bash", "--norc"]
    subprocess.run(shell, stdin=theirs, stdout=theirs, stderr=theirs, check=True, timeout=PATIENCE)
    assert (gradwell.directory / "alone").read_text() == "[trainer 0] 1\n"
    whole = (gradwell.directory / "whole").read_text().splitlines()
    assert sorted(whole) == [f"[trainer {index}] 4" for index in range(4)]


def test_the_example_checkpoints_when_it_is_requeued(gradwell, slurm):
    cluster = Cluster(gradwell, "")
    job = slurm.run(
        "sbatch", "--parsable", ROOT / "deploy/slurm/train.sbatch", cluster.counter, *JOB
    )
    cluster.await_batches(200)
    slurm.requeue(job)
    cluster.hurry()
    output = slurm.output_of(job)
    assert "starting it again" not in output
    assert "resuming from" in output
    assert EXACT in output
    assert cluster.batches() < 2000 + 200


@pytest.mark.parametrize("store", ["embedded", "etcd"])
def test_a_job_that_is_requeued_resumes(gradwell, slurm, store):
    flags = "--checkpoint-dir=saved --checkpoint-every=0.5"
    if store == "etcd":
        flags += " --cluster=" + Etcd(gradwell, f"{HUB}:2379", slurm.network.hub).start().address()
    cluster = Cluster(gradwell, "")
    line = f"srun gradwell run {flags} -- {cluster.counter} {' '.join(JOB)}"
    size = ["--nodes=2", "--ntasks=4", "--requeue", "--open-mode=append"]
    job = slurm.run("sbatch", "--parsable", *size, f"--wrap={line}")
    cluster.await_batches(600)

    output = (gradwell.directory / f"slurm-{job}.out").read_text()
    [address] = [line.split()[-1] for line in output.splitlines() if "the cluster is" in line]
    status = Cluster(gradwell, address, slurm.network.hub).status()
    assert sorted(server["host"] for server in status["servers"]) == ["node1", "node2"]
    assert sorted(each["host"] for each in status["trainers"]) == ["node1"] * 2 + ["node2"] * 2

    slurm.requeue(job)
    cluster.hurry()
    output = slurm.output_of(job)
    assert "resuming from" in output
    assert EXACT in output
    assert cluster.batches() < 2000 + 500
