"""Whatever ends a run, its status says so and it leaves no process behind."""

import json
import os
import pty
import select
import signal

import pytest
from clusters import Watched, descendants, paused, tasks_done


def endless(cluster, shop):
    """A `train` that has begun and would go on for hours, and its children."""
    flags = ["--passes=1000000", "--servers=2", "--trainers=2"]
    data = cluster.gradwell.write("shop.csv", shop)
    run = cluster.launch("train", data, *flags, process_group=0)
    run.says("rows/s")
    children = Watched(cluster.gradwell, descendants(run.pid))
    assert len(children.descriptors) == 5
    return run, children


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, 143),
        (os.kill, signal.SIGKILL, -signal.SIGKILL),
    ],
    ids=["ctrl-c", "sigint", "sigterm", "sigkill"],
)
def test_stopping_the_launcher(gradwell, embedded, shop, send, number, status):
    run, children = endless(embedded, shop)
    send(run.pid, number)
    run.ends(status)
    children.await_end()
    assert set(os.listdir(gradwell.directory)) == {"shop.csv", run.path.name}


def test_losing_a_shard_fails_the_run(embedded, shop):
    run, children = endless(embedded, shop)
    first, second = embedded.pids("servers")
    os.kill(second, signal.SIGSTOP)
    os.kill(first, signal.SIGKILL)
    os.kill(second, signal.SIGKILL)
    assert "every copy of shard 0 is lost" in run.ends(1)
    children.await_end()


def test_a_file_that_changes_during_training_is_named(gradwell, embedded, shop):
    run, _ = endless(embedded, shop)
    os.replace(
        gradwell.directory / gradwell.write("new", shop[:-1]), gradwell.directory / "shop.csv"
    )
    assert "shop.csv has changed" in run.ends(2)


def test_training_outlives_its_trainers_its_master_and_a_server(gradwell, embedded, shop):
    flags = ["--passes=300", "--servers=2", "--trainers=2", "--holdout=0.2", "--json"]
    run = embedded.launch("train", gradwell.write("shop.csv", shop), *flags)
    status = embedded.until(lambda status: len(status["trainers"]) == 2)
    os.kill(status["trainers"][0]["pid"], signal.SIGSTOP)
    os.kill(status["trainers"][1]["pid"], signal.SIGKILL)
    os.kill(status["master"]["pid"], signal.SIGKILL)
    os.kill(status["servers"][0]["pid"], signal.SIGKILL)
    log = run.ends()
    assert log.count("starting it again") == 3
    assert json.loads(log.splitlines()[-1])["test"]["auc"] > 0.9


def test_the_same_line_again_adds_trainers(gradwell, on_etcd, shop):
    data = gradwell.write("shop.csv", shop)
    line = ["train", data, "--passes=100", "--holdout=0.2", "--cluster", on_etcd.address]
    master = on_etcd.master(2)
    on_etcd.server()
    on_etcd.server()
    on_etcd.until(lambda status: status["healthy"])
    with paused(master.pid):
        runs = [on_etcd.command(*line, f"--out={name}") for name in "ab"]
        assert tasks_done(on_etcd.until(lambda status: len(status["trainers"]) == 2)) == 0
    for run in runs:
        assert "AUC 0.9" in run.ends()
    assert "trained on 0 rows" in gradwell.run(*line, "--out=c").stdout
    assert len({(gradwell.directory / name).read_bytes() for name in "abc"}) == 1
    assert "a cluster trains one model" in gradwell.refuse(*line, "--lr=0.01")


def test_a_launcher_keeps_its_servers_for_those_that_joined_it(gradwell, embedded, shop):
    os.mkfifo(gradwell.directory / "go")
    owner = embedded.launch("run", "--", "sh", "-c", "read line < go")
    data = gradwell.write("shop.csv", shop)
    guest = embedded.command("train", data, "--passes=200", "--cluster", embedded.address)
    guest.says("training linear")
    gradwell.write("go", "\n")
    assert "wrote model.safetensors" in guest.ends()
    owner.ends()


def test_patterns_are_expanded(gradwell, shop):
    gradwell.write("a.csv", shop)
    gradwell.write("b.csv", shop)
    assert gradwell.train("*.csv", "--passes=1")["rows"] == 1200
    assert "no file matches *.tsv" in gradwell.refuse("train", "*.tsv")


def test_training_on_fixed_servers(gradwell, shop, monkeypatch):
    servers = [gradwell.start("server") for _ in range(2)]
    addresses = [server.stdout.readline().strip() for server in servers]
    assert all(address.startswith("127.0.0.1:") for address in addresses)
    assert addresses[0] in gradwell.run("server", "--listen", addresses[0], status=1).stderr

    cluster = "static://" + ",".join(addresses)
    data = gradwell.write("shop.csv", shop)
    result = gradwell.train(
        data, "--cluster", cluster, "--holdout=0.2", "--passes=20", "--trainers=3"
    )
    assert result["test"]["auc"] > 0.9
    monkeypatch.setenv("GRADWELL_CLUSTER", cluster)
    assert "already hold a model" in gradwell.refuse("train", data)
    servers[0].terminate()
    assert servers[0].wait(timeout=120) == 143


def test_more_trainers_than_rows(gradwell):
    assert gradwell.train(gradwell.write("data", "1,a\n2,b\n"), "--trainers=4")["rows"] == 2


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(gradwell, shop):
    train = ["train", gradwell.write("shop.csv", shop), "--passes=2"]
    plain = gradwell.run(*train).stderr
    assert "\n100%  pass 2/2  loss " in plain
    assert "\x1b" not in plain
    assert gradwell.run(*train, "--log-level=warning").stderr == ""

    reader, writer = pty.openpty()
    gradwell.cleanup.callback(os.close, reader)
    gradwell.cleanup.callback(os.close, writer)
    gradwell.run(*train, stderr=writer)
    shown = b""
    while b"100%" not in shown and select.select([reader], [], [], 120)[0]:
        shown += os.read(reader, 65536)
    assert b"\r[###############] 100%" in shown


@pytest.mark.parametrize("replicas", [1, 2])
def test_bench_reports_every_workload_as_a_ratio(gradwell, replicas):
    flags = ["--json", "--seconds=0.01", "--rows=20000", f"--replicas={replicas}"]
    result = json.loads(gradwell.run("bench", *flags).stdout)
    assert result.pop("bytes_per_row") >= 128
    assert list(result) == ["dense", "many", "small", "sparse", "zipf"]
    for figures in result.values():
        assert figures["ratio"] == pytest.approx(figures["gradwell"] / figures["bare"])
