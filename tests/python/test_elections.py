import concurrent.futures
import os
import signal

import pytest
from clusters import Logged

import gradwell as gw


def test_one_of_many_initialises_and_one_acts(cluster):
    def train(number):
        client = gw.connect(cluster.address)
        with client.initialize() as initialised:
            if initialised:
                client.tensor("a", [number])
                client.table("b", 1).assign([0], [[number]])
        with client.once("count") as acted:
            if acted:
                client.tensor("count", [0]).push([1])
        values = client.pull(
            [client.get_tensor("a"), (client.get_table("b"), 0), client.get_tensor("count")]
        )
        return initialised, acted, [each.item() for each in values]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        initialised, acted, values = zip(*pool.map(train, range(4)), strict=True)
    assert (sum(initialised), sum(acted)) == (1, 1)
    assert values == ([initialised.index(True)] * 2 + [1],) * 4


def test_a_block_that_raises_passes_the_turn_on(client, other):
    with pytest.raises(ZeroDivisionError), client.initialize(), client.once("x"):  # noqa: PT012
        client.tensor("half", [1])
        raise ZeroDivisionError
    with other.initialize() as initialises, other.once("x") as acts:
        assert (initialises, acts) == (True, True)
        assert other.tensor("half", [2]).pull() == 2
    with client.initialize() as initialises, client.once("x") as acts:
        assert (initialises, acts) == (False, False)


def test_an_initialiser_that_stalls_is_replaced_and_told(script):
    with gw.LocalCluster(lease=2) as cluster:
        code = """
            client = gw.connect()
            with client.initialize():
                client.tensor("w", [1])
                print("stalling")
                os.kill(os.getpid(), 19)
        """
        stalled = script(code, cluster)
        stalled.says("stalling")
        client = gw.connect(cluster.address)
        with client.initialize() as mine:
            w = client.tensor("w", [2])
        os.kill(stalled.pid, signal.SIGCONT)
        assert "Superseded" in stalled.ends(1)
        assert (mine, w.pull()) == (True, 2)


def test_with_fixed_servers_the_caller_decides(gradwell):
    address = (
        "static://" + Logged(gradwell, gradwell.executable, "server").says("127.0.0.1:").split()[-1]
    )

    def train(selected):
        client = gw.connect(address)
        with client.initialize(selected=selected) as mine:
            if mine:
                client.tensor("w", [7])
        return mine, client.get_tensor("w").pull().item()

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert list(pool.map(train, [False, True])) == [(False, 7), (True, 7)]
    with pytest.raises(gw.InvalidArgument, match="static://"):
        gw.connect(address).dataset("d", 10)


def test_neither_waits_for_itself(client):
    for enter in (client.initialize, lambda: client.once("x")):
        with enter(), pytest.raises(gw.InvalidArgument, match="inside"):
            enter().__enter__()
