"""etcd nears its quota, reaches it, and is given room again."""

import os
import signal

import pytest
from clusters import PATIENCE, Cluster, Etcd, paused, until
from etcd_operator import await_answer, fill, keys, make_room, put
from web import fetch

import gradwell as gw

QUOTA = 8_000_000
CURE = "etcdctl alarm disarm"
JOB = ["rows=100000", "batch=50", "pace=20"]


@pytest.fixture
def etcd(gradwell):
    return await_answer(Etcd(gradwell).start(flags=[f"--quota-backend-bytes={QUOTA}"]))


def headline(status):
    return status["verdict"]["headline"]


def test_a_full_etcd_is_shown_and_waited_out_even_if_a_server_dies(gradwell, token, on_etcd, etcd):
    flags = ["--servers=3", "--shards=8", "--checkpoint-dir=checkpoints", "--checkpoint-every=1"]
    run = on_etcd.launch("run", *flags, "--max-restarts=1", "--", on_etcd.counter, *JOB)
    before = on_etcd.until(lambda s: s["healthy"] and (s["checkpoints"] or {}).get("latest"))
    fill(etcd)

    full = on_etcd.status()
    assert (full["healthy"], full["etcd"]["full"]) == (False, True)
    assert (full["verdict"]["level"], headline(full)) == ("critical", "The store is full")
    assert CURE in gradwell.run("status", "--cluster", on_etcd.address).stdout
    page = full["master"]["http"] + "/api/status"
    until(lambda: headline(fetch(page, token=token)[1]) == "The store is full")
    run.says(CURE)
    on_etcd.await_batches(10)

    victim = before["servers"][0]["pid"]
    os.kill(victim, signal.SIGKILL)
    latecomers = [on_etcd.master(3), on_etcd.launch("run", "--", on_etcd.counter, *JOB)]
    for process in latecomers:
        process.says(CURE)
    until(lambda: any("[server" in line and CURE in line for line in run.log.splitlines()))
    latest = on_etcd.status()["checkpoints"]["latest"]

    make_room(etcd)
    after = on_etcd.until(
        lambda s: s["healthy"] and s["standbys"] and s["checkpoints"]["latest"] != latest
    )
    assert victim not in [server["pid"] for server in after["servers"]]
    assert after["checkpoints"]["generation"] == 0, "nothing was rewound"
    on_etcd.until(lambda status: len(status["trainers"]) == 2)
    on_etcd.hurry()
    assert "counts from 1 to 1, total 100000\n" in latecomers[1].ends() + run.ends()


def test_a_clients_deadline_names_the_cure_and_the_call_can_be_repeated(on_etcd, etcd):
    on_etcd.master()
    on_etcd.server()
    on_etcd.until(lambda status: status["healthy"])
    client = gw.connect(on_etcd.address, timeout=3)
    fill(etcd)
    with pytest.raises(gw.Timeout, match=CURE):
        client.tensor("w", [1])
    make_room(etcd)
    assert gw.connect(on_etcd.address, timeout=PATIENCE).tensor("w", [2]).pull() == 2
    assert client.tensor("w", [1]).pull() == 2


def test_a_server_whose_lease_ends_while_etcd_is_full_keeps_its_place(on_etcd, etcd):
    on_etcd.master()
    server = on_etcd.server()
    trainer = on_etcd.trainer(*JOB)
    on_etcd.await_batches(10)
    fill(etcd)
    with paused(server.pid):
        on_etcd.until(lambda status: not status["servers"])
    server.says(CURE)
    make_room(etcd)
    on_etcd.hurry()
    assert "counts from 1 to 1, total 100000\n" in trainer.ends()
    on_etcd.until(lambda status: [each["pid"] for each in status["servers"]] == [server.pid])


def test_status_warns_before_etcd_is_full(gradwell, on_etcd, etcd):
    on_etcd.master()
    on_etcd.server()
    status = on_etcd.until(lambda status: status["verdict"]["level"] == "ok")
    assert status["etcd"]["quota_bytes"] == QUOTA
    while headline(status := on_etcd.status()) != "The store is nearly full":
        assert put(etcd, "/filler", bytes(200_000)), "it filled up with no warning"
    assert (status["healthy"], status["verdict"]["level"]) == (True, "warning")
    assert status["etcd"]["bytes"] > QUOTA / 2
    assert "etcdctl compact" in gradwell.run("status", "--cluster", on_etcd.address).stdout
    make_room(etcd)
    on_etcd.until(lambda status: status["verdict"]["level"] == "ok")


def test_the_default_quota_is_known(gradwell):
    cluster = Cluster(gradwell, Etcd(gradwell).start().address())
    assert cluster.status()["etcd"]["quota_bytes"] == 2**31


def test_a_cluster_can_be_removed_from_a_full_etcd(gradwell, on_etcd, etcd):
    on_etcd.launch("run", "--servers=1", "--", on_etcd.counter).ends()
    fill(etcd)
    until(lambda: not [key for key in keys(etcd) if "/members/" in key or "/seats/" in key])
    gradwell.run("remove", "--cluster", on_etcd.address)
    assert keys(etcd) == ["/filler"]
