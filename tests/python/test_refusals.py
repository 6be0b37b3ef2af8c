"""Bad input raises Gradwell's own errors, changes nothing, and never crashes the interpreter."""

import contextlib
import random
import re
import warnings

import numpy as np
import pytest
import torch

import gradwell as gw
import gradwell.torch as gwt

REFUSALS = [
    ("w.push(np.zeros(4, 'f4'))", '"w"', "(4,)", "(2, 2)"),
    ("w.push(np.zeros((2, 2), complex))", '"w"', "complex128", "float32"),
    ("w.push([['a', 'b']] * 2)", '"w"', "<U1", "float32"),
    ("w.push([[1, 2], [3]])", '"w"', "not an array"),
    ("w.push(None)", '"w"', "object", "float32"),
    ("w.push(np.ma.masked_equal(np.eye(2), 0))", '"w"', "masked"),
    ("w.assign(np.full((2, 2), 1e300))", '"w"', "float64", "float32"),
    ("client.push({w: np.ones((2, 2)), items: ([1], [[np.nan] * 3])})", '"items"', "NaN"),
    ("w.pull(out=np.zeros((2, 2), int))", '"w"', "int64", "float32"),
    ("w.pull(out=np.broadcast_to(np.float32(0), (2, 2)))", '"w"', "read-only"),
    ("w.pull(out=[[0, 0], [0, 0]])", '"w"', "not an array"),
    ("w.pull(out=np.zeros(3))", '"w"', "(3,)", "(2, 2)"),
    ("counts.push([1.0])", '"counts"', "float64", "int32"),
    ("counts.push([2**31])", '"counts"', "int64", "int32"),
    ("counts.set_lr(1)", '"counts"', "no optimizer"),
    ("items.push([1, 2], np.zeros((2, 8)))", '"items"', "(2, 8)", "dim is 3"),
    ("items.push(np.ones((2, 4), int), np.zeros((4, 2, 3)))", '"items"', "(4, 2, 3)", "(2, 4)"),
    ("items.pull([1.0])", '"items"', "float64", "integers"),
    ("items.pull(['a'])", '"items"', "gradwell.hash"),
    ("items.pull([True])", '"items"', "bool"),
    ("items.pull([2**64])", '"items"', "64 bits"),
    ("client.push({items: np.zeros((2, 3))})", '"items"', "(ids, rows)"),
    ("client.push([(w, np.ones((2, 2)))] * 2)", '"w"', "twice"),
    ("client.push({'w': 1})", "a Tensor or a Table"),
    ("client.pull([items])", "(table, ids)"),
    ("other.pull([w])", '"w"', "another client"),
    ("client.tensor('w', np.zeros(3, 'f4'), gw.SGD())", '"w"', "(2, 2)", "(3,)"),
    ("client.table('items', 3, gw.Adam())", '"items"', "SGD", "Adam"),
    ("client.table('t', 0)", '"t"', "dim"),
    ("client.table('t', 3, gw.SGD)", "the class gradwell.SGD"),
    ("client.table('t', 3, torch.optim.SGD([torch.zeros(1)]))", "torch.optim"),
    ("client.table('t', 3, init=gw.Normal(std=-1))", '"t"', "-1"),
    ("client.get_table('w')", '"w"', "tensor"),
    ("gw.SGD(lr=-1)", "-1"),
    ("gw.Adam(betas=(0.9, 1))", "betas"),
    ("gw.Schedule([(5, 1), (2, 1)])", "step"),
    ("gw.hash([1.5])", "1.5"),
    ("gw.connect()", "GRADWELL_CLUSTER"),
    ("gw.connect('localhost', transport='rdma')", "rdma"),
    ("gw.load_model('absent')", "absent"),
    ("gw.read('absent*')", "absent*"),
    ("gw.LocalCluster(servers=2, replicas=9)", "replicas"),
    ("client.checkpoint()", "checkpoint-dir"),
    ("client.save('a\\0b')", "path"),
    ("client.dataset('d', 10, batch_size=0)", "batch_size"),
    ("client.dataset('d', [])", "at least one path"),
    ("client.dataset('d', 'a name that is too long for a short string')", "too long", "No such"),
    ("gw.hash([np.array(1.5)])", "1.5"),
    ("client.tensor('t', [2**63, -1])", '"t"', "cannot hold"),
]


def test_each_is_named_and_changes_nothing(client, other):
    w = client.tensor("w", np.zeros((2, 2), "float32"), gw.SGD())
    counts = client.tensor("counts", np.zeros(1, "int32"))
    items = client.table("items", 3, gw.SGD())
    names = globals() | locals()
    for code, *words in REFUSALS:
        with pytest.raises(gw.InvalidArgument) as caught:
            eval(code, names)
        assert all(word in str(caught.value) for word in words), (code, caught.value)
    assert (w.pull().any(), counts.pull().any(), len(items)) == (False, False, 0)


def test_errors_are_also_the_built_in_ones():
    with pytest.raises(ValueError, match="lr"):
        gw.SGD(lr="fast")
    with gw.LocalCluster() as cluster:
        pass
    with pytest.raises(TimeoutError, match=re.escape(cluster.address.split("/")[-1])) as caught:
        gw.connect(cluster.address, timeout=0.2)
    assert isinstance(caught.value, gw.Error)


def test_no_arguments_bring_any_other_error(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("x,y\n1,b\n")
    w, items = client.tensor("w", [0.0, 0.0], gw.SGD()), client.table("items", 2, gw.SGD())
    bag = gwt.EmbeddingBag("bag", 2, mode="sum")
    optimizer = gwt.Optimizer(client, bag, sparse=gw.SGD())
    client.save("saved")
    rows = next(gw.read("a.csv"))
    junk = [
        *(None, True, 0, 1, 2, -1, 2**63, 2**200, 0.5, np.nan, np.inf, 1j, object(), gw.SGD()),
        *("", "x", "a.csv", "\0", "\ud800", "é" * 600, b"\xff", (), [], {}, [[]], [None], {"x": 1}),
        *(
            [0, 1],
            [1, 0],
            [0, 9],
            [0.5, 1],
            [[0, 1]],
            [1, [2]],
            w,
            items,
            rows,
            [w],
            [(items, [1])],
        ),
        *({w: [1, 2]}, {items: ([1], [[1, 2]])}, {bag: [1]}, np.zeros(2, "M8[s]"), np.array(3)),
        *(np.zeros((0, 2), "f4"), np.zeros(2, "f4"), np.zeros(2, "f4,f4"), np.zeros((2, 0), int)),
        *(torch.zeros(2, device="meta"), torch.zeros(2).to_sparse(), torch.zeros(2).long()),
    ]
    calls = [
        *((1, call) for call in (w.push, w.pull, w.assign, w.set_lr, gw.Schedule, gw.load_model)),
        *((1, call) for call in (client.get_tensor, client.load, optimizer.prefetch, gw.Ftrl)),
        (1, lambda key: rows.columns[key]),
        (1, lambda options: next(gw.read("a.csv", columns=options)).columns.items()),
        (1, lambda text: gw.read("a.csv", separator=text)),
        (1, lambda text: gw.read("a.csv", format=text)),
        *((2, call) for call in (items.push, items.pull, items.assign, w.push_pull, client.push)),
        *((2, call) for call in (client.pull, gw.hash, gw.read, gw.Adam, gwt.Embedding, bag)),
        (2, gw.load_model("saved")["items"].pull),
        (2, lambda source, size: client.dataset("d", source, size)),
        *((3, call) for call in (client.tensor, client.table, client.push_pull, bag)),
    ]
    choose = random.Random(1).choices
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for count, call in calls:
            for arguments in (
                [[each] for each in junk]
                if count == 1
                else (choose(junk, k=count) for _ in range(600))
            ):
                with contextlib.suppress(gw.Error):
                    call(*arguments)
    w.assign([1, 2])
    assert w.pull().tolist() == [1, 2]
