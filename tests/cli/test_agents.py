"""An agent's record, its children's fate, and the daemons' probes."""

import os
import random
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

from clusters import PATIENCE, Cluster, Etcd, Watched, descendants, free_address, until
from test_run import UNRULY
from web import answers, fetch


def test_a_reader_never_sees_half_a_record_or_a_mixture(gradwell, token, on_etcd):
    on_etcd.master(1)
    seen, done = [], threading.Event()

    def read():
        while not done.is_set():
            seen.append(on_etcd.status())

    def await_server(agent, other_than=None):
        def find():
            servers = seen[-1]["servers"] if seen else []
            return [s for s in servers if s["agent"]["pid"] == agent.pid and s["pid"] != other_than]

        return until(find)[0]

    reader = threading.Thread(target=read)
    reader.start()
    gradwell.cleanup.callback(reader.join)
    gradwell.cleanup.callback(done.set)
    urls, parents = {}, {}
    for _ in range(100):
        agent = on_etcd.agent("--servers=1")
        urls[agent.pid] = agent.url
        first = await_server(agent)["pid"]
        os.kill(first, signal.SIGKILL)
        parents[first] = parents[await_server(agent, first)["pid"]] = agent.pid
        agent.kill()

    assert len(parents) == 200
    for status in list(seen):
        assert len(status["agents"]) <= 1
        assert all(spare["agent"] for spare in status["spares"])
        for agent in status["agents"]:
            assert agent["http"] == urls[agent["pid"]] == f"http://{agent['address']}"
            assert all(agent[field] for field in ["id", "host", "cores", "memory_bytes"])
        for server in status["servers"]:
            assert server["agent"]["pid"] == parents[server["pid"]]
            assert server["agent"]["http"] == urls[server["agent"]["pid"]]
            assert all(server["agent"].items() <= agent.items() for agent in status["agents"])


def test_a_server_whose_agent_never_registers_says_so(gradwell, on_etcd):
    flags = ["--cluster", on_etcd.address, "--agent=abc", "--agent-timeout=0.3"]
    message = gradwell.run("server", *flags, status=1).stderr
    assert "agent 0000000000000abc, which started this process, has not registered" in message
    assert not on_etcd.status()["spares"]


def test_an_agents_servers_share_the_memory_that_one_would_take(token, on_etcd):
    on_etcd.master(3)
    on_etcd.server()
    on_etcd.agent("--servers=2")

    def limits():
        servers = (on_etcd.status()["activity"] or {}).get("servers", [])
        found = sorted(filter(None, (server["memory_limit_bytes"] for server in servers)))
        return len(found) == 3 and found

    first, second, alone = until(limits)
    assert first == second == alone // 2


def running_with(mark):
    def has_mark(process):
        try:
            return mark.encode() in (process / "environ").read_bytes()
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if has_mark(process)]


def test_killing_an_agent_at_any_moment_leaves_no_process(gradwell, token, on_etcd):
    agent = on_etcd.agent("--servers=1")
    flags = ["--id=a", "--trainers=2", "--no-wait"]
    on_etcd.job("submit", *flags, "sh", "-c", UNRULY + "wait").ends()
    logs = on_etcd.job("logs", "--follow", "a")
    for index in range(2):
        logs.says(f"[trainer {index}] up")
    family = Watched(gradwell, descendants(agent.pid))
    agent.kill()
    family.await_end()

    # Each of these takes the job over as it starts, so the moments fall all through that too.
    mark = os.urandom(8).hex()
    moments = random.Random(1)
    for most in [0.02, 0.1, 0.5] * 8:
        command = ["agent", "--cluster", on_etcd.address, "--servers=2"]
        agent = gradwell.start(*command, env={**os.environ, "MARK": mark})
        time.sleep(moments.uniform(0, most))
        assert running_with(mark)
        agent.kill()
        agent.wait()
        until(lambda: not running_with(mark))


def test_a_stopped_agent_hands_its_job_over(gradwell, token, on_etcd):
    first = on_etcd.agent()
    settings = ["rows=20000", "pace=20"]
    job = on_etcd.job("submit", f"--env=HOME={gradwell.directory}", *in_home(on_etcd), *settings)
    on_etcd.await_batches(10)
    on_etcd.agent()
    first.send(signal.SIGTERM)
    first.ends(143)
    on_etcd.hurry()
    assert "counts from 1 to 1, total 20000" in job.ends()


def in_home(cluster):
    """The counting trainer, in the directory where the test reads and sets its pace."""
    return ["--", "sh", "-c", 'cd && exec "$0" "$@"', cluster.counter]


def test_an_agent_with_no_cluster_serves_its_own(gradwell):
    agent = gradwell.start("agent", stderr=subprocess.DEVNULL)
    url = agent.stdout.readline().strip()
    counter = Cluster(gradwell, "").counter
    result = gradwell.run("job", "submit", "--agent", url, "--servers=2", counter)
    assert result.stdout == "[trainer 0] counts from 1 to 1, total 1000\n"


def test_health_does_not_depend_on_the_store_and_readiness_does(gradwell, token):
    etcd = Etcd(gradwell)
    cluster = Cluster(gradwell, etcd.address())
    urls = {}
    for role in ["server", "agent", "master"]:
        address = free_address()
        urls[role] = f"http://{address}"
        cluster.command(role, "--cluster", cluster.address, "--http", address, "--lease=2")

    def await_all(path, status):
        until(lambda: all(answers(url + path, status) for url in urls.values()))

    await_all("/healthz", 200)
    assert {fetch(url + "/readyz")[0] for url in urls.values()} == {503}
    etcd.start()
    await_all("/readyz", 200)
    status = cluster.status()
    assert [status["master"]["http"], status["servers"][0]["http"]] == [
        urls["master"],
        urls["server"],
    ]
    etcd.process.kill()
    await_all("/readyz", 503)
    assert fetch(urls["server"] + "/readyz")[1] == "the store does not answer\n"
    assert {fetch(url + "/healthz")[0] for url in urls.values()} == {200}


def test_plain_health_checkers_are_understood(gradwell):
    address = free_address()
    gradwell.start("server", "--http", address)
    until(lambda: answers(f"http://{address}/readyz"))
    for request, status, end in [
        ("GET /healthz HTTP/1.0", 200, "\r\n\r\nok\n"),
        ("HEAD /readyz HTTP/1.1\r\nHost: 0.0.0.0\r\nConnection: close", 200, "\r\n\r\n"),
        ("GET /a b HTTP/1.1", 400, "}"),
    ]:
        with socket.create_connection(tuple(address.split(":")), PATIENCE) as connection:
            connection.sendall(f"{request}\r\n\r\n".encode())
            answer = b"".join(iter(lambda: connection.recv(4096), b"")).decode()
        assert answer.startswith(f"HTTP/1.1 {status}")
        assert "Connection: close" in answer
        assert answer.endswith(end)
