import os
import sys
import textwrap
from pathlib import Path

import pytest
from clusters import PATIENCE, Logged
from days import Days

import gradwell as gw


@pytest.fixture(autouse=True)
def _same_package_in_children(monkeypatch):
    places = [Path(gw.__file__).parents[1], Path(__file__).parents[1] / "support"]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, places)))
    monkeypatch.delenv("GRADWELL_CLUSTER", raising=False)


@pytest.fixture
def cluster():
    with gw.LocalCluster(servers=2, shards=8) as started:
        yield started


@pytest.fixture
def client(cluster):
    return gw.connect(cluster.address, timeout=PATIENCE)


@pytest.fixture
def other(cluster):
    """A second trainer."""
    return gw.connect(cluster.address, timeout=PATIENCE)


@pytest.fixture
def kafka():
    from kafka import MockKafka

    with MockKafka() as started:
        yield started


@pytest.fixture
def days(gradwell):
    return Days(gradwell)


@pytest.fixture
def reporting():
    """The command of tests/support/reporting_trainer.py, which still needs a name."""
    return [sys.executable, Path(__file__).parents[1] / "support/reporting_trainer.py"]


@pytest.fixture
def script(gradwell):
    """Starts Python on some code, which has `gw`, `np`, `os` and `sys`."""

    def start(code, cluster=None):
        code = "import os, sys, numpy as np, gradwell as gw\n" + textwrap.dedent(code)
        environment = os.environ | ({"GRADWELL_CLUSTER": cluster.address} if cluster else {})
        return Logged(gradwell, sys.executable, "-u", "-c", code, env=environment)

    return start
