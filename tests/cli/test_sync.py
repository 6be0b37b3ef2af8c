"""`gradwell train --consistency sync` writes the same file whatever happens."""

import json
import os
import shutil
import signal

import numpy as np
import pytest
from clusters import Cluster, free_address, paused
from safetensors.numpy import load_file
from test_resuming import FIXTURES, model_bytes


@pytest.fixture
def line(gradwell, shop):
    """Has written its model to `alone`, with one server and one trainer."""
    flags = ["--model=fm", "--holdout=0.1", "--consistency=sync", "--seed=1"]
    line = [gradwell.write("shop.csv", shop), *flags]
    # Long enough that no run ends before its faults are over, on a fast machine too.
    seconds = gradwell.train(*line, "--passes=20", "--shards=8", "--out=alone")["seconds"]
    line += [f"--passes={max(120, int(80 / seconds))}", "--shards=8"]
    assert gradwell.train(*line, "--out=alone")["test"]["auc"] > 0.9
    return line


def after_round(cluster, number):
    return cluster.until(
        lambda status: (
            status["healthy"] and any(each["round"] > number for each in status["datasets"])
        )
    )


def test_on_any_number_of_servers_shards_and_trainers(gradwell, line):
    gradwell.train(*line[:-1], "--servers=3", "--trainers=4", "--shards=13")
    assert model_bytes(gradwell) == model_bytes(gradwell, "alone")


def test_with_servers_trainers_and_the_master_killed(gradwell, on_etcd, line):
    flags = ["--servers=3", "--trainers=4", "--checkpoint-dir=saved", "--checkpoint-every=100ms"]
    run = on_etcd.launch("train", *line, *flags)
    reached = 10
    for victims in ["trainers", "servers", "master", "trainers", "every server"]:
        status = after_round(on_etcd, reached)
        status["master"] = [status["master"]]
        for victim in status["servers"] if victims == "every server" else status[victims][:1]:
            os.kill(victim["pid"], signal.SIGKILL)
        reached = status["datasets"][0]["round"]
    log = run.ends()
    assert log.count("was killed") == 7
    assert "rewinding" in log
    assert model_bytes(gradwell) == model_bytes(gradwell, "alone")


def test_across_stops_and_restores(gradwell, line):
    line, reached = [*line, "--checkpoint-dir=saved"], 10
    for number, servers, trainers in [(signal.SIGKILL, 3, 4), (signal.SIGTERM, 1, 2)]:
        cluster = Cluster(gradwell, f"gradwell://{free_address()}")
        run = cluster.launch("train", *line, f"--servers={servers}", f"--trainers={trainers}")
        reached = after_round(cluster, reached)["datasets"][0]["round"]
        gradwell.run("checkpoint", "--cluster", cluster.address)
        run.send(number)
        run.ends(-number if number == signal.SIGKILL else 128 + number)
    assert "consistency sync" in gradwell.refuse("train", *line, "--round-size=2")
    assert "resuming from" in gradwell.run("train", *line, "--servers=2", "--trainers=3").stderr
    gradwell.run("export", "saved", "exported")
    for name in ["model.safetensors", "exported"]:
        assert model_bytes(gradwell, name) == model_bytes(gradwell, "alone")


def test_status_names_the_round_and_who_is_waited_for(gradwell, embedded, shop):
    embedded.launch("train", gradwell.write("s.csv", shop), "--passes=99999", "--consistency=sync")
    (trainer,) = after_round(embedded, 0)["trainers"]
    with paused(trainer["pid"]):
        status = embedded.until(lambda status: status["datasets"][0]["waiting_for"])
        text = gradwell.run("status", "--cluster", embedded.address).stdout
    assert status["datasets"][0]["waiting_for"] == [trainer]
    assert "sync, in round " in text
    assert f"waiting for pid {trainer['pid']} on {trainer['host']}" in text


def test_ssp_trains_as_well(gradwell, shop):
    flags = ["--consistency=ssp", "--staleness=1", "--trainers=3", "--holdout=0.1", "--passes=20"]
    assert gradwell.train(gradwell.write("shop.csv", shop), *flags)["test"]["auc"] > 0.9


@pytest.mark.parametrize(
    "flags", ["--round-size=2", "--consistency=sync --staleness=1", "--consistency=bsp"]
)
def test_a_flag_that_would_do_nothing_is_refused(gradwell, shop, flags):
    assert "ssp" in gradwell.refuse("train", gradwell.write("shop.csv", shop), *flags.split())


@pytest.mark.parametrize("mode", ["ssp", "sync"])
def test_chaos(gradwell, mode):
    flags = ["--faults=8", f"--consistency={mode}", "--round-size=3", "--json"]
    result = json.loads(gradwell.run("chaos", *flags).stdout)
    assert [result[key] for key in ["lost", "doubled", "out_of_step", "differing_shards"]] == [
        0
    ] * 4
    assert result["acknowledged"] > 500


def test_a_version_1_checkpoint_from_the_middle_of_a_round_goes_on_to_the_same_model(gradwell):
    shutil.copytree(FIXTURES / "v1/sync", gradwell.directory, dirs_exist_ok=True)
    flags = ["--model=fm", "--rank=2", "--passes=300", "--consistency=sync", "--round-size=3"]
    run = gradwell.run("train", "shop.csv", *flags, "--checkpoint-dir=checkpoints", "--out=resumed")
    assert "resuming from" in run.stderr
    stored, resumed = (
        load_file(gradwell.directory / name) for name in ["model.safetensors", "resumed"]
    )
    assert resumed.keys() == stored.keys()
    for name, array in stored.items():
        assert np.allclose(resumed[name], array, atol=1e-5), name
