"""What servers do as their memory runs out."""

import numpy as np
import pytest
from clusters import PATIENCE, peak_bytes

import gradwell as gw

LIMIT = 30_000_000


def test_a_repair_leaves_training_the_memory_that_it_had(on_etcd):
    on_etcd.master(3, "--shards=24")
    servers = [on_etcd.server(f"--memory-limit={LIMIT}") for _ in range(3)]
    client = gw.connect(on_etcd.address, timeout=PATIENCE)
    table = client.table("t", 256, gw.SGD(lr=1.0), init=gw.Zeros())
    on_etcd.until(lambda status: status["healthy"])

    def fill(first, end):
        for start in range(first, end, 100):
            table.push(np.arange(start, start + 100), -np.ones((100, 256), "f4"))

    def fullness(status):
        return [each["memory_bytes"] / LIMIT for each in status["activity"]["servers"]]

    fill(0, 30_000)
    on_etcd.until(lambda status: min(fullness(status), default=0) > 0.65)
    servers[0].kill()
    status = on_etcd.until(
        lambda status: (
            "the memory for another copy" in str(status["verdict"]["reasons"])
            and status["shards"]["moving"] == 0
        )
    )
    assert 0 < status["shards"]["missing_copies"] < 16
    fill(30_000, 32_000)

    on_etcd.server(f"--memory-limit={LIMIT}")
    on_etcd.until(lambda status: status["healthy"])
    assert (table.pull(np.arange(32_000)) == 1).all()


def test_what_sync_stages_counts_against_the_limit(on_etcd):
    on_etcd.master(1)
    server = on_etcd.server(f"--memory-limit={LIMIT}")
    client = gw.connect(on_etcd.address, timeout=PATIENCE)
    ones = np.ones(2_000_000, "f4")
    weights = client.tensor("w", ones, optimizer=gw.SGD(lr=1.0))
    before = peak_bytes(server.pid)

    def train():
        for batch in client.dataset("rows", 64, batch_size=1, consistency="sync", round_size=64):
            client.push({weights: ones}, batch=batch)

    with pytest.raises(gw.ResourceExhausted, match="smaller round_size"):
        train()
    # The whole round would take 17 times the limit.
    if not on_etcd.gradwell.is_sanitized:
        assert peak_bytes(server.pid) - before < 3 * LIMIT
    assert (weights.pull() == 1).all()


def test_full_servers_refuse_rows_and_keep_both_copies(on_etcd):
    on_etcd.master(2, "--shards=8")
    servers = [on_etcd.server(f"--memory-limit={LIMIT}") for _ in range(2)]
    client = gw.connect(on_etcd.address, timeout=PATIENCE)
    table = client.table("t", 256, gw.SGD(lr=1.0), init=gw.Zeros())
    refusals = 0
    for first in range(0, 40_000, 100):
        try:
            table.push(np.arange(first, first + 100), -np.ones((100, 256), "f4"))
        except gw.ResourceExhausted:
            refusals += 1
    assert refusals > 50
    assert not any("leaving the chain" in server.log for server in servers)
    servers[0].kill()
    assert (table.pull(np.arange(20_000)) == 1).all()


def test_a_follower_with_too_little_memory_leaves_its_chain(on_etcd):
    on_etcd.master(2, "--shards=2")
    on_etcd.server()
    small = on_etcd.server("--memory-limit=32K")  # Half of one row.
    client = gw.connect(on_etcd.address, timeout=PATIENCE)
    table = client.table("t", 16384, gw.SGD(lr=1.0), init=gw.Zeros())
    on_etcd.until(lambda status: status["healthy"])

    def is_taken(row):
        """Each server heads one shard, and the small one refuses the rows of its own."""
        try:
            table.push([row], -np.ones((1, 16384), "f4"))
        except gw.ResourceExhausted:
            return False
        return True

    row = next(filter(is_taken, range(64)))
    small.says("leaving the chain")
    assert table.pull(np.arange(64))[:, 0].tolist() == [each == row for each in range(64)]


def test_training_goes_on_when_a_scale_down_does_not_fit(gradwell, on_etcd):
    on_etcd.master(2, "--shards=8", "--replicas=1")
    for _ in range(2):
        on_etcd.server(f"--memory-limit={LIMIT}")
    client = gw.connect(on_etcd.address, timeout=PATIENCE)
    table = client.table("t", 256, gw.SGD(lr=1.0), init=gw.Zeros())
    ids, minus_ones = np.arange(40_000), -np.ones((40_000, 256), "f4")
    table.push(ids, minus_ones)
    on_etcd.command("scale", "--cluster", on_etcd.address, "--servers=1")
    on_etcd.until(lambda status: "no server has the memory" in str(status["verdict"]["reasons"]))
    table.push(ids, minus_ones)
    assert (table.pull(ids) == 2).all()
