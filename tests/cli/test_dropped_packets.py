"""A daemon keeps its lease, but its port drops packets for good."""

import pytest
from clusters import Cluster, tasks_done
from networks import HUB
from test_replication import EXACT, JOB


@pytest.fixture
def cluster(gradwell, network, monkeypatch):
    monkeypatch.setenv("GRADWELL_TRANSPORT", "tcp")
    network.machines[HUB] = network.hub
    return Cluster(gradwell, "gradwell://127.0.0.1:7000", network.hub)


def drop_packets_to(network, process, only=""):
    network.drop(HUB, f"tcp dport {process['address'].rsplit(':', 1)[1]} {only}")


@pytest.mark.parametrize("only", ["", "tcp flags syn"], ids=["all", "new-connections"])
def test_a_server_loses_its_shards_and_is_replaced(cluster, network, only):
    run = cluster.launch("run", "--servers=2", "--", cluster.counter, *JOB)
    cluster.await_batches(10)
    victim = cluster.until(lambda status: status["healthy"])["servers"][0]
    drop_packets_to(network, victim, only)
    run.says(f"{victim['address']} does not answer, and is out of its chains")
    cluster.await_batches(10)
    cluster.until(
        lambda status: (
            status["healthy"] and victim["pid"] not in [s["pid"] for s in status["servers"]]
        )
    )
    cluster.hurry()
    assert EXACT in run.ends()


@pytest.mark.parametrize("masters", [1, 2])
def test_a_master_is_replaced(cluster, network, masters):
    run = cluster.launch("run", "--servers=2", f"--masters={masters}", "--", cluster.counter, *JOB)
    victim = cluster.until(tasks_done)["master"]
    drop_packets_to(network, victim)
    cluster.until(lambda status: status["master"] and status["master"]["pid"] != victim["pid"])
    cluster.hurry()
    assert EXACT in run.ends()


def test_status_is_not_healthy_while_the_only_server_cannot_be_reached(cluster, network):
    run = cluster.launch("run", "--servers=1", "--", cluster.counter, *JOB)
    drop_packets_to(network, cluster.until(tasks_done)["servers"][0])
    status = cluster.until(lambda status: not status["healthy"])
    assert status["verdict"]["headline"] == "Training is blocked"
    network.heal(HUB)
    cluster.hurry()
    assert EXACT in run.ends()
