"""Real etcd and real packet loss, between network namespaces that the test makes."""

import time

import pytest
from clusters import LEASE, Cluster, Etcd
from networks import HUB
from test_replication import EXACT, JOB


@pytest.mark.parametrize(
    "deaf_to",
    ["", "ip saddr 10.7.0.3", "tcp sport 2379"],
    ids=["everyone", "one-other-server", "the-store"],
)
def test_a_server_stops_hearing(gradwell, network, token, deaf_to):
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
