"""Real etcd and real packet loss, between network namespaces that the test makes."""

import shutil
import subprocess
import time

import pytest
from clusters import LEASE, Cluster, Etcd, Logged
from test_replication import EXACT, JOB

HUB = "10.7.0.1"


class Network:
    """A hub, for etcd, the master and the trainers, and a machine for each server."""

    def __init__(self, gradwell):
        self.gradwell = gradwell
        self.hub = self.hold("unshare", "--map-root-user", "--net")
        self.shell(
            self.hub,
            "ip link set lo up; ip link add name hub type bridge;"
            f"ip address add {HUB}/24 dev hub; ip link set hub up",
        )
        self.machines = {}

    def hold(self, *unshare):
        """Returns the command that enters the namespace that `unshare` makes."""
        holder = Logged(self.gradwell, *unshare, "sh", "-c", "echo made; exec sleep 100000")
        holder.says("made")
        return ["nsenter", "--preserve-credentials", "--user", "--net", "--target", str(holder.pid)]

    @staticmethod
    def shell(enter, script):
        subprocess.run([*enter, "sh", "-ec", script], check=True)

    def add_machine(self):
        number = len(self.machines) + 2
        enter = self.machines[f"10.7.0.{number}"] = self.hold(*self.hub, "unshare", "--net")
        card = f"card{number}"
        self.shell(
            self.hub,
            f"ip link add name {card} type veth peer name eth0 netns {enter[-1]};"
            f"ip link set {card} master hub up",
        )
        self.shell(
            enter,
            f"ip link set lo up; ip address add 10.7.0.{number}/24 dev eth0; ip link set eth0 up",
        )
        return enter

    def drop(self, machine, incoming):
        chain = "chain input { type filter hook input priority 0; " + incoming + " drop; }"
        self.shell(self.machines[machine], f"echo 'table inet cut {{ {chain}; }}' | nft -f -")

    def heal(self, machine):
        self.shell(self.machines[machine], "nft flush ruleset")


@pytest.fixture
def network(gradwell):
    probe = ["unshare", "--map-root-user", "--net", "sh", "-ec"]
    script = "ip link add name hub type bridge; ip link add type veth; nft add table inet cut"
    if not shutil.which("nft") or subprocess.run([*probe, script]).returncode != 0:
        pytest.skip("this user cannot make network namespaces with a bridge and nftables")
    return Network(gradwell)


@pytest.mark.parametrize(
    "deaf_to",
    ["", "ip saddr 10.7.0.3", "tcp sport 2379"],
    ids=["everyone", "one-other-server", "the-store"],
)
def test_a_server_stops_hearing(gradwell, network, deaf_to):
    etcd = Etcd(gradwell, f"{HUB}:2379", network.hub).start()
    cluster = Cluster(gradwell, etcd.address(), network.hub)
    cluster.master(3)
    for _ in range(3):
        Cluster(gradwell, etcd.address(), network.add_machine()).server()
    trainer = cluster.trainer(*JOB)
    cluster.await_batches(10)

    network.drop("10.7.0.2", deaf_to)
    # It takes the loss of a copy for training to go on, so that shows that the cut was noticed.
    cluster.until(lambda status: not status["healthy"])
    start = time.monotonic()
    while time.monotonic() < start + LEASE:
        cluster.await_batches(10)
    network.heal("10.7.0.2")

    cluster.until(lambda status: status["healthy"])
    assert (
        "copies agree"
        in cluster.command(
            "status", "--cluster", cluster.address, "--verify", "--timeout=2m"
        ).ends()
    )
    cluster.hurry()
    assert EXACT in trainer.ends()
