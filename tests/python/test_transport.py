"""Shared memory on one host, and bfloat16 on the wire."""

import contextlib
import resource
import signal
import socket
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from clusters import PATIENCE, until

import gradwell as gw
import gradwell.torch as gwt


def shared_regions(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "memfd:gradwell" in line}


def clients_regions(cluster):
    """How many each of the two servers has, besides those that they must share with each other."""
    first, second = map(shared_regions, server_pids(cluster))
    assert first & second
    return [len(first - second), len(second - first)]


def server_pids(cluster):
    return [server["pid"] for server in cluster.status()["servers"]]


@pytest.mark.parametrize(
    ("transport", "variable", "shares"),
    [("auto", "", True), ("tcp", "", False), ("auto", "tcp", False)],
)
def test_memory_is_shared_unless_tcp_is_asked_for(
    cluster, monkeypatch, transport, variable, shares
):
    monkeypatch.setenv("GRADWELL_TRANSPORT", variable)
    client = gw.connect(cluster.address, timeout=PATIENCE, transport=transport)
    weights = np.arange(3_000_000, dtype="f4")
    tensor = client.tensor("w", weights, gw.SGD(lr=1.0))
    assert (tensor.push_pull(-weights) == 2 * weights).all()
    assert [count > 0 for count in clients_regions(cluster)] == [shares] * 2


def test_a_wrong_variable_is_named(cluster, monkeypatch):
    monkeypatch.setenv("GRADWELL_WIRE", "half")
    with pytest.raises(gw.InvalidArgument, match="GRADWELL_WIRE must be float32 or bfloat16"):
        gw.connect(cluster.address)


def test_a_client_that_is_killed_in_a_push_tears_no_block_and_leaves_no_memory(cluster, script):
    client = gw.connect(cluster.address, timeout=PATIENCE, transport="tcp")
    tensor = client.tensor("w", np.zeros((64, 2**16), "f4"), gw.SGD(lr=1.0))
    for _ in range(3):
        before = tensor.pull().min()
        pusher = script(
            "w = gw.connect().get_tensor('w')\nwhile True: w.push(np.full(w.shape, -1, 'f4'))",
            cluster,
        )
        until(lambda before=before: tensor.pull().min() > before)
        assert min(clients_regions(cluster)) > 0
        pusher.send(signal.SIGKILL)
        until(lambda: clients_regions(cluster) == [0, 0])
        blocks = tensor.pull()
        assert (blocks == blocks[:, :1]).all()


def rounded(values):
    return torch.tensor(values).bfloat16().float().numpy()


def test_bfloat16_rounds_what_travels_and_not_what_is_kept(cluster, client, tmp_path):
    narrow = gw.connect(cluster.address, timeout=PATIENCE, wire="bfloat16")
    weights, gradients = np.random.default_rng(1).normal(size=(2, 40_001, 3)).astype("f4")
    ids = np.arange(len(weights))
    tensor = narrow.tensor("w", weights, gw.SGD(lr=1.0))
    table = narrow.table("t", 3, gw.SGD(lr=1.0))
    table.assign(ids, weights)
    pulled = narrow.push_pull({tensor: gradients, table: (ids, gradients)}, [tensor, (table, ids)])
    expected = weights - rounded(gradients)
    narrow.save(tmp_path / "model")
    saved = gw.load_model(tmp_path / "model")
    for each in pulled:
        assert (each == rounded(expected)).all()
    for each in [
        client.get_tensor("w").pull(),
        client.get_table("t").pull(ids),
        saved["w"],
        saved["t"].pull(ids),
    ]:
        assert (each == expected).all()


def test_bfloat16_leaves_other_parameters_exact(cluster):
    narrow = gw.connect(cluster.address, timeout=PATIENCE, wire="bfloat16")
    for name, values, optimizer in [
        ("statistics", np.float32([1.001]), None),
        ("doubles", np.float64([1.001]), gw.SGD()),
        ("counts", np.int32([1001]), None),
    ]:
        assert narrow.tensor(name, values, optimizer).pull() == values


def test_an_explicit_wire_and_a_modules_weights_are_exact(cluster, monkeypatch):
    monkeypatch.setenv("GRADWELL_WIRE", "bfloat16")
    narrow, exact = (gw.connect(cluster.address, wire=wire) for wire in (None, "float32"))
    model = torch.nn.Linear(2, 2)
    initial = model.weight.detach().numpy().copy()
    gwt.Optimizer(narrow, model, dense=gw.SGD())
    assert (model.state_dict()["weight"].numpy() == initial).all()
    assert (exact.get_tensor("weight").pull() == initial).all()
    assert (narrow.get_tensor("weight").pull() == rounded(initial)).all()


def test_bfloat16_under_sync(cluster, client):
    narrow = gw.connect(cluster.address, timeout=PATIENCE, wire="bfloat16")
    table = narrow.table("t", 1, gw.SGD(lr=1.0))
    for batch in narrow.dataset("d", 8, batch_size=1, consistency="sync", round_size=2):
        narrow.push({table: ([5], [[-257.0]])}, batch=batch)
    assert client.get_table("t").pull([5]) == 4 * 256


@pytest.fixture
def address(cluster):
    host, port = cluster.status()["servers"][0]["address"].split(":")
    return host, int(port)


def test_a_large_first_message_is_refused_before_it_is_read(address):
    with socket.create_connection(address, timeout=5) as peer:
        peer.sendall(struct.pack("<4s3I48x", b"GRDW", 2, 5000, 0))
        assert peer.recv(1) == b""


def test_silent_peers_past_the_limit_lose_the_oldest_and_keep_nobody_out(cluster, address):
    limit = 4096
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(socket.create_connection(address)) for _ in range(limit + 50)]
        client = gw.connect(cluster.address, timeout=PATIENCE)
        assert len(client.table("t", 1)) == 0
        for peer in peers[:50]:
            assert peer.recv(1, socket.MSG_DONTWAIT) == b""
