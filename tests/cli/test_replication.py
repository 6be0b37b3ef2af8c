"""Servers die, pause, leave and join under a counting job, and no count changes."""

import json
import os
import signal
import time

import pytest
from clusters import paused

JOB = ["rows=20000", "passes=2", "batch=20", "pace=20"]
EXACT = "counts from 2 to 2, total 40000\n"


def await_health(cluster, without=None):
    """Returns the servers, once training has gone on and the cluster is whole without that one."""
    cluster.await_batches(10)
    return cluster.until(
        lambda status: status["healthy"] and without not in [s["pid"] for s in status["servers"]]
    )["servers"]


def finish(cluster, process):
    copies = sum(server["shards"] for server in await_health(cluster))
    verified = cluster.gradwell.run(
        "status", "--cluster", cluster.address, "--verify", "--timeout=2m"
    )
    assert (f"all {copies} copies agree" in verified.stderr) == (copies > 64)
    assert ("64 shards have only one copy" in verified.stderr) == (copies == 64)
    cluster.hurry()
    assert EXACT in process.ends()


@pytest.mark.parametrize(("servers", "replicas"), [(2, 2), (3, 2), (3, 3)])
def test_every_server_in_turn_is_killed_and_its_copies_repaired(embedded, servers, replicas):
    flags = [f"--servers={servers}", f"--replicas={replicas}", "--trainers=2"]
    run = embedded.launch("run", *flags, "--", embedded.counter, *JOB)
    for victim in await_health(embedded):
        os.kill(victim["pid"], signal.SIGKILL)
        after = await_health(embedded, without=victim["pid"])
        assert sum(server["shards"] for server in after) == 64 * replicas
    embedded.until(lambda status: min(s["heads"] for s in status["servers"]) >= 64 // servers - 1)
    finish(embedded, run)
    assert run.log.count("starting it again") == servers


def test_from_two_servers_to_five_and_back(gradwell, embedded):
    run = embedded.launch("run", "--servers=2", "--trainers=2", "--", embedded.counter, *JOB)
    await_health(embedded)
    for count in (5, 2):
        gradwell.run("scale", "--cluster", embedded.address, f"--servers={count}")
        shards = [server["shards"] for server in await_health(embedded)]
        assert (len(shards), sum(shards)) == (count, 128)
        assert max(shards) - min(shards) <= 1
    embedded.until(lambda status: not status["spares"])
    assert "1 to 64 servers" in gradwell.refuse(
        "scale", "--cluster", embedded.address, "--servers=65"
    )
    finish(embedded, run)
    assert "starting it again" not in run.log


def test_a_rolling_restart_loses_nothing_with_one_copy(embedded):
    run = embedded.launch("run", "--servers=1", "--", embedded.counter, *JOB)
    for _ in range(3):
        [server] = await_health(embedded)
        os.kill(server["pid"], signal.SIGTERM)
        await_health(embedded, without=server["pid"])
    finish(embedded, run)


def test_the_survivors_repair_and_a_paused_server_rejoins(on_etcd):
    on_etcd.master(3)
    servers = [on_etcd.server() for _ in range(3)]
    trainer = on_etcd.trainer(*JOB)
    await_health(on_etcd)
    with paused(servers[0].pid):
        on_etcd.until(lambda status: [s["shards"] for s in status["servers"]] == [64, 64])
        servers[1].kill()
        on_etcd.await_batches(10)
    on_etcd.server()
    finish(on_etcd, trainer)


def test_the_last_copy_is_waited_for_and_then_handed_to_its_successor(on_etcd):
    on_etcd.master()
    old = on_etcd.server()
    trainer = on_etcd.trainer(*JOB)
    await_health(on_etcd)
    new = on_etcd.server()
    with paused(old.pid):
        new.says("serving as server 0")
        assert on_etcd.status()["servers"][0]["shards"] == 0
    old.says("another server has taken index 0")
    finish(on_etcd, trainer)
    assert (on_etcd.pids("servers"), on_etcd.pids("spares")) == ([new.pid], [old.pid])


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["death", "long-silence"])
def test_losing_every_copy_is_data_loss_for_every_client(on_etcd, fate):
    on_etcd.master(2, "--replicas=1", "--lost-after=1")
    victim, _ = on_etcd.server(), on_etcd.server()
    running = on_etcd.trainer(*JOB)
    await_health(on_etcd)
    on_etcd.server()
    victim.send(fate)
    assert "every copy of shard " in running.ends(1)
    assert "every copy of shard " in on_etcd.trainer(*JOB).ends(1)
    assert "32 of 64 shards are lost" in on_etcd.status()["problems"]


def test_a_server_that_stalled_while_etcd_was_away_survives_the_other(on_etcd, etcd):
    master = on_etcd.master(2, "--failover-after=0.5")
    slow, doomed = on_etcd.server(), on_etcd.server()
    trainer = on_etcd.trainer(*JOB)
    await_health(on_etcd)
    with paused(etcd.process.pid):
        master.says("waiting for the store")
        with paused(slow.pid):
            time.sleep(1.5)
        on_etcd.await_batches(10)
        doomed.kill()
    on_etcd.hurry()
    assert EXACT in trainer.ends()


def test_chaos(gradwell):
    result = json.loads(gradwell.run("chaos", "--faults=12", "--json").stdout)
    assert sum(result["faults_by_kind"].values()) == 12
    assert (result["lost"], result["doubled"], result["differing_shards"]) == (0, 0, 0)
    assert result["differing_served_models"] == 0
    assert result["acknowledged"] > 500
    assert result["checkpoints"] > 1
    assert 0 < result["stall_ms"]["p50"] <= result["stall_ms"]["max"]


def test_chaos_with_most_rows_on_disk(gradwell):
    result = json.loads(gradwell.run("chaos", "--faults=8", "--spill-dir=ssd", "--json").stdout)
    assert (result["lost"], result["doubled"], result["differing_shards"]) == (0, 0, 0)
    assert result["differing_served_models"] == 0
    assert result["acknowledged"] > 200


def test_chaos_with_one_copy_rewinds_for_every_server_that_it_kills(gradwell):
    flags = ["--faults=6", "--servers=2", "--replicas=1", "--json"]
    result = json.loads(gradwell.run("chaos", *flags).stdout)
    assert result["faults_by_kind"]["every copy of a shard killed"] > 0
    assert (result["lost"], result["doubled"]) == (0, 0)
