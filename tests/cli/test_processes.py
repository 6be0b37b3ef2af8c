"""Whatever ends a run, its status says so and it leaves no process behind."""

import json
import os
import pty
import select
import signal
from pathlib import Path

import pytest


class Run:
    """A `train` that has begun and would go on for hours."""

    def __init__(self, gradwell, shop):
        flags = ["--passes=1000000", "--servers=2", "--trainers=2"]
        self.launcher = gradwell.start(
            "train", gradwell.write("shop.csv", shop), *flags, process_group=0
        )
        assert any("rows/s" in line for line in self.launcher.stderr)
        pid = self.launcher.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        # In the order they were started. Unlike a pid, a pidfd never comes to mean another process.
        self.children = [os.pidfd_open(int(child)) for child in children]
        for child in self.children:
            gradwell.cleanup.callback(os.close, child)
        assert len(self.children) == 4

    def finish(self):
        status = self.launcher.wait(timeout=120)
        for child in self.children:
            assert select.select([child], [], [], 120)[0], "a child is still running"
        return status, self.launcher.stderr.read()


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
def test_stopping_the_launcher(gradwell, shop, send, number, status):
    run = Run(gradwell, shop)
    send(run.launcher.pid, number)
    assert run.finish()[0] == status
    assert os.listdir(gradwell.directory) == ["shop.csv"]


@pytest.mark.parametrize(("child", "name"), [(1, "server 1"), (2, "trainer 0")])
def test_a_childs_death_fails_the_run(gradwell, shop, child, name):
    run = Run(gradwell, shop)
    signal.pidfd_send_signal(run.children[child], signal.SIGKILL)
    status, message = run.finish()
    assert status == 1
    assert f"{name} was killed by signal 9" in message


def test_training_on_servers_that_are_already_running(gradwell, shop, monkeypatch):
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


def test_bench_reports_every_workload_as_a_ratio(gradwell):
    result = json.loads(gradwell.run("bench", "--json", "--seconds=0.01", "--rows=20000").stdout)
    assert result.pop("bytes_per_row") >= 128
    assert list(result) == ["dense", "many", "small", "sparse"]
    for figures in result.values():
        assert figures["ratio"] == pytest.approx(figures["gradwell"] / figures["bare"])
