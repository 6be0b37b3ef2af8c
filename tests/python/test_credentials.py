"""The client under a token and under TLS."""

import numpy as np
import pytest

import gradwell as gw


@pytest.mark.parametrize("kind", ["embedded", "etcd", "fixed"])
def test_a_client_needs_the_token(request, gradwell, token, monkeypatch, kind):
    if kind == "fixed":
        address = "static://" + gradwell.start("server").stdout.readline().strip()
    else:
        cluster = request.getfixturevalue("on_etcd" if kind == "etcd" else kind)
        cluster.launch("run", "--servers=1", "sh", "-c", "echo up; sleep 1000").says("] up")
        address = cluster.address
    gw.connect(address).tensor("w", np.ones(3, "float32"))
    with pytest.raises(gw.PermissionDenied, match=r"the token is (wrong|not)"):
        gw.connect(address, token="another")
    monkeypatch.delenv("GRADWELL_TOKEN")
    with pytest.raises(gw.PermissionDenied, match="the token is missing"):
        gw.connect(address)
    assert gw.connect(address, token=token).tensor("w", np.zeros(3, "float32")).pull().sum() == 3


def test_arrays_of_any_size_cross_tls_whole(tls, token):
    random = np.random.default_rng(1)
    with gw.LocalCluster(servers=2) as cluster:
        assert cluster.status()["master"]["http"].startswith("https://")
        client = gw.connect(cluster.address)
        sizes = [0, 1, 4095, 4096, 4097, 8_000_000, *random.integers(1, 100_000, 20)]
        tensors = [
            client.tensor(f"t{i}", np.zeros(size, "float32"), optimizer=gw.SGD(lr=1))
            for i, size in enumerate(sizes)
        ]
        gradients = {t: random.integers(-9, 9, t.shape).astype("float32") for t in tensors}
        for _ in range(2):
            client.push(gradients)
        for tensor, value in zip(tensors, client.pull(tensors), strict=True):
            np.testing.assert_array_equal(value, -2 * gradients[tensor])
            np.testing.assert_array_equal(tensor.push_pull(value), 0)
