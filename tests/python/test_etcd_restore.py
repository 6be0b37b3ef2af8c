"""etcd is restored from an old snapshot under a cluster that is running."""

import base64
import json
import signal
import socket

import pytest
from clusters import PATIENCE, until
from etcd_operator import etcdctl, keys, put, restore, revision, save_snapshot

import gradwell as gw

JOB = ["rows=100000", "batch=50", "pace=20"]
EXACT = "counts from 1 to 1, total 100000\n"


def await_whole(cluster, servers):
    pids = {server.pid for server in servers}
    return cluster.until(
        lambda s: s["healthy"] and s["master"] and {each["pid"] for each in s["servers"]} == pids
    )


def replace_first(cluster, servers):
    servers.pop(0).kill()
    servers.append(cluster.server())
    return await_whole(cluster, servers)


def await_write_back(daemons, count=1):
    until(lambda: sum(each.log.count("keys back to etcd") for each in daemons) >= count)


def checkpoint(cluster):
    return cluster.gradwell.run("checkpoint", "--cluster", cluster.address).stdout


def acts_once(client, name):
    with client.once(name) as acts:
        return acts


@pytest.mark.parametrize(
    ("master_survives", "etcd_revision"),
    [(True, "behind"), (False, "behind"), (True, "past"), (False, "past and compacted")],
)
def test_training_goes_on_with_all_that_was_written_since(
    on_etcd, etcd, master_survives, etcd_revision
):
    flags = ["--shards=8", "--checkpoint-dir=checkpoints"]
    master = on_etcd.master(3, *flags)
    servers = [on_etcd.server() for _ in range(3)]
    await_whole(on_etcd, servers)
    snapshot = save_snapshot(etcd)

    trainers = [on_etcd.trainer(*JOB)]
    on_etcd.await_batches(10)
    replace_first(on_etcd, servers)
    # This master and this turn have fencing tokens that the snapshot has not reached.
    master.send(signal.SIGTERM)
    master.ends(143)
    master = on_etcd.master(3, *flags)
    client = gw.connect(on_etcd.address, timeout=PATIENCE)
    client.tensor("before", [1])
    assert acts_once(client, "before")
    taken = checkpoint(on_etcd)

    past = revision(etcd) + 50 if "past" in etcd_revision else 0
    etcd.process.kill()
    if not master_survives:
        master.kill()
        master = on_etcd.master(3, *flags)
    trainers.append(on_etcd.trainer(*JOB))
    trainers[1].says("waiting for the store")
    restore(etcd, snapshot, past, "compacted" in etcd_revision)
    await_write_back([master, *servers])

    assert await_whole(on_etcd, servers)["checkpoints"]["latest"] == taken.strip()
    assert not acts_once(client, "before")
    assert client.tensor("after", [2]).pull() == 2
    assert checkpoint(on_etcd) > taken
    replace_first(on_etcd, servers)
    master.kill()
    on_etcd.master(3, *flags)
    taken = checkpoint(on_etcd)
    assert checkpoint(on_etcd) > taken
    on_etcd.hurry()
    assert "".join(trainer.ends() for trainer in trainers).count(EXACT) == 1
    assert on_etcd.status()["checkpoints"]["generation"] == 0, "nothing was rewound"


def test_an_elected_trainer_stays_elected_through_two_restores_of_one_snapshot(on_etcd, etcd):
    daemons = [on_etcd.master(), on_etcd.server()]
    await_whole(on_etcd, daemons[1:])
    snapshot = save_snapshot(etcd)
    client = gw.connect(on_etcd.address, timeout=PATIENCE)
    with client.once("long") as acts:
        assert acts
        for count in (1, 2):
            client.tensor(f"made {count}", [count])
            restore(etcd, snapshot)
            await_write_back(daemons, count)
            [elected] = on_etcd.until(lambda status: status["elected"])["elected"]
            assert elected["work"] == 'runs once("long")'
            await_whole(on_etcd, daemons[1:])
    assert not acts_once(gw.connect(on_etcd.address, timeout=PATIENCE), "long")
    prefixes = {key.split("/")[3] for key in keys(etcd, "/gradwell/test/")}
    assert len(prefixes - {"id"}) == 1, "the stale keys are deleted"


def test_a_departed_trainers_keys_come_back_and_the_cluster_can_rewind(on_etcd, etcd):
    """Neither the placement nor etcd's revision shows this restore."""
    daemons = [on_etcd.master(1, "--shards=8", "--checkpoint-dir=checkpoints"), on_etcd.server()]
    client = gw.connect(on_etcd.address, timeout=PATIENCE)
    client.tensor("before", [1])
    snapshot = save_snapshot(etcd)
    names = [f"job {number}" for number in range(150)]  # More than one transaction holds.
    assert all(acts_once(client, name) for name in names)
    del client
    on_etcd.until(lambda status: not status["trainers"])
    restore(etcd, snapshot, past=revision(etcd) + 50, compacted=True)
    await_write_back(daemons)
    checkpoint(on_etcd)

    daemons[1].kill()
    await_whole(on_etcd, [on_etcd.server()])
    client = gw.connect(on_etcd.address, timeout=PATIENCE)
    assert not any(acts_once(client, name) for name in names)
    assert (client.get_tensor("before").pull(), client.tensor("after", [2]).pull()) == (1, 2)


def test_a_restore_that_loses_only_revisions_is_mended_too(on_etcd, etcd):
    daemons = [on_etcd.master(), on_etcd.server()]
    client = gw.connect(on_etcd.address, timeout=PATIENCE)
    on_etcd.until(lambda status: status["activity"])
    snapshot = save_snapshot(etcd)
    for _ in range(200):
        put(etcd, "/another-user", b"")
    latecomer = gw.connect(on_etcd.address, timeout=PATIENCE)
    restore(etcd, snapshot)
    await_write_back(daemons)
    assert latecomer.tensor("after", [2]).pull() == client.get_tensor("after").pull() == 2


def test_agents_bring_back_their_jobs(token, on_etcd, etcd):
    agent = on_etcd.agent()
    job = on_etcd.job(
        "submit",
        "--id=a",
        "--",
        "sh",
        "-c",
        'cd "$0" && exec "$@"',
        on_etcd.gradwell.directory,
        on_etcd.counter,
        *JOB,
    )
    on_etcd.await_batches(10)
    snapshot = save_snapshot(etcd)
    on_etcd.job("submit", "--id=b", "--", "true").ends()
    restore(etcd, snapshot)
    await_write_back([agent])
    assert on_etcd.job_status("b")["state"] == "SUCCEEDED"
    on_etcd.hurry()
    assert EXACT in job.ends()


def test_all_stop_when_nobody_has_the_newer_keys(gradwell, on_etcd, etcd):
    daemons = [on_etcd.master(), on_etcd.server()]
    await_whole(on_etcd, daemons[1:])
    snapshot = save_snapshot(etcd)
    trainer = on_etcd.trainer(*JOB)
    on_etcd.await_batches(10)
    host, port = on_etcd.status()["servers"][0]["address"].split(":")
    etcd.process.kill()
    for daemon in daemons:
        daemon.kill()
    # The trainer keeps trying this port, so no other test's server may get it.
    held = gradwell.cleanup.enter_context(socket.socket())
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind((host, int(port)))
    restore(etcd, snapshot)
    trainer.says("was restored from an older snapshot")
    for process in (on_etcd.master(), trainer):
        assert "no master or server has all that was written since" in process.ends(1)
    shown = gradwell.run("status", "--cluster", on_etcd.address, "--timeout=2s", status=1)
    assert "restored from an older snapshot" in shown.stderr
    gradwell.run("remove", "--cluster", on_etcd.address)
    assert keys(etcd, "/gradwell/") == []


def test_no_process_acts_on_an_older_placement_that_is_written_anew(on_etcd, etcd):
    master = on_etcd.master(2, "--shards=8")
    servers = [on_etcd.server() for _ in range(2)]
    trainer = on_etcd.trainer(*JOB)
    on_etcd.await_batches(1)
    [key] = [key for key in keys(etcd) if key.endswith("/placement")]
    old = json.loads(etcdctl(etcd, "get", key, "--write-out=json"))["kvs"][0]["value"]
    replace_first(on_etcd, servers)
    on_etcd.await_batches(10)
    put(etcd, key, base64.b64decode(old))
    for process in (master, trainer, *servers):
        assert "has gone back" in process.ends(1)
